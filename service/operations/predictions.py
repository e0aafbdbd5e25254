"""Predicting from the models that this process reads."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from liveforest.data.samples.inputs import Input, each_sample
from liveforest.data.schemas.schema import Schema
from liveforest.encoders.samples import Encoder
from liveforest.errors import Unavailable
from liveforest.limits import COVERAGE
from liveforest.model.automation.serving import answers, unanswered
from liveforest.model.tasks.registry import task_named
from liveforest.model.view import Answers, ModelView
from liveforest.replies import Prediction
from liveforest.spec import check_input, check_name
from liveforest.store.catalog import Catalog
from liveforest.store.documents import SCHEMA
from liveforest.workers.reading.reader import Reader
from liveforest.workers.reading.replica import Replica

from .backlog import backlog_of
from .traffic import note_traffic

START_PATIENCE_S = 60  # that a prediction waits for the models to load
AT_ONCE_INPUTS = 16


class Predicted(NamedTuple):
    answers: Answers
    encoder: Encoder
    vectors: np.ndarray  # the head's inputs; without columns if the model could not make them yet
    replica: Replica | None = None
    view: ModelView | None = None  # of the generation that the vectors belong to

    @property
    def predictions(self) -> list[Prediction]:
        return self.answers.predictions


class Predictor:
    def __init__(self, catalog: Catalog, reader: Reader[Any], device: str) -> None:
        self._reader, self._catalog, self._device = reader, catalog, device

    def at_once(self, name: str, inputs: Sequence[Input], keep: bool | None, coverage: float) -> Predicted | None:
        """For a few vectors, which take less time than handing them to a thread. None if it would take longer."""
        replica = self._reader.replicas.get(name)
        if not replica or len(inputs) > AT_ONCE_INPUTS or not replica.is_loaded:
            return None
        view, spec = replica.view, replica.spec
        encoder = Encoder(spec, view.trunk, self._device)
        if (
            spec.has_trunk
            or spec.has_rules
            or (spec.abstain and spec.abstain.novelty is not None)
            or any(given.parts for given in inputs)
        ):
            return None
        return _predict(replica, view, encoder, inputs, bool(keep), coverage) if view.has_learnt else None

    def predict(
        self,
        name: str,
        inputs: Sequence[Input],
        keep: bool | None = False,
        coverage: float = COVERAGE,
        alone: bool = True,
    ) -> Predicted:
        """With None for `keep`, they are kept if the model has a `max_error`. That binds only answers given `alone`.

        A trunk embeds what is being kept even before there is a forest, for the review queue's sake.
        """
        if not self._reader.changed.wait_until(partial(self._has_started, name), START_PATIENCE_S):
            raise Unavailable("the service is still loading its models. Try again when /readyz answers 200.")
        replica = self._reader.replicas.get(check_name(name))
        spec = replica.spec if replica else self._catalog.look(name).spec
        if spec.max_error and not alone:
            spec = spec.model_copy(update={"abstain": None})
        schema, keeping = replica.view.schema if replica else Schema(), bool(spec.max_error if keep is None else keep)
        if not schema.has_samples and any(given.cells for given in inputs):  # which may be text
            with suppress(Unavailable):
                schema = self._catalog.look(name, SCHEMA).schema
            schema = schema.proposing(inputs, inputs, spec.input)
        each_sample(inputs, lambda given: check_input(name, spec.input, schema.types_in(given)))
        if spec.classes and not replica and (input := spec.input or schema.lone_type_in(inputs[0])):
            replica = Replica(self._catalog.with_input(self._catalog.look(name), input))
            spec = replica.spec.model_copy(update={"abstain": spec.abstain})
        if replica:
            view = replica.view  # Taken once, so that its trunk, head and forest go together through a swap.
            encoder = Encoder(spec, view.trunk, self._device)
            if (error := replica.trouble) and not view.has_learnt:
                raise Unavailable(f"model {name!r} cannot be loaded: {error}")
            if view.has_learnt or encoder.namer or (keeping and encoder.lone):
                return _predict(replica, view, encoder, inputs, keeping, coverage, None if view.has_learnt else schema)
        no_answers = [task_named(schema.labels.task, spec.task).no_answer() for _ in inputs]
        return Predicted(
            unanswered(Answers(no_answers), spec), Encoder(spec, None, self._device), np.zeros((len(inputs), 0))
        )

    def _has_started(self, name: str) -> bool:
        replica = self._reader.replicas.get(name)
        return self._reader.ready.is_set() or bool(replica and replica.is_loaded)


def _predict(
    replica: Replica,
    view: ModelView,
    encoder: Encoder,
    inputs: Sequence[Input],
    keeping: bool,
    coverage: float,
    schema: Schema | None = None,
) -> Predicted:
    vectors = encoder.encode(schema or view.schema, inputs)
    replica.n_predictions += len(inputs)
    patches = encoder.patches(view.schema, inputs) if view.has_learnt else None
    served = answers(
        view, vectors, encoder.spec, coverage, keeping, lambda: backlog_of(replica).rows_soon(), patches, encoder.namer
    )
    vectors = served.looked.vectors if served.looked else vectors
    if served.estimates is not None:
        note_traffic(view, vectors, served.estimates)
    return Predicted(served, encoder, vectors, replica, view)
