"""The fastest way to run an embedder on a device, short of changing its results."""

import io
import logging
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from platformdirs import user_cache_path

from liveforest.devices import full_precision
from liveforest.files import replacing
from liveforest.spec import Weights

from ..recipe import Recipe
from .cuda import Inputs
from .embedder import Embedder

log = logging.getLogger(__name__)
Run = Callable[[torch.Tensor], list[np.ndarray]]
# For good, since catching warnings for a while is undone by any other thread that does the same.
warnings.filterwarnings("ignore", category=torch.jit.TracerWarning)
warnings.filterwarnings("ignore", module=r"torch\.(onnx|jit)")
warnings.filterwarnings("ignore", ".*(TorchScript|ONNX export|feature will be removed)")
_exporting = threading.Lock()  # torch's exporter keeps global state.


def with_torch(embedder: Embedder, device: torch.device, keep: bool = False) -> Run:
    embedder.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def run(pixels: torch.Tensor) -> list[np.ndarray]:
        with torch.no_grad(), full_precision(device):
            outputs = embedder(pixels.to(device, memory_format=torch.channels_last), keep)
        return [output.cpu().numpy() for output in outputs]

    return run


def graph_name(recipe: Recipe, pin: Weights | None) -> str | None:
    """Under which an untuned network's exported graph is kept. It is checked against torch whenever it is loaded."""
    if recipe.key or not pin:
        return None
    return f"{recipe.kind}-{pin.fingerprint}-{recipe.embedding}-{torch.__version__}"


def _export(module: torch.nn.Module, inputs: Inputs, n_free_axes: int) -> bytes:
    file, axes = io.BytesIO(), {name: {axis: f"axis{axis}" for axis in range(n_free_axes)} for name in inputs}
    with _exporting:
        options: dict[str, Any] = {"input_names": list(inputs), "dynamic_axes": axes, "dynamo": False}
        torch.onnx.export(module, tuple(map(torch.from_numpy, inputs.values())), file, **options)  # type: ignore[arg-type]
    return file.getvalue()


def _session(graph: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Decoding and learning need the cores.
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def checked_session(
    module: torch.nn.Module, traced: Inputs, tried: Inputs, expected: np.ndarray, name: str | None, n_free_axes: int = 1
) -> Any:
    """ONNX Runtime on the weights that the module has now. None unless it gives what torch does for `tried`."""

    def checked(graph: bytes) -> Any:
        session = _session(graph)
        found = session.run(None, tried)[0]
        np.testing.assert_allclose(found, expected, atol=1e-3)
        return session

    path = user_cache_path("liveforest") / "graphs" / f"{name}.onnx"
    if name and path.exists():
        with suppress(Exception):  # One that is outdated or damaged is made again.
            return checked(path.read_bytes())
    try:
        session = checked(graph := _export(module, traced, n_free_axes))
    except Exception as error:  # Not every network can be exported, and each fails in its own way.
        log.warning("Embedding with torch, since ONNX Runtime cannot run this backbone: %.200s", error)
        return None
    if name:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(graph)
    return session


class _Fixed(torch.nn.Module):
    def __init__(self, embedder: Embedder, keep: bool) -> None:
        super().__init__()
        self.embedder = embedder
        self.keep = keep
        self.eval()  # The exporter leaves every module in this one's mode.

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.embedder(pixels, self.keep))


def noise_like(example: torch.Tensor) -> torch.Tensor:
    """Two prepared images."""
    noise = torch.randn(2, *example.shape, generator=torch.Generator().manual_seed(0))
    return noise if example.is_floating_point() else (128 + 50 * noise).clamp(0, 255).to(example.dtype)


def fastest(
    embedder: Embedder, example: torch.Tensor, device: torch.device, keep: bool = False, name: str | None = None
) -> Run:
    """On a CPU that is ONNX Runtime, wherever it gives the vectors that torch does."""
    run = with_torch(embedder, device, keep)
    noise = noise_like(example)
    expected, traced, tried = run(noise)[0], {"pixels": noise[:1].numpy()}, {"pixels": noise.numpy()}
    if device.type == "cpu" and (session := checked_session(_Fixed(embedder, keep), traced, tried, expected, name)):
        return lambda pixels: session.run(None, {"pixels": pixels.contiguous().numpy()})
    return run
