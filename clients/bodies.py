"""From samples to request bodies."""

import base64
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from liveforest.data.images.files import encode_image
from liveforest.data.samples.inputs import parse_json
from liveforest.errors import InvalidInput
from liveforest.limits import MAX_BATCH
from liveforest.optional import Image, ImageOps, class_if_loaded

from .values import as_json, named_values

BATCH_BYTES = 4 * 2**20
BATCH_IMAGES = 32


def image_file(image: Any) -> Any:
    if isinstance(image, str | os.PathLike):
        return Path(image).read_bytes()
    if isinstance(image, class_if_loaded("numpy", "ndarray")):
        if image.dtype != "uint8" or not (image.ndim == 2 or (image.ndim == 3 and image.shape[2] in (1, 3, 4))):
            raise InvalidInput(
                f"image is {image.dtype} of shape {image.shape}. Give uint8 as [height, width, 3] in RGB."
            )
        image = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
    if isinstance(image, class_if_loaded("PIL.Image", "Image")):
        upright = ImageOps.exif_transpose(image)
        lossless = upright.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
        return encode_image(upright, "PNG", compress_level=1) if lossless else encode_image(upright, "TIFF")
    return image


def encode_sample(sample: Mapping[str, Any]) -> bytes:
    image, features = image_file(sample.get("image")), sample.get("features")
    if isinstance(features, Mapping):
        sample = {**sample, "features": named_values(features)}
    if isinstance(image, bytes):
        sample = {**sample, "image": base64.b64encode(image).decode()}
    return as_json(dict(sample))


def as_items(samples: Iterable[Mapping[str, Any]]) -> list[Any]:
    """As the service would get them."""
    return [parse_json("a sample", encode_sample(sample)) for sample in samples]


def bodies(samples: Iterable[Mapping[str, Any]], most_rows: int = MAX_BATCH) -> Iterator[tuple[bytes, bool]]:
    """Request bodies within the service's limits, each with whether it is the last."""
    batch: list[bytes] = []
    size = 0
    for sample in samples:
        encoded = encode_sample(sample)
        most = most_rows if sample.get("image") is None else BATCH_IMAGES
        if batch and (len(batch) >= most or size + len(encoded) > BATCH_BYTES):
            yield b'{"samples":[%b]}' % b",".join(batch), False
            batch, size = [], 0
        batch.append(encoded)
        size += len(encoded)
    if batch:
        yield b'{"samples":[%b]}' % b",".join(batch), True
