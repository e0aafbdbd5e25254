"""Text, through a pretrained sentence encoder. torch is loaded at the first use, since other models do without."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from liveforest.data.footers import without_footers
from liveforest.data.parts import TEXT
from liveforest.data.samples import Input, Sample, each_sample
from liveforest.data.schema import Schema
from liveforest.errors import Unavailable
from liveforest.records import Spans
from liveforest.spec import Weights

from .base import Kept, OneTrunkEncoder, Prepared
from .recipe import Recipe
from .scripts import with_emoji_named

if TYPE_CHECKING:
    from .networks.text_trunk import TextTrunk
    from .training.tunable import Tunable

FOLDER = "text"  # in an export's networks
PROBE = "A fixed sentence shows what weights a network has."


def _texts(schema: Schema, inputs: Sequence[Input]) -> list[str]:
    name = next((part.name for part in schema.parts if part.kind == TEXT), TEXT)
    return each_sample(inputs, lambda given: schema.texts_of(given).get(name, ""))


def _own_words(schema: Schema, texts: Sequence[str]) -> list[str]:
    return [without_footers(text, schema.preprocessing.footers) for text in texts]


class TextEncoder(OneTrunkEncoder):
    """The vector of an empty text is that of no words."""

    kind = TEXT
    batch_size = 256
    pin_field = "text_weights"

    @property
    def serving(self) -> Recipe:
        spec = self.spec
        return self.recipe or Recipe(
            str(spec.text_backbone), embedding=spec.embedding, pin=spec.text_weights, kind=TEXT
        )

    @property
    def width(self) -> int:
        return sum(self._trunk.widths)

    @cached_property
    def _trunk(self) -> "TextTrunk":
        from .networks.text_trunk import load_text_trunk

        return load_text_trunk(self.serving, self.device)

    @staticmethod
    def check(given: Input) -> None:
        """Parsing has checked its length."""

    def embed(self, schema: Schema, texts: Sequence[str]) -> np.ndarray:
        if not schema.preprocessing.is_on:
            return self._trunk.embed(texts)
        texts = _own_words(schema, texts)
        vectors = self._trunk.embed(list(map(with_emoji_named, texts)))
        kept, added = self._trunk.scripts.ngrams(texts, self.width)
        lengths = np.linalg.norm(vectors.astype(np.float32), axis=1, keepdims=True)
        return np.asarray(kept * vectors + added * lengths, vectors.dtype)

    def encode(self, schema: Schema, inputs: Sequence[Input]) -> np.ndarray:
        try:
            return self.encode_stored(schema, inputs).astype(float)
        except FloatingPointError as error:
            raise Unavailable(str(error)) from None

    def prepare(self, sample: Sample) -> Prepared:
        return Prepared(sample)

    def encode_prepared(self, schema: Schema, prepared: Sequence[Sample]) -> np.ndarray:
        return self.encode_stored(schema, prepared)

    def encode_stored(self, schema: Schema, inputs: Sequence[Input]) -> np.ndarray:
        return self.embed(schema, _texts(schema, inputs))

    def keep(self, given: Input, item: Mapping[str, Any], vector: np.ndarray) -> Kept:
        return Kept(vector, features=item["features"] if given.cells else None, text=given.text)

    def features_in(self, schema: Schema, vector: np.ndarray, cells: bytes) -> dict[str, Any] | list[Any]:
        """The sentence encoder's own vector, without the words' that may follow."""
        return super().features_in(schema, vector[: self._trunk.widths[0]], cells)

    def spans(self, schema: Schema) -> Spans:
        return ((0, self.width),)

    def probe(self, schema: Schema) -> np.ndarray:
        vector: np.ndarray = self._trunk.embed([PROBE])[0]
        return vector

    def weights_of(self, name: str, pin: Weights | None = None) -> Weights | None:
        from .networks.sentences import load_sentence_network

        return load_sentence_network(name, pin).pin

    def tunable(self, recipe: Recipe, schema: Schema, inputs: Sequence[Input], cache: bool) -> "Tunable":
        from .training.texts import TunableTexts

        texts = _own_words(schema, _texts(schema, inputs))
        return TunableTexts(recipe, texts, self.device, with_ngrams=schema.preprocessing.is_on)

    def save_network(self, schema: Schema, folder: Path) -> None:
        from .networks.sentences import load_sentence_network

        load_sentence_network(self.serving.name, self.serving.pin).save(folder / FOLDER)

    def use_network(self, schema: Schema, folder: Path) -> None:
        from .networks.sentences import sentence_network_in
        from .networks.text_trunk import TextTrunk

        self._trunk = TextTrunk(self.serving, self.device, sentence_network_in(folder / FOLDER))
