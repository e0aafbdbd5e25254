"""Predictions that wait for a label: keeping them, ranking them for review, and making samples of them."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from liveforest.data.samples.inputs import (
    FILE_TYPES,
    PART_TYPES,
    Input,
    Sample,
    each_sample,
    make_sample,
    parse_features,
)
from liveforest.data.samples.items import parse_content
from liveforest.data.samples.metadata import as_object, parse_metadata
from liveforest.data.samples.names import parse_text
from liveforest.data.schemas.schema import Schema
from liveforest.encoders.head import widened
from liveforest.encoders.recipe import key_of
from liveforest.encoders.samples import Encoder
from liveforest.errors import Busy, InvalidInput, NotFound
from liveforest.model.automation.answer_log import State, state_of
from liveforest.model.insight.review import N_LABELLED, N_POOLED, most_worth_labelling
from liveforest.model.tasks.base import Task, label_in
from liveforest.model.tasks.classification import likeliest
from liveforest.model.view import ModelView
from liveforest.records import Label, classes_of
from liveforest.replies import Prediction, Review, WaitingPrediction
from liveforest.settings import Settings
from liveforest.spec import FEATURES, MIXED, ModelSpec
from liveforest.store.catalog import Catalog
from liveforest.store.documents import SCHEMA
from liveforest.store.formats.predictions import Served, read_served, write_served
from liveforest.store.streams import Waiting
from liveforest.workers.reading.replica import Replica

from .backlog import backlog_of
from .predictions import Predicted
from .samples import text_of

N_LIKELIEST, N_ESTIMATED = 5, 400
AT_ONCE = 250  # read from the store, or predicted from one frame


class Unstored(NamedTuple):
    served: Served
    file: bytes
    given: Input

    @property
    def n_bytes(self) -> int:
        """About what holding it takes."""
        cells = sum(100 + len(cell) if isinstance(cell, str) else 100 for cell in (self.given.cells or {}).values())
        return 1000 + sum(map(len, self.given.parts.values())) + self.served.vector.nbytes + cells

    def as_stored(self, schema: Schema) -> Waiting:
        fields = self.served.fields
        if self.given.cells:
            fields = fields | {"features": schema.columns.without_ignored(self.given.cells)}
        return Waiting(write_served(self.served._replace(fields=fields)), self.file)


def _details_of(item: Mapping[str, Any]) -> dict[str, Any]:
    """What a request's sample passes on to the one that its label will make."""
    details: dict[str, Any] = {"metadata": as_object(parse_metadata(item.get("metadata")))}
    with suppress(InvalidInput):  # A group that is no valid text is left out, and the prediction answered.
        details["group"] = parse_text("group", item.get("group"))
    return details


def as_waiting(
    predicted: Predicted, inputs: Sequence[Input], items: Sequence[Mapping[str, Any]], may_push: bool
) -> list[Unstored]:
    answers, encoder, vectors, replica, _ = predicted
    predictions = answers.predictions

    def one(i: int) -> Unstored:
        """Named values are kept as they came, since the schema may not have all their names yet."""
        given, kept, vector = inputs[i], encoder.keep(inputs[i]), vectors[i] if encoder.spec.has_trunk else np.zeros(0)
        file = next((kept.pop(type) for type in FILE_TYPES if type in kept), b"")
        if given.values is not None and (given.names or given.parts or encoder.spec.has_trunk):
            kept[FEATURES] = items[i][FEATURES]
        elif given.values is not None:
            vector = given.values
        served = Served(
            label=label_in(predictions[i]),
            likeliest=likeliest(predictions[i].get("probabilities", {}), N_LIKELIEST),
            at=time.time(),
            fields=_details_of(items[i]) | kept,
            trunk=key_of(encoder.recipe),
            vector=vector,
            digest=replica.view.schema.digest_of(given) if replica else given.digest(),
            may_push=may_push,
            has_image=bool(file),
            evidence=answers.evidence(i),
            check=answers.checks[i] if answers.checks else None,
        )
        return Unstored(served, file, given)

    return each_sample(range(len(inputs)), one)


def labelled(id: str, waiting: Waiting, label: Label) -> tuple[Sample, dict[str, Any]]:
    """The sample that a label makes of a prediction, and the item that a request would hold for it."""
    served = read_served(waiting.summary)
    item = served.as_item(waiting.file) | {"id": id, "label": label}
    sample = make_sample(parse_content(item), item, "" if served.label is None else served.label)
    return replace(sample, evidence=served.evidence, check=served.check, whole_digest=served.digest), item


def is_remembered(view: ModelView, id: str, served: Served) -> bool:
    """Whether the same content is a sample under the same id, so that a label for it is a correction."""
    record = view.find(id)
    return record is not None and record.digest == served.digest


