"""A remembered sample's original: what a new generation embeds it from."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from liveforest.packing import check_version, narrowed

ORIGINAL_VERSION = 3  # Version 1 names no trunk. Version 3 has cells in place of a file, and is written only for those.

_ORIGINAL = struct.Struct("<BBI")  # version, bytes in a value, values; then the trunk's key, up to a line feed


class Original(NamedTuple):
    vector: np.ndarray  # the head's input: a feature vector in the schema's order, or the trunk's output
    file: bytes
    trunk: str = ""  # the key of the one that gave the vector
    cells: bytes = b""  # named features in JSON, if the vector cannot show them as they came


def write_originals(
    vectors: np.ndarray, files: Iterable[bytes], trunk: str, cells: Iterable[bytes] | None = None
) -> list[bytes]:
    vectors = narrowed(vectors, "<f2" if vectors.dtype == np.float16 else "<f4")
    plain, with_cells = (
        _ORIGINAL.pack(version, vectors.itemsize, vectors.shape[1]) + f"{trunk}\n".encode() for version in (2, 3)
    )
    return [
        (with_cells if given else plain) + vector.tobytes() + (given or file)
        for vector, file, given in zip(vectors, files, cells or [b""] * len(vectors), strict=True)
    ]


def read_original(data: bytes) -> Original:
    version, size, n = _ORIGINAL.unpack_from(data)
    check_version("original", version, ORIGINAL_VERSION)
    trunk, rest = (b"", data[_ORIGINAL.size :]) if version == 1 else data[_ORIGINAL.size :].split(b"\n", 1)
    vector, rest = np.frombuffer(rest, f"<f{size}", n).astype(np.float64), rest[size * n :]
    return Original(vector, b"", trunk.decode(), rest) if version == 3 else Original(vector, rest, trunk.decode())
