"""What has been asked of a model's tuner and what came of it, as the API and the tuners share it in the store."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, cast

from pydantic import BaseModel

from liveforest.errors import Busy, Conflict, Unavailable
from liveforest.replies import Outcome, Regrowth, TuningPhase

from .documents import Document, parse_document, read_document, update_document
from .generations import Generations
from .roles import Store
from .streams import Tail

STATE, ROUNDS = "tuning", "rounds"
MAX_WAITING = 8
N_ROUNDS_KEPT = 50
ERASED = "no trace of the erased samples is left"  # the reason of an erasure that is complete
FIGURES = ("depth", "accuracy_before", "accuracy_after", "loss", "strength", "correlation", "error_bound")


class Job(BaseModel):
    action: Literal["tune", "rollback", "approve", "rebuild", "erase", "probation"] = "tune"
    options: dict[str, Any] = {}  # of one round
    target: str | None = None  # the generation to roll back to, or to approve
    ticket: int | None = None  # None for an automatic round
    after_entries: int = 0  # It waits until so many have left the queue.

    @property
    def is_swap(self) -> bool:
        return self.action != "tune"


class Probation(BaseModel):
    """Of the serving backbone."""

    after: str  # the position of the newest sample that its round knew
    due: int  # The next check comes when so many samples have been embedded.
    n_checks: int = 0


class Running(BaseModel):
    job: Job
    owner: str
    candidate: str  # the id that its generation gets
    n_embedded: int
    started_at: float
    regrowths: list[Regrowth] = []
    probation: Probation | None = None  # as it leaves it, if it promotes a candidate or is a check


class TuningState(BaseModel):
    requested: int = 0  # the last ticket
    waiting: list[Job] = []  # A job stays here until it has an outcome.
    running: Running | None = None
    pending: str | None = None  # the candidate that waits for approval
    probation: Probation | None = None
    outcome: dict[str, Any] | None = None  # as stored, which may lack fields of an `Outcome`
    finished_at: float | None = None
    n_embedded: int = 0  # when the last job began
    rejections: int = 0  # in a row
    n_jobs: int = 0  # that have an outcome

    @property
    def phase(self) -> TuningPhase:
        if self.running:
            return "running"
        if self.waiting:
            return "queued"
        return "awaiting_approval" if self.pending else "idle"


def _parse(document: Document) -> TuningState:
    state = TuningState(**document)
    # A document may have no list of jobs, only a count of the rounds served.
    if "waiting" not in document and state.requested > document.get("served", 0):
        state.waiting = [Job(ticket=state.requested, after_entries=document["after_entries"])]
    return state


@lru_cache(1024)
def parse_state(data: bytes | None) -> TuningState:
    """Shared, so do not change it."""
    return _parse(parse_document(STATE, data))


class Jobs:
    def __init__(self, store: Store, name: str) -> None:
        self._blobs, self._registry, self._name = store.blobs, store.registry, name

    def state(self) -> TuningState:
        return parse_state(self._blobs.get(self._name, STATE))

    def update(self, change: Callable[[TuningState], object]) -> TuningState:
        """`change` alters the state in place, and is called again if another process got in between."""

        def changed(old: Document) -> Document:
            change(state := _parse(old))
            return state.model_dump()

        return TuningState(**update_document(self._blobs, self._name, STATE, changed))

    def request(self, job: Job, tail: Tail | None = None) -> int:
        """Returns the ticket that `outcome_of` takes. A job that is already waiting serves its twin too.

        Given the model's tail, the job waits for the samples that are queued there.
        """
        after_entries = tail.n_taken + tail.n_queued if tail else 0

        def twin_in(state: TuningState) -> Job | None:
            begun = state.running.job.ticket if state.running and job.action in ("tune", "rebuild", "erase") else None
            same = (job.action, job.options, job.target)
            return next(
                (j for j in state.waiting if (j.action, j.options, j.target) == same and j.ticket != begun), None
            )

        def add(state: TuningState) -> None:
            if job.action == "approve" and state.pending != job.target:
                raise self._nothing_pending()
            if twin := twin_in(state):
                twin.after_entries = after_entries
            elif len(state.waiting) >= MAX_WAITING and not job.is_swap:
                raise Busy(f"model {self._name!r} has {MAX_WAITING} rounds waiting. Let some finish.")
            else:
                # After a failover, a tuner may be running a job whose ticket the store has forgotten.
                state.requested = max(state.requested, (state.running and state.running.job.ticket) or 0) + 1
                state.waiting.append(job.model_copy(update={"ticket": state.requested, "after_entries": after_entries}))

        added = twin_in(self.update(add))
        assert added and added.ticket
        with suppress(Unavailable):  # A tuner then finds it within a second.
            self._registry.announce(self._name)
        return added.ticket

    def approve(self) -> int:
        if (pending := self.state().pending) is None:
            raise self._nothing_pending()
        return self.request(Job(action="approve", target=pending))

    def reject(self, outcome: Outcome) -> None:
        pending = self.state().pending

        def drop(state: TuningState) -> None:
            if pending is None or state.pending != pending:
                raise self._nothing_pending()
            if any(job.action == "approve" for job in state.waiting):
                raise Conflict("that candidate is already approved. Roll back once it serves.")
            state.pending, state.outcome, state.finished_at = None, dict(outcome), time.time()
            state.rejections += 1

        self.update(drop)
        self.record({**outcome, "action": "reject", "automatic": False})
        Generations(self._blobs, self._name).discard(str(pending))

    def record(self, round: dict[str, Any]) -> None:
        entry = {"ticket": None, "regrowths": [], "finished_at": time.time(), **round}
        update_document(
            self._blobs, self._name, ROUNDS, lambda old: {"rounds": [entry, *old.get("rounds", [])][:N_ROUNDS_KEPT]}
        )

    def rounds(self) -> list[dict[str, Any]]:
        """Newest first."""
        return list(read_document(self._blobs, self._name, ROUNDS).get("rounds", []))

    def outcome_of(self, ticket: int) -> Outcome | None:
        if any(job.ticket == ticket for job in self.state().waiting):
            return None
        found = next((round for round in self.rounds() if round["ticket"] == ticket), None)
        return None if found is None else as_outcome(found)

    def _nothing_pending(self) -> Conflict:
        return Conflict(f"model {self._name!r} has no candidate that waits for approval. See its rounds.")


def as_outcome(stored: Mapping[str, Any]) -> Outcome:
    """With every field, and no other."""
    blank = {"promoted": False, "pending": False, "generation": 0, "reason": "", "seconds": 0.0}
    return cast(Outcome, {field: stored.get(field, blank.get(field)) for field in (*blank, *FIGURES)})
