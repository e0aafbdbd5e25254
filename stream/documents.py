"""Small versioned JSON documents that processes change by compare-and-set, and blobs too large for one value."""

import itertools
import json
from collections.abc import Callable
from typing import Any

from liveforest.errors import Unavailable
from liveforest.packing import check_version

from .store import Store

VERSION = 1
PIECE_BYTES = 8 * 2**20  # so that no single write stalls the store
Document = dict[str, Any]


def _parse(key: str, data: bytes | None) -> Document:
    if data is None:
        return {}
    document: Document = json.loads(data)
    check_version(f"{key} document", document.pop("version", None), VERSION)
    return document


def read_document(store: Store, name: str, key: str) -> Document:
    """Empty if there is none."""
    return _parse(key, store.get(name, key))


def update_document(store: Store, name: str, key: str, change: Callable[[Document], Document]) -> Document:
    """Store and return `change(current)`. It is called again if another process got in between."""
    for _ in range(100):
        old = store.get(name, key)
        document = change(_parse(key, old))
        new = json.dumps({"version": VERSION, **document}).encode()
        if new == old or store.swap(name, key, old, new):
            return document
    raise Unavailable(f"the {key} of model {name!r} keeps changing. Try again.")


def write_pieces(store: Store, name: str, key: str, data: bytes) -> None:
    for index, start in enumerate(range(0, len(data), PIECE_BYTES)):
        store.put(name, f"{key}/{index}", data[start : start + PIECE_BYTES])


def read_pieces(store: Store, name: str, key: str) -> bytes:
    """Whatever pieces there are. The content's own checksum tells whether that is all."""
    pieces = (store.get(name, f"{key}/{index}") for index in itertools.count())
    return b"".join(iter(lambda: next(pieces) or b"", b""))
