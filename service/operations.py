"""Pushing and reporting, free of HTTP. Every method may block."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from liveforest.errors import Busy, Conflict, DamagedFile, InvalidInput, NotFound, Unavailable
from liveforest.images import check_image
from liveforest.models import ModelSpec
from liveforest.samples import Sample, each_sample
from liveforest.stream.documents import parse_document
from liveforest.stream.entries import REASON
from liveforest.stream.store import Fields, Tail, generation_number, order_of
from liveforest.workers.answers import Reply
from liveforest.workers.catalog import SCHEMA, Card, Lost
from liveforest.workers.checkpoints import MANIFEST
from liveforest.workers.extractor import ERROR
from liveforest.workers.replica import Replica
from liveforest.workers.runtime import Runtime
from liveforest.workers.tuning.jobs import STATE, blank_outcome, parse_state

FOLLOW_PATIENCE_S = 2
STATUS_KEYS = (SCHEMA, STATE, ERROR, MANIFEST)


def _await(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + FOLLOW_PATIENCE_S
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.005)


class Operations:
    def __init__(self, runtime: Runtime) -> None:
        self.stopping = runtime.stopping
        self._settings = runtime.settings
        self._store = runtime.store
        self._catalog = runtime.catalog
        self._follower = runtime.follower
        self._last_reasons: dict[str, tuple[tuple[str, int], str | None]] = {}

    def put(self, name: str, spec: ModelSpec) -> Reply:
        card = self._catalog.put(name, spec)
        _await(lambda: (self.replica_of(card) or card).spec == card.spec)  # so that new thresholds count at once
        return self.status(name)

    def cards(self, wanted: Callable[[str], bool] = lambda name: True) -> list[Card]:
        cards = []
        for name in filter(wanted, self._store.models()):
            with suppress(NotFound, Lost, InvalidInput, DamagedFile):  # The directory logs why.
                cards.append(self._catalog.look(name, *STATUS_KEYS))
        return cards

    def status(self, name: str) -> Reply:
        return self.status_of(self._catalog.look(name, *STATUS_KEYS))

    def status_of(self, card: Card) -> Reply:
        spec, tail, schema, tuning = card.spec, card.tail, card.schema, parse_state(card.blobs.get(STATE))
        reply: dict[str, Any] = {
            "name": card.name,
            **spec.model_dump(),
            "samples_learned": 0,
            "samples_remembered": 0,
            "classes": [],
            "features": schema.listed if schema.named else None,
            "n_features": len(schema.columns) or None,
            "generation": 0,
            "lag": tail.n_queued + tail.n_embedded,
            "accuracy": None,
            "discards": 0,
            "waiting": self._store.count_waiting(card.name),
            "dead_letters": tail.n_dead,
            "last_dead_letter": self._last_reason(card),
            "last_tuning": tuning.outcome and blank_outcome() | tuning.outcome,
            "tuning_state": tuning.phase,
            "error": self._error(card),
        }
        if replica := self.replica_of(card):
            with replica.lock:
                model = replica.model
                reply.update(
                    backbone=model.trunk.name if model.trunk else spec.backbone,
                    samples_learned=model.samples_learned,
                    samples_remembered=len(model.remembered),
                    classes=sorted(model.forest.labels),
                    generation=generation_number(model.generation),
                    lag=tail.n_queued + max(0, tail.n_embedded - model.cursor.n_embedded),
                    accuracy=model.accuracy,
                    discards=int(model.forest.engine.trees.state["discards"].sum()),
                )
        return reply

    def replica_of(self, card: Card) -> Replica | None:
        replica = self._follower.replicas.get(card.name)
        return replica if replica and replica.epoch == card.tail.epoch else None

    def push(self, name: str, samples: Sequence[Sample], entries: Sequence[Fields]) -> str:
        """Store all of the samples or none. Returns the last one's position."""
        card = None
        with suppress(NotFound):
            card = self._catalog.look(name, SCHEMA)
        self.check_room(name, card)
        if card and (pinned := [sample.id for sample in samples if sample.pinned]):
            self.check_pins(card, pinned)
        each_sample(samples, lambda sample: None if sample.image is None else check_image(sample.image))
        card = self._catalog.admit(card or self._catalog.create_for(name, samples), samples)
        return card.store.add_samples(name, entries)[-1]

    def check_room(self, name: str, card: Card | None) -> None:
        """Samples that are embedded, but that this process has yet to learn, count as queued."""
        waiting_bytes, reserve_bytes = self._store.queue_bytes(name) if card and card.tail.n_queued else 0, 0
        if card and (replica := self.replica_of(card)):
            model = replica.model
            n_unlearnt = max(0, card.tail.n_embedded - model.cursor.n_embedded)
            waiting_bytes += n_unlearnt * (200 + 8 * model.forest.engine.n_features)
            reserve_bytes = model.nbytes
        if waiting_bytes > self._settings.max_queue_mb * 1e6:
            raise Busy(f"the queue of model {name!r} is full. Wait for its lag to fall, and push again.")
        if self._store.is_nearly_full(name, reserve_bytes):
            fix = "raise Redis's maxmemory" if self._settings.redis else "free some disk space"
            raise Busy(f"the store is nearly full. Wait for the lag to fall, or {fix}.")

    def check_pins(self, card: Card, ids: Sequence[str | None]) -> None:
        """A sample that is not learnt yet is taken to be of the usual size."""
        if not (replica := self.replica_of(card)):
            return
        with replica.lock:
            model = replica.model
            known = [model.remembered[n].record for id in ids if id and (n := model.find(id)) is not None]
            usual = model.originals_bytes // max(1, len(model.remembered))
            sizes = [record.size for record in known if not record.pinned] + [usual] * (len(ids) - len(known))
            if sizes and not model.can_pin(len(sizes), sum(sizes)):
                raise Conflict(f"pinned samples may take half the memory of model {card.name!r}. Unpin some first.")

    def caught_up(self, name: str) -> Replica:
        """With all that any process has been told was done, unless this one is far behind."""
        card = self._catalog.look(name)
        _await(lambda: self.has_followed(name, card.tail))
        if not (replica := self.replica_of(card)) and card.tail.number:
            raise Unavailable(f"model {name!r} is still being loaded. Try again.")
        return replica or Replica(card, None)

    def error(self, name: str) -> str | None:
        """Why the model is not learning, if it is not."""
        return self._error(self._catalog.look(name, ERROR))

    def newest_position(self, name: str) -> str:
        return self._catalog.look(name).store.new_position(name)

    def tail_once_embedded(self, name: str, position: str) -> Tail | None:
        """The stream's tail if nothing up to the position is still queued."""
        tail = self._store.tail(name)
        if tail.oldest_queued is None or order_of(tail.oldest_queued) > order_of(position):
            return tail
        return None

    def has_followed(self, name: str, tail: Tail) -> bool:
        replica = self._follower.replicas.get(name)
        if replica is None:
            return tail.number == 0
        return replica.epoch == tail.epoch and replica.model.cursor.number >= tail.number

    def _error(self, card: Card) -> str | None:
        replica = self.replica_of(card)
        return (replica and replica.error) or parse_document(ERROR, card.blobs.get(ERROR)).get("message")

    def _last_reason(self, card: Card) -> str | None:
        """Read once for each new letter, which may be large."""
        state, known = (card.tail.epoch, card.tail.n_dead), self._last_reasons.get(card.name)
        if card.tail.n_dead and (known is None or known[0] != state):
            letters = self._store.dead_letters(card.name, 1)
            known = self._last_reasons[card.name] = state, letters[0].fields[REASON].decode() if letters else None
        return known[1] if known and card.tail.n_dead else None
