"""Text, through a pretrained sentence encoder. torch is loaded at the first use, since other models do without."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from liveforest.data.samples.parts import TEXT
from liveforest.data.schemas.footers import without_footers
from liveforest.data.schemas.preprocessing import Preprocessing
from liveforest.spec import Weights

from .base import PartEncoder
from .recipe import Recipe
from .scripts import with_emoji_named

if TYPE_CHECKING:
    from .networks.text_trunk import TextTrunk
    from .training.tunable import Tunable

FOLDER = "text"  # in an export's networks
PROBE = "A fixed sentence shows what weights a network has."


class TextEncoder(PartEncoder):
    """The vector of an empty text is that of no words."""

    type, batch_size, usual_width, is_span_alone = TEXT, 256, 1024, True
    backbone_field, pin_field = "text_backbone", "text_weights"
    name_sharpness = 20

    @property
    def width(self) -> int:
        return sum(self._trunk.widths)

    @cached_property
    def _trunk(self) -> "TextTrunk":
        from .networks.text_trunk import load_text_trunk

        return load_text_trunk(self.serving, self.device)

    def embed(self, preprocessing: Preprocessing, contents: Sequence[str]) -> np.ndarray:
        if not preprocessing.is_on:
            return self._trunk.embed(contents)
        texts = [without_footers(text, preprocessing.footers) for text in contents]
        vectors = self._trunk.embed(list(map(with_emoji_named, texts)))
        kept, added = self._trunk.scripts.ngrams(texts, self.width)
        lengths = np.linalg.norm(vectors.astype(np.float32), axis=1, keepdims=True)
        return np.asarray(kept * vectors + added * lengths, vectors.dtype)

    def embed_words(self, texts: Sequence[str]) -> np.ndarray:
        return self.embed(Preprocessing(), texts)

    def shown(self, vector: np.ndarray) -> np.ndarray:
        """Without the words' own vector, which may follow."""
        return vector[: self._trunk.widths[0]]

    def probe(self) -> np.ndarray:
        return np.asarray(self._trunk.embed([PROBE])[0])

    def network(self, name: str, pin: Weights | None = None) -> Any:
        from .networks.sentences import load_sentence_network

        return load_sentence_network(name, pin)

    def use_network(self, folder: Path) -> None:
        from .networks.sentences import sentence_network_in
        from .networks.text_trunk import TextTrunk

        self._trunk = TextTrunk(self.serving, self.device, sentence_network_in(folder / FOLDER))

    def save_network(self, folder: Path) -> None:
        super().save_network(folder / FOLDER)

    def tunable(self, recipe: Recipe, preprocessing: Preprocessing, kept: Sequence[str], cache: bool) -> "Tunable":
        from .training.texts import TunableTexts

        texts = [without_footers(text, preprocessing.footers) for text in kept]
        return TunableTexts(recipe, texts, self.device, with_ngrams=preprocessing.is_on)
