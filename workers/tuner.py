"""Deciding when to tune a model, running the round, and reporting its outcome."""

import logging
import time
from typing import Any

from liveforest.errors import Unavailable
from liveforest.models import TuningOptions
from liveforest.settings import Settings
from liveforest.stream.documents import Document, read_document, update_document
from liveforest.stream.store import Store, generation_number

from .catalog import SPEC, Catalog
from .follower import Follower, Replica
from .pacing import holding, worker_name
from .promotion import Promotion, load_memory
from .tuning_round import CannotTune, tune_head

log = logging.getLogger(__name__)
TUNING = "tuning"  # a document: requests made and served, and the last outcome
LEASE = "tuner"


def request_round(store: Store, name: str) -> int:
    """Ask for a round on all that has been pushed so far. Returns the ticket that `outcome_of` takes."""
    tail = store.tail(name)
    n_entries = tail.n_embedded + tail.n_dead + tail.n_queued

    def change(old: Document) -> Document:
        return old | {"requested": old.get("requested", 0) + 1, "after_entries": n_entries}

    return int(update_document(store, name, TUNING, change)["requested"])


def outcome_of(store: Store, name: str, ticket: int) -> dict[str, Any] | None:
    state = read_document(store, name, TUNING)
    return state["outcome"] if state.get("served", 0) >= ticket else None


class Tuner:
    def __init__(self, store: Store, catalog: Catalog, follower: Follower, settings: Settings) -> None:
        self._store = store
        self._catalog = catalog
        self._follower = follower
        self._device = settings.device
        self._name = worker_name()

    def step(self) -> None:
        for name, replica in self._follower.replicas.items():
            if self._due(replica) is None:
                continue
            with holding(self._store, name, LEASE, self._name) as held:
                if held and (ticket := self._due(replica)) is not None:
                    self._serve(replica, ticket)

    def _due(self, replica: Replica) -> int | None:
        """The newest request that a round would now serve, or None if no round is due."""
        name, model = replica.name, replica.model
        state, options = read_document(self._store, name, TUNING), self._catalog.spec(name).tuning
        requested, tail = state.get("requested", 0), self._store.tail(name)
        if replica.error or tail.generation != model.generation:
            return None
        if requested > state.get("served", 0):
            idle = tail.n_queued == 0 and tail.number == model.cursor.number
            return requested if idle or model.cursor.n_embedded + tail.n_dead >= state["after_entries"] else None
        n_new = model.cursor.n_embedded - state.get("n_embedded", 0)
        if not options.auto or n_new < max(options.min_new_samples, len(model.remembered) // 4):
            return None
        since = state.get("finished_at") or read_document(self._store, name, SPEC)["created_at"]
        return requested if time.time() - since >= options.interval_s else None

    def _serve(self, replica: Replica, ticket: int) -> None:
        name, started, n_embedded = replica.name, time.monotonic(), replica.model.cursor.n_embedded
        outcome: dict[str, Any] = {"promoted": False, "accuracy_before": None, "accuracy_after": None}
        try:
            self._run_round(replica, self._catalog.spec(name, fresh=True).tuning, outcome)
        except Unavailable:
            raise
        except CannotTune as reason:
            outcome["reason"] = str(reason)
        except Exception as error:
            log.exception("%s: tuning failed", name)
            outcome["reason"] = f"tuning failed: {type(error).__name__}: {error}"
        outcome["generation"] = generation_number(self._store.tail(name).generation)
        outcome["seconds"] = round(time.monotonic() - started, 1)
        log.info("%s: %s: %s", name, "promoted" if outcome["promoted"] else "not promoted", outcome["reason"])
        done = {"outcome": outcome, "finished_at": time.time(), "n_embedded": n_embedded}
        update_document(
            self._store, name, TUNING, lambda old: old | done | {"served": max(ticket, old.get("served", 0))}
        )

    def _run_round(self, replica: Replica, options: TuningOptions, outcome: dict[str, Any]) -> None:
        model = replica.snapshot()
        head, verdict = tune_head(model, *load_memory(self._store, replica.name, model), options, self._device)
        outcome.update(
            reason=verdict.reason,
            accuracy_before=verdict.accuracy_before,
            accuracy_after=verdict.accuracy_after,
        )
        if verdict.passed:
            Promotion(self._store, replica, self._name).run(head, model.generation)
            outcome["promoted"] = True
