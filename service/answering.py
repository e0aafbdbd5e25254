"""Predicting, free of HTTP."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from liveforest.errors import Unavailable
from liveforest.models import ModelSpec
from liveforest.names import check_name
from liveforest.samples import Input, each_sample
from liveforest.workers.answers import Reply, answers, embeddings_of, no_answers, rows_of
from liveforest.workers.embedding import trunk_of
from liveforest.workers.live_model import LiveModel
from liveforest.workers.replica import Replica
from liveforest.workers.runtime import Runtime

START_PATIENCE_S = 60  # that a prediction waits for the models to load
AT_ONCE_INPUTS, AT_ONCE_WAIT_S = 16, 0.005


class Answered(NamedTuple):
    replies: list[Reply]
    spec: ModelSpec
    replica: Replica | None = None
    model: LiveModel | None = None  # the generation that the vectors belong to
    vectors: np.ndarray = np.zeros((0, 0))  # the head's inputs


class Answering:
    def __init__(self, runtime: Runtime) -> None:
        self._follower, self._catalog, self._device = runtime.follower, runtime.catalog, runtime.settings.device

    def at_once(self, name: str, inputs: Sequence[Input]) -> Answered | None:
        """For a few vectors, which take less time than handing them to a thread. None if it would take longer."""
        replica = self._follower.replicas.get(name)
        if not replica or replica.spec.backbone or len(inputs) > AT_ONCE_INPUTS or not self._follower.ready.is_set():
            return None
        if not replica.lock.acquire(timeout=0 if replica.backlog else AT_ONCE_WAIT_S):
            return None
        try:
            if not replica.model.forest.labels or any(given.image is not None for given in inputs):
                return None
            return _answer(replica, replica.model, rows_of(replica.schema, inputs), inputs)
        finally:
            replica.lock.release()

    def predict(self, name: str, inputs: Sequence[Input], keeping: bool = False) -> Answered:
        """Images that are being kept are embedded even before there is a forest, for the review queue's sake."""
        if not self._follower.ready.wait(START_PATIENCE_S):
            raise Unavailable("the service is still loading its models. Try again when /readyz answers 200.")
        replica = self._follower.replicas.get(check_name(name))
        spec = replica.spec if replica else self._catalog.look(name).spec
        each_sample(inputs, lambda given: spec.check_kind(name, given))
        if replica and replica.error and not replica.model.forest.labels:
            raise Unavailable(f"model {name!r} cannot be loaded: {replica.error}")
        if replica is None or not (replica.model.forest.labels or (keeping and spec.backbone)):
            return Answered(no_answers(inputs), spec)
        model = replica.model  # Taken once, so that its trunk, head and forest go together through a swap.
        if spec.backbone:
            vectors = embeddings_of(trunk_of(spec, model.trunk, self._device), inputs, spec.crop)
        else:
            vectors = rows_of(replica.schema, inputs)
        with replica.lock:
            return _answer(replica, model, vectors, inputs)


def _answer(replica: Replica, model: LiveModel, vectors: np.ndarray, inputs: Sequence[Input]) -> Answered:
    replica.n_predictions += len(inputs)
    replies = answers(model, vectors, replica.spec.abstain) if model.forest.labels else no_answers(inputs)
    return Answered(replies, replica.spec, replica, model, vectors)
