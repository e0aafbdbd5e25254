"""Images, through a pretrained vision network. torch is loaded at the first use, since other models do without."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from liveforest.data.images import check_image, decode_cropped, decode_image, shrink
from liveforest.data.samples import Input, Sample, each_in_turn
from liveforest.data.schema import Schema
from liveforest.errors import Unavailable
from liveforest.spec import Weights

from .base import Kept, OneTrunkEncoder, Prepared
from .recipe import Recipe

if TYPE_CHECKING:
    from .networks.trunk import Trunk
    from .training.tunable import Tunable


class ImageEncoder(OneTrunkEncoder):
    kind = "image"
    batch_size = 32
    pin_field = "weights"

    @property
    def serving(self) -> Recipe:
        return self.recipe or Recipe(str(self.spec.backbone), embedding=self.spec.embedding, pin=self.spec.weights)

    @property
    def width(self) -> int:
        return self._trunk.width

    @cached_property
    def _trunk(self) -> "Trunk":
        from .networks.trunk import load_trunk

        return load_trunk(self.serving, self.device)

    @staticmethod
    def check(given: Input) -> None:
        check_image(given.image or b"")

    def encode(self, schema: Schema, inputs: Sequence[Input]) -> np.ndarray:
        """A few at a time, since a prepared image is far larger than its file may be."""
        trunk, crop = self._trunk, self.spec.crop
        prepared = each_in_turn(inputs, lambda given: trunk.prepare(decode_cropped(given.image or b"", crop)))
        try:
            return trunk.embed(prepared).astype(float)
        except FloatingPointError as error:
            raise Unavailable(str(error)) from None

    def prepare(self, sample: Sample) -> Prepared:
        crop = self.spec.crop if sample.served is None else None  # A late label's image was cropped when it was kept.
        image = decode_cropped(sample.image or b"", crop)
        return Prepared(self._trunk.prepare(image), shrink(sample.image or b"", image, cropped=crop is not None))

    def encode_prepared(self, schema: Schema, prepared: Sequence[Any]) -> np.ndarray:
        return self._trunk.embed(prepared)

    def encode_stored(self, schema: Schema, inputs: Sequence[Input]) -> np.ndarray:
        return self._trunk.embed(self._trunk.prepare(decode_image(given.image or b"")) for given in inputs)

    def keep(self, given: Input, item: Mapping[str, Any], vector: np.ndarray) -> Kept:
        file, crop = given.image or b"", self.spec.crop
        return Kept(vector, shrink(file, decode_cropped(file, crop), cropped=crop is not None))

    def probe(self, schema: Schema) -> np.ndarray:
        linear, radial = Image.linear_gradient("L"), Image.radial_gradient("L")
        picture = Image.merge("RGB", (linear, radial, linear.rotate(90)))
        vector: np.ndarray = self._trunk.embed([self._trunk.prepare(picture)])[0]
        return vector

    def weights_of(self, name: str, pin: Weights | None = None) -> Weights | None:
        from .networks.pretrained import load_network

        return load_network(name, pin).pin

    def tunable(self, recipe: Recipe, schema: Schema, inputs: Sequence[Input], cache: bool) -> "Tunable":
        from .training.images import TunableImages

        return TunableImages(recipe, [given.image or b"" for given in inputs], self.device, cache)

    def save_network(self, schema: Schema, folder: Path) -> None:
        from .networks.pretrained import load_network

        load_network(self.serving.name, self.serving.pin).save(folder)

    def use_network(self, schema: Schema, folder: Path) -> None:
        from .networks.pretrained import network_in
        from .networks.trunk import Trunk

        self._trunk = Trunk(self.serving, self.device, network_in(folder))
