"""Reading a model's stored schema."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from liveforest.data.schemas.schema import Schema
from liveforest.data.schemas.upgrades import lacks_types, stored_schema
from liveforest.errors import Unavailable

from .documents import SCHEMA, Document, dump_document, parse_document, update_document
from .formats.originals import read_original
from .roles import Store

MAX_EXAMINED = 2000  # originals, spread over all


@lru_cache(256)
def parse_schema(data: bytes | None) -> Schema:
    return stored_schema(parse_document(SCHEMA, data))


@lru_cache(256)
def needs_upgrade(data: bytes | None) -> bool:
    return lacks_types(parse_document(SCHEMA, data))


def upgrade_schema(store: Store, name: str, data: bytes) -> bytes:
    """With types that fit the samples that the model remembers. It is stored, so that all processes agree."""
    document = parse_document(SCHEMA, data)
    keys = sorted(store.originals.keys(name)) if document.get("named") and not document.get("parts") else []
    originals = store.originals.get_many(name, keys[:: 1 + len(keys) // MAX_EXAMINED]) if keys else []
    rows = (read_original(each).vector.tolist() for each in originals if each)
    new = dump_document(stored_schema(document, rows).as_document())
    with suppress(Unavailable):  # A full store must still be read.
        if not store.blobs.swap(name, SCHEMA, data, new):
            return store.blobs.get(name, SCHEMA) or new
    return new


def read_schema(store: Store, name: str) -> Schema:
    data = store.blobs.get(name, SCHEMA)
    return parse_schema(upgrade_schema(store, name, data) if data and needs_upgrade(data) else data)


def change_schema(store: Store, name: str, change: Callable[[Schema], Schema]) -> Document:
    return update_document(store.blobs, name, SCHEMA, lambda old: change(stored_schema(old)).as_document())
