"""A remembered sample's original: what a new generation embeds it from."""

import json
import struct
from collections.abc import Sequence
from itertools import accumulate, repeat
from typing import NamedTuple

import numpy as np

from liveforest.data.samples import Input, make_input, parse_json
from liveforest.data.schema import Schema
from liveforest.packing import narrowed
from liveforest.versions import check_version

# Version 1 names no trunk. Version 2 has a file, and version 3 cells in place of one. Version 4 has the lengths of its
# cells and its text, those two, and then a file. Each original is written as the first version that can hold it.
ORIGINAL_VERSION = 4
_LENGTHS = struct.Struct("<II")

_ORIGINAL = struct.Struct("<BBI")  # version, bytes in a value, values; then the trunk's key, up to a line feed


class Original(NamedTuple):
    vector: np.ndarray  # the head's input: a feature vector in the schema's order, or the trunk's output
    file: bytes
    trunk: str = ""  # the key of the one that gave the vector
    cells: bytes = b""  # named features in JSON, if the vector cannot show them as they came
    text: str | None = None

    def as_input(self) -> Input:
        features = parse_json("features", self.cells) if self.cells else None
        return make_input(features, self.file or None, self.text)


def write_originals(
    vectors: np.ndarray,
    files: Sequence[bytes],
    trunk: str,
    cells: Sequence[bytes] | None = None,
    texts: Sequence[str | None] | None = None,
) -> list[bytes]:
    vectors = narrowed(vectors, "<f2" if vectors.dtype == np.float16 else "<f4")
    starts = {n: _ORIGINAL.pack(n, vectors.itemsize, vectors.shape[1]) + f"{trunk}\n".encode() for n in (2, 3, 4)}

    def write(vector: np.ndarray, file: bytes, given: bytes, text: str | None) -> bytes:
        if not (text or (file and given)):
            return starts[3 if given else 2] + vector.tobytes() + (given or file)
        words = (text or "").encode()
        return b"".join([starts[4], vector.tobytes(), _LENGTHS.pack(len(given), len(words)), given, words, file])

    return list(map(write, vectors, files, cells or repeat(b""), texts or repeat(None)))


def without_ignored(data: bytes, schema: Schema) -> bytes:
    """An original that an earlier release stored may have the cells of ignored columns."""
    vector, file, trunk, cells, text = read_original(data)
    if not isinstance(given := cells and parse_json("features", cells), dict) or given == schema.without_ignored(given):
        return data
    return write_originals(vector[None], [file], trunk, [json.dumps(schema.without_ignored(given)).encode()], [text])[0]


def read_original(data: bytes) -> Original:
    version, size, n = _ORIGINAL.unpack_from(data)
    check_version("original", version, ORIGINAL_VERSION)
    trunk, rest = (b"", data[_ORIGINAL.size :]) if version == 1 else data[_ORIGINAL.size :].split(b"\n", 1)
    vector, rest = np.frombuffer(rest, f"<f{size}", n).astype(np.float64), rest[size * n :]
    if version == 4:
        _, cells_end, text_end = accumulate(_LENGTHS.unpack_from(rest), initial=_LENGTHS.size)
        text = rest[cells_end:text_end].decode() or None
        return Original(vector, rest[text_end:], trunk.decode(), rest[_LENGTHS.size : cells_end], text)
    return Original(vector, b"", trunk.decode(), rest) if version == 3 else Original(vector, rest, trunk.decode())
