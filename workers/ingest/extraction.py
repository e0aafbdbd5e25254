"""From queued entries to the vectors that a head takes, with a dead letter for each bad entry."""

import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from liveforest.data.samples.inputs import FILE_TYPES, Sample
from liveforest.data.schemas.schema import Schema
from liveforest.encoders.batching import in_background
from liveforest.encoders.recipe import Recipe, key_of
from liveforest.encoders.samples import Encoder, check_parts
from liveforest.errors import InvalidInput
from liveforest.records import LEARN, Label, Record, Spans
from liveforest.spec import FEATURES
from liveforest.store.catalog import Catalog, ModelInfo
from liveforest.store.documents import SCHEMA
from liveforest.store.fences import Outdated
from liveforest.store.formats.entries import dead_letter
from liveforest.store.formats.originals import write_originals
from liveforest.store.streams import BlobsByKey, Fields, Waiting

from .preparation import Preparation, Prepared
from .survey import Survey
from .unlabelled import as_waiting


class Embedded(NamedTuple):
    records: list[Record]
    vectors: np.ndarray
    originals: BlobsByKey
    dead_letters: list[Fields]
    waiting: dict[str, Waiting]  # the unlabelled ones, by id
    schema: bytes | None = None  # the document that gave the vectors their columns
    spans: Spans = ()
    task: str | None = None


class OtherInput(Exception):
    """The model has turned out to take another kind of input, which another extractor works on."""


def _shape(sample: Sample) -> tuple[object, ...]:
    return *sample.fields, len(sample.values) if sample.values is not None and sample.names is None else None


def _served(schema: Schema, served: Label | None) -> Label | None:
    try:
        return served and schema.label_of(served)
    except InvalidInput:  # from before the model had its task
        return ""


def _record(position: str, schema: Schema, sample: Sample, original_bytes: int) -> Record:
    return Record(
        op=LEARN,
        position=position,
        id=sample.id,
        label=schema.label_of(sample.label),
        weight=sample.weight,
        digest=sample.whole_digest or schema.digest_of(sample),
        group=sample.group,
        size=original_bytes + len(sample.metadata or ""),
        at=int(time.time()),
        metadata=sample.metadata,
        pinned=sample.pinned,
        served=_served(schema, sample.served),
        evidence=sample.evidence,
        check=sample.check,
        replaces=sample.replaces,
        regions=sample.regions,
    )


def _usual_first(samples: dict[str, Sample]) -> list[str]:
    """The first sample admitted fixes a new model's shape, so let that be the usual one and not a stray."""
    shapes = Counter(map(_shape, samples.values()))
    return sorted(samples, key=lambda position: -shapes[_shape(samples[position])])


def input_of(info: ModelInfo) -> str:
    """A model that has yet to get its first sample counts as the cheapest kind."""
    return info.spec.input or FEATURES


def _encoder(info: ModelInfo, input: str, trunk: Recipe | None, device: str) -> Encoder:
    if input_of(info) != input:
        raise OtherInput
    return Encoder(info.spec, trunk, device)


def embed_entries(
    catalog: Catalog,
    info: ModelInfo,
    preparation: Preparation,
    trunk: Recipe | None,
    device: str,
    input: str,
    survey: Survey,
    pile_room_bytes: int,
) -> Embedded:
    entries, samples, reasons = preparation.entries, dict(preparation.samples), dict(preparation.reasons)
    prepared: dict[str, Prepared] = {}  # by position
    first, batch = info, list(samples.values())
    for position in list(samples) if info.schema.has_samples else _usual_first(samples):
        sample, begun = samples[position], preparation.begun.get(position)
        try:
            if not begun and (sample.fields != [info.spec.input] or not info.schema.has_samples):
                check_parts(sample)  # A damaged sample must not settle what the model takes.
                info = catalog.admit(info, [sample], batch)
            prepared[position] = begun.result() if begun else _encoder(info, input, trunk, device).prepare(sample)
            info = catalog.admit(info, [sample], batch)
        except InvalidInput as error:
            reasons[position] = str(error)
            del samples[position]

    info = survey.apply(catalog, info, list(samples.values()))
    if info is not first and not all(map(info.schema.covers, samples.values())):
        raise Outdated(info.name)  # A failover has taken back a column that was admitted a moment ago.
    waiting: dict[str, Waiting] = {}
    if unlabelled := preparation.unlabelled:
        with suppress(InvalidInput):  # Each is checked by itself.
            info = catalog.admit_unlabelled(info, list(unlabelled.values()))
        room = pile_room_bytes - info.store.waiting.pile_bytes(info.name)
        with in_background():
            waiting, refused = as_waiting(info, _encoder(info, input, trunk, device), unlabelled, room)
        reasons |= refused
    letters = [dead_letter(entry, reasons[entry.position]) for entry in entries if entry.position in reasons]
    if not samples:
        return Embedded([], np.zeros((0, 0)), {}, letters, waiting)
    schema, encoder = info.schema, _encoder(info, input, trunk, device)
    if pins := encoder.new_pins(schema):
        info = catalog.pin_weights(info, pins)
        encoder = Encoder(info.spec, trunk, device)
    (ready, kept), batch = zip(*map(prepared.__getitem__, samples), strict=True), list(samples.values())
    with in_background():
        vectors, patches = encoder.vectors(schema, ready), encoder.patches(schema, ready)
    cells = [schema.cells_to_keep(sample) for sample in batch] if schema.columns.named or schema.parts else []
    written = write_originals(vectors, schema.preprocessing.tagged(key_of(trunk)), cells, kept)
    places = [sample.first_position or position for position, sample in samples.items()]
    originals = dict(zip(places, written, strict=True))
    records = [
        _record(place, schema, sample, len(originals[place])) for place, sample in zip(places, batch, strict=True)
    ]
    if patches:
        records = [record._replace(patches=each) for record, each in zip(records, patches, strict=True)]
    has_preprocessing = schema.preprocessing.windows or schema.preprocessing.revision
    is_relied_on = schema.input not in FILE_TYPES or has_preprocessing or not schema.labels.target.is_exclusive
    relied_on = info.blobs[SCHEMA] if is_relied_on else None
    return Embedded(
        records, vectors, originals, letters, waiting, relied_on, encoder.spans(schema), schema.labels.target.task
    )
