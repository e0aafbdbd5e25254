"""Images, through a pretrained vision network. torch is loaded at the first use, since other models do without."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from liveforest.data.images import check_image, decode_cropped, decode_deep, decode_image, shrink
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
        trunk, crop, windows = self._trunk, self.spec.crop, schema.preprocessing.windows
        prepared = each_in_turn(inputs, lambda given: trunk.prepare(decode_cropped(given.image or b"", crop, windows)))
        try:
            return trunk.embed(prepared).astype(float)
        except FloatingPointError as error:
            raise Unavailable(str(error)) from None

    def prepare(self, sample: Sample) -> Prepared:
        """A deep image waits as it came, since its batch may yet move the window."""
        file, crop = sample.image or b"", sample.crop_under(self.spec)
        image = (deep := decode_deep(file, crop)) or decode_cropped(file, crop)
        return Prepared(sample if deep else self._trunk.prepare(image), shrink(file, image, cropped=crop is not None))

    def encode_prepared(self, schema: Schema, prepared: Sequence[Any]) -> np.ndarray:
        def pixels(sample: Sample) -> Any:
            file, crop = sample.image or b"", sample.crop_under(self.spec)
            return self._trunk.prepare(decode_cropped(file, crop, schema.preprocessing.windows))

        return self._trunk.embed(pixels(each) if isinstance(each, Sample) else each for each in prepared)

    def encode_stored(self, schema: Schema, inputs: Sequence[Input]) -> np.ndarray:
        images = (decode_image(given.image or b"", windows=schema.preprocessing.windows) for given in inputs)
        return self._trunk.embed(map(self._trunk.prepare, images))

    def keep(self, given: Input, item: Mapping[str, Any], vector: np.ndarray) -> Kept:
        file, crop = given.image or b"", self.spec.crop
        return Kept(
            vector, shrink(file, decode_deep(file, crop) or decode_cropped(file, crop), cropped=crop is not None)
        )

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

        files = [given.image or b"" for given in inputs]
        return TunableImages(recipe, files, self.device, cache, schema.preprocessing.windows)

    def save_network(self, schema: Schema, folder: Path) -> None:
        from .networks.pretrained import load_network

        load_network(self.serving.name, self.serving.pin).save(folder)

    def use_network(self, schema: Schema, folder: Path) -> None:
        from .networks.pretrained import network_in
        from .networks.trunk import Trunk

        self._trunk = Trunk(self.serving, self.device, network_in(folder))
