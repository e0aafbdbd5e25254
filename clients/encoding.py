"""From Python's values to request bodies."""

import base64
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from liveforest.errors import InvalidInput
from liveforest.limits import MAX_BATCH
from liveforest.values import encode_value

BATCH_BYTES = 4 * 2**20
BATCH_IMAGES = 32


def plain(value: Any) -> Any:
    """numpy's and pandas' values, without importing either, and dates."""
    if hasattr(value, "to_dict"):
        return {str(name): each for name, each in value.to_dict().items()}
    if hasattr(value, "tolist"):
        is_time = getattr(getattr(value, "dtype", None), "kind", None) == "M"
        return (value.astype("datetime64[us]") if is_time else value).tolist()
    return encode_value("given", value)


def encode_sample(sample: Mapping[str, Any]) -> bytes:
    if not isinstance(sample, Mapping):
        raise InvalidInput('a sample is not a dict. Give a list of {"features": ..., "label": ...}.')
    image, features = sample.get("image"), sample.get("features")
    if isinstance(features, Mapping):
        sample = {**sample, "features": {str(name): value for name, value in features.items()}}
    if isinstance(image, str | os.PathLike):
        image = Path(image).read_bytes()
    if isinstance(image, bytes):
        sample = {**sample, "image": base64.b64encode(image).decode()}
    return json.dumps(dict(sample), default=plain, separators=(",", ":")).encode()


def bodies(samples: Iterable[Mapping[str, Any]]) -> Iterator[tuple[bytes, bool]]:
    """Request bodies within the service's limits, each with whether it is the last."""
    batch: list[bytes] = []
    size = 0
    for sample in samples:
        encoded = encode_sample(sample)
        most = MAX_BATCH if sample.get("image") is None else BATCH_IMAGES
        if batch and (len(batch) >= most or size + len(encoded) > BATCH_BYTES):
            yield b'{"samples":[%b]}' % b",".join(batch), False
            batch, size = [], 0
        batch.append(encoded)
        size += len(encoded)
    if batch:
        yield b'{"samples":[%b]}' % b",".join(batch), True