class ReviewQueue:
    def __init__(self, catalog: Catalog, settings: Settings) -> None:
        self._catalog, self._device = catalog, settings.device
        self._life_s, self._max_bytes = settings.waiting_life_s, int(settings.max_waiting_mb * 1e6)

    def keep(self, name: str, replica: Replica | None, items: dict[str, Unstored]) -> None:
        store = replica.store if replica else self._catalog.look(name).store
        if not self._max_bytes or store.registry.is_nearly_full(name, replica.view.nbytes if replica else 0):
            raise Busy("there is no room for predictions to wait.")
        schema = replica.view.schema if replica else Schema()
        if not all(
            schema.columns.knows_names(each.given) for each in items.values()
        ):  # A type may have been stated since.
            schema = self._catalog.look(name, SCHEMA).schema
        store.waiting.keep(
            name, {id: each.as_stored(schema) for id, each in items.items()}, self._life_s, self._max_bytes
        )
        if replica and replica.spec.has_rules:
            backlog_of(replica).add({id: each.served for id, each in items.items()})

    def read(self, replica: Replica, ids: Sequence[str], files: bool) -> dict[str, Waiting]:
        """Those that are there and still in their time."""
        found: dict[str, Waiting] = {}
        for start in range(0, len(ids), AT_ONCE):
            found |= replica.store.waiting.read(replica.name, ids[start : start + AT_ONCE], files)
        if self._life_s is None:
            return found
        oldest = time.time() - self._life_s
        return {id: each for id, each in found.items() if read_served(each.summary).at > oldest}

    def drop(self, replica: Replica, ids: Sequence[str]) -> None:
        for start in range(0, len(ids), AT_ONCE):
            replica.store.waiting.drop(replica.name, ids[start : start + AT_ONCE])
        backlog_of(replica).forget(ids)

    def drop_where(self, replica: Replica, is_unwanted: Callable[[str, Served], bool]) -> int:
        """Returns how many."""
        return sum(replica.store.waiting.drop(replica.name, ids) for ids in _pages_where(replica, is_unwanted))

    def forget_lost_classes(self, replica: Replica) -> None:
        """Take the classes that the model no longer has out of the answers that wait. Those become the newest."""
        waiting, name, classes = replica.store.waiting, replica.name, replica.view.class_sizes().keys()
        for ids in _pages_where(replica, lambda _, served: served.without_other_classes(classes) is not None):
            changed = {}
            for id, each in waiting.read(name, ids, files=True).items():
                if served := read_served(each.summary).without_other_classes(classes):
                    changed[id] = each._replace(summary=write_served(served))
            if changed:
                waiting.keep(name, changed, None, 2**50)

    def dismiss(self, replica: Replica, id: str) -> None:
        if not replica.store.waiting.drop(replica.name, [id]):
            raise NotFound(f"model {replica.name!r} has no waiting prediction {id[:80]!r}.")

    def review(self, replica: Replica, limit: int) -> Review:
        view, (audits, pool) = replica.view, self._pools(replica, limit)
        encoder, schema = Encoder(replica.spec, view.trunk, self._device), view.schema
        vectors = _recalled(encoder, schema, pool) if len(audits) < limit else {}
        best = _best_to_label(view, replica.spec, vectors, limit - len(audits)) if vectors else {}
        # What another trunk embedded cannot be compared, so it goes by how sure its answer was, and gets its share.
        rest = sorted(pool.keys() - vectors, key=lambda id: (max(pool[id].likeliest.values(), default=0), id))
        places = {id: rank / len(vectors) for rank, id in enumerate(best)}
        places |= {id: rank / len(rest) for rank, id in enumerate(rest)}
        chosen, pool = [*audits, *sorted(places, key=places.__getitem__)][:limit], pool | audits
        return {
            "predictions": [_shown(encoder, schema, view.task, id, pool[id], best.get(id)) for id in chosen],
            "waiting": replica.store.waiting.count(replica.name),
        }

    def estimates(self, replica: Replica, view: ModelView) -> tuple[list[str], np.ndarray]:
        """What the model now says of some that wait, spread over the newest, with the label of each column."""
        ids = list(replica.store.waiting.newest(replica.name, N_POOLED))
        found = self.read(replica, ids[:: len(ids) // N_ESTIMATED + 1], files=False)
        pool = {id: read_served(each.summary) for id, each in found.items()}
        vectors = _recalled(Encoder(replica.spec, view.trunk, self._device), view.schema, pool)
        return view.estimates(_as_rows(vectors)) if vectors else ([], np.zeros((0, 0)))

    def _pools(self, replica: Replica, limit: int) -> tuple[dict[str, Served], dict[str, Served]]:
        """The oldest audits, and the newest of the rest. Under `max_error`, nobody need see what was decided alone."""
        if not replica.spec.has_rules:
            return {}, self._pool(replica, list(replica.store.waiting.newest(replica.name, N_POOLED)))
        ids, audits = (backlog := backlog_of(replica)).read(), dict.fromkeys(backlog.audits())
        rest = [id for id in ids if id not in audits and not (replica.spec.max_error and backlog.was_alone(id))]
        first = dict(islice(self._pool(replica, list(audits)[:N_POOLED]).items(), limit))
        return first, self._pool(replica, rest[:N_POOLED]) if len(first) < limit else {}

    def _pool(self, replica: Replica, ids: Sequence[str]) -> dict[str, Served]:
        """Those that have been pushed as samples since are dropped."""
        found = self.read(replica, ids, files=False)
        pool = {id: read_served(found[id].summary) for id in ids if id in found}
        labelled_since = {id for id, served in pool.items() if is_remembered(replica.view, id, served)}
        self.drop(replica, list(labelled_since))
        return {id: served for id, served in pool.items() if id not in labelled_since}


def _pages_where(replica: Replica, is_chosen: Callable[[str, Served], bool]) -> Iterator[list[str]]:
    """Ids among all that wait, oldest first. No image is read."""
    ids = list(replica.store.waiting.newest(replica.name, 2**31))[::-1]
    for start in range(0, len(ids), AT_ONCE):
        found = replica.store.waiting.read(replica.name, ids[start : start + AT_ONCE], files=False)
        if chosen := [id for id, each in found.items() if is_chosen(id, read_served(each.summary))]:
            yield chosen


def _recalled(encoder: Encoder, schema: Schema, pool: Mapping[str, Served]) -> dict[str, np.ndarray]:
    """The vectors of those that need no network to be run again."""
    recalled = {id: _vector_of(encoder, schema, served) for id, served in pool.items()}
    return {id: vector for id, vector in recalled.items() if vector is not None}


def _vector_of(encoder: Encoder, schema: Schema, served: Served) -> np.ndarray | None:
    if encoder.spec.has_trunk:
        return served.vector.astype(float) if served.trunk == key_of(encoder.recipe) and len(served.vector) else None
    with suppress(InvalidInput):
        given = parse_features(served.fields.get(FEATURES) or served.vector)
        return encoder.encode(schema, [given])[0] if schema.columns else None
    return None


def _as_rows(vectors: Mapping[str, np.ndarray]) -> np.ndarray:
    width = max(map(len, vectors.values()))  # A column may have come meanwhile.
    return np.concatenate([widened(vector[None], width) for vector in vectors.values()])


def _best_to_label(
    view: ModelView, spec: ModelSpec, vectors: dict[str, np.ndarray], limit: int
) -> dict[str, Prediction]:
    """Ids, best first, with what the model now says of each."""
    ids, x = list(vectors), _as_rows(vectors)
    parts = [view.estimates(x[start : start + AT_ONCE]) for start in range(0, len(x), AT_ONCE)]
    labels = parts[0][0]
    if any(known != labels for known, _ in parts):
        raise Busy("the model's classes changed meanwhile. Ask again.")
    estimates, remembered = np.concatenate([part for _, part in parts]), view.spread_rows(N_LABELLED).x
    doubt = view.doubt(estimates) if estimates.size else np.ones(len(x))
    classes = estimates if view.task.target.is_exclusive else np.zeros((len(x), 0))
    rows = most_worth_labelling(view.features(x), classes, doubt, remembered, limit, view.spans)
    now = view.predictions(x[rows], spec.model_copy(update={"abstain": None}))
    return dict(zip((ids[row] for row in rows), now, strict=True))


def _shown(
    encoder: Encoder, schema: Schema, task: type[Task], id: str, served: Served, now: Prediction | None
) -> WaitingPrediction:
    probabilities = likeliest(now.get("probabilities", {}), N_LIKELIEST) if now else served.likeliest
    shown: WaitingPrediction = {
        "id": id,
        "label": next(iter(probabilities), None) if task.target.is_exclusive else None,
        "probabilities": probabilities,
        "served": served.label,
        "predicted_at": served.at,
        "metadata": served.fields["metadata"],
    }
    if state_of(served.check) is State.AUDITED:
        shown["audit"] = True
    if "value" in (answer := now or task.no_answer()):
        shown["value"], shown["interval"] = answer["value"], answer["interval"]
    if "labels" in answer:
        shown["labels"] = answer["labels"] if now else classes_of(served.label or None)
    features = served.fields.get(FEATURES)
    parts = {type: served.fields[type] for type in served.fields.keys() & PART_TYPES}
    given = Input(parts=parts, cells=features if isinstance(features, dict) else None)
    if given.cells and not schema.has_samples:  # Some may be text.
        schema = schema.proposing([named := parse_features(given.cells)], [named], encoder.spec.input)
    if text := text_of(schema, given):
        shown["text"] = text
    if features or not encoder.spec.has_trunk:
        features = features or served.vector.tolist() or None
        shown["features"] = schema.columns.shown(features) if isinstance(features, dict) else features
    if encoder.spec.input == MIXED:
        shown["has_image"] = served.has_image
    return shown
