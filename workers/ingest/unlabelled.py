"""Samples that come without a label. They are embedded, and then wait beside the predictions."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from liveforest.data.samples.identity import content_id
from liveforest.data.samples.inputs import FILE_TYPES, Sample
from liveforest.data.samples.metadata import as_object
from liveforest.data.schemas.schema import Schema
from liveforest.encoders.recipe import key_of
from liveforest.encoders.samples import Encoder
from liveforest.errors import InvalidInput
from liveforest.spec import FEATURES, check_input
from liveforest.store.catalog import ModelInfo
from liveforest.store.formats.predictions import Served, write_served
from liveforest.store.streams import Waiting

NO_ROOM = "there is no room for more unlabelled samples. Label or dismiss some, or raise LIVEFOREST_MAX_UNLABELLED_MB."


def check_unlabelled(info: ModelInfo, schema: Schema, sample: Sample) -> None:
    check_input(info.name, info.spec.input, schema.types_in(sample))
    if schema.has_samples and info.spec.input not in FILE_TYPES:
        schema.check_for_prediction(sample)
        schema.columns.read(sample)


def _waiting(schema: Schema, encoder: Encoder, sample: Sample, kept: dict[str, Any], vector: np.ndarray) -> Waiting:
    file = next((kept[type] for type in FILE_TYPES if type in kept), b"")
    fields: dict[str, Any] = {"metadata": as_object(sample.metadata), "group": sample.group}
    fields |= {type: content for type, content in kept.items() if type not in FILE_TYPES}
    if sample.cells:
        fields[FEATURES] = schema.columns.without_ignored(sample.cells)
    elif sample.values is not None:
        fields[FEATURES] = [None if value != value else value for value in sample.values.tolist()]
    digest, trunk = sample.whole_digest or schema.digest_of(sample), key_of(encoder.recipe)
    served = Served(None, {}, time.time(), fields, trunk, vector, digest, True, bool(file), is_unlabelled=True)
    return Waiting(write_served(served), file)


def as_waiting(
    info: ModelInfo, encoder: Encoder, samples: Mapping[str, Sample], room_bytes: int
) -> tuple[dict[str, Waiting], dict[str, str]]:
    """From samples by position: those that can wait, by id, and why each of the others cannot, by position."""
    schema, prepared, reasons, waiting = info.schema, {}, {}, {}
    for position, sample in samples.items():
        try:
            check_unlabelled(info, schema, sample)
            prepared[position] = encoder.prepare(sample) if info.spec.has_trunk else (sample, encoder.keep(sample))
        except InvalidInput as error:
            reasons[position] = str(error)
    can_embed = prepared and (encoder.lone or (info.spec.has_trunk and schema.has_samples))
    vectors = (
        encoder.vectors(schema, [ready for ready, _ in prepared.values()])
        if can_embed
        else np.zeros((len(prepared), 0))
    )
    for (position, (_, kept)), vector in zip(prepared.items(), vectors, strict=True):
        id = samples[position].id or content_id(samples[position].digest())
        item = _waiting(schema, encoder, samples[position], kept, vector)
        room_bytes -= len(id.encode()) + len(item.summary) + len(item.file)
        if room_bytes < 0 and not samples[position].whole_digest:  # One whose label is taken back is always kept.
            reasons[position] = NO_ROOM
        else:
            waiting[id] = item
    return waiting, reasons
