"""Images, through a pretrained vision network. torch is loaded at the first use, since other models do without."""

import re
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from joblib import cpu_count
from PIL import Image

from liveforest.data.images.files import KEPT_SIDE, check_image, decode_cropped, decode_deep, shrink
from liveforest.data.images.windows import NO_WINDOWS, Windows
from liveforest.data.samples.inputs import each_in_turn
from liveforest.data.samples.parts import IMAGE
from liveforest.data.schemas.preprocessing import Preprocessing
from liveforest.limits import MAX_FEATURES
from liveforest.spec import Weights

from .base import PartEncoder
from .recipe import Recipe

if TYPE_CHECKING:
    from .networks.trunk import Trunk
    from .training.tunable import Tunable

_decoding = ThreadPoolExecutor(cpu_count(), "decoding")


def has_text_side(backbone: str) -> bool:
    """Going by its name, so that nothing is loaded. timm has only the image side of such networks."""
    return "/" in backbone.removeprefix("timm/") and bool(re.search("siglip|clip", backbone, re.IGNORECASE))


def probe_picture() -> Image.Image:
    linear, radial = Image.linear_gradient("L"), Image.radial_gradient("L")
    return Image.merge("RGB", (linear, radial, linear.rotate(90)))


class ImageEncoder(PartEncoder):
    type, batch_size, usual_width, is_span_alone = IMAGE, 32, MAX_FEATURES, False
    backbone_field, pin_field = "backbone", "weights"
    name_pattern, name_sharpness = "a photo of a {}.", 100

    @property
    def width(self) -> int:
        return self._trunk.width

    @cached_property
    def _trunk(self) -> "Trunk":
        from .networks.trunk import load_trunk

        return load_trunk(self.serving, self.device)

    @staticmethod
    def check(content: bytes) -> None:
        check_image(content)

    def keep(self, content: bytes) -> bytes:
        crop = self.spec.crop
        return shrink(content, decode_deep(content, crop) or decode_cropped(content, crop, least_side=KEPT_SIDE), crop)

    def prepare(self, content: bytes) -> tuple[Any, bytes]:
        """A deep image waits as it came, since its batch may yet move the window."""
        image = (deep := decode_deep(content, self.spec.crop)) or self._decode(content, NO_WINDOWS)
        return content if deep else self._trunk.prepare(image), shrink(content, image, self.spec.crop)

    def _decode(self, content: bytes, windows: Windows) -> Image.Image:
        return decode_cropped(content, self.spec.crop, windows, least_side=self._trunk.least_side)

    def embed(self, preprocessing: Preprocessing, contents: Sequence[Any]) -> np.ndarray:
        """A few at a time, since a prepared image is far larger than its file may be."""
        trunk = self._trunk

        def pixels(each: Any) -> Any:
            return trunk.prepare(self._decode(each, preprocessing.windows)) if isinstance(each, bytes) else each

        if sum(isinstance(each, bytes) for each in contents) < 2:
            return trunk.embed(each_in_turn(contents, pixels))
        coming, begun = iter(contents), deque[Future[Any]]()

        def next_pixels(_: object) -> Any:
            begun.extend(_decoding.submit(pixels, each) for each in islice(coming, 2 * trunk.capacity - len(begun)))
            return begun.popleft().result()

        return trunk.embed(each_in_turn(contents, next_pixels))

    @property
    def knows_words(self) -> bool:
        """Tuning and folding both take away the output that words are compared with."""
        recipe = self.serving
        return has_text_side(recipe.name) and not recipe.pooled and recipe.embedding != "stages"

    def embed_words(self, texts: Sequence[str]) -> np.ndarray:
        return self._trunk.embed_words(texts)

    def probe(self) -> np.ndarray:
        return np.asarray(self._trunk.embed([self._trunk.prepare(probe_picture())])[0])

    def network(self, name: str, pin: Weights | None = None) -> Any:
        from .networks.pretrained import load_network

        return load_network(name, pin)

    def use_network(self, folder: Path) -> None:
        from .networks.pretrained import network_in
        from .networks.trunk import Trunk

        self._trunk = Trunk(self.serving, self.device, network_in(folder))

    def tunable(self, recipe: Recipe, preprocessing: Preprocessing, kept: Sequence[bytes], cache: bool) -> "Tunable":
        from .training.images import TunableImages

        whole = replace(recipe, embedding="stages") if recipe.embedding == "output" else recipe
        return TunableImages(whole, kept, self.device, cache, preprocessing.windows)
