"""Finding the job that is due for each model, and taking it up."""

import secrets
import time

from liveforest.stream.documents import read_document
from liveforest.stream.store import generation_number

from ..catalog import SPEC
from ..follower import Follower, Replica
from ..pacing import holding, worker_name
from .attempt import Attempt, Context
from .jobs import Job, Jobs, Running, State
from .schedule import round_is_due

LEASE = "tuner"


class Tuner:
    """Does rounds or else swaps, so that one of each keeps a rollback from waiting for another model's round."""

    def __init__(self, context: Context, follower: Follower, swaps: bool) -> None:
        self._context = context
        self._store = context.store
        self._follower = follower
        self._swaps = swaps
        self._name = worker_name()

    def step(self) -> None:
        for name, replica in self._follower.replicas.items():
            jobs = Jobs(self._store, name)
            state = jobs.state()
            if self._context.stopping.is_set() or not (state.running or self._due(replica, state)):
                continue
            with holding(self._store, name, LEASE, self._name) as held:
                if held and (left := jobs.state().running):
                    Attempt(self._context, replica, left).close(
                        "the tuner was killed, or lost the store, before it finished"
                    )
                if held and (job := self._due(replica, jobs.state())):
                    model = replica.model
                    id = f"{generation_number(model.generation) + 1}-{secrets.token_hex(4)}"
                    running = Running(
                        job=job,
                        owner=self._name,
                        candidate=job.target if job.action == "approve" and job.target else id,
                        n_embedded=model.cursor.n_embedded,
                        started_at=time.time(),
                    )
                    Attempt(self._context, replica, running).run()

    def _due(self, replica: Replica, state: State) -> Job | None:
        swap = next((job for job in state.waiting if job.is_swap), None)
        if replica.error or self._swaps != (swap is not None):
            return None
        name, model, tail = replica.name, replica.model, self._store.tail(replica.name)
        if tail.generation != model.generation:
            return None
        if swap:
            return swap
        if state.waiting:
            job, idle = state.waiting[0], tail.n_queued == 0 and tail.number == model.cursor.number
            return job if idle or model.cursor.n_embedded + tail.n_dead >= job.after_entries else None
        options, n_new = self._context.catalog.spec(name).tuning, model.cursor.n_embedded - state.n_embedded
        if state.pending or not options.auto or not n_new:
            return None
        idle_s = time.time() - (state.finished_at or read_document(self._store, name, SPEC)["created_at"])
        due = round_is_due(options, idle_s, state.rejections, n_new, len(model.remembered), list(model.hits))
        return Job() if due else None
