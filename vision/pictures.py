"""From the images and arrays that callers have to tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from liveforest.data.images.files import as_shown, is_deep
from liveforest.errors import InvalidInput


def in_rgb(image: Image.Image) -> Image.Image:
    """A deep image is stretched, since a microscope or a thermal camera fills only a few of its 16 bits."""
    if is_deep(image):
        levels = np.nan_to_num(np.asarray(image, np.float32))
        image = Image.fromarray((levels - levels.min()) / (np.ptp(levels) or np.float32(1)))
    return as_shown(image)


def as_tensor(image: Any, device: torch.device) -> Tensor:
    """uint8[3, height, width], from a PIL image, or a grey or colour array or tensor. A fourth channel is left out."""
    image = in_rgb(image) if isinstance(image, Image.Image) else image
    pixels = image if isinstance(image, Tensor) else np.asarray(image)
    shape = tuple(pixels.shape)
    is_picture = len(shape) >= 2 and shape[2:] in ((), (1,), (3,), (4,)) and min(shape[:2]) > 1
    if not (is_picture and str(pixels.dtype).endswith("uint8")):
        given = "None" if image is None else f"{pixels.dtype} of shape {shape}"
        raise InvalidInput(f"the image is {given}. Give uint8 as [height, width] or [height, width, 3].")
    tensor = pixels if isinstance(pixels, Tensor) else torch.from_numpy(np.require(pixels, requirements=["C", "W"]))
    return torch.atleast_3d(tensor.to(device))[..., :3].permute(2, 0, 1).expand(3, -1, -1)


def size_of(shape: Sequence[int]) -> str:
    return " by ".join(map(str, reversed(shape)))
