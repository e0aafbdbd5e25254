"""From queued entries to the vectors that a head takes, with a dead letter for each bad entry."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from liveforest.data.samples import Sample
from liveforest.data.schema import Schema
from liveforest.encoders.base import Encoder, Prepared
from liveforest.encoders.kinds import ENCODERS, encoder_of, kind_of
from liveforest.encoders.recipe import Recipe, key_of
from liveforest.errors import InvalidInput
from liveforest.records import LEARN, Label, Record, Spans
from liveforest.store.catalog import Card, Catalog
from liveforest.store.documents import SCHEMA
from liveforest.store.fences import Outdated
from liveforest.store.formats.entries import dead_letter, read_entry
from liveforest.store.formats.originals import write_originals
from liveforest.store.streams import Contents, Entry, Fields

from .survey import Survey


class Embedded(NamedTuple):
    records: list[Record]
    vectors: np.ndarray
    originals: Contents
    dead_letters: list[Fields]
    schema: bytes | None = None  # the document that gave the vectors their columns
    spans: Spans = ()


class OtherKind(Exception):
    """The model has turned out to take another kind of input, which another extractor works on."""


def _shape(sample: Sample) -> tuple[str, int | None]:
    return sample.kind, len(sample.values) if sample.values is not None and sample.names is None else None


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
        digest=sample.whole_digest or schema.read(sample).digest(),
        group=sample.group,
        size=original_bytes + len(sample.metadata or ""),
        at=int(time.time()),
        metadata=sample.metadata,
        pinned=sample.pinned,
        served=_served(schema, sample.served),
        evidence=sample.evidence,
        replaces=sample.replaces,
    )


def _usual_first(samples: dict[str, Sample]) -> list[str]:
    """The first sample admitted fixes a new model's shape, so let that be the usual one and not a stray."""
    shapes = Counter(map(_shape, samples.values()))
    return sorted(samples, key=lambda position: -shapes[_shape(samples[position])])


def _check_kind(card: Card, kind: type[Encoder]) -> None:
    if kind_of(card.spec) is not kind:
        raise OtherKind


def embed_entries(
    catalog: Catalog,
    card: Card,
    entries: Sequence[Entry],
    trunk: Recipe | None,
    device: str,
    kind: type[Encoder],
    survey: Survey,
) -> Embedded:
    samples: dict[str, Sample] = {}  # by position, as are the next two
    reasons: dict[str, str] = {}
    prepared: dict[str, Prepared] = {}
    for entry in entries:
        try:
            samples[entry.position] = read_entry(entry.fields)
        except InvalidInput as error:
            reasons[entry.position] = str(error)

    first, batch = card, list(samples.values())
    for position in list(samples) if card.schema.has_samples else _usual_first(samples):
        sample = samples[position]
        try:
            if sample.kind != card.spec.input or not card.schema.has_samples:
                ENCODERS[sample.kind].check(sample)  # A damaged sample must not settle what the model takes.
                card = catalog.admit(card, [sample], batch)
            _check_kind(card, kind)
            prepared[position] = encoder_of(card.spec, trunk, device).prepare(sample)
            card = catalog.admit(card, [sample], batch)
        except InvalidInput as error:
            reasons[position] = str(error)
            del samples[position]

    card = survey.apply(catalog, card, list(samples.values()))
    if card is not first and not all(map(card.schema.covers, samples.values())):
        raise Outdated(card.name)  # A failover has taken back a column that was admitted a moment ago.
    letters = [dead_letter(entry, reasons[entry.position]) for entry in entries if entry.position in reasons]
    if not samples:
        return Embedded([], np.zeros((0, 0)), {}, letters)
    _check_kind(card, kind)
    schema, encoder = card.schema, encoder_of(card.spec, trunk, device)
    if pins := encoder.new_pins(schema):
        card = catalog.pin_weights(card, pins)
        encoder = encoder_of(card.spec, trunk, device)
    ready, batch = [prepared[position] for position in samples], list(samples.values())
    vectors = encoder.encode_prepared(schema, [each.ready for each in ready])
    cells = [schema.cells_to_keep(sample) for sample in batch] if schema.named or schema.parts else None
    written = write_originals(
        vectors,
        [each.file for each in ready],
        schema.preprocessing.tagged(key_of(trunk)),
        cells,
        [each.text for each in batch],
    )
    places = [sample.first_position or position for position, sample in samples.items()]
    originals = dict(zip(places, written, strict=True))
    records = [
        _record(place, schema, sample, len(originals[place])) for place, sample in zip(places, batch, strict=True)
    ]
    is_relied_on = schema.columns or schema.task or schema.input != "image" or schema.preprocessing.windows
    relied_on = card.blobs[SCHEMA] if is_relied_on else None
    return Embedded(records, vectors, originals, letters, relied_on, encoder.spans(schema))
