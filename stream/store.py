"""The contract between liveforest and whatever holds its streams, blobs and leases."""

import copy
import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Self

from liveforest.errors import Unavailable

Fields = dict[bytes, bytes]
Blobs = dict[str, bytes]
Shelf = Literal["blobs", "originals"]

FIRST_GENERATION = "0"
PAUSE = "pause"  # While anyone holds this lease, `commit` refuses.
STAGING_LIFE_S = 3600  # since the last piece was staged


class Entry(NamedTuple):
    position: str  # "MILLISECONDS-COUNT", rising along its stream
    fields: Fields


class Block(NamedTuple):
    """An entry of the features stream."""

    number: int  # from 1, without gaps
    previous: str  # the chain hash of the block before
    chain: str
    data: bytes


class Tail(NamedTuple):
    """Where a model's streams stand."""

    generation: str = FIRST_GENERATION  # "NUMBER" or "NUMBER-TOKEN", so that two candidates never share a name
    number: int = 0  # of the last block, 0 before the first
    chain: str = ""
    n_queued: int = 0
    oldest_queued: str | None = None
    n_dead: int = 0
    n_embedded: int = 0  # entries that have gone into blocks
    epoch: str = ""  # new each time the name is created, reset or imported to; empty while there is no model
    deleted: bool = False


class Batch(NamedTuple):
    """What an extractor made of some entries."""

    positions: list[str]
    block: bytes | None  # None if every entry was bad
    originals: Blobs
    dead_letters: list[Fields]

    @property
    def n_embedded(self) -> int:
        return len(self.positions) - len(self.dead_letters)


class Waiting(NamedTuple):
    """A prediction that waits for its label. The image is apart, since the review queue reads all the rest."""

    summary: bytes
    image: bytes = b""


class Fence(NamedTuple):
    """What a writer has seen and relies on. It may have been asleep through a reset or a failover since."""

    epoch: str = ""
    block: tuple[int, str] | None = None  # the number and chain of one that the stream `reaches`
    blobs: Mapping[str, bytes | None] = {}  # each is there and, unless None, has this value


class Outdated(Unavailable):
    """A fence has refused a write."""

    def __init__(self, name: str) -> None:
        super().__init__(f"model {name!r} was changed or replaced meanwhile. Try again.")


def order_of(position: str) -> tuple[int, int]:
    milliseconds, count = position.split("-")
    return int(milliseconds), int(count)


def generation_number(generation: str) -> int:
    return int(generation.partition("-")[0])


