"""Pushing, predicting and reporting, free of HTTP. Every method but `predict_at_once` may block."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from liveforest.errors import Busy, DamagedFile, InvalidInput, NotFound, Unavailable
from liveforest.images import check_image
from liveforest.models import ModelSpec
from liveforest.names import check_name
from liveforest.samples import Input, Sample, each_sample
from liveforest.stream.documents import parse_document
from liveforest.stream.entries import REASON
from liveforest.stream.store import Fields, Tail, generation_number, order_of
from liveforest.workers.answers import Reply, answers, embeddings_of, no_answers, rows_of
from liveforest.workers.catalog import SCHEMA, Card, Lost
from liveforest.workers.checkpoints import MANIFEST
from liveforest.workers.embedding import trunk_of
from liveforest.workers.extractor import ERROR
from liveforest.workers.replica import Replica
from liveforest.workers.runtime import Runtime
from liveforest.workers.tuning.jobs import STATE, blank_outcome, parse_state

START_PATIENCE_S = 60  # that a prediction waits for the models to load
STATUS_KEYS = (SCHEMA, STATE, ERROR, MANIFEST)
AT_ONCE_INPUTS, AT_ONCE_WAIT_S = 16, 0.005


class Operations:
    def __init__(self, runtime: Runtime) -> None:
        self.stopping = runtime.stopping
        self._settings = runtime.settings
        self._store = runtime.store
        self._catalog = runtime.catalog
        self._follower = runtime.follower
        self._last_reasons: dict[str, tuple[tuple[str, int], str | None]] = {}

    def put(self, name: str, spec: ModelSpec) -> Reply:
        self._catalog.put(name, spec)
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
            "features": list(schema.columns) if schema.named else None,
            "n_features": len(schema.columns) or None,
            "generation": 0,
            "lag": tail.n_queued + tail.n_embedded,
            "accuracy": None,
            "discards": 0,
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

    def error(self, name: str) -> str | None:
        """Why the model is not learning, if it is not."""
        return self._error(self._catalog.look(name, ERROR))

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

    def predict_at_once(self, name: str, inputs: Sequence[Input]) -> list[Reply] | None:
        """For a few vectors, which take less time than handing them to a thread. None if it would take longer."""
        replica = self._follower.replicas.get(name)
        if (
            replica is None
            or replica.spec.backbone
            or len(inputs) > AT_ONCE_INPUTS
            or not self._follower.ready.is_set()
        ):
            return None
        if not replica.lock.acquire(timeout=0 if replica.backlog else AT_ONCE_WAIT_S):
            return None
        try:
            if not replica.model.forest.labels or any(given.image is not None for given in inputs):
                return None
            replica.n_predictions += len(inputs)
            return answers(replica.model, rows_of(replica.schema, inputs))
        finally:
            replica.lock.release()

    def predict(self, name: str, inputs: Sequence[Input]) -> list[Reply]:
        if not self._follower.ready.wait(START_PATIENCE_S):
            raise Unavailable("the service is still loading its models. Try again when /readyz answers 200.")
        replica = self._follower.replicas.get(check_name(name))
        spec = replica.spec if replica else self._catalog.look(name).spec
        each_sample(inputs, lambda given: spec.check_kind(name, given))
        if replica is None or not replica.model.forest.labels:
            if replica and replica.error:
                raise Unavailable(f"model {name!r} cannot be loaded: {replica.error}")
            return no_answers(inputs)
        model = replica.model  # Taken once, so that its trunk, head and forest go together through a swap.
        if spec.backbone:
            vectors = embeddings_of(trunk_of(spec, model.trunk, self._settings.device), inputs)
        else:
            vectors = rows_of(replica.schema, inputs)
        with replica.lock:
            replica.n_predictions += len(inputs)
            return answers(model, vectors)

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
