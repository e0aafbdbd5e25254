"""From whole samples to vectors: the plain columns and each part's embedding, in the order that they came.

So when a model gains a part, its older vectors are only shorter. Beside others, a missing part is NaN throughout.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from liveforest.data.samples.inputs import Input, each_sample, parse_json
from liveforest.data.schemas.schema import Schema
from liveforest.errors import Unavailable
from liveforest.limits import MAX_FEATURES
from liveforest.records import Patches, Spans
from liveforest.spec import FEATURES, INSPECTION, MIXED, ModelSpec, Weights

from .base import PartEncoder
from .head import Head, widened
from .image import ImageEncoder
from .names import Namer
from .patches import PatchEncoder
from .recipe import Recipe
from .text import TextEncoder

PART_ENCODERS: dict[str, type[PartEncoder]] = {each.type: each for each in (ImageEncoder, TextEncoder)}
FOR_TASKS: dict[tuple[str | None, str], type[PartEncoder]] = {(INSPECTION, PatchEncoder.type): PatchEncoder}
INPUTS = (FEATURES, *PART_ENCODERS, MIXED)
PLAIN_BATCH = 256


def encoders_for(input: str | None) -> list[type[PartEncoder]]:
    """Those that a model with this `input` may use."""
    return [each for type, each in PART_ENCODERS.items() if input in (type, MIXED)]


def batch_size(input: str) -> int:
    return min((each.batch_size for each in encoders_for(input)), default=PLAIN_BATCH)


def check_parts(given: Input) -> None:
    for type, content in given.parts.items():
        PART_ENCODERS[type].check(content)


def most_features(input: str | None, schema: Schema) -> int:
    """How wide the forest's rows may be."""
    if input in PART_ENCODERS:
        return MAX_FEATURES
    return max(1, schema.columns.width + sum(PART_ENCODERS[part.type].usual_width for part in schema.parts))


