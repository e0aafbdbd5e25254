"""Saving checkpoints and snapshots, and trimming what they make needless, while learning goes on."""

import logging
import queue
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from liveforest.logs import about
from liveforest.settings import Settings
from liveforest.store.catalog import ModelInfo
from liveforest.store.checkpoints import MANIFEST, N_CHECKPOINTS_KEPT, TRIM, Checkpoint, Checkpoints, parse_manifest
from liveforest.store.fences import Outdated
from liveforest.store.jobs import STATE, parse_state
from liveforest.store.roles import Store
from liveforest.timers import Every

from ..processes.leases import holding, worker_name
from .claimed import ClaimedModel

log = logging.getLogger(__name__)
MAX_UNSAVED_BYTES = 128 * 2**20  # of blocks; beyond it a checkpoint does not wait for its time
LONGEST_REST_S = 240  # or one save that was held up would put off the next for hours
EXPIRY_S = 60  # between looks for predictions that have waited too long
SAVING_SHARE = 0.15  # of the time, at most, so large models are saved more rarely
Save = Callable[[], None]


class Saver:
    """The learner's thread calls `plan`, which copies what is due, one job at a time. Another calls `work`."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._name = store, worker_name()
        self._interval_s = settings.checkpoint_interval_s
        self._waiting_limits = settings.waiting_life_s, int(settings.max_waiting_mb * 1e6)
        self._jobs = queue.Queue[Save]()
        self._due: dict[str, float] = {}
        self._unshown: set[str] = set()  # whose snapshot is older than their checkpoint
        self._crowded: set[str] = set()
        self._n_plans = 0
        self._expiring = Every(EXPIRY_S)

    @property
    def is_idle(self) -> bool:
        return not self._jobs.unfinished_tasks

    def plan(self, claims: Sequence[ClaimedModel], infos: Mapping[str, ModelInfo]) -> None:
        # While there is room, asking about one model at a time is enough. On a Cluster they have different nodes.
        self._n_plans += 1
        claims = [*claims[(first := self._n_plans % max(1, len(claims))) :], *claims[:first]]
        asked = claims if self._crowded else claims[:1]
        is_full = self._store.registry.is_nearly_full
        self._crowded = {each.name for each in asked if is_full(each.name, each.replay.model.nbytes)}
        if self._waiting_limits[0] and self._expiring.due():
            self._jobs.put(partial(self._expire, claims))
        if job := next((job for each in claims for job in self._jobs_of(each, infos[each.name], False)), None):
            self._jobs.put(job)

    def work(self) -> None:
        """Waits for a job."""
        job = self._jobs.get()
        try:
            with suppress(Outdated):
                job()
        finally:
            self._jobs.task_done()

    def stop(self) -> None:
        """End the wait for a job."""
        self._jobs.put(lambda: None)

    def finish(self, claimed: ClaimedModel, info: ModelInfo) -> None:
        """Save all that is not saved, on this thread."""
        with suppress(Outdated):
            for job in self._jobs_of(claimed, info, finishing=True):
                job()

    def _jobs_of(self, claimed: ClaimedModel, info: ModelInfo, finishing: bool) -> Iterator[Save]:
        name, publication, is_crowded = claimed.name, claimed.publication, claimed.name in self._crowded
        if job := publication.snapshot_job(claimed.store(), is_crowded or name in self._unshown):
            self._unshown.discard(name)
            yield job
        if job := publication.collection_job(claimed.store(), is_crowded):
            yield job
        running = parse_state(info.blobs.get(STATE)).running
        is_erasing = running and (running.job.action, running.candidate) == ("erase", claimed.replay.model.generation)
        is_due = partial(self._is_due, claimed, at_once=finishing or bool(is_erasing))
        if is_due(parse_manifest(info.blobs.get(MANIFEST))) and is_due(Checkpoints(self._store.blobs, name).kept()):
            yield self._checkpoint_job(claimed)

    def _is_due(self, claimed: ClaimedModel, kept: Sequence[Checkpoint], at_once: bool) -> bool:
        name, replay, model = claimed.name, claimed.replay, claimed.replay.model
        saved = [checkpoint for checkpoint in kept if checkpoint.key not in replay.damaged]
        if not model.cursor.number or (saved and model.cursor.number < saved[-1].number):
            return False
        if name in self._crowded:  # Even with nothing new, since that lets the rest of the log go.
            return len(saved) < N_CHECKPOINTS_KEPT or saved[0].number < model.cursor.number
        # A deleted sample lingers in the older checkpoint and the log after it, or else in the whole log.
        lingers = (saved[0].number if len(saved) == N_CHECKPOINTS_KEPT else 0) <= model.erased_after
        if saved and model.cursor.number == saved[-1].number and len(saved) == len(kept) and not lingers:
            self._due.pop(name, None)
            return False
        due = self._due.setdefault(name, time.monotonic() + self._interval_s)
        switched = bool(saved) and saved[-1].generation != model.generation
        return at_once or switched or time.monotonic() >= due or replay.unsaved_bytes > MAX_UNSAVED_BYTES

    def _checkpoint_job(self, claimed: ClaimedModel) -> Save:
        name, replay, store = claimed.name, claimed.replay, claimed.store()
        model, released, damaged = replay.model.copy(), set(replay.released), set(replay.damaged)
        replay.unsaved_bytes = 0
        self._unshown.add(name)  # A deleted sample lingers in the snapshot and the feed too.

        def save() -> None:
            started, checkpoints = time.monotonic(), Checkpoints(store.blobs, name)
            # First, or a crash would leave them for good. Replaying older blocks needs no originals.
            store.originals.delete(name, list(released))
            replay.released.difference_update(released)
            kept = checkpoints.save(model, damaged)
            with holding(self._store.leases, name, TRIM, self._name) as allowed:
                checkpoints.collect(kept, store.log if allowed else None)
            took = time.monotonic() - started
            self._due[name] = time.monotonic() + max(self._interval_s, min(took / SAVING_SHARE, LONGEST_REST_S))
            log.info("saved a checkpoint", extra=about(name, samples=model.samples_learned, seconds=round(took, 3)))

        return save

    def _expire(self, claims: Sequence[ClaimedModel]) -> None:
        for claimed in claims:
            if self._store.waiting.count(claimed.name):
                with suppress(Outdated):
                    claimed.replay.store.waiting.keep(claimed.name, {}, *self._waiting_limits)
