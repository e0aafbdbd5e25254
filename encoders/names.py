"""The names of classes as vectors, which a sample's can be compared with."""

import re
import threading
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from liveforest.limits import MAX_CLASSES

from .base import PartEncoder

_known: dict[tuple[object, ...], np.ndarray] = {}  # by the trunk and the text, oldest first
_lock = threading.Lock()


class Names(NamedTuple):
    """Of all classes, whether stated or learnt. A vector is compared with the last values of a row."""

    labels: Sequence[str]
    vectors: np.ndarray
    sharpness: float  # which makes logits of cosines
    stated: frozenset[str]


def in_words(name: str) -> str:
    """Such as "card_arrival" or "CardArrival"."""
    return re.sub(r"[_\-/]+|(?<=[a-z])(?=[A-Z])", " ", name).strip() or name


class Namer:
    """`stated` has each class's description, or else "". A class that was only learnt goes by its label."""

    def __init__(self, encoder: PartEncoder, stated: Mapping[str, str]) -> None:
        self._encoder, self._stated, self.stated = encoder, stated, frozenset(stated)
        recipe = encoder.serving
        self._trunk = recipe.kind, recipe.name, str(recipe.pin), recipe.key, recipe.embedding
        self.key = self._trunk, tuple(stated.items())

    def names(self, learnt: Sequence[str]) -> Names:
        labels = list(dict.fromkeys([*self._stated, *learnt]))
        texts = [self._stated.get(label) or self._encoder.name_pattern.format(in_words(label)) for label in labels]
        with _lock:
            found = {text: _known.get((*self._trunk, text)) for text in texts}
        if new := [text for text, vector in found.items() if vector is None]:
            found |= zip(new, self._encoder.embed_words(new), strict=True)
            with _lock:
                _known.update({(*self._trunk, text): np.asarray(found[text]) for text in new})
                for key in list(_known)[: -2 * MAX_CLASSES]:
                    del _known[key]
        return Names(
            labels, np.array([found[text] for text in texts], float), self._encoder.name_sharpness, self.stated
        )
