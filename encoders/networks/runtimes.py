"""The fastest way to run an embedder on a device, short of changing its results."""

import io
import logging
import threading
import warnings
from collections.abc import Callable

import numpy as np
import torch

from .embedder import Embedder

log = logging.getLogger(__name__)
Run = Callable[[torch.Tensor], list[np.ndarray]]
_exporting = threading.Lock()  # torch's exporter keeps global state.


def with_torch(embedder: Embedder, device: torch.device, keep: bool = False) -> Run:
    embedder.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def run(pixels: torch.Tensor) -> list[np.ndarray]:
        with torch.no_grad():
            outputs = embedder(pixels.to(device, memory_format=torch.channels_last), keep)
        return [output.cpu().numpy() for output in outputs]

    return run


def with_onnx_runtime(embedder: Embedder, example: torch.Tensor, keep: bool = False) -> Run:
    """It keeps the weights that the embedder has now."""
    import onnxruntime

    file = io.BytesIO()
    with _exporting, warnings.catch_warnings(action="ignore"):
        names = {"input_names": ["pixels"], "dynamic_axes": {"pixels": {0: "images"}}}
        torch.onnx.export(_Fixed(embedder, keep), (example,), file, dynamo=False, **names)  # type: ignore[arg-type]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Decoding needs the cores between runs.
    session = onnxruntime.InferenceSession(file.getvalue(), options, ["CPUExecutionProvider"])
    return lambda pixels: session.run(None, {"pixels": pixels.contiguous().numpy()})


class _Fixed(torch.nn.Module):
    def __init__(self, embedder: Embedder, keep: bool) -> None:
        super().__init__()
        self.embedder = embedder
        self.keep = keep
        self.eval()  # The exporter leaves every module in this one's mode.

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.embedder(pixels, self.keep))


def fastest(embedder: Embedder, shape: torch.Size, device: torch.device, keep: bool = False) -> Run:
    """On a CPU that is ONNX Runtime, wherever it gives the vectors that torch does."""
    run = with_torch(embedder, device, keep)
    if device.type != "cpu":
        return run
    example = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0))
    expected = run(example)[0]
    try:
        exported = with_onnx_runtime(embedder, example[:1], keep)
        np.testing.assert_allclose(exported(example)[0], expected, atol=1e-3)
    except Exception as error:  # Not every network can be exported, and each fails in its own way.
        log.warning("Embedding with torch, since ONNX Runtime cannot run this backbone: %.200s", error)
        return run
    return exported
