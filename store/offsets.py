"""How far a model has read each partition of a Kafka topic. It moves in the same write as the samples."""

from collections.abc import Mapping, Sequence

from .documents import dump_document, parse_document
from .roles import Store
from .streams import Fields


def _document(offset: int | None) -> bytes:
    return dump_document({"offset": offset})


class Offsets:
    """One reader's view. If another has moved an offset since it was read, `add` raises `Outdated`."""

    def __init__(self, store: Store, name: str, topic: str) -> None:
        self._store, self._name, self._topic = store, name, topic
        self._seen: dict[str, bytes | None] = {}

    def _key(self, partition: int) -> str:
        return f"kafka:{self._topic}:{partition}"

    def read(self, partition: int) -> int | None:
        """The next one to read. None if this model has taken nothing from the partition."""
        key = self._key(partition)
        self._store.blobs.swap(self._name, key, None, _document(None))  # A fence needs something to compare.
        self._seen[key] = self._store.blobs.get(self._name, key)
        offset: int | None = parse_document(key, self._seen[key]).get("offset")
        return offset

    def add(self, entries: Sequence[Fields], next_offsets: Mapping[int, int]) -> None:
        moved = {self._key(partition): _document(offset) for partition, offset in next_offsets.items()}
        fence = self._store.fence.relying_on({key: self._seen[key] for key in moved})
        self._store.queue.fenced(fence).add(self._name, entries, moved)
        self._seen.update(moved)
