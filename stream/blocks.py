"""The features stream's blocks, and the originals that are stored beside them."""

import struct
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from liveforest.errors import DamagedFile
from liveforest.packing import check_version, pack, unpack

VERSION = 4  # Version 1 has no groups, version 2 no sizes, and version 3 no edits and nothing after the size.
ORIGINAL_VERSION = 2  # Version 1 names no trunk.
LEARN, COUNT = "learn", "count"  # A record's `op`. COUNT is a sample that counts as learnt but whose row is gone.
EditOp = Literal["relabel", "pin", "unpin", "delete", "delete_all", "rename"]
_EDIT_OPS = set(get_args(EditOp))


class Record(NamedTuple):
    op: str
    position: str  # on the samples stream; it names the sample's original, and of two records the later wins
    id: str | None
    label: str
    weight: float
    digest: str  # of the content
    group: str | None = None
    size: int = 0  # of its original and metadata, in bytes
    at: int | None = None  # when it was embedded, in seconds since 1970
    metadata: str | None = None
    pinned: bool = False
    served: str | None = None  # as in `Sample`

    def trimmed(self) -> tuple[Any, ...]:
        """Without the last three fields where they are unused, as they mostly are."""
        return self[:-3] if self[-3:] == (None, False, None) else self


class Edit(NamedTuple):
    """A change to the samples before its position. It goes past the queue, so some of those may come after it."""

    op: EditOp
    position: str = ""
    id: str | None = None  # of the one sample; "delete_all" and "rename" have none
    label: str | None = None  # the class to delete from, or to rename
    to: str | None = None  # the new label
    metadata: dict[str, str] | None = None  # what a sample must have to be deleted


class Features(NamedTuple):
    """A block whose generation is not the follower's own tells it to switch first."""

    generation: str
    records: list[Record]
    x: np.ndarray  # a row for each record
    edits: Sequence[tuple[int, Edit]] = ()  # each with the number of records that come before it


class Original(NamedTuple):
    """What a remembered sample is embedded from for a new generation."""

    vector: np.ndarray  # the head's input: a feature vector in the schema's order, or the trunk's output
    image: bytes
    trunk: str = ""  # the key of the one that gave the vector


def narrowed(x: np.ndarray, dtype: str = "<f4") -> np.ndarray:
    """In a smaller type if that loses nothing, as with embeddings."""
    with np.errstate(over="ignore"):
        narrow = x.astype(dtype)
    return narrow if ((narrow == x) | (x != x)).all() else x.astype("<f8")


def write_block(features: Features) -> bytes:
    records = [record.trimmed() for record in features.records]
    meta = {"generation": features.generation, "fields": Record._fields, "records": records, "edits": features.edits}
    return pack("block", VERSION, meta, {"x": narrowed(features.x)})


def read_block(data: bytes) -> Features:
    meta, arrays = unpack("block", VERSION, data)
    records = [Record(*values) for values in meta["records"]]
    edits = [(before, Edit(*values)) for before, values in meta.get("edits", ())]
    if unknown := {record.op for record in records} - {LEARN, COUNT} | {edit.op for _, edit in edits} - _EDIT_OPS:
        raise DamagedFile(f"this block has {min(unknown)!r} records, which this release cannot apply. Upgrade.")
    return Features(meta["generation"], records, arrays["x"].astype(np.float64), edits)


_ORIGINAL = struct.Struct("<BBI")  # version, bytes in a value, values; then the trunk's key, up to a line feed


def write_originals(vectors: np.ndarray, images: Iterable[bytes], trunk: str) -> list[bytes]:
    vectors = narrowed(vectors, "<f2" if vectors.dtype == np.float16 else "<f4")
    header = _ORIGINAL.pack(ORIGINAL_VERSION, vectors.itemsize, vectors.shape[1]) + f"{trunk}\n".encode()
    return [header + vector.tobytes() + image for vector, image in zip(vectors, images, strict=True)]


def read_original(data: bytes) -> Original:
    version, size, n = _ORIGINAL.unpack_from(data)
    check_version("original", version, ORIGINAL_VERSION)
    trunk, rest = (b"", data[_ORIGINAL.size :]) if version == 1 else data[_ORIGINAL.size :].split(b"\n", 1)
    return Original(np.frombuffer(rest, f"<f{size}", n).astype(np.float64), rest[size * n :], trunk.decode())