class Encoder:
    """A model's, under one generation's trunk. Without a recipe, that is the one that the model was created with.

    It is cheap to make. A process may hear of a new part before it hears of the settings that name its network, and
    then goes by those that it has.
    """

    def __init__(self, spec: ModelSpec, recipe: Recipe | None, device: str) -> None:
        self.spec, self.recipe, self._device, self._made = spec, recipe, device, dict[str, PartEncoder]()
        # Of a model that takes one part and nothing else. Only that can have its trunk trained or replaced.
        self.lone = self._of(spec.input) if spec.input in PART_ENCODERS else None

    def _of(self, type: str) -> PartEncoder:
        if type not in self._made:
            recipe = self.recipe if self.recipe and self.recipe.kind == type else None
            encoder = FOR_TASKS.get((self.spec.task, type), PART_ENCODERS[type])
            self._made[type] = encoder(self.spec, recipe, self._device)
        return self._made[type]

    def in_use(self, schema: Schema) -> list[PartEncoder]:
        types = dict.fromkeys(part.type for part in schema.parts if self.spec.has_trunk)
        return [self.lone] if self.lone else list(map(self._of, types))

    def spans(self, schema: Schema) -> Spans:
        """Of the vector's embedded parts, which the forest treats each as a whole."""
        if self.lone:
            return ((0, self.lone.width),) if self.lone.is_span_alone else ()
        spans, n_embedded = [], 0
        for part in schema.parts if self.spec.has_trunk else ():
            spans.append((part.after + n_embedded, part.after + (n_embedded := n_embedded + self._of(part.type).width)))
        return tuple(spans)

    def lone_contents(self, schema: Schema, inputs: Sequence[Input]) -> list[Any]:
        """Before the model has had a sample, any of that type will do."""
        keys = [part.key for part in schema.parts if part.type == self.spec.input][:1]

        def content(given: Input) -> Any:
            contents = schema.contents_of(given)
            return next((contents.get(key, "") for key in keys or contents if key[0] == self.spec.input), "")

        return each_sample(inputs, content)

    def vectors(self, schema: Schema, inputs: Sequence[Input]) -> np.ndarray:
        """The head's inputs. Parts may be as they came, as they were kept, or as they were prepared."""
        if self.lone:
            return self.lone.embed(schema.preprocessing, self.lone_contents(schema, inputs))
        plain = schema.columns.features(inputs)
        if not (spans := self.spans(schema)):
            return plain[:, : schema.parts[0].after].copy() if schema.parts else plain
        x = np.full((len(inputs), plain.shape[1] + sum(end - start for start, end in spans)), np.nan)
        is_plain, contents = np.ones(x.shape[1], bool), each_sample(inputs, schema.contents_of)
        for part, (start, end) in zip(schema.parts, spans, strict=True):
            is_plain[start:end] = False
            given = {i: each[part.key] for i, each in enumerate(contents) if len(each.get(part.key, ""))}
            if given:
                x[list(given), start:end] = self._of(part.type).embed(schema.preprocessing, list(given.values()))
        x[:, is_plain] = plain
        return x

    @property
    def namer(self) -> Namer | None:
        """If the model has classes by name, and can compare its samples with those."""
        return (
            Namer(self.lone, self.spec.classes) if self.spec.classes and self.lone and self.lone.knows_words else None
        )

    def patches(self, schema: Schema, inputs: Sequence[Input]) -> list[Patches] | None:
        """Beside the vectors, for a task that needs them."""
        return self.lone.patches(schema.preprocessing, self.lone_contents(schema, inputs)) if self.lone else None

    def encode(self, schema: Schema, inputs: Sequence[Input]) -> np.ndarray:
        """The vectors for predictions."""
        if not self.lone:
            each_sample(inputs, schema.check_for_prediction)
        try:
            return np.asarray(self.vectors(schema, inputs), float)
        except FloatingPointError as error:
            raise Unavailable(str(error)) from None

    def keep(self, given: Input) -> dict[str, Any]:
        """Its parts as they are stored, even one that the model has yet to get."""
        return {type: self._of(type).keep(content) for type, content in given.parts.items()}

    def prepare(self, given: Input) -> tuple[Input, dict[str, Any]]:
        """The work that a sample's content can make fail: what to give `vectors`, and its parts as they are stored."""
        if not given.parts:
            return given, {}
        ready, kept = zip(*(self._of(type).prepare(content) for type, content in given.parts.items()), strict=True)
        return replace(given, parts=dict(zip(given.parts, ready, strict=True))), dict(
            zip(given.parts, kept, strict=True)
        )

    def features_in(self, schema: Schema, vector: np.ndarray, cells: bytes) -> dict[str, Any] | list[Any]:
        """A stored original's vector and cells, as near as can be to what its sender gave."""
        columns = schema.columns
        if cells:
            absent = dict.fromkeys(columns.listed if columns.named else ())
            return absent | columns.shown(given) if isinstance(given := parse_json("features", cells), dict) else given
        if self.lone:
            return list(self.lone.shown(vector).tolist())
        return columns.shown_row(vector[:n]) if (n := schema.parts[0].after if schema.parts else len(vector)) else {}

    def untrained_head(self, schema: Schema, vectors: np.ndarray) -> Head:
        """A round starts from one that standardises these vectors. Columns beside embedded parts go around it."""
        if self.lone:
            return Head.untrained_for_trunk(vectors, self.recipe.widths if self.recipe else vectors.shape[1:])
        if not (spans := self.spans(schema)):
            return Head.untrained(vectors)
        columns = np.r_[tuple(slice(*span) for span in spans)]
        x = np.ma.masked_invalid(widened(vectors, columns[-1] + 1)[:, columns])
        head = Head.untrained_for_trunk(x.filled(x.mean(axis=0).filled(0)), [end - start for start, end in spans])
        return head._replace(columns=columns, folds=np.zeros(1))

    def probe(self, schema: Schema) -> np.ndarray | None:
        """Of each network that it runs."""
        return np.concatenate([[], *(each.probe() for each in self.in_use(schema))]) if self.spec.has_trunk else None

    def new_pins(self, schema: Schema) -> dict[str, Weights]:
        """By the spec's field: the weights of each pretrained network that it runs, and that has no pin yet."""
        unpinned = (each for each in self.in_use(schema) if not (each.recipe or each.serving.pin))
        return {each.pin_field: pin for each in unpinned if (pin := each.network(each.serving.name).pin)}
