"""The contract between liveforest and whatever holds its data, one role at a time.

Every method is atomic for a model, safe on any thread, and raises `Unavailable` if the store is down.
"""

import copy
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, Self

from .fences import Fence
from .streams import Batch, BlobsByKey, Block, Entry, Fields, Mark, Tail, Waiting

BlobKind = Literal["blobs", "originals"]
PAUSE = "pause"  # While anyone holds this lease, `FeatureLog.commit` refuses.
DEAD_SHARE = 0.1  # of the store's room, that one model's dead letters may take
N_NEWS_KEPT = 100
STAGING_LIFE_S = 3600  # since the last piece was staged


class Role:
    """Its writes raise `Outdated` unless the fence holds."""

    fence: Fence

    def fenced(self, fence: Fence) -> Self:
        twin = copy.copy(self)
        twin.fence = fence
        return twin


class Registry(Role, ABC):
    """Which models there are, and where each stands."""

    @abstractmethod
    def names(self) -> list[str]:
        """The names that have a queue, sorted."""

    @abstractmethod
    def survey(self, names: Sequence[str], keys: Sequence[str]) -> dict[str, tuple[Tail, BlobsByKey]]:
        """Each model's tail, with those of these blobs that it has."""

    @abstractmethod
    def create(self, name: str, epoch: str, revive: bool = False) -> None:
        """Give the name a queue and this epoch, unless it has them.

        Of a deleted model, it drops whatever has been queued since, and goes on only with `revive`.
        """

    @abstractmethod
    def erase(self, name: str) -> None:
        """Remove all that the model has, and mark it deleted."""

    @abstractmethod
    def reset(self, name: str, epoch: str, blobs: BlobsByKey) -> None:
        """Remove all but the dead letters, and start this epoch with these blobs."""

    @abstractmethod
    def stage(self, name: str, token: str, kind: BlobKind, items: BlobsByKey) -> None:
        """Put things aside for `install`. They are dropped if that never comes."""

    @abstractmethod
    def unstage(self, name: str, token: str) -> None: ...

    @abstractmethod
    def install(self, name: str, token: str, n_staged: int, tail: Tail, revive: bool) -> bool:
        """Make a model of what was staged, if the name is free. Entries that wait under it stay queued.

        A deleted model's name is free only with `revive`. Either way, the staged things are gone afterwards.
        """

    @abstractmethod
    def is_nearly_full(self, name: str, reserve_bytes: int = 0) -> bool:
        """Whether pushes should wait, so that there stays room to learn what is queued and to save so much."""

    @abstractmethod
    def scrub(self, name: str) -> str | None:
        """Overwrite what the store's own files and spare memory still hold of deleted things. Or say why it cannot."""

    @abstractmethod
    def announce(self, name: str) -> None:
        """Have other processes look at this model now. It only saves time, and only the latest few are kept."""

    @abstractmethod
    def news(self, after: str, block_ms: int) -> tuple[str, list[str]]:
        """The last announcement's position, and the names since this one, waiting up to `block_ms`. Start at "0"."""

    def tail(self, name: str) -> Tail:
        return self.survey([name], [])[name][0]


class Queue(Role, ABC):
    """The samples that wait to be embedded. In Redis it is the stream `samples`."""

    @abstractmethod
    def add(self, name: str, entries: Sequence[Fields], blobs: BlobsByKey | None = None) -> list[str]:
        """Append all of the entries and put these blobs, or do nothing. Returns the entries' positions."""

    @abstractmethod
    def new_position(self, name: str) -> str:
        """One that no entry has: after all that are there, and before all that will come."""

    @abstractmethod
    def size_bytes(self, name: str) -> int:
        """About how much the uncommitted entries take."""

    def n_trimmed(self, name: str) -> int:
        """How many entries someone else has removed before they were learnt, where a store lets others do that."""
        return 0

    @abstractmethod
    def take(self, names: Sequence[str], consumer: str, count: int, block_ms: int) -> dict[str, list[Entry]]:
        """Up to `count` entries of each model that nobody has taken, waiting up to `block_ms` for any."""

    @abstractmethod
    def reclaim(self, name: str, consumer: str, count: int, idle_ms: int) -> list[Entry]:
        """Uncommitted entries that this consumer has taken, or else that another has left for `idle_ms`."""

    @abstractmethod
    def touch(self, name: str, consumer: str, positions: Sequence[str]) -> None:
        """Say that work on these entries goes on, so that they do not count as left."""

    @abstractmethod
    def release(self, name: str, positions: Sequence[str]) -> None:
        """Give up these entries, so that they count as left at once."""


