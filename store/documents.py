"""Small versioned JSON documents that processes change by compare-and-set, and blobs too large for one value."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from liveforest.errors import Unavailable
from liveforest.versions import check_version

from .fences import Fence
from .roles import Blobs

VERSION = 1  # unless a document names its own
NEWEST_VERSION = 5  # which only a schema has
SPEC, SCHEMA = "spec", "schema"  # the keys of a model's settings, and of its columns and classes
PIECE_BYTES = 2**20  # so that no single write stalls the store
Document = dict[str, Any]
Pieces = Iterable[tuple[str, bytes]]


def parse_document(key: str, data: bytes | None) -> Document:
    if data is None:
        return {}
    document: Document = json.loads(data)
    check_version(f"{key} document", document.pop("version", None), NEWEST_VERSION)
    return document


def dump_document(document: Document) -> bytes:
    return json.dumps({"version": VERSION, **document}).encode()


def read_document(blobs: Blobs, name: str, key: str) -> Document:
    """Empty if there is none."""
    return parse_document(key, blobs.get(name, key))


def update_document(blobs: Blobs, name: str, key: str, change: Callable[[Document], Document]) -> Document:
    """Store and return `change(current)`. It is called again if another process got in between."""
    for _ in range(100):
        old = blobs.get(name, key)
        document = change(parse_document(key, old))
        new = dump_document(document)
        if new == old or blobs.swap(name, key, old, new):
            return document
    raise Unavailable(f"the {key} of model {name!r} keeps changing. Try again.")


def pieces_of(key: str, data: bytes) -> Iterator[tuple[str, bytes]]:
    for index, start in enumerate(range(0, len(data), PIECE_BYTES)):
        yield f"{key}/{index}", data[start : start + PIECE_BYTES]


def write_pieces(blobs: Blobs, name: str, pieces: Pieces) -> Fence:
    """Returns a fence on them, since a failover may lose some before the write that makes them count."""
    keys = []
    for key, piece in pieces:
        blobs.put(name, key, piece)
        keys.append(key)
    return blobs.fence.relying_on(dict.fromkeys(keys))


def read_pieces(blobs: Blobs, name: str, key: str) -> bytes:
    """Whatever pieces there are. The content's own checksum tells whether that is all."""
    pieces = (blobs.get(name, f"{key}/{index}") for index in itertools.count())
    return b"".join(iter(lambda: next(pieces) or b"", b""))
