"""Images, through a pretrained vision network. torch is loaded at the first use, since other models do without."""

from collections.abc import Iterable, Mapping, Sequence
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

from .base import Kept, Prepared, TrunkEncoder
from .recipe import Recipe

if TYPE_CHECKING:
    from .networks.trunk import Trunk
    from .training.tunable import Tunable


class ImageEncoder(TrunkEncoder):
    kind = "image"
    batch_size = 32
    datatype = "BYTES"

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

    def encode_files(self, files: Iterable[bytes]) -> np.ndarray:
        return self._trunk.embed(self._trunk.prepare(decode_image(file)) for file in files)

    def keep(self, given: Input, item: Mapping[str, Any], vector: np.ndarray) -> Kept:
        file, crop = given.image or b"", self.spec.crop
        return Kept(vector, shrink(file, decode_cropped(file, crop), cropped=crop is not None))

    def probe(self) -> np.ndarray:
        linear, radial = Image.linear_gradient("L"), Image.radial_gradient("L")
        picture = Image.merge("RGB", (linear, radial, linear.rotate(90)))
        vector: np.ndarray = self._trunk.embed([self._trunk.prepare(picture)])[0]
        return vector

    def weights(self) -> Weights | None:
        return self._trunk.pin

    def tunable(self, recipe: Recipe, files: Sequence[bytes], cache: bool) -> "Tunable":
        from .training.tunable import Tunable

        return Tunable(recipe, files, self.device, cache)

    def save_network(self, folder: Path) -> None:
        from .networks.pretrained import load_network

        load_network(self.backbone, self.serving.pin).save(folder)

    def use_network(self, folder: Path) -> None:
        from .networks.pretrained import network_in
        from .networks.trunk import Trunk

        self._trunk = Trunk(self.serving, self.device, network_in(folder))
