"""A remembered sample's original: what a new generation embeds it from."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from liveforest.packing import check_version, narrowed

ORIGINAL_VERSION = 2  # Version 1 names no trunk.

_ORIGINAL = struct.Struct("<BBI")  # version, bytes in a value, values; then the trunk's key, up to a line feed


class Original(NamedTuple):
    vector: np.ndarray  # the head's input: a feature vector in the schema's order, or the trunk's output
    file: bytes
    trunk: str = ""  # the key of the one that gave the vector


def write_originals(vectors: np.ndarray, files: Iterable[bytes], trunk: str) -> list[bytes]:
    vectors = narrowed(vectors, "<f2" if vectors.dtype == np.float16 else "<f4")
    header = _ORIGINAL.pack(ORIGINAL_VERSION, vectors.itemsize, vectors.shape[1]) + f"{trunk}\n".encode()
    return [header + vector.tobytes() + file for vector, file in zip(vectors, files, strict=True)]


def read_original(data: bytes) -> Original:
    version, size, n = _ORIGINAL.unpack_from(data)
    check_version("original", version, ORIGINAL_VERSION)
    trunk, rest = (b"", data[_ORIGINAL.size :]) if version == 1 else data[_ORIGINAL.size :].split(b"\n", 1)
    return Original(np.frombuffer(rest, f"<f{size}", n).astype(np.float64), rest[size * n :], trunk.decode())
