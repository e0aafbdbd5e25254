"""The kinds of input. A new one is a class in this list."""

from liveforest.spec import ModelSpec

from .base import Encoder
from .columns import ColumnEncoder
from .image import ImageEncoder
from .mixed import MixedEncoder
from .recipe import Recipe
from .text import TextEncoder

ENCODERS: dict[str, type[Encoder]] = {
    encoder.kind: encoder for encoder in (ColumnEncoder, ImageEncoder, TextEncoder, MixedEncoder)
}


def kind_of(spec: ModelSpec) -> type[Encoder]:
    """A model that has yet to get its first sample counts as the cheapest kind."""
    return ENCODERS[spec.input or ColumnEncoder.kind]


def encoder_of(spec: ModelSpec, recipe: Recipe | None, device: str) -> Encoder:
    """Without a recipe, the trunk is the one that the model was created with."""
    return kind_of(spec)(spec, recipe, device)
