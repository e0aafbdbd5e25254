"""Deleting all that the store holds of a model's past, once a generation serves that owes nothing to it."""

from collections.abc import Callable
from contextlib import suppress

from liveforest.model.live import LiveModel
from liveforest.records import generation_number, is_before
from liveforest.store.checkpoints import N_CHECKPOINTS_KEPT, Checkpoints
from liveforest.store.fences import Outdated
from liveforest.store.generations import Generations
from liveforest.store.roles import Store
from liveforest.store.snapshots import Snapshots
from liveforest.timers import poll
from liveforest.tuning_options import CannotTune

PATIENCE_S = 600  # for each step that the learner has to take


def settled_position(store: Store, name: str) -> str:
    """Whatever was queued before it is on the log."""
    now = store.queue.new_position(name)
    oldest = store.registry.tail(name).oldest_queued
    return oldest if oldest and is_before(oldest, now) else now


class Purge:
    """Each step deletes only what nothing needs any more, so one that is cut short does no harm."""

    def __init__(self, store: Store, name: str, interruption: Callable[[], str | None]) -> None:
        self._store, self._name, self._interruption = store, name, interruption

    def run(self, model: LiveModel, settled: str) -> str | None:
        """`model` is of that generation. Returns why some trace is left, if one is."""
        store, name, snapshots = self._store, self._name, Snapshots(self._store, self._name)
        self._until(lambda: self._collect_checkpoints(model.generation))
        Generations(store.blobs, name).forget_before(model.generation)
        if old := snapshots.newest():  # Nothing tells which generation it shows, and the next shows this one.
            with suppress(Outdated):
                snapshots.reject(old)
        self._until(lambda: self._collect_snapshots(old))
        unused = set(store.originals.keys(name)) - model.memory.positions()
        store.originals.delete(name, [position for position in unused if is_before(position, settled)])
        return store.registry.scrub(name)

    def _collect_checkpoints(self, generation: str) -> bool:
        checkpoints = Checkpoints(self._store.blobs, self._name)
        kept = [
            each for each in checkpoints.kept() if generation_number(each.generation) >= generation_number(generation)
        ]
        if is_done := len(kept) == N_CHECKPOINTS_KEPT:
            checkpoints.collect(kept, self._store.log)
        return is_done

    def _collect_snapshots(self, old: bytes | None) -> bool:
        snapshots = Snapshots(self._store, self._name)
        if is_done := snapshots.newest() not in (None, old):
            snapshots.collect()
        return is_done

    def _until(self, step: Callable[[], bool]) -> None:
        def attempt() -> bool:
            if reason := self._interruption():
                raise CannotTune(reason)
            with suppress(Outdated):
                return step()
            return False

        if not poll(attempt, PATIENCE_S, pause_s=0.1):
            raise CannotTune("no learner has saved the new generation")
