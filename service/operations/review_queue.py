"""Predictions that wait for a label: keeping them, and making samples of them."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from liveforest.data.samples.inputs import (
    FILE_TYPES,
    Input,
    Sample,
    each_sample,
    make_sample,
)
from liveforest.data.samples.items import parse_content
from liveforest.data.samples.metadata import as_object, parse_metadata
from liveforest.data.samples.names import parse_text
from liveforest.data.schemas.schema import Schema
from liveforest.encoders.recipe import key_of
from liveforest.errors import Busy, InvalidInput, NotFound
from liveforest.model.tasks.base import label_in
from liveforest.model.tasks.classification import likeliest
from liveforest.model.view import ModelView
from liveforest.records import Label
from liveforest.settings import Settings
from liveforest.spec import FEATURES
from liveforest.store.catalog import Catalog
from liveforest.store.documents import SCHEMA
from liveforest.store.formats.predictions import Served, read_served, write_served
from liveforest.store.streams import Waiting
from liveforest.workers.reading.replica import Replica

from .backlog import backlog_of
from .predictions import Predicted
from .waiting_index import index_of

N_LIKELIEST = 5
AT_ONCE = 250  # read from the store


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
        self._catalog = catalog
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
        return {id: each for id, each in found.items() if read_served(each.summary).is_within(self._life_s)}

    def drop(self, replica: Replica, ids: Sequence[str]) -> None:
        for start in range(0, len(ids), AT_ONCE):
            replica.store.waiting.drop(replica.name, ids[start : start + AT_ONCE])
        backlog_of(replica).forget(ids)
        index_of(replica).forget(ids)

    def drop_where(self, replica: Replica, is_unwanted: Callable[[str, Served], bool]) -> int:
        """Returns how many."""
        n_dropped = sum(replica.store.waiting.drop(replica.name, ids) for ids in _pages_where(replica, is_unwanted))
        index_of(replica).ids()
        return n_dropped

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

    def ids(self, replica: Replica) -> list[str]:
        """Newest first, and for its index to read."""
        return index_of(replica).ids(self._life_s)

    def dismiss(self, replica: Replica, id: str) -> None:
        if not replica.store.waiting.drop(replica.name, [id]):
            raise NotFound(f"model {replica.name!r} has no waiting prediction {id[:80]!r}.")


def _pages_where(replica: Replica, is_chosen: Callable[[str, Served], bool]) -> Iterator[list[str]]:
    """Ids among all that wait, oldest first. No image is read."""
    ids = list(replica.store.waiting.newest(replica.name, 2**31))[::-1]
    for start in range(0, len(ids), AT_ONCE):
        found = replica.store.waiting.read(replica.name, ids[start : start + AT_ONCE], files=False)
        if chosen := [id for id, each in found.items() if is_chosen(id, read_served(each.summary))]:
            yield chosen
