"""From Python's values to request bodies."""

import base64
import itertools
import json
import logging
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from liveforest.errors import InvalidInput
from liveforest.images import encode_image
from liveforest.limits import MAX_BATCH
from liveforest.samples import parse_json
from liveforest.values import encode_value

log = logging.getLogger(__name__)
BATCH_BYTES = 4 * 2**20
BATCH_IMAGES = 32


def plain(value: Any) -> Any:
    """numpy's and pandas' values, and dates."""
    if hasattr(value, "to_dict"):
        return {str(name): each for name, each in value.to_dict().items()}
    if hasattr(value, "tolist"):
        is_time = getattr(getattr(value, "dtype", None), "kind", None) == "M"
        return (value.astype("datetime64[us]") if is_time else value).tolist()
    return encode_value("given", value)


def _is_image(given: Any) -> bool:
    return isinstance(given, str | os.PathLike | bytes | Image.Image) or getattr(given, "ndim", 0) > 1


def _file_of(image: Any) -> Any:
    if isinstance(image, str | os.PathLike):
        return Path(image).read_bytes()
    if isinstance(image, np.ndarray):
        if image.dtype != np.uint8 or not (image.ndim == 2 or (image.ndim == 3 and image.shape[2] in (1, 3, 4))):
            raise InvalidInput(
                f"image is {image.dtype} of shape {image.shape}. Give uint8 as [height, width, 3] in RGB."
            )
        image = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
    if isinstance(image, Image.Image):
        upright = ImageOps.exif_transpose(image)
        lossless = upright.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
        return encode_image(upright, "PNG", compress_level=1) if lossless else encode_image(upright, "TIFF")
    return image


def as_samples(
    given: Any, labels: Any = None, labelled: bool = False, status: Mapping[str, Any] | None = None
) -> Iterator[Mapping[str, Any]]:
    """See `Client` for what may be given. `labels` is one for each sample, or the name of a table's column."""
    if isinstance(given, str | os.PathLike):
        if labels is None or isinstance(labels, str):
            yield from _in_path(Path(given), labels, labelled, status or {})
            return
        given = list(_in_path(Path(given), None, False, status or {}))
    if hasattr(given, "columns") and hasattr(given, "to_dict"):
        column = labels if isinstance(labels, str) else "label"
        if labels is None or isinstance(labels, str):
            if labelled and column not in given.columns:
                raise InvalidInput(f"the DataFrame has no column {column!r}. Give its label column's name, or labels.")
            labels, given = given.get(column), given.drop(columns=column, errors="ignore")
        given = [{"features": row} for row in given.to_dict("records")]
    if labels is not None and hasattr(given, "__len__") and (isinstance(labels, str) or len(labels) != len(given)):
        raise InvalidInput(f"there are {len(given)} samples, and not as many labels. Give a list with one for each.")
    samples = (
        each if isinstance(each, Mapping) else {"image" if _is_image(each) else "features": each}
        for each in ([given] if isinstance(given, Mapping) else given)
    )
    yield from samples if labels is None else ({**s, "label": y} for s, y in zip(samples, labels, strict=True))


def _in_path(path: Path, column: str | None, labelled: bool, status: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    from liveforest.table_samples import Columns

    from .sources import Source, opened

    source = Source(path, Columns(column or "label"))
    with opened(
        source, lambda: dict(status), labelled, lambda file, why: log.warning("Skipped %s: %s", file, why)
    ) as found:
        yield from (sample if labelled else sample | {"id": None} for _, sample in found.samples)


def completed(
    samples: Iterable[Mapping[str, Any]], metadata: Mapping[str, Any] | None, pinned: bool = False
) -> Iterator[Mapping[str, Any]]:
    for sample in samples:
        common = {"metadata": {**metadata, **(sample.get("metadata") or {})}} if metadata else {}
        yield {**sample, **common, **({"pinned": True} if pinned else {})}


def with_ids(samples: Iterable[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    """So that sending a batch twice doubles nothing."""
    ids = (f"{token}-{n}" for token in [secrets.token_hex(8)] for n in itertools.count())
    return (sample if sample.get("id") is not None else {**sample, "id": next(ids)} for sample in samples)


def encode_sample(sample: Mapping[str, Any]) -> bytes:
    image, features = _file_of(sample.get("image")), sample.get("features")
    if isinstance(features, Mapping):
        sample = {**sample, "features": {str(name): value for name, value in features.items()}}
    if isinstance(image, bytes):
        sample = {**sample, "image": base64.b64encode(image).decode()}
    return json.dumps(dict(sample), default=plain, separators=(",", ":")).encode()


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
