"""Deleting all that the store holds of a model's past, once a generation serves that owes nothing to it."""

from collections.abc import Callable
from contextlib import suppress

from liveforest.model.live import LiveModel
from liveforest.records import generation_number, is_before
from liveforest.store.checkpoints import MANIFEST, N_CHECKPOINTS_KEPT, Checkpoints, parse_manifest
from liveforest.store.fences import Outdated
from liveforest.store.generations import Generations
from liveforest.store.roles import Store
from liveforest.store.snapshots import Snapshots
from liveforest.timers import poll
from liveforest.tuning_options import CannotTune

PATIENCE_S = 600  # for each step that the learner has to take


class Purge:
    """Each step deletes only what nothing needs any more, so one that is cut short does no harm.

    `while_mine` gives the store, fenced on this tuner still having its job. A stopped one may wake generations later.
    """

    def __init__(self, while_mine: Callable[[], Store], name: str, model: LiveModel) -> None:
        """`model` is of the generation that serves."""
        self._while_mine, self._name, self._model = while_mine, name, model

    def run(self, settled: str) -> str | None:
        """Returns why some trace is left, if one is."""
        name, plain = self._name, self._while_mine()
        self._until(self._collect_checkpoints)
        self._until(lambda store: Generations(store.blobs, name).forget_before(self._model.generation))
        if old := Snapshots(plain, name).newest():  # Nothing tells which generation it shows, and the next shows this.
            self._until(lambda store: self._reject(store, old))
        self._until(lambda store: self._collect_snapshots(store, old))
        unused = set(plain.originals.keys(name)) - self._model.memory.positions()
        self._until(lambda store: store.originals.delete(name, [each for each in unused if is_before(each, settled)]))
        return plain.registry.scrub(name)

    def _collect_checkpoints(self, store: Store) -> None:
        checkpoints = Checkpoints(store.blobs, self._name)
        checkpoints.collect(list(checkpoints.kept()), store.log)

    def _reject(self, store: Store, old: bytes) -> None:
        if (snapshots := Snapshots(store, self._name)).newest() == old:
            snapshots.reject(old)

    def _collect_snapshots(self, store: Store, old: bytes | None) -> None:
        if (snapshots := Snapshots(store, self._name)).newest() in (None, old):
            raise Outdated(self._name)
        snapshots.collect()

    def _until(self, step: Callable[[Store], object]) -> None:
        """It is taken once all checkpoints are of that generation, and tried again if a fence refuses it."""

        def attempt() -> bool:
            manifest = (store := self._while_mine()).blobs.get(self._name, MANIFEST)
            numbers = [generation_number(each.generation) for each in parse_manifest(manifest)]
            if numbers == [generation_number(self._model.generation)] * N_CHECKPOINTS_KEPT:
                with suppress(Outdated):
                    step(store.fenced(store.fence.relying_on({MANIFEST: manifest})))
                    return True
            return False

        if not poll(attempt, PATIENCE_S, pause_s=0.1):
            raise CannotTune("no learner has saved the new generation")
