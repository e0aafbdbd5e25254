"""A pretrained vision model, with its own preprocessing, that turns images into vectors."""

import itertools
import threading
from collections.abc import Callable, Iterable

import numpy as np
import torch
from PIL import Image

from liveforest.errors import Unavailable

from .device import mixed_precision, pick_device

Preprocess = Callable[[Image.Image], torch.Tensor]
MAX_ASPECT = 4


class _Pooled(torch.nn.Module):
    """A Hugging Face model that returns one vector for each image."""

    def __init__(self, model: torch.nn.Module, has_pooler: bool) -> None:
        super().__init__()
        self.model = model
        self.has_pooler = has_pooler

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        output = self.model(pixel_values=pixels)
        pooled = getattr(output, "pooler_output", None) if self.has_pooler else None
        vectors: torch.Tensor = output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)
        return vectors


def _from_hugging_face(name: str) -> tuple[torch.nn.Module, Preprocess]:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    model, report = transformers.AutoModel.from_pretrained(
        name, use_safetensors=True, trust_remote_code=False, output_loading_info=True, dtype=torch.float32
    )
    # A classifier's checkpoint has no pooler, and a randomly filled one would differ between processes.
    has_pooler = not any(key.startswith("pooler.") for key in report["missing_keys"])
    return _Pooled(model, has_pooler), lambda image: processor(image, return_tensors="pt").pixel_values[0]


def _from_timm(name: str) -> tuple[torch.nn.Module, Preprocess]:
    import timm

    model = timm.create_model(name, pretrained=True, num_classes=0)
    return model, timm.data.create_transform(**timm.data.resolve_model_data_config(model))


def _middle(image: Image.Image) -> Image.Image:
    """Scaling a thin strip's short side up to the model's size would make its long side enormous."""
    width, height = (min(side, MAX_ASPECT * min(image.size)) for side in image.size)
    left, top = (image.width - width) // 2, (image.height - height) // 2
    return image if (width, height) == image.size else image.crop((left, top, left + width, top + height))


class Trunk:
    """A name with a slash is a Hugging Face model, unless it starts with "timm/". Any other is timm's."""

    def __init__(self, name: str, device: str) -> None:
        self.device = pick_device(device)
        self.batch_size = 32 if self.device.type == "cuda" else 16
        short_name = name.removeprefix("timm/")
        try:
            model, self._preprocess = _from_hugging_face(name) if "/" in short_name else _from_timm(short_name)
        except (OSError, RuntimeError, ValueError) as error:
            raise Unavailable(f"backbone {name!r} could not be loaded: {error}") from error
        self._model = model.eval().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._lock = threading.Lock()  # One batch already uses every core.

    def prepare(self, image: Image.Image) -> torch.Tensor:
        return self._preprocess(_middle(image))

    def embed(self, prepared: Iterable[torch.Tensor]) -> np.ndarray:
        """A float32 row of length 1 for each prepared image. Holds one batch of them at a time."""
        rows, images = [], iter(prepared)
        while batch := list(itertools.islice(images, self.batch_size)):
            pixels = torch.stack(batch).to(self.device, memory_format=torch.channels_last)
            with self._lock, torch.inference_mode(), mixed_precision(self.device):
                rows.append(torch.nn.functional.normalize(self._model(pixels).float()).cpu().numpy())
        return np.concatenate(rows)


_loaded: dict[tuple[str, str], Trunk] = {}
_loading = threading.Lock()


def load_trunk(name: str, device: str) -> Trunk:
    """One copy for each process, shared by all its models."""
    if (name, device) not in _loaded:
        with _loading:
            _loaded[name, device] = _loaded.get((name, device)) or Trunk(name, device)
    return _loaded[name, device]
