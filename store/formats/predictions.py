"""A prediction that waits for its label, as stored."""

from typing import Any, NamedTuple

import numpy as np

from liveforest.encoders.base import Kept
from liveforest.packing import narrowed, pack, unpack

VERSION = 2  # Version 1 has no `may_push`.


class Served(NamedTuple):
    label: str | None  # None if the model abstained, or had learnt nothing
    likeliest: dict[str, float]  # the first few probabilities
    at: float  # in seconds since 1970
    fields: dict[str, Any]  # what its sample gets beside the id, label and image: features, metadata and group
    trunk: str  # the key of the one that gave the vector
    vector: np.ndarray  # the head's input; empty if the model had learnt nothing
    digest: str | None = None  # of the input as it came, before any crop or scaling
    may_push: bool = False  # whether the key that asked for it could have pushed it as a sample

    def kept(self, file: bytes = b"") -> Kept:
        return Kept(self.vector, file, self.fields.get("features"))


def write_served(served: Served) -> bytes:
    meta = served._asdict()
    return pack("prediction", VERSION, meta, {"vector": narrowed(meta.pop("vector"))})


def read_served(data: bytes) -> Served:
    meta, arrays = unpack("prediction", VERSION, data)
    return Served(**meta, vector=arrays["vector"])
