"""A learner's side of a model's feed: each turn's change, and now and then a snapshot for readers to start from."""

import secrets
import time
from collections.abc import Callable
from typing import NamedTuple

from liveforest.model.published.changes import Change
from liveforest.model.published.publisher import Publisher
from liveforest.store.formats.changes import write_change
from liveforest.store.roles import Store
from liveforest.store.snapshots import SNAPSHOT, Snapshots, parse_snapshot
from liveforest.store.streams import Mark, Tail

from .replay import Replay

LARGEST_CHANGE = 32 * 2**20  # bytes. A larger one would hold up the store, so a snapshot goes in pieces instead.
LEAST_FEED_BYTES = 64 * 2**20  # The feed may grow to this, or to the size of a snapshot, before it gets a new one.
GRACE_S = 2  # for readers to pass a snapshot's place, before the feed is trimmed up to it


class _Unsent(NamedTuple):
    store: Store  # fenced on the block that it shows
    chain: str
    data: bytes


def _size_of(change: Change) -> int:
    return sum(patch.runs.nbytes for patch in change.patches)


class Publication:
    def __init__(self, replay: Replay) -> None:
        self.mark = Mark()
        self._replay, self._name = replay, replay.name
        self._publisher: Publisher | None = None  # None while readers need the model as a whole
        self._shown = 0  # the block
        self._unsent: _Unsent | None = None
        self._feed_bytes = self._snapshot_bytes = 0
        self._collect_at: float | None = None

    @property
    def is_current(self) -> bool:
        model, publisher = self._replay.model, self._publisher
        return bool(publisher and publisher.model is model and self._shown == model.cursor.number and not self._unsent)

    @property
    def _is_outgrown(self) -> bool:
        return self._feed_bytes > max(LEAST_FEED_BYTES, self._snapshot_bytes)

    def publish(self, store: Store) -> None:
        """What has been learnt. `store` is fenced on the claim, and on the model's block."""
        self._send()
        replay, publisher = self._replay, self._publisher
        if publisher and publisher.model is replay.model and publisher.can_go_on and not self.is_current:
            self._publisher = None  # If this fails half way, it has lost track.
            change = publisher.change(replay.schema)
            if _size_of(change) <= LARGEST_CHANGE:
                self._unsent = _Unsent(store, secrets.token_hex(8), write_change(change))
                self._publisher, self._shown = publisher, replay.model.cursor.number
                self._send()
        if not self.is_current:
            self._publish_whole(store)

    def start_again(self) -> None:
        self._publisher = self._unsent = None

    def check(self, tail: Tail) -> None:
        """A failover may have taken back what was published, and a reader may have found it damaged."""
        store = self._replay.store
        document = Snapshots(store, self._name).newest()
        is_whole = document is not None and store.feed.reaches(self._name, parse_snapshot(document).mark)
        if not (is_whole and (tail.published == self.mark or self._unsent)):
            self.start_again()

    def snapshot_job(self, store: Store, is_wanted: bool = False) -> Callable[[], None] | None:
        """For another thread to store a copy of the model, if the feed has grown or a snapshot is wanted anyway."""
        is_due = self._is_outgrown or (is_wanted and self._feed_bytes > 0)
        snapshots = Snapshots(store, self._name)
        if not (is_due and self._publisher and self.is_current and (old := snapshots.newest())):
            return None
        whole, mark, n_bytes = self._publisher.whole(), self.mark, self._feed_bytes

        def save() -> None:
            snapshot, fence = snapshots.write(whole, mark)
            # Unless the model has been published anew meanwhile.
            if store.blobs.fenced(fence).swap(self._name, SNAPSHOT, old, snapshot.as_bytes()):
                self._note_snapshot(whole, self._feed_bytes - n_bytes)

        return save

    def collection_job(self, store: Store, at_once: bool = False) -> Callable[[], None] | None:
        if (due := self._collect_at) is None or not (at_once or time.monotonic() >= due):
            return None

        def collect() -> None:
            Snapshots(store, self._name).collect()
            if self._collect_at == due:
                self._collect_at = None

        return collect

    def _note_snapshot(self, whole: Change, feed_bytes: int) -> None:
        self._snapshot_bytes, self._feed_bytes = _size_of(whole), max(0, feed_bytes)
        self._collect_at = time.monotonic() + GRACE_S

    def _send(self) -> None:
        """If the store fails, the change is kept for the next try."""
        if self._unsent:
            store, chain, data = self._unsent
            if number := store.feed.append(self._name, self.mark.chain, chain, data):
                self.mark, self._unsent = Mark(number, chain), None
                self._feed_bytes += len(data)
            else:
                self.start_again()

    def _publish_whole(self, store: Store) -> None:
        """An entry that builds on none before it tells readers where the snapshot is."""
        replay, name = self._replay, self._name
        self.start_again()
        publisher = Publisher(replay.model, replay.schema, replay.epoch)
        mark, whole = Mark(store.registry.tail(name).published.number + 1, secrets.token_hex(8)), publisher.whole()
        snapshot, fence = Snapshots(store, name).write(whole, mark)
        self.mark = Mark(store.feed.fenced(fence).append(name, "", mark.chain, snapshot.as_bytes()) or 0, mark.chain)
        store.blobs.fenced(fence).put(name, SNAPSHOT, snapshot._replace(mark=self.mark).as_bytes())
        self._publisher, self._shown = publisher, replay.model.cursor.number
        self._note_snapshot(whole, 0)
