"""How far this process has followed each model, and waiting for it to get further."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Event
from typing import Any, TypeVar

from anyio import to_thread

from liveforest.errors import Unavailable
from liveforest.records import is_before
from liveforest.store.catalog import Catalog, ModelInfo
from liveforest.store.documents import parse_document
from liveforest.store.roles import Registry
from liveforest.store.streams import Tail
from liveforest.timers import Every
from liveforest.workers.ingest.extractor import ERROR
from liveforest.workers.reading.reader import Reader
from liveforest.workers.reading.replica import Replica

T = TypeVar("T")
FOLLOW_PATIENCE_S = 5
LEARNING_PATIENCE_S = 600
LONGEST_PAUSE_S = 0.2


class Progress:
    def __init__(
        self, registry: Registry, catalog: Catalog, reader: Reader[Any], stopping: Event, can_learn: Event
    ) -> None:
        self._registry, self._catalog, self._reader = registry, catalog, reader
        self._stopping, self._can_learn = stopping, can_learn

    @property
    def is_ready(self) -> bool:
        """Whether the kernels are warm, and the models that were there at the start are loaded."""
        return self._reader.ready.is_set() and self._reader.is_warm and self._can_learn.is_set()

    def replica_of(self, info: ModelInfo) -> Replica | None:
        replica = self._reader.replicas.get(info.name)
        return replica if replica and replica.epoch == info.tail.epoch else None

    def await_settings(self, info: ModelInfo) -> None:
        """So that new thresholds count at once."""
        self.wait_until(lambda: (self.replica_of(info) or info).spec == info.spec)

    def wait_until(self, find: Callable[[], T], patience_s: float = FOLLOW_PATIENCE_S) -> T:
        """For something that this process's replicas show. It must not ask the store."""
        return self._reader.changed.wait_until(find, patience_s)

    def caught_up(self, name: str) -> Replica:
        """With all that any process has been told was done, unless this one is far behind."""
        info = self._catalog.look(name)
        self.wait_until(lambda: self.has_followed(name, info.tail))
        if not ((replica := self.replica_of(info)) and (replica.is_loaded or replica.trouble)) and info.tail.number:
            raise Unavailable(f"model {name!r} is still being loaded. Try again.")
        return replica or Replica(info)

    def has_learnt_something(self, name: str) -> bool:
        return (self._reader.replicas.get(name) or self.caught_up(name)).view.has_learnt

    def has_followed(self, name: str, tail: Tail) -> bool:
        replica = self._reader.replicas.get(name)
        if replica is None:
            return tail.number == 0
        return replica.epoch == tail.epoch and replica.view.cursor.number >= tail.number

    def has_followed_all(self, name: str) -> bool:
        return self.has_followed(name, self._registry.tail(name))

    def has_learnt_all_at(self, name: str, start: Tail) -> bool:
        """Whether this process has learnt what was queued at `start`, whatever has come since."""
        tail, replica = self._registry.tail(name), self._reader.replicas.get(name)
        if tail.n_queued and tail.n_taken < start.n_taken + start.n_queued:
            return False
        goal = min(tail.n_embedded, start.n_embedded + start.n_queued)
        return (replica.view.cursor.n_embedded if replica else 0) >= goal

    def error_of(self, info: ModelInfo) -> str | None:
        """Why the model is not learning, if it is not. `info` must have been asked for the ERROR."""
        replica = self.replica_of(info)
        return (replica and replica.trouble) or parse_document(ERROR, info.blobs.get(ERROR)).get("message")

    async def wait_for(
        self, name: str, find: Callable[[], T | None], patience_s: float, exists: bool = True
    ) -> T | None:
        """For the outcome of work that is already stored. It gives up early if a model that `exists` stops learning.

        It looks at each change of the model, and now and then for what changes nothing, such as a dead letter.
        """
        deadline, checking = time.monotonic() + patience_s, Every(LONGEST_PAUSE_S)
        checking.wait(LONGEST_PAUSE_S)
        with self._reader.changed.listening(name) as changed:
            while time.monotonic() < deadline and not self._stopping.is_set():
                changed.clear()
                with suppress(Unavailable):  # The work is stored already, so a 503 would mislead.
                    if found := await to_thread.run_sync(find):
                        return found
                    if exists and checking.due() and await to_thread.run_sync(self._is_stuck, name):
                        break
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), LONGEST_PAUSE_S)
        return None

    async def wait_until_learnt(self, name: str, position: str | None) -> bool:
        """Until this process has followed the samples up to a position, or else all that are queued now."""
        deadline = time.monotonic() + LEARNING_PATIENCE_S
        last = position or await to_thread.run_sync(lambda: self._catalog.look(name).store.queue.new_position(name))
        tail = await self.wait_for(name, partial(self._tail_once_embedded, name, last), LEARNING_PATIENCE_S)
        if tail is None:
            return False
        return bool(await self.wait_for(name, partial(self.has_followed, name, tail), deadline - time.monotonic()))

    def _is_stuck(self, name: str) -> bool:
        return bool(self.error_of(self._catalog.look(name, ERROR)))

    def _tail_once_embedded(self, name: str, position: str) -> Tail | None:
        """The model's tail if nothing up to the position is still queued."""
        tail = self._registry.tail(name)
        return tail if tail.oldest_queued is None or is_before(position, tail.oldest_queued) else None
