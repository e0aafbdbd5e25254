"""The features stream's blocks, and the originals that are stored beside them."""

import struct
from typing import NamedTuple

import numpy as np

from liveforest.errors import DamagedFile
from liveforest.packing import check_version, pack, unpack

VERSION = 1
# A record's `op`. COUNT is a sample that counts as learnt but whose row is gone. "relabel" and "delete"
# are reserved for records that name a sample by its id; this release stops at them rather than skip one.
LEARN, COUNT = "learn", "count"


class Record(NamedTuple):
    op: str
    position: str  # on the samples stream; it names the sample's original, and of two records the later wins
    id: str | None
    label: str
    weight: float
    digest: str  # of the content


class Features(NamedTuple):
    """A block whose generation is not the follower's own tells it to switch first."""

    generation: str
    records: list[Record]
    x: np.ndarray  # a row for each record


class Original(NamedTuple):
    """What a remembered sample is embedded from for a new generation."""

    vector: np.ndarray  # the head's input: a feature vector in the schema's order, or the trunk's output
    image: bytes


def _narrowed(x: np.ndarray) -> np.ndarray:
    """As float32 if that loses nothing, as with embeddings."""
    with np.errstate(over="ignore"):
        narrow = x.astype("<f4")
    return narrow if np.array_equal(narrow, x, equal_nan=True) else x.astype("<f8")


def write_block(features: Features) -> bytes:
    meta = {"generation": features.generation, "fields": Record._fields, "records": features.records}
    return pack("block", VERSION, meta, {"x": _narrowed(features.x)})


def read_block(data: bytes) -> Features:
    meta, arrays = unpack("block", VERSION, data)
    records = [Record(*values) for values in meta["records"]]
    if unknown := {record.op for record in records} - {LEARN, COUNT}:
        raise DamagedFile(f"this block has {min(unknown)!r} records, which this release cannot apply. Upgrade.")
    return Features(meta["generation"], records, arrays["x"].astype(np.float64))


_ORIGINAL = struct.Struct("<BBI")  # version, bytes in a value, values


def write_original(original: Original) -> bytes:
    vector = _narrowed(original.vector)
    return _ORIGINAL.pack(VERSION, vector.itemsize, len(vector)) + vector.tobytes() + original.image


def read_original(data: bytes) -> Original:
    version, size, n = _ORIGINAL.unpack_from(data)
    check_version("original", version, VERSION)
    vector = np.frombuffer(data, f"<f{size}", n, _ORIGINAL.size)
    return Original(vector.astype(np.float64), data[_ORIGINAL.size + size * n :])
