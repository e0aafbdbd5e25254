"""The follower that holds a model's lease saves its checkpoints and trims what they make needless."""

import logging
import time

from liveforest.settings import Settings
from liveforest.stream.store import Store

from .checkpoints import N_KEPT, TRIM, Checkpoints
from .follower import Follower, Replica
from .pacing import LEASE_MS, heartbeat, holding, worker_name

log = logging.getLogger(__name__)
LEASE = "learner"
MAX_UNSAVED_BYTES = 128 * 2**20  # of blocks; beyond it a checkpoint does not wait for its time
SAVING_SHARE = 0.05  # of the time, at most, so large models are saved more rarely


class Learner:
    def __init__(self, store: Store, follower: Follower, settings: Settings) -> None:
        self._store = store
        self._follower = follower
        self._interval_s = settings.checkpoint_interval_s
        self._name = worker_name()
        self._due: dict[str, float] = {}

    def step(self, finishing: bool = False) -> None:
        for name, replica in self._follower.replicas.items():
            kept, model = Checkpoints(self._store, name).kept(), replica.model
            saved = [checkpoint for checkpoint in kept if checkpoint.key not in replica.damaged]
            if replica.error or model.cursor.number <= (saved[-1].number if saved else 0):
                continue
            if not self._store.acquire(name, LEASE, self._name, LEASE_MS):
                continue
            due = self._due.setdefault(name, time.monotonic() + self._interval_s)
            switched = bool(saved) and saved[-1].generation != model.generation
            if finishing or switched or time.monotonic() >= due or replica.unsaved_bytes > MAX_UNSAVED_BYTES:
                self._save(replica)
            if finishing:
                self._store.release(name, LEASE, self._name)

    def _save(self, replica: Replica) -> None:
        name, started = replica.name, time.monotonic()
        checkpoints = Checkpoints(self._store, name)
        with heartbeat(lambda: self._store.acquire(name, LEASE, self._name, LEASE_MS)):
            with replica.lock:
                model, released, replica.unsaved_bytes = replica.model.copy(), list(replica.released), 0
            # First, or a crash would leave them for good. Replaying older blocks needs no originals.
            self._store.delete(name, "originals", [position for _, position in released])
            kept = checkpoints.save(model, replica.damaged)
            checkpoints.collect(kept)
            with holding(self._store, name, TRIM, self._name) as allowed:
                # Behind the oldest, and never with only one, so that a damaged newest one loses nothing.
                if allowed and len(kept) == N_KEPT:
                    self._store.trim_blocks(name, kept[0].number)
        took = time.monotonic() - started
        self._due[name] = time.monotonic() + max(self._interval_s, took / SAVING_SHARE)
        log.debug("%s: saved %d samples in %.2f s", name, model.samples_learned, took)
