"""A remembered sample's original: what a new generation embeds it from."""

import json
import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, repeat
from typing import Any, NamedTuple

import numpy as np

from liveforest.data.samples.inputs import FILE_TYPES, Input, Kept, make_input, parse_json
from liveforest.data.schemas.schema import Schema
from liveforest.packing import narrowed
from liveforest.spec import FEATURES
from liveforest.versions import check_version

VERSION = 5
# The version, the bytes in a value, and the values. Then come the trunk's key up to a line feed, and the vector.
_START = struct.Struct("<BBI")
_FIELD = struct.Struct("<BI")  # Each further field has the lengths of its name and its content, and those two.


class Original(NamedTuple):
    vector: np.ndarray  # the head's input: a feature vector in the schema's order, or the trunk's output
    trunk: str  # the key of the one that gave the vector
    cells: bytes  # named features in JSON, if the vector cannot show them as they came
    parts: dict[str, Any]  # as in an `Input`

    @property
    def file(self) -> bytes:
        return next((self.parts[type] for type in FILE_TYPES if type in self.parts), b"")

    def as_input(self) -> Input:
        return make_input(parse_json(FEATURES, self.cells) if self.cells else None, self.parts)


def write_originals(
    vectors: np.ndarray, trunk: str, cells: Sequence[bytes] = (), parts: Sequence[Mapping[str, Any]] = ()
) -> list[bytes]:
    vectors = narrowed(vectors, "<f2" if vectors.dtype == np.float16 else "<f4")
    start = _START.pack(VERSION, vectors.itemsize, vectors.shape[1]) + f"{trunk}\n".encode()

    def write(vector: np.ndarray, given: bytes, own: Mapping[str, Any]) -> bytes:
        pieces = [start, vector.tobytes()]
        for name, content in {FEATURES: given, **own}.items():
            if data := content.encode() if isinstance(content, str) else content:
                pieces += _FIELD.pack(len(name), len(data)), name.encode(), data
        return b"".join(pieces)

    return list(map(write, vectors, cells or repeat(b""), parts or repeat({})))


def without_ignored(data: bytes, schema: Schema) -> bytes:
    """An original that a release stored may have the cells of ignored columns."""
    vector, trunk, cells, parts = read_original(data)
    given = cells and parse_json(FEATURES, cells)
    if not isinstance(given, dict) or given == (learnt := schema.columns.without_ignored(given)):
        return data
    return write_originals(vector[None], trunk, [json.dumps(learnt).encode()], [parts])[0]


def read_original(data: bytes) -> Original:
    version, size, n = _START.unpack_from(data)
    check_version("original", version, VERSION)
    trunk, rest = (b"", data[_START.size :]) if version == 1 else data[_START.size :].split(b"\n", 1)
    vector, rest = np.frombuffer(rest, f"<f{size}", n).astype(np.float64), rest[size * n :]
    fields = dict(_fields(rest)) if version == VERSION else _upgraded(version, rest)
    cells = fields.pop(FEATURES, b"")
    parts = {name: Kept(each) if name in FILE_TYPES else each.decode() for name, each in fields.items() if each}
    return Original(vector, trunk.decode(), cells, parts)


def _fields(data: bytes) -> Iterator[tuple[str, bytes]]:
    end = 0
    while end < len(data):
        start, middle, end = accumulate(_FIELD.unpack_from(data, end), initial=end + _FIELD.size)
        yield data[start:middle].decode(), data[middle:end]


def _upgraded(version: int, data: bytes) -> dict[str, bytes]:
    """Up to version 2 a file follows the vector, and in 3 the cells. Version 4 has two lengths, and then all three."""
    if version < 4:
        return {FEATURES if version == 3 else "image": data}
    start, middle, end = accumulate(struct.unpack_from("<II", data), initial=8)
    return {FEATURES: data[start:middle], "image": data[end:], "text": data[middle:end]}
