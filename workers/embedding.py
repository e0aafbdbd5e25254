"""From queued entries to the vectors that a head takes, with a dead letter for each bad entry."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image

from liveforest.backbone.recipe import Recipe, key_of
from liveforest.errors import InvalidInput
from liveforest.images import decode_cropped, shrink
from liveforest.models import ModelSpec
from liveforest.samples import Sample
from liveforest.stream.blocks import LEARN, Record, write_originals
from liveforest.stream.entries import dead_letter, read_entry
from liveforest.stream.store import Blobs, Entry, Fields, Outdated

from .catalog import SCHEMA, Card, Catalog

if TYPE_CHECKING:
    from liveforest.backbone.trunk import Trunk


class Embedded(NamedTuple):
    records: list[Record]
    vectors: np.ndarray
    originals: Blobs
    dead_letters: list[Fields]
    schema: bytes | None = None  # the document that gave the vectors their columns


def trunk_of(spec: ModelSpec, recipe: Recipe | None, device: str) -> "Trunk":
    """A generation's trunk. Without a recipe, that is the one that the model was created with."""
    from liveforest.backbone.trunk import load_trunk  # torch, which vector models do without

    assert spec.backbone
    return load_trunk(recipe or Recipe(spec.backbone), device)


def check_trunk(spec: ModelSpec, recipe: Recipe | None, device: str) -> np.ndarray | None:
    """Embed a fixed picture, if the model takes images."""
    if not spec.backbone:
        return None
    trunk, bands = trunk_of(spec, recipe, device), (Image.linear_gradient("L"), Image.radial_gradient("L"))
    return trunk.embed([trunk.prepare(Image.merge("RGB", (*bands, bands[0].rotate(90))))])


def _shape(sample: Sample) -> tuple[str, int | None]:
    return sample.kind, len(sample.values) if sample.values is not None and sample.names is None else None


def _record(position: str, sample: Sample, original_bytes: int) -> Record:
    size, details = original_bytes + len(sample.metadata or ""), (sample.metadata, sample.pinned, sample.served)
    pushed = (sample.id, sample.label, sample.weight, sample.digest(), sample.group)
    return Record(LEARN, position, *pushed, size, int(time.time()), *details)


def embed_entries(
    catalog: Catalog, card: Card, entries: Sequence[Entry], trunk: Recipe | None, device: str
) -> Embedded:
    samples: dict[str, Sample] = {}
    reasons: dict[str, str] = {}
    for entry in entries:
        try:
            samples[entry.position] = read_entry(entry.fields)
        except InvalidInput as error:
            reasons[entry.position] = str(error)

    # The first sample admitted fixes a new model's shape, so let that be the usual one and not a stray.
    shapes = Counter(() if card.schema.labels else map(_shape, samples.values()))
    in_turn = sorted(samples.items(), key=lambda pair: -shapes[_shape(pair[1])]) if shapes else list(samples.items())
    prepared: dict[str, Any] = {}
    files: dict[str, bytes] = {}
    first = card
    for position, sample in in_turn:
        crop = card.spec.crop if sample.served is None else None
        try:
            image = None if sample.image is None else decode_cropped(sample.image, crop)
            card = catalog.admit(card, [sample])
        except InvalidInput as error:
            reasons[position] = str(error)
            del samples[position]
            continue
        if image and sample.image:
            prepared[position] = trunk_of(card.spec, trunk, device).prepare(image)
            files[position] = shrink(sample.image, image, cropped=crop is not None)

    if card is not first and not all(map(card.schema.covers, samples.values())):
        raise Outdated(card.name)  # A failover has taken back a column that was admitted a moment ago.
    letters = [dead_letter(entry, reasons[entry.position]) for entry in entries if entry.position in reasons]
    if not samples:
        return Embedded([], np.zeros((0, 0)), {}, letters)
    if prepared:
        vectors = trunk_of(card.spec, trunk, device).embed(prepared[position] for position in samples)
    else:
        vectors = card.schema.rows(list(samples.values()))
    written = write_originals(vectors, [files.get(position, b"") for position in samples], key_of(trunk))
    originals = dict(zip(samples, written, strict=True))
    records = [_record(position, sample, len(originals[position])) for position, sample in samples.items()]
    return Embedded(records, vectors, originals, letters, None if prepared else card.blobs[SCHEMA])
