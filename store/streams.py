"""What goes in and out of a store: entries, blocks, and where a model's streams stand."""

import hashlib
from typing import NamedTuple

from liveforest.records import FIRST_GENERATION

Fields = dict[bytes, bytes]
BlobsByKey = dict[str, bytes]  # of blobs, by key


class Entry(NamedTuple):
    position: str  # "MILLISECONDS-COUNT", rising along its stream
    fields: Fields


class Block(NamedTuple):
    """An entry of the log, or of the feed."""

    number: int  # from 1, without gaps
    previous: str  # the chain of the entry before; in the feed, empty for one that does not build on that
    chain: str  # in the log a hash of all blocks so far, and in the feed a random token
    data: bytes


class Mark(NamedTuple):
    """The place after an entry of the feed."""

    number: int = 0
    chain: str = ""


class Tail(NamedTuple):
    """Where a model's streams stand."""

    generation: str = FIRST_GENERATION
    number: int = 0  # of the last block, 0 before the first
    chain: str = ""
    n_queued: int = 0
    oldest_queued: str | None = None
    n_dead: int = 0
    n_embedded: int = 0  # entries that have gone into blocks
    epoch: str = ""  # new each time the name is created, reset or imported to; empty while there is no model
    deleted: bool = False
    n_unlabelled: int = 0  # entries that have gone to wait for a label
    published: Mark = Mark()  # the feed's last entry

    @property
    def n_taken(self) -> int:
        """Of the entries that have left the queue."""
        return self.n_embedded + self.n_dead + self.n_unlabelled


class Batch(NamedTuple):
    """What an extractor made of some entries."""

    positions: list[str]
    block: bytes | None  # None if every entry was bad or unlabelled
    originals: BlobsByKey
    dead_letters: list[Fields]
    n_unlabelled: int = 0

    @property
    def n_embedded(self) -> int:
        return len(self.positions) - len(self.dead_letters) - self.n_unlabelled


class Waiting(NamedTuple):
    """A prediction that waits for its label. The file is apart, since the review queue reads all the rest."""

    summary: bytes
    file: bytes = b""


def block_hash(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()
