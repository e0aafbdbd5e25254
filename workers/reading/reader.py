"""Holding a replica of every model, for this process's requests."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

from liveforest.errors import Unavailable
from liveforest.logs import about, noted
from liveforest.signals import Signal
from liveforest.store.catalog import ModelInfo
from liveforest.store.fences import Outdated
from liveforest.store.learners import REPORT, parse_report
from liveforest.store.roles import Feed
from liveforest.timers import Every

from ..directory import Directory
from .replica import Replica, WarmUp
from .subscription import Subscription

log = logging.getLogger(__name__)
R = TypeVar("R", bound=Replica)
ENTRIES_PER_READ = 16
RETRY_S = 2
WARMING_PATIENCE_S = 30


class Reader(ABC, Generic[R]):
    def __init__(self, directory: Directory, warm_up: WarmUp | None) -> None:
        self.replicas: dict[str, R] = {}  # replaced whole, for threads that loop over it
        self.ready = threading.Event()  # Every model that was there at the start has loaded, or failed.
        self.changed = Signal()
        self._directory, self._warm_up = directory, warm_up
        self._infos: dict[str, ModelInfo] | None = None
        self._upkeep = Every(RETRY_S)
        self._awaited: set[str] | None = None
        self._warming, self._warm_by = list[threading.Thread](), 0.0

    @abstractmethod
    def _open(self, info: ModelInfo) -> R: ...

    @abstractmethod
    def _follow(self, replicas: dict[str, R], block_ms: int) -> None:
        """Wait up to so long for changes to these, and take them in."""

    def _show(self, name: str) -> None:
        self.changed.send(name)

    def step(self, block_ms: int = 100) -> None:
        if self._directory.has_looked and (infos := self._directory.infos) is not self._infos:
            self._match(infos)
        self._settle()
        self._follow({name: replica for name, replica in self.replicas.items() if not replica.error}, block_ms)
        self._settle()

    @property
    def has_work(self) -> bool:
        """Until the directory's next look."""
        return bool(self.replicas) or (self._directory.has_looked and self._directory.infos is not self._infos)

    @property
    def is_warm(self) -> bool:
        """Whether the backbones of the models that were there at the start have loaded, failed, or had their time."""
        return time.monotonic() > self._warm_by or not any(thread.is_alive() for thread in self._warming)

    def _match(self, infos: dict[str, ModelInfo]) -> None:
        absent, upkeep, old = self._directory.absent, self._upkeep.due(), self.replicas
        wanted = {name: info for name, info in infos.items() if info.spec.input}
        if self._awaited is None:
            self._awaited = {name for name, info in wanted.items() if info.tail.number}
        self.replicas = {
            name: replica
            for name, replica in old.items()
            if name in absent or (name in wanted and wanted[name].tail.epoch == replica.epoch)
        }
        for name in old.keys() - self.replicas:
            self._show(name)
        for name, info in wanted.items():
            if is_new := name not in self.replicas:
                self.replicas = self.replicas | {name: self._open(info)}
            replica, known = self.replicas[name], (info.spec, parse_report(info.blobs.get(REPORT)).error)
            if (replica.spec, replica.learner_error) != known:
                replica.spec, replica.learner_error = known
                self.changed.send(name)
            if is_new or upkeep:
                self._guarded(replica, replica.reload if is_new or replica.error else partial(replica.check, info))
        self._infos = infos

    def _settle(self) -> None:
        for name, replica in self.replicas.items():
            if not replica.error and self._guarded(replica, replica.settle):
                self._show(name)
        if self._awaited is not None and not self.ready.is_set():
            first = [replica for name, replica in self.replicas.items() if name in self._awaited]
            if all(replica.is_loaded or replica.trouble for replica in first):
                self._start_warming()
                self.ready.set()
                self.changed.send()

    def _start_warming(self) -> None:
        """Each on a thread of its own, since a backbone that cannot be had must hold up no other model."""
        self._warm_by = time.monotonic() + WARMING_PATIENCE_S
        for replica in self.replicas.values():
            if self._warm_up and replica.spec.has_trunk:
                self._warming.append(threading.Thread(target=self._warm, args=(replica,), name="warming", daemon=True))
                self._warming[-1].start()

    def _warm(self, replica: Replica) -> None:
        assert self._warm_up
        try:
            self._warm_up(replica.spec, replica.view.trunk, replica.view.schema)
        except Exception as error:  # Each prediction tries again.
            log.error("cannot predict: %s", error, extra=about(replica.name))

    def _guarded(self, replica: Replica, action: Callable[[], object]) -> object:
        """One model's fault must not stop the others. It keeps answering, and is reloaded shortly."""
        try:
            return action()
        except Outdated:
            return None
        except Unavailable:
            raise
        except Exception as error:
            replica.error = noted(log, "cannot follow", replica.name, error, replica.error)
            self.changed.send(replica.name)
            return None


class FeedReader(Reader[Subscription]):
    """From the store."""

    def __init__(self, feed: Feed, directory: Directory, warm_up: WarmUp | None = None) -> None:
        super().__init__(directory, warm_up)
        self._feed = feed

    def _open(self, info: ModelInfo) -> Subscription:
        return Subscription(info, self._warm_up)

    def _follow(self, replicas: dict[str, Subscription], block_ms: int) -> None:
        marks = {name: replica.mark.number for name, replica in replicas.items() if not replica.is_adrift}
        for name, entries in self._feed.read(marks, ENTRIES_PER_READ, block_ms).items():
            self._guarded(replicas[name], partial(replicas[name].receive, entries))
            self._show(name)
