"""Finding the job that is due for each of this process's models, and taking it up."""

import secrets
import time
from contextlib import suppress

from liveforest.errors import NotFound
from liveforest.model.tasks.registry import task_named
from liveforest.records import generation_number
from liveforest.store.catalog import Lost, ModelInfo
from liveforest.store.fences import Outdated
from liveforest.store.jobs import STATE, Job, Running, parse_state
from liveforest.store.learners import REPORT, parse_report

from ..directory import TUNER, Directory
from ..processes.leases import holding, worker_name
from .attempt import Attempt, Context
from .schedule import round_is_due

RETRY_AFTER = 100  # samples, if a check on probation fails or is cut short


class Tuner:
    """Does rounds or else swaps, so that one of each keeps a rollback from waiting for another model's round."""

    def __init__(self, context: Context, directory: Directory, swaps: bool) -> None:
        self.working_on: str | None = None
        self._context = context
        self._directory = directory
        self._swaps = swaps
        self._name = worker_name()
        self._infos: dict[str, ModelInfo] = {}

    @property
    def has_work(self) -> bool:
        """Until the directory's next look."""
        return self._infos is not self._directory.infos

    def step(self) -> None:
        if not self.has_work:
            return
        self._infos = self._directory.infos
        for name, info in self._infos.items():
            if self._context.stopping.is_set() or not (info.spec.input and self._directory.is_mine(TUNER, name)):
                continue
            if parse_state(info.blobs.get(STATE)).running or self._due(info):
                self.working_on = name
                try:
                    with (
                        holding(info.store.leases, name, TUNER, self._name) as held,
                        suppress(Outdated, NotFound, Lost),
                    ):
                        if held:
                            self._take_up(name)
                finally:
                    self.working_on = None

    def _take_up(self, name: str) -> None:
        info = self._context.catalog.look(name, STATE, REPORT)
        if left := parse_state(info.blobs.get(STATE)).running:
            Attempt(self._context, info, left).close("the tuner was killed, or lost the store, before it finished")
            info = self._context.catalog.look(name, STATE, REPORT)
        if job := self._due(info):
            id = f"{generation_number(info.tail.generation) + 1}-{secrets.token_hex(4)}"
            running = Running(
                job=job,
                owner=self._name,
                candidate=job.target if job.action == "approve" and job.target else id,
                n_embedded=info.tail.n_embedded,
                started_at=time.time(),
            )
            if job.action == "probation" and (probation := parse_state(info.blobs.get(STATE)).probation):
                running.probation = probation.model_copy(update={"due": running.n_embedded + RETRY_AFTER})
            Attempt(self._context, info, running).run()
            self._context.catalog.announce(name)

    def _due(self, info: ModelInfo) -> Job | None:
        state, report, tail = parse_state(info.blobs.get(STATE)), parse_report(info.blobs.get(REPORT)), info.tail
        swap = next((job for job in state.waiting if job.is_swap), None)
        if report.error or self._swaps != (swap is not None):
            return None
        if swap:
            return swap
        if state.waiting:
            job = state.waiting[0]
            return job if not tail.n_queued or tail.n_taken >= job.after_entries else None
        if state.probation and report.generation == tail.generation and report.n_embedded >= state.probation.due:
            return Job(action="probation")
        options, n_new = info.spec.tuning, report.n_embedded - state.n_embedded
        idle_s = time.time() - (state.finished_at or info.created_at)
        if state.pending or report.generation != tail.generation or n_new <= 0:
            return None
        if not task_named(info.spec.task).can_be_tuned:
            return None
        hits = [hit == "1" for hit in report.hits]
        return Job() if round_is_due(options, idle_s, state.rejections, n_new, report.n_remembered, hits) else None
