"""Images under inspection, which are seen patch by patch and in tiles."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from liveforest.data.images.files import decode_cropped, decode_deep, shrink
from liveforest.data.images.poses import are_near_things, turned
from liveforest.data.samples.inputs import each_sample
from liveforest.data.schemas.preprocessing import Preprocessing
from liveforest.limits import PATCH_SIDE, PATCH_WIDTH, RESOLUTION
from liveforest.records import Patches

from .image import ImageEncoder, probe_picture

if TYPE_CHECKING:
    from .networks.patch_trunk import PatchTrunk

TILE_SIDE = 448  # pixels, at most


class PatchEncoder(ImageEncoder):
    """Its vector is only room, which the model fills with the image's oddest spot and its score."""

    @property
    def width(self) -> int:
        return 2 * PATCH_WIDTH + 1

    @property
    def _resolution(self) -> int:
        return self.spec.resolution or RESOLUTION

    @cached_property
    def _patch_trunk(self) -> "PatchTrunk":
        from .networks.patch_trunk import load_patch_trunk

        return load_patch_trunk(self.serving, self.device)

    def keep(self, content: bytes) -> bytes:
        crop, side = self.spec.crop, self._resolution
        return shrink(content, decode_deep(content, crop) or decode_cropped(content, crop, least_side=side), crop, side)

    def prepare(self, content: bytes) -> tuple[Any, bytes]:
        return content, self.keep(content)

    def embed(self, preprocessing: Preprocessing, contents: Sequence[Any]) -> np.ndarray:
        return np.zeros((len(contents), self.width), np.float16)

    def patches(self, preprocessing: Preprocessing, contents: Sequence[Any]) -> list[Patches] | None:
        def of(content: bytes) -> Patches:
            image = decode_cropped(content, self.spec.crop, preprocessing.windows, least_side=self._resolution)
            return self._patches_of(image, preprocessing.is_turned)

        return each_sample(contents, of)

    def _patches_of(self, image: Image.Image, is_turned: bool) -> Patches:
        n_tiles = -(-self._resolution // TILE_SIDE)  # along a side, as are the next
        n_patches = round(self._resolution / n_tiles / PATCH_SIDE)
        tile, centres = n_patches * PATCH_SIDE, (np.arange(n_tiles * n_patches) + 0.5) / (n_tiles * n_patches)
        places = _in_tiles(np.stack(np.meshgrid(centres, centres), 2), n_tiles).reshape(-1, 2)
        if is_turned:
            pixels, places = turned(image, n_tiles * tile, places)
        else:
            pixels = np.asarray(image.resize((n_tiles * tile,) * 2, Image.Resampling.BICUBIC))
        points = self._patch_trunk.embed(list(_in_tiles(pixels, n_tiles).transpose(0, 3, 1, 2)))
        is_seen = ((places >= 0) & (places <= 1)).all(axis=1)
        if is_turned:
            is_seen &= are_near_things(image, places)
        for region in self.spec.ignore or ():
            is_seen &= ((places < region[:2]) | (places > region[2:])).any(axis=1)
        return Patches(points[is_seen], places[is_seen].astype(np.float32))

    def shown(self, vector: np.ndarray) -> np.ndarray:
        return vector[:0]

    def probe(self) -> np.ndarray:
        points = self._patch_trunk.embed([np.asarray(probe_picture().resize((112, 112))).transpose(2, 0, 1)])
        return np.append(points.mean(axis=0), 0)

    def use_network(self, folder: Path) -> None:
        from .networks.patch_trunk import PatchTrunk
        from .networks.pretrained import network_in

        self._patch_trunk = PatchTrunk(self.serving, self.device, network_in(folder))


def _in_tiles(square: np.ndarray, n: int) -> np.ndarray:
    side = len(square) // n
    return square.reshape(n, side, n, side, -1).swapaxes(1, 2).reshape(n * n, side, side, -1)
