"""A reader's side of a model's feed: starting from a snapshot, and applying each change after it."""

from collections.abc import Sequence

from liveforest.errors import DamagedFile
from liveforest.model.live import LiveModel
from liveforest.model.published.contents import Contents
from liveforest.model.published.frames import Buffer, Frame, Mirror
from liveforest.model.view import ModelView
from liveforest.store.catalog import ModelInfo
from liveforest.store.formats.changes import read_change
from liveforest.store.snapshots import SNAPSHOT, Snapshot, Snapshots, parse_snapshot
from liveforest.store.streams import Block, Mark

from .replica import Replica, WarmUp


class Subscription(Replica):
    def __init__(self, info: ModelInfo, warm_up: WarmUp | None = None, buffers: type[Buffer] = Buffer) -> None:
        super().__init__(info, warm_up)
        self.mark = Mark()
        self.is_adrift = False  # There is no snapshot from which the feed leads on, until its learner makes one.
        self._snapshots, self._buffers = Snapshots(info.store, info.name), buffers
        self._mirror: Mirror | None = None  # at `mark`
        self._served: Mirror | None = None
        self._goal = 0  # The mirror is not served before this entry, or predictions would go back in time.

    @property
    def front(self) -> Frame | None:
        return self._served.front if self._served else None

    def reload(self) -> None:
        self.mark, self._mirror, self._next = Mark(), None, None
        tail = self.store.registry.tail(self.name)
        while (document := self._snapshots.newest()) and not self._load(parse_snapshot(document)):
            if self._snapshots.newest() == document:  # or else it has been replaced meanwhile
                self._snapshots.reject(document)
        self._goal, self.error = tail.published.number, None
        self.is_adrift = not self.store.feed.reaches(self.name, self.mark)
        if tail.epoch == self.epoch and not tail.number and self.is_loaded:  # A failover has taken all back.
            self.view, self._served = ModelView.of(LiveModel(self.spec.forest)), None

    def check(self, info: ModelInfo) -> None:
        """Reload if the feed has left it behind, or has gone another way."""
        is_level = info.tail.published == self.mark
        if self.is_adrift or not (is_level or self.store.feed.reaches(self.name, self.mark)):
            self.reload()

    def receive(self, entries: Sequence[Block]) -> None:
        if starts := [at for at, entry in enumerate(entries) if not entry.previous]:
            first, *entries = entries[starts[-1] :]
            if not self._load(parse_snapshot(first.data)._replace(mark=Mark(first.number, first.chain))):
                self.reload()
                self.is_adrift |= self._mirror is None  # or it would read this entry again and again
                return None
            self._goal = first.number
        if not entries:
            return
        follows_on = entries[0].previous == self.mark.chain
        if not (follows_on and self._mirror):
            return self.reload()
        try:
            changes = [read_change(entry.data) for entry in entries]
        except DamagedFile:
            self.store.blobs.delete(self.name, [SNAPSHOT])  # which has the learner start again
            raise
        self._mirror.apply(changes, is_read=self._mirror is self._served)
        self.mark = Mark(entries[-1].number, entries[-1].chain)

    def settle(self) -> bool:
        mirror = self._mirror
        if mirror is None or mirror is self._served or self.mark.number < self._goal:
            return False
        if self._next is None:
            if self._is_behind(mirror):
                return False
            self._serve_next(mirror)
        if is_served := super().settle():
            self._served = mirror
        return is_served

    def _is_behind(self, mirror: Mirror) -> bool:
        """The store may have lost the end of the feed. If the log is as long as it was, that will come again."""
        with mirror.pin() as frame:
            number, served = Contents.of(frame).figures.cursor[0], self.view.cursor.number
        return number < served <= self.store.registry.tail(self.name).number

    def _load(self, snapshot: Snapshot) -> bool:
        try:
            mirror = Mirror(self._snapshots.read(snapshot), self._buffers)
        except DamagedFile:
            return False
        self._mirror, self.mark, self._next = mirror, snapshot.mark, None
        return True
