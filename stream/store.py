"""The contract between liveforest and whatever holds its streams, blobs and leases."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

Fields = dict[bytes, bytes]
Shelf = Literal["blobs", "originals"]

FIRST_GENERATION = "0"
PAUSE = "pause"  # While anyone holds this lease, `commit` refuses.


class Entry(NamedTuple):
    position: str  # "MILLISECONDS-COUNT", rising along the samples stream
    fields: Fields


class Block(NamedTuple):
    """An entry of the features stream."""

    number: int  # from 1, without gaps
    previous: str  # the chain hash of the block before
    chain: str
    data: bytes


class Tail(NamedTuple):
    """Where a model's streams stand."""

    generation: str  # "NUMBER" or "NUMBER-TOKEN", so that two tuners' candidates never share a name
    number: int  # of the last block, 0 before the first
    chain: str
    n_queued: int
    oldest_queued: str | None
    n_dead: int
    n_embedded: int  # entries that have gone into blocks


class Batch(NamedTuple):
    """What an extractor made of some entries."""

    positions: list[str]
    block: bytes | None  # None if every entry was bad
    originals: dict[str, bytes]
    dead_letters: list[Fields]

    @property
    def n_embedded(self) -> int:
        return len(self.positions) - len(self.dead_letters)


def order_of(position: str) -> tuple[int, int]:
    milliseconds, count = position.split("-")
    return int(milliseconds), int(count)


def generation_number(generation: str) -> int:
    return int(generation.partition("-")[0])


def block_hash(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()


class Store(ABC):
    """Every method is atomic, safe to call from any thread, and raises `Unavailable` if the store is down."""

    @abstractmethod
    def models(self) -> list[str]:
        """The names that have a samples stream, sorted."""

    @abstractmethod
    def open_queue(self, name: str) -> None:
        """Create the model's samples stream, if there is none."""

    @abstractmethod
    def add_samples(self, name: str, entries: Sequence[Fields]) -> list[str]:
        """Append all of the entries or none, and return their positions."""

    @abstractmethod
    def queue_bytes(self, name: str) -> int:
        """About how much the uncommitted entries take."""

    @abstractmethod
    def take_samples(self, names: Sequence[str], consumer: str, count: int, block_ms: int) -> dict[str, list[Entry]]:
        """Up to `count` entries of each model that nobody has taken, waiting up to `block_ms` for any."""

    @abstractmethod
    def reclaim_samples(self, name: str, consumer: str, count: int, idle_ms: int) -> list[Entry]:
        """Uncommitted entries that this consumer has taken, or else that another has left for `idle_ms`."""

    @abstractmethod
    def touch_samples(self, name: str, consumer: str, positions: Sequence[str]) -> None:
        """Say that work on these entries goes on, so that they do not count as left."""

    @abstractmethod
    def commit(self, name: str, generation: str, batch: Batch) -> bool:
        """Store the batch and remove its entries from the queue.

        Does nothing, and returns False, if any of them is already gone, if the generation is no longer
        current, or during a PAUSE.
        """

    @abstractmethod
    def promote(self, name: str, chain: str, generation: str, block: bytes) -> bool:
        """Append the block and make the generation current, if the stream still ends in `chain`."""

    @abstractmethod
    def read_blocks(self, after: Mapping[str, int], count: int, block_ms: int) -> dict[str, list[Block]]:
        """Up to `count` blocks of each model after the given number, waiting up to `block_ms` for any."""

    @abstractmethod
    def trim_blocks(self, name: str, through: int) -> None: ...

    @abstractmethod
    def tail(self, name: str) -> Tail: ...

    @abstractmethod
    def dead_letters(self, name: str, count: int) -> list[Fields]:
        """The newest ones, newest first."""

    @abstractmethod
    def get_many(self, name: str, shelf: Shelf, keys: Sequence[str]) -> list[bytes | None]: ...

    @abstractmethod
    def put(self, name: str, key: str, value: bytes) -> None: ...

    @abstractmethod
    def swap(self, name: str, key: str, old: bytes | None, new: bytes) -> bool:
        """Put the blob only if it is still `old`, where None means absent."""

    @abstractmethod
    def delete(self, name: str, shelf: Shelf, keys: Sequence[str]) -> None: ...

    @abstractmethod
    def keys(self, name: str, shelf: Shelf) -> list[str]: ...

    @abstractmethod
    def acquire(self, name: str, lease: str, owner: str, ttl_ms: int) -> bool:
        """Take or renew a lease, unless another owner's has not yet expired."""

    @abstractmethod
    def release(self, name: str, lease: str, owner: str) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def is_nearly_full(self) -> bool:
        """Whether pushes should wait, so that there stays room to learn and save what is queued."""
        return False

    def get(self, name: str, key: str) -> bytes | None:
        return self.get_many(name, "blobs", [key])[0]
