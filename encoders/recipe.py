"""A generation's backbone as plain data, which a process can hold and store without loading torch."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

from liveforest.packing import Arrays
from liveforest.spec import Embedding, Weights

from .head import Head


@dataclass(frozen=True, eq=False)
class Recipe:
    """How to make a trunk from a pretrained network."""

    name: str
    key: str = ""  # the generation that it was made for; empty for the trunk that a model was created with
    pooled: tuple[str, ...] = ()  # modules whose outputs make up the vector, in place of the network's own
    widths: tuple[int, ...] = ()  # of the vector's parts
    scales: tuple[int, ...] = ()
    weights: Arrays = field(default_factory=dict)  # in float16, of the parameters that were tuned
    # All but "output" see the whole image. Without `pooled` they take the stages worth pooling, and the output.
    embedding: Embedding = "output"
    pin: Weights | None = None  # the pretrained weights; None for whichever go by the name now
    kind: str = "image"  # or "text", for which all but "output" add the mean of the words' own vectors

    @property
    def folds(self) -> float:
        """For its head. A transformer's stages say much the same, so they bear a narrower vector."""
        return 4.0 if self.embedding == "compact" and len(self.pooled) > 1 and len(set(self.widths)) == 1 else 1.0


def key_of(trunk: Recipe | None) -> str:
    return trunk.key if trunk else ""


class Backbone(NamedTuple):
    trunk: Recipe | None  # None for the one that the model was created with, and for a model of vectors
    head: Head

    @classmethod
    def first(cls) -> Self:
        return cls(None, Head.identity())
