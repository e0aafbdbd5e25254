"""From queued entries to the vectors that a head takes, with a dead letter for each bad entry."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from liveforest.backbone.recipe import Recipe, key_of
from liveforest.errors import InvalidInput
from liveforest.images import decode_image, shrink
from liveforest.models import ModelSpec
from liveforest.samples import Sample
from liveforest.stream.blocks import LEARN, Original, Record, write_original
from liveforest.stream.entries import dead_letter, read_entry
from liveforest.stream.store import Entry, Fields

from .catalog import Catalog

if TYPE_CHECKING:
    from liveforest.backbone.trunk import Trunk


class Embedded(NamedTuple):
    records: list[Record]
    vectors: np.ndarray
    originals: dict[str, bytes]
    dead_letters: list[Fields]


def trunk_of(spec: ModelSpec, recipe: Recipe | None, device: str) -> "Trunk":
    """A generation's trunk. Without a recipe, that is the one that the model was created with."""
    from liveforest.backbone.trunk import load_trunk  # torch, which vector models do without

    assert spec.backbone
    return load_trunk(recipe or Recipe(spec.backbone), device)


def _shape(sample: Sample) -> tuple[str, int | None]:
    return sample.kind, len(sample.values) if sample.values is not None and sample.names is None else None


def embed_entries(catalog: Catalog, name: str, entries: Sequence[Entry], trunk: Recipe | None, device: str) -> Embedded:
    samples: dict[str, Sample] = {}
    reasons: dict[str, str] = {}
    for entry in entries:
        try:
            samples[entry.position] = read_entry(entry.fields)
        except InvalidInput as error:
            reasons[entry.position] = str(error)

    # The first sample admitted fixes a new model's shape, so let that be the usual one and not a stray.
    shapes = Counter(map(_shape, samples.values()))
    prepared: dict[str, Any] = {}
    files: dict[str, bytes] = {}
    for position, sample in sorted(samples.items(), key=lambda pair: -shapes[_shape(pair[1])]):
        try:
            image = None if sample.image is None else decode_image(sample.image)
            spec, schema = catalog.admit(name, [sample])
        except InvalidInput as error:
            reasons[position] = str(error)
            del samples[position]
            continue
        if image and sample.image:
            prepared[position] = trunk_of(spec, trunk, device).prepare(image)
            files[position] = shrink(sample.image, image)

    if prepared:
        vectors = trunk_of(spec, trunk, device).embed(prepared[position] for position in samples)
    else:
        vectors = schema.rows(list(samples.values())) if samples else np.zeros((0, 0))
    rows = zip(samples, vectors, strict=True)
    return Embedded(
        [Record(LEARN, at, s.id, s.label, s.weight, s.digest(), s.group) for at, s in samples.items()],
        vectors,
        {at: write_original(Original(row, files.get(at, b""), key_of(trunk))) for at, row in rows},
        [dead_letter(entry, reasons[entry.position]) for entry in entries if entry.position in reasons],
    )