def block_hash(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()


class Store(ABC):
    """Every method is atomic for a model, safe on any thread, and raises `Unavailable` if the store is down."""

    fence = Fence()

    def fenced(self, fence: Fence) -> Self:
        """The same store, but its writes to streams and shelves raise `Outdated` unless the fence holds."""
        view = copy.copy(self)
        view.fence = fence
        return view

    def relying_on(self, blobs: Mapping[str, bytes | None], block: tuple[int, str] | None = None) -> Self:
        return self.fenced(Fence(self.fence.epoch, block or self.fence.block, {**self.fence.blobs, **blobs}))

    # Models

    @abstractmethod
    def models(self) -> list[str]:
        """The names that have a samples stream, sorted."""

    @abstractmethod
    def survey(self, names: Sequence[str], keys: Sequence[str]) -> dict[str, tuple[Tail, Blobs]]:
        """Each model's tail, with those of these blobs that it has."""

    @abstractmethod
    def create(self, name: str, epoch: str, revive: bool = False) -> None:
        """Give the name a samples stream and this epoch, unless it has them.

        Of a deleted model, it drops whatever has been queued since, and goes on only with `revive`.
        """

    @abstractmethod
    def erase(self, name: str) -> None:
        """Remove all that the model has, and mark it deleted."""

    @abstractmethod
    def reset(self, name: str, epoch: str, blobs: Blobs) -> None:
        """Remove all but the dead letters, and start this epoch with these blobs."""

    @abstractmethod
    def stage(self, name: str, token: str, shelf: Shelf, items: Blobs) -> None:
        """Put things aside for `install`. They are dropped if that never comes."""

    @abstractmethod
    def unstage(self, name: str, token: str) -> None: ...

    @abstractmethod
    def install(self, name: str, token: str, n_staged: int, tail: Tail, revive: bool) -> bool:
        """Make a model of what was staged, if the name is free. Entries that wait under it stay queued.

        A deleted model's name is free only with `revive`. Either way, the staged things are gone afterwards.
        """

    # The samples stream

    @abstractmethod
    def add_samples(self, name: str, entries: Sequence[Fields]) -> list[str]:
        """Append all of the entries or none, and return their positions."""

    @abstractmethod
    def new_position(self, name: str) -> str:
        """One that no entry has: after all that are there, and before all that will come."""

    @abstractmethod
    def queue_bytes(self, name: str) -> int:
        """About how much the uncommitted entries take."""

    @abstractmethod
    def is_nearly_full(self, name: str, reserve_bytes: int = 0) -> bool:
        """Whether pushes should wait, so that there stays room to learn what is queued and to save so much."""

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

    # The features stream

    @abstractmethod
    def promote(self, name: str, chain: str, generation: str, block: bytes) -> bool:
        """Append the block and make the generation current, if the stream still ends in `chain`."""

    @abstractmethod
    def read_blocks(self, after: Mapping[str, int], count: int, block_ms: int) -> dict[str, list[Block]]:
        """Up to `count` blocks of each model after the given number, waiting up to `block_ms` for any."""

    @abstractmethod
    def reaches(self, name: str, number: int, chain: str) -> bool:
        """Whether the stream ends in this block, or still has the one that follows it."""

    @abstractmethod
    def trim_blocks(self, name: str, through: int) -> None: ...

    # Dead letters. The oldest give way beyond MAX_DEAD_LETTERS, or the store's budget in bytes.

    @abstractmethod
    def dead_letters(self, name: str, count: int, through: str | None = None) -> list[Entry]:
        """The newest ones up to and including a position, newest first."""

    @abstractmethod
    def settle_letters(self, name: str, letters: Mapping[str, Fields | None]) -> int:
        """Remove each that is still there, and queue the entry given for it, if any. Returns how many were there."""

    # Predictions that wait for a label, by id

    @abstractmethod
    def keep_waiting(self, name: str, items: Mapping[str, Waiting], life_s: float, max_bytes: int) -> None:
        """Add or replace these. Then drop any that is older than its life, or not in the last so many bytes added."""

    @abstractmethod
    def list_waiting(self, name: str, count: int) -> dict[str, int]:
        """The newest ones, newest first, each with when it was added, in microseconds since 1970."""

    @abstractmethod
    def count_waiting(self, name: str) -> int: ...

    @abstractmethod
    def read_waiting(self, name: str, ids: Sequence[str], images: bool) -> dict[str, Waiting]:
        """Those that are there."""

    @abstractmethod
    def drop_waiting(self, name: str, ids: Sequence[str]) -> int:
        """Returns how many were there."""

    # Shelves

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

    # Workers

    @abstractmethod
    def acquire(self, name: str, lease: str, owner: str, ttl_ms: int) -> bool:
        """Take or renew a lease, unless another owner's has not yet expired."""

    @abstractmethod
    def release(self, name: str, lease: str, owner: str) -> None: ...

    @abstractmethod
    def attend(self, members: Sequence[str] = (), ttl_ms: int = 0) -> list[str]:
        """List these workers for so long (0 removes them), and return all that are listed, sorted."""

    @abstractmethod
    def close(self) -> None: ...

    def count_roles(self) -> Counter[str]:
        """How many of the listed workers have each role."""
        return Counter(member.partition(":")[0] for member in self.attend())

    def tail(self, name: str) -> Tail:
        return self.survey([name], [])[name][0]

    def get(self, name: str, key: str) -> bytes | None:
        return self.get_many(name, "blobs", [key])[0]
