"""How far a model has read each partition of a Kafka topic. It moves in the same write as the samples."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from .documents import dump_document, parse_document, update_document
from .roles import Store
from .streams import Fields


class Position(NamedTuple):
    offset: int  # the next one to read
    mark: str | None = None  # tells the message before it from any other at that offset; None until that is seen


class Offsets:
    """One reader's view. If another has moved an offset since it was read, `add` raises `Outdated`."""

    def __init__(self, store: Store, name: str, topic: str) -> None:
        self._store, self._name, self._prefix = store, name, f"kafka:{topic}"
        self._seen: dict[str, bytes | None] = {}

    def _key(self, partition: int) -> str:
        return f"{self._prefix}:{partition}"

    def starts(self, find: Callable[[], list[int]]) -> list[int]:
        """Where the model begins in each partition that the topic had at first. The first reader finds it for all."""
        document = update_document(self._store.blobs, self._name, self._prefix, lambda old: old or {"starts": find()})
        return list(document["starts"])

    def read(self, partition: int) -> Position | None:
        """None if this model has seen nothing of the partition."""
        key = self._key(partition)
        self._store.blobs.swap(self._name, key, None, dump_document({"offset": None}))  # A fence compares with it.
        self._seen[key] = self._store.blobs.get(self._name, key)
        document = parse_document(key, self._seen[key])
        return None if document.get("offset") is None else Position(**document)

    def add(self, entries: Sequence[Fields], reached: Mapping[int, Position]) -> None:
        moved = {self._key(partition): dump_document(position._asdict()) for partition, position in reached.items()}
        fence = self._store.fence.relying_on({key: self._seen[key] for key in moved})
        self._store.queue.fenced(fence).add(self._name, entries, moved)
        self._seen.update(moved)
