"""Finding the job that is due for each of this process's models, and taking it up."""

import secrets
import time
from contextlib import suppress

from liveforest.errors import NotFound
from liveforest.records import generation_number
from liveforest.store.catalog import Card, Lost
from liveforest.store.fences import Outdated
from liveforest.store.jobs import STATE, Job, Running, parse_state

from ..directory import Directory
from ..follower import Follower
from ..leases import holding, worker_name
from ..replica import Replica
from .attempt import Attempt, Context
from .schedule import round_is_due

TUNER = "tuner"  # the role, and its lease


class Tuner:
    """Does rounds or else swaps, so that one of each keeps a rollback from waiting for another model's round."""

    def __init__(self, context: Context, directory: Directory, follower: Follower, swaps: bool) -> None:
        self.working_on: str | None = None
        self._context = context
        self._directory = directory
        self._follower = follower
        self._swaps = swaps
        self._name = worker_name()
        self._cards: dict[str, Card] = {}

    def step(self) -> None:
        if self._cards is self._directory.cards:
            return
        self._cards = self._directory.cards
        for name, card in self._cards.items():
            replica = self._follower.replicas.get(name)
            if self._context.stopping.is_set() or not (replica and self._directory.is_mine(TUNER, name)):
                continue
            if parse_state(card.blobs.get(STATE)).running or self._due(replica, card):
                self.working_on = name
                try:
                    with (
                        holding(card.store.leases, name, TUNER, self._name) as held,
                        suppress(Outdated, NotFound, Lost),
                    ):
                        if held:
                            self._take_up(replica)
                finally:
                    self.working_on = None

    def _take_up(self, replica: Replica) -> None:
        card = self._context.catalog.look(replica.name, STATE)
        if left := parse_state(card.blobs.get(STATE)).running:
            Attempt(self._context, replica, left).close("the tuner was killed, or lost the store, before it finished")
            card = self._context.catalog.look(replica.name, STATE)
        if job := self._due(replica, card):
            view = replica.view
            id = f"{generation_number(view.generation) + 1}-{secrets.token_hex(4)}"
            running = Running(
                job=job,
                owner=self._name,
                candidate=job.target if job.action == "approve" and job.target else id,
                n_embedded=view.cursor.n_embedded,
                started_at=time.time(),
            )
            Attempt(self._context, replica, running).run()

    def _due(self, replica: Replica, card: Card) -> Job | None:
        state, view, tail = parse_state(card.blobs.get(STATE)), replica.view, card.tail
        swap = next((job for job in state.waiting if job.is_swap), None)
        if replica.error or self._swaps != (swap is not None):
            return None
        if (tail.epoch, tail.generation) != (replica.epoch, view.generation):
            return None
        if swap:
            return swap
        if state.waiting:
            job, idle = state.waiting[0], tail.n_queued == 0 and tail.number == view.cursor.number
            return job if idle or view.cursor.n_embedded + tail.n_dead >= job.after_entries else None
        options, n_new = card.spec.tuning, view.cursor.n_embedded - state.n_embedded
        idle_s = time.time() - (state.finished_at or card.created_at)
        if state.pending or not options.auto or not n_new or idle_s < options.interval_s:
            return None
        due = round_is_due(options, idle_s, state.rejections, n_new, view.n_remembered, view.hits)
        return Job() if due else None
