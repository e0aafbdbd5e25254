"""Samples with several parts. A vector has the plain columns and each part's embedding, in the order that they came.

So a model of one kind can become mixed, and its older vectors are only shorter. A missing part is NaN throughout.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from liveforest.data.parts import IMAGE, TEXT
from liveforest.data.samples import Input, Sample, each_sample
from liveforest.data.schema import Schema
from liveforest.errors import Unavailable
from liveforest.limits import MAX_FEATURES
from liveforest.records import Spans
from liveforest.spec import ModelSpec, Weights

from .base import Kept, Prepared, TrunkEncoder
from .columns import ColumnEncoder
from .head import Head, widened
from .image import ImageEncoder
from .recipe import Recipe
from .text import TextEncoder

USUAL_TEXT_WIDTH = 1024


class MixedEncoder(TrunkEncoder):
    """Its rounds train only a head. It has a recipe if its one part was tuned before the others came."""

    kind = "mixed"
    batch_size = 32

    def __init__(self, spec: ModelSpec, recipe: Recipe | None, device: str) -> None:
        super().__init__(spec, recipe, device)
        self._image = ImageEncoder(spec, recipe if recipe and recipe.kind == IMAGE else None, device)
        self._text = TextEncoder(spec, recipe if recipe and recipe.kind == TEXT else None, device)

    def _of(self, kind: str) -> ImageEncoder | TextEncoder:
        return self._image if kind == IMAGE else self._text

    def _in_use(self, schema: Schema) -> list[ImageEncoder | TextEncoder]:
        return [self._of(kind) for kind in dict.fromkeys(part.kind for part in schema.parts)]

    @staticmethod
    def check(given: Input) -> None:
        if given.image is not None:
            ImageEncoder.check(given)

    @staticmethod
    def most_features(schema: Schema) -> int:
        embedded = sum(MAX_FEATURES if part.kind == IMAGE else USUAL_TEXT_WIDTH for part in schema.parts)
        return max(1, schema.width + embedded)

    def spans(self, schema: Schema) -> Spans:
        spans, n_embedded = [], 0
        for part in schema.parts:
            spans.append((part.after + n_embedded, part.after + (n_embedded := n_embedded + self._of(part.kind).width)))
        return tuple(spans)

    def _assemble(
        self, schema: Schema, inputs: Sequence[Input], images: Callable[[list[int]], np.ndarray]
    ) -> np.ndarray:
        """`images` embeds those of some rows."""
        spans, texts, plain = self.spans(schema), each_sample(inputs, schema.texts_of), schema.plain_features(inputs)
        x = np.full((len(inputs), plain.shape[1] + sum(end - start for start, end in spans)), np.nan)
        is_plain = np.ones(x.shape[1], bool)
        for part, (start, end) in zip(schema.parts, spans, strict=True):
            is_plain[start:end] = False
            if part.kind == IMAGE and (rows := [i for i, given in enumerate(inputs) if given.image is not None]):
                x[rows, start:end] = images(rows)
            elif part.kind == TEXT and (rows := [i for i, each in enumerate(texts) if each.get(part.name)]):
                x[rows, start:end] = self._text.embed(schema, [texts[i][part.name] for i in rows])
        x[:, is_plain] = plain
        return x

    def encode(self, schema: Schema, inputs: Sequence[Input]) -> np.ndarray:
        each_sample(inputs, schema.check_for_prediction)
        try:
            return self._assemble(schema, inputs, lambda rows: self._image.encode(schema, [inputs[i] for i in rows]))
        except FloatingPointError as error:
            raise Unavailable(str(error)) from None

    def prepare(self, sample: Sample) -> Prepared:
        pixels, file = (None, b"") if sample.image is None else self._image.prepare(sample)
        return Prepared((sample, pixels), file)

    def encode_prepared(self, schema: Schema, prepared: Sequence[Any]) -> np.ndarray:
        samples, pixels = zip(*prepared, strict=True)
        return self._assemble(
            schema, samples, lambda rows: self._image.encode_prepared(schema, [pixels[i] for i in rows])
        )

    def encode_stored(self, schema: Schema, inputs: Sequence[Input]) -> np.ndarray:
        return self._assemble(schema, inputs, lambda rows: self._image.encode_stored(schema, [inputs[i] for i in rows]))

    def keep(self, given: Input, item: Mapping[str, Any], vector: np.ndarray) -> Kept:
        file = b"" if given.image is None else self._image.keep(given, item, vector).file
        return Kept(vector, file, item.get("features") or None, given.text)

    def features_in(self, schema: Schema, vector: np.ndarray, cells: bytes) -> dict[str, Any] | list[Any]:
        if cells or not schema.parts or not schema.parts[0].after:
            return super().features_in(schema, vector, cells) if cells else {}
        return ColumnEncoder(self.spec, None, self.device).features_in(schema, vector[: schema.parts[0].after], cells)

    def untrained_head(self, schema: Schema, vectors: np.ndarray) -> Head:
        """Of the embedded parts, each with the same say. The columns go around it."""
        if not (spans := self.spans(schema)):
            return Head.untrained(vectors)
        columns = np.r_[tuple(slice(*span) for span in spans)]
        x = np.ma.masked_invalid(widened(vectors, columns[-1] + 1)[:, columns])
        head = Head.untrained_for_trunk(x.filled(x.mean(axis=0).filled(0)), [end - start for start, end in spans])
        return head._replace(columns=columns, folds=np.zeros(1))

    def probe(self, schema: Schema) -> np.ndarray:
        return np.concatenate([np.zeros(0), *(each.probe(schema) for each in self._in_use(schema))])

    def new_pins(self, schema: Schema) -> dict[str, Weights]:
        return {field: pin for each in self._in_use(schema) for field, pin in each.new_pins(schema).items()}

    def save_network(self, schema: Schema, folder: Path) -> None:
        for each in self._in_use(schema):
            each.save_network(schema, folder)

    def use_network(self, schema: Schema, folder: Path) -> None:
        for each in self._in_use(schema):
            each.use_network(schema, folder)