class FeatureLog(Role, ABC):
    """The blocks of features and edits that a model is a function of. In Redis it is the stream `features`."""

    @abstractmethod
    def commit(self, name: str, generation: str, batch: Batch) -> bool:
        """Store the batch and remove its entries from the queue.

        Does nothing, and returns False, if any of them is already gone, if the generation is no longer
        current, or during a PAUSE.
        """

    @abstractmethod
    def promote(self, name: str, chain: str, generation: str, block: bytes) -> bool:
        """Append the block and make the generation current, if the log still ends in `chain`."""

    @abstractmethod
    def read(self, after: Mapping[str, int], count: int, block_ms: int) -> dict[str, list[Block]]:
        """Up to `count` blocks of each model after the given number, waiting up to `block_ms` for any."""

    @abstractmethod
    def reaches(self, name: str, number: int, chain: str) -> bool:
        """Whether the log ends in this block, or still has the one that follows it."""

    @abstractmethod
    def trim(self, name: str, through: int) -> None: ...


class Feed(Role, ABC):
    """The changes that a model's learner publishes. It can all be made again, so it need not outlast a power cut."""

    @abstractmethod
    def append(self, name: str, previous: str, chain: str, data: bytes) -> int | None:
        """Returns the entry's number, or None if the feed does not end in `previous`. An empty one follows anything.

        If the feed already ends in this entry, it only returns the number.
        """

    @abstractmethod
    def read(self, after: Mapping[str, int], count: int, block_ms: int) -> dict[str, list[Block]]:
        """As the log's."""

    @abstractmethod
    def reaches(self, name: str, mark: Mark) -> bool:
        """Whether the feed ends there, or still has an entry that builds on that one."""

    @abstractmethod
    def trim(self, name: str, through: int) -> None: ...


class DeadLetters(Role, ABC):
    """Entries that were refused. The oldest give way beyond MAX_DEAD_LETTERS, a budget, or the store's room."""

    @abstractmethod
    def newest(self, name: str, count: int, through: str | None = None) -> list[Entry]:
        """The newest ones up to and including a position, newest first."""

    @abstractmethod
    def settle(self, name: str, letters: Mapping[str, Fields | None]) -> int:
        """Remove each that is still there, and queue the entry given for it, if any. Returns how many were there."""


class WaitingPredictions(Role, ABC):
    """Predictions that wait for a label, and the pile of unlabelled samples, by id."""

    @abstractmethod
    def keep(self, name: str, items: Mapping[str, Waiting], life_s: float | None, max_bytes: int) -> None:
        """Add or replace these. Then the oldest predictions give way while they are past so many bytes, or a life."""

    @abstractmethod
    def keep_in_pile(self, name: str, items: Mapping[str, Waiting]) -> None:
        """Add or replace these. They never give way, and take none of the predictions' room."""

    @abstractmethod
    def n_displaced(self, name: str) -> int:
        """How many have ever given way."""

    @abstractmethod
    def newest(self, name: str, count: int) -> dict[str, int]:
        """The newest ones, newest first, each with when it was added, in microseconds since 1970."""

    @abstractmethod
    def count(self, name: str) -> int: ...

    @abstractmethod
    def pile_bytes(self, name: str) -> int:
        """Of ids, summaries and files."""

    @abstractmethod
    def read(self, name: str, ids: Sequence[str], files: bool) -> dict[str, Waiting]:
        """Those that are there."""

    @abstractmethod
    def drop(self, name: str, ids: Sequence[str]) -> int:
        """Returns how many were there."""


class Blobs(Role, ABC):
    """A model's values of one kind, by key."""

    @abstractmethod
    def get_many(self, name: str, keys: Sequence[str]) -> list[bytes | None]: ...

    @abstractmethod
    def put(self, name: str, key: str, value: bytes) -> None: ...

    @abstractmethod
    def swap(self, name: str, key: str, old: bytes | None, new: bytes) -> bool:
        """Put the blob only if it is still `old`, where None means absent."""

    @abstractmethod
    def delete(self, name: str, keys: Sequence[str]) -> None: ...

    @abstractmethod
    def keys(self, name: str) -> list[str]: ...

    def get(self, name: str, key: str) -> bytes | None:
        return self.get_many(name, [key])[0]


class Leases(Role, ABC):
    """Who is at work, and on what."""

    @abstractmethod
    def acquire(self, name: str, lease: str, owner: str, ttl_ms: int) -> bool:
        """Take or renew a lease, unless another owner's has not yet expired."""

    @abstractmethod
    def release(self, name: str, lease: str, owner: str) -> None: ...

    @abstractmethod
    def attend(self, members: Sequence[str] = (), ttl_ms: int = 0) -> list[str]:
        """List these workers for so long (0 removes them), and return all that are listed, sorted."""

    def count_roles(self) -> Counter[str]:
        """How many of the listed workers have each role."""
        return Counter(member.partition(":")[0] for member in self.attend())


class Store(ABC):
    """All roles of one store, under one fence."""

    fence: Fence
    registry: Registry
    queue: Queue
    log: FeatureLog
    feed: Feed
    dead_letters: DeadLetters
    waiting: WaitingPredictions
    blobs: Blobs  # documents, checkpoints and generations
    originals: Blobs  # what each remembered sample is embedded from again, by its position
    leases: Leases

    @abstractmethod
    def fenced(self, fence: Fence) -> "Store": ...

    @abstractmethod
    def close(self) -> None: ...
