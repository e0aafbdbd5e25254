"""Saving the checkpoints of a share of the models, and trimming what they make needless."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from liveforest.logs import about
from liveforest.settings import Settings
from liveforest.store.checkpoints import MANIFEST, N_CHECKPOINTS_KEPT, TRIM, Checkpoint, Checkpoints, parse_manifest
from liveforest.store.fences import Outdated
from liveforest.store.roles import Store
from liveforest.timers import Every

from .directory import Directory
from .follower import Follower
from .leases import holding, worker_name
from .replica import Replica

log = logging.getLogger(__name__)
LEARNER = "learner"  # the role, and its lease
MAX_UNSAVED_BYTES = 128 * 2**20  # of blocks; beyond it a checkpoint does not wait for its time
LONGEST_REST_S = 240  # or one save that was held up would put off the next for hours
EXPIRY_S = 60  # between looks for predictions that have waited too long
SAVING_SHARE = 0.05  # of the time, at most, so large models are saved more rarely


class Learner:
    def __init__(self, store: Store, directory: Directory, follower: Follower, settings: Settings) -> None:
        self._store = store
        self._directory = directory
        self._follower = follower
        self._interval_s = settings.checkpoint_interval_s
        self._name = worker_name()
        self._due: dict[str, float] = {}
        self._n_steps = 0
        self._crowded: set[str] = set()
        self._waiting_limits = settings.waiting_life_s, int(settings.max_waiting_mb * 1e6)
        self._expiring = Every(EXPIRY_S)

    def step(self, finishing: bool = False) -> None:
        cards, replicas = self._directory.cards, self._follower.replicas
        mine = [name for name in replicas if name in cards and (finishing or self._directory.is_mine(LEARNER, name))]
        # While there is room, asking about one model at a time is enough. On a Cluster they have different nodes.
        self._n_steps += 1
        asked = mine if self._crowded or not mine else [mine[self._n_steps % len(mine)]]
        self._crowded = {
            name for name in asked if self._store.registry.is_nearly_full(name, replicas[name].model.nbytes)
        }
        for name in mine:
            replica = replicas[name]
            if self._is_due(replica, parse_manifest(cards[name].blobs.get(MANIFEST)), finishing):
                with holding(self._store.leases, name, LEARNER, self._name) as held, suppress(Outdated):
                    if held and self._is_due(replica, Checkpoints(self._store.blobs, name).kept(), finishing):
                        self._save(replica)
        for name in mine if self._expiring.due() else ():
            if self._store.waiting.count(name):
                with suppress(Outdated):
                    replicas[name].store.waiting.keep(name, {}, *self._waiting_limits)

    def _is_due(self, replica: Replica, kept: Sequence[Checkpoint], finishing: bool) -> bool:
        model, saved = replica.model, [checkpoint for checkpoint in kept if checkpoint.key not in replica.damaged]
        if replica.error or not model.cursor.number or (saved and model.cursor.number < saved[-1].number):
            return False
        if replica.name in self._crowded:  # Even with nothing new, since that lets the rest of the log go.
            return len(saved) < N_CHECKPOINTS_KEPT or saved[0].number < model.cursor.number
        # A deleted sample lingers in the older checkpoint and the log after it, or else in the whole log.
        lingers = (saved[0].number if len(saved) == N_CHECKPOINTS_KEPT else 0) <= model.erased_after
        if saved and model.cursor.number == saved[-1].number and len(saved) == len(kept) and not lingers:
            self._due.pop(replica.name, None)
            return False
        due = self._due.setdefault(replica.name, time.monotonic() + self._interval_s)
        switched = bool(saved) and saved[-1].generation != model.generation
        return finishing or switched or time.monotonic() >= due or replica.unsaved_bytes > MAX_UNSAVED_BYTES

    def _save(self, replica: Replica) -> None:
        name, started = replica.name, time.monotonic()
        with replica.lock:
            model, released, replica.unsaved_bytes = replica.model.copy(), list(replica.released), 0
        store = replica.store.fenced(replica.fence_at(model.cursor))
        # First, or a crash would leave them for good. Replaying older blocks needs no originals.
        store.originals.delete(name, [position for _, position in released])
        kept = Checkpoints(store.blobs, name).save(model, replica.damaged)
        with holding(self._store.leases, name, TRIM, self._name) as allowed:
            Checkpoints(store.blobs, name).collect(kept, store.log if allowed else None)
        took = time.monotonic() - started
        self._due[name] = time.monotonic() + max(self._interval_s, min(took / SAVING_SHARE, LONGEST_REST_S))
        log.info("saved a checkpoint", extra=about(name, samples=model.samples_learned, seconds=round(took, 3)))
