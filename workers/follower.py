"""Following the logs, so that this process holds the live forest of each model that it needs."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial

from liveforest.encoders.kinds import kind_of
from liveforest.errors import DamagedFile, Unavailable
from liveforest.logs import about
from liveforest.store.catalog import Card, Lost
from liveforest.store.roles import Log
from liveforest.timers import Every

from .directory import Directory
from .replica import Replica, WarmUp
from .rescue import rescue

log = logging.getLogger(__name__)
BLOCKS_PER_READ = 16
RETRY_S = 2
WARMING_PATIENCE_S = 30


class Follower:
    def __init__(
        self,
        log: Log,
        directory: Directory,
        needs: Callable[[str], bool] = lambda name: True,
        warm_up: WarmUp | None = None,
    ) -> None:
        self.replicas: dict[str, Replica] = {}  # replaced whole, for threads that loop over it
        self.ready = threading.Event()  # Every model that was there at the start has caught up, or failed.
        self._log = log
        self._directory = directory
        self._needs = needs
        self._warm_up = warm_up
        self._cards: dict[str, Card] | None = None
        self._upkeep = Every(RETRY_S)
        self._start: dict[str, int] | None = None
        self._warming, self._warm_by = list[threading.Thread](), 0.0

    def step(self, block_ms: int = 100) -> bool:
        """Returns False if it has just caught up."""
        if self._directory.has_looked and (cards := self._directory.cards) is not self._cards:
            self._match(cards)
        following = {name: replica for name, replica in self.replicas.items() if not replica.error}
        if not self.ready.is_set() and self._start is not None:
            goals = self._start.items()
            if all(name not in following or following[name].model.cursor.number >= goal for name, goal in goals):
                self.ready.set()
        idle = {name: replica.model.cursor.number for name, replica in following.items() if not replica.backlog}
        busy = any(replica.backlog and not replica.waiting for replica in following.values())
        found = self._log.read(idle, BLOCKS_PER_READ, 1 if busy else block_ms)
        for name, blocks in found.items():
            self._guarded(following[name], partial(following[name].receive, blocks))
        for replica in following.values():
            if replica.backlog and not replica.error:
                self._guarded(replica, replica.take_turn)
        return busy or not found or any(len(blocks) == BLOCKS_PER_READ for blocks in found.values())

    def _match(self, cards: dict[str, Card]) -> None:
        """Hold a replica of each model that is needed, and of no other."""
        absent, upkeep = self._directory.absent, self._upkeep.due()
        wanted = {name: card for name, card in cards.items() if card.spec.input and self._needs(name)}
        self.replicas = {
            name: replica
            for name, replica in self.replicas.items()
            if name in absent or (name in wanted and wanted[name].tail.epoch == replica.epoch)
        }
        for name, why in absent.items():
            if isinstance(why, Lost) and name in self.replicas:
                self._guarded(self.replicas[name], partial(rescue, self.replicas[name]))
        for name, card in wanted.items():
            if (replica := self.replicas.get(name)) is None:
                self.replicas = self.replicas | {name: self._open(card)}
                continue
            replica.spec = card.spec
            if upkeep:
                self._guarded(replica, replica.reload if replica.error else partial(replica.check, card))
        if self._start is None:
            self._start = {name: card.tail.number for name, card in wanted.items()}
        self._cards = cards

    def _open(self, card: Card) -> Replica:
        replica = Replica(card, self._warm_up)
        self._guarded(replica, replica.reload)
        if self._warm_up and self._start is None and kind_of(card.spec).has_trunk:
            self._warming.append(threading.Thread(target=self._warm, args=(replica,), name="warming", daemon=True))
            self._warming[-1].start()
            self._warm_by = time.monotonic() + WARMING_PATIENCE_S
        return replica

    def _warm(self, replica: Replica) -> None:
        """On a thread of its own, since a backbone that cannot be had must hold up no other model."""
        assert self._warm_up
        try:
            self._warm_up(replica.spec, replica.view.trunk)
        except Exception as error:  # Each prediction tries again.
            log.error("cannot predict: %s", error, extra=about(replica.name))

    @property
    def is_warm(self) -> bool:
        """Whether the backbones of the models that were there at the start have loaded, failed, or had their time."""
        return time.monotonic() > self._warm_by or not any(thread.is_alive() for thread in self._warming)

    def _guarded(self, replica: Replica, action: Callable[[], None]) -> None:
        """One model's fault must not stop the others. It keeps answering, and is reloaded shortly."""
        try:
            action()
        except Unavailable:
            raise
        except Exception as error:
            if replica.error != str(error):
                trace = not isinstance(error, DamagedFile)
                log.error("cannot follow: %s", error, exc_info=trace, extra=about(replica.name))
            replica.error = str(error) or type(error).__name__
