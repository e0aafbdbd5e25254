"""What the routes do, free of HTTP. Every method may block."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from liveforest.backbone.recipe import Recipe
from liveforest.errors import Busy, NotFound, Unavailable
from liveforest.images import decode_image
from liveforest.models import ModelSpec
from liveforest.names import check_name
from liveforest.samples import Input, Sample, each_sample
from liveforest.stream.documents import read_document
from liveforest.stream.store import Fields, Tail, generation_number, order_of
from liveforest.workers.catalog import check_kind
from liveforest.workers.embedding import trunk_of
from liveforest.workers.extractor import ERROR
from liveforest.workers.runtime import Runtime
from liveforest.workers.tuning.jobs import Jobs, blank_outcome

Reply = dict[str, Any]
START_PATIENCE_S = 60  # that a prediction waits for the models to load


class Operations:
    def __init__(self, runtime: Runtime) -> None:
        self.stopping = runtime.stopping
        self._settings = runtime.settings
        self._store = runtime.store
        self._catalog = runtime.catalog
        self._follower = runtime.follower

    def put(self, name: str, spec: ModelSpec) -> Reply:
        self._catalog.put(name, spec)
        return self.status(name)

    def statuses(self) -> list[Reply]:
        return [self.status(name) for name in self._catalog.discover()]

    def status(self, name: str) -> Reply:
        spec, tail = self.spec(name, fresh=True), self._store.tail(name)
        schema, tuning = self._catalog.schema(name, fresh=True), Jobs(self._store, name).state()
        reply = {
            "name": name,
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
            "last_dead_letter": next(
                (letter[b"reason"].decode() for letter in self._store.dead_letters(name, 1)), None
            ),
            "last_tuning": tuning.outcome and blank_outcome() | tuning.outcome,
            "tuning_state": tuning.phase,
            "error": self.error(name),
        }
        if replica := self._follower.replicas.get(name):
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

    def push(self, name: str, samples: Sequence[Sample], entries: Sequence[Fields]) -> str:
        """Store all of the samples or none. Returns the last one's position."""
        if self._store.queue_bytes(check_name(name)) > self._settings.max_queue_mb * 1e6:
            raise Busy(f"the queue of model {name!r} is full. Wait for its lag to fall, and push again.")
        if self._store.is_nearly_full():
            raise Busy("Redis is nearly full. Wait for the lag to fall, or raise its maxmemory.")
        each_sample(samples, lambda sample: sample.image is None or decode_image(sample.image).size)
        self._catalog.admit(name, samples)
        return self._store.add_samples(name, entries)[-1]

    def error(self, name: str) -> str | None:
        """Why the model is not learning, if it is not."""
        replica = self._follower.replicas.get(name)
        return (replica and replica.error) or read_document(self._store, name, ERROR).get("message")

    def tail_once_embedded(self, name: str, position: str) -> Tail | None:
        """The stream's tail if nothing up to the position is still queued."""
        tail = self._store.tail(name)
        if tail.oldest_queued is None or order_of(tail.oldest_queued) > order_of(position):
            return tail
        return None

    def has_followed(self, name: str, tail: Tail) -> bool:
        replica = self._follower.replicas.get(name)
        return (replica.model.cursor.number if replica else 0) >= tail.number

    def predict(self, name: str, inputs: Sequence[Input]) -> list[Reply]:
        if not self._follower.ready.wait(START_PATIENCE_S):
            raise Unavailable("the service is still loading its models. Try again when /readyz answers 200.")
        spec = self.spec(name)
        each_sample(inputs, lambda given: check_kind(name, spec, given))
        replica = self._follower.replicas.get(name)
        if replica is None or not replica.model.forest.labels:
            if replica and replica.error:
                raise Unavailable(f"model {name!r} cannot be loaded: {replica.error}")
            return [{"label": None, "probabilities": {}, "generation": 0} for _ in inputs]
        model = replica.model  # Taken once, so that its trunk, head and forest go together through a swap.
        vectors = self._embed(spec, model.trunk, inputs) if spec.input == "image" else self._rows(name, inputs)
        with replica.lock:
            rows, labels = model.predict(vectors), list(model.forest.labels)
        generation = generation_number(model.generation)
        return [
            {
                "label": labels[order[0]],
                "probabilities": {labels[c]: row[c] for c in order},
                "generation": generation,
            }
            for row, order in zip(rows.round(12).tolist(), np.argsort(-rows, kind="stable").tolist(), strict=True)
        ]

    def spec(self, name: str, fresh: bool = False) -> ModelSpec:
        try:
            return self._catalog.spec(name, fresh)
        except NotFound:  # A producer may have started its stream a moment ago.
            if self._store.tail(name).n_queued:
                return self._catalog.put(name, ModelSpec())
            raise

    def _embed(self, spec: ModelSpec, recipe: Recipe | None, inputs: Sequence[Input]) -> np.ndarray:
        trunk = trunk_of(spec, recipe, self._settings.device)
        prepared = each_sample(inputs, lambda given: trunk.prepare(decode_image(given.image or b"")))
        return trunk.embed(prepared).astype(np.float64)

    def _rows(self, name: str, inputs: Sequence[Input]) -> np.ndarray:
        schema = self._catalog.schema(name)
        each_sample(inputs, schema.check_for_prediction)
        return schema.rows(inputs)
