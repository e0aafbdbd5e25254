"""The container of every stored binary format: versioned JSON and arrays in safetensors, with a checksum."""

import io
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy

from .errors import DamagedFile
from .versions import check_version

T = TypeVar("T")
Arrays = dict[str, np.ndarray]


def _checksum(arrays: Arrays) -> int:
    checksum = 0
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.data, checksum)
    return checksum


def pack(kind: str, version: int, meta: dict[str, Any], arrays: Arrays) -> bytes:
    header = json.dumps({"kind": kind, "version": version, **meta}, separators=(",", ":"))
    tensors = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    tensors["json"] = np.frombuffer(header.encode(), np.uint8)
    tensors["checksum"] = np.array([_checksum(tensors)], np.uint32)
    return safetensors.numpy.save(tensors)


def unpack(kind: str, version: int, data: bytes) -> tuple[dict[str, Any], Arrays]:
    try:
        arrays = safetensors.numpy.load(data)
        intact = arrays.pop("checksum").tolist() == [_checksum(arrays)]
        meta = dict(json.loads(arrays.pop("json").tobytes())) if intact else {}
    except (safetensors.SafetensorError, KeyError, ValueError, TypeError, RecursionError) as error:
        raise DamagedFile(f"this is not a liveforest {kind}, or it is cut short ({error}).") from None
    if not intact:
        raise DamagedFile(f"this {kind} is damaged: its checksum does not match.")
    if (found := meta.pop("kind", None)) != kind:
        raise DamagedFile(f"this is a liveforest {found}, not a {kind}.")
    check_version(kind, meta.pop("version", None), version)
    return meta, arrays


def pack_rows(rows: Iterable[Any]) -> np.ndarray:
    """A long list as JSON, a few rows to a line, so that other threads get their turn in between."""
    rest = iter(rows)
    lines = (json.dumps(some, separators=(",", ":")).encode() for some in iter(lambda: list(islice(rest, 500)), []))
    return np.frombuffer(b"\n".join(lines), np.uint8)


def unpack_rows(array: np.ndarray) -> Iterator[Any]:
    return (row for line in io.BytesIO(array.tobytes()) for row in json.loads(line))


def prefixed(prefix: str, arrays: Mapping[str, T]) -> dict[str, T]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The reverse of `prefixed`, leaving out all other arrays."""
    start = f"{prefix}."
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}


def narrowed(x: np.ndarray, dtype: str = "<f4") -> np.ndarray:
    """In a smaller type if that loses nothing, as with embeddings."""
    with np.errstate(over="ignore"):
        narrow = x.astype(dtype)
    return narrow if ((narrow == x) | (x != x)).all() else x.astype("<f8")
