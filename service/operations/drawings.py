"""The segmentations that people are drawing in the dashboard."""

import hashlib
import math
import threading
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from pydantic import Field

from liveforest.data.images.files import decode_image, encode_image
from liveforest.errors import Busy, TooLarge
from liveforest.limits import MAX_PIXELS
from liveforest.options import Options

if TYPE_CHECKING:
    from liveforest.vision import Segmenter

N_KEPT = 4
MAX_SIDE = 4096
MAX_INK = 10 * MAX_SIDE**2  # pixels that the strokes of one drawing may paint
MAX_MASK_PIXELS = 4 * MAX_PIXELS
PREVIEW_SIDE = 2048
PATIENCE_S = 10
Coordinate = Annotated[int, Field(ge=-10 * MAX_SIDE, le=10 * MAX_SIDE)]


class Stroke(Options):
    kind: Literal["object", "background"]
    width: int = Field(ge=1, le=MAX_SIDE)
    points: list[tuple[Coordinate, Coordinate]] = Field(min_length=1, max_length=20_000)

    @property
    def ink(self) -> float:
        return self.width * sum(self.width + math.dist(*pair) for pair in pairwise([self.points[0], *self.points]))


class Drawing(Options):
    session: str = Field(max_length=64)
    strokes: list[Stroke] = Field(max_length=2000)


class _Solved(NamedTuple):
    segmenter: "Segmenter"
    size: tuple[int, int]
    strokes: list[Stroke]
    mask: np.ndarray | None = None


def preview(file: bytes) -> tuple[bytes, tuple[int, int]]:
    """A JPEG of an image that a browser cannot show, and the size of the image itself, upright."""
    size = (image := decode_image(file, MAX_PIXELS)).size
    image.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
    return encode_image(image, "JPEG", quality=95), size


def enlarged(mask: bytes, size: tuple[int, int]) -> bytes:
    """To the size of the photo whose smaller copy it was drawn on. Through grey, so that the outline gets no steps."""
    if math.prod(size) > MAX_MASK_PIXELS:
        raise TooLarge(f"the mask would have more than {MAX_MASK_PIXELS:,} pixels. Scale the photo down.")
    grey = decode_image(mask, MAX_SIDE).convert("L").resize(size, Image.Resampling.BILINEAR)
    return encode_image(grey.convert("1", dither=Image.Dither.NONE), "PNG")


def _painted(strokes: list[Stroke], size: tuple[int, int], values: dict[str, int]) -> np.ndarray:
    pen = ImageDraw.Draw(canvas := Image.new("L", size))
    for stroke in strokes:
        pen.line(stroke.points, values[stroke.kind], stroke.width)
        for point in stroke.points:
            pen.circle(point, stroke.width / 2, values[stroke.kind])
    return np.array(canvas)


class Drawings:
    """A request holds the whole drawing, so any process can answer. One that has seen it learns only what is new."""

    def __init__(self, device: str) -> None:
        self._device, self._lock = device, threading.Lock()
        self._kept: dict[tuple[str, bytes], _Solved] = {}

    def mask(self, file: bytes, drawing: Drawing) -> bytes:
        """As a PNG."""
        if sum(stroke.ink for stroke in drawing.strokes) > MAX_INK:
            raise TooLarge("the drawing has too many strokes. Clear it, or use a smaller brush.")
        if not self._lock.acquire(timeout=PATIENCE_S):
            raise Busy("other images are being segmented. Try again.")
        try:
            return encode_image(Image.fromarray(self._update(file, drawing)), "PNG")
        finally:
            self._lock.release()

    def _update(self, file: bytes, drawing: Drawing) -> np.ndarray:
        from liveforest.vision import Segmenter  # torch

        key = drawing.session, hashlib.blake2b(file).digest()
        if (kept := self._kept.pop(key, None)) is None or drawing.strokes[: len(kept.strokes)] != kept.strokes:
            if max((image := decode_image(file, MAX_SIDE)).size) > MAX_SIDE:
                raise TooLarge(f"the image is more than {MAX_SIDE} pixels across. Scale it down.")
            kept = _Solved(Segmenter(image, device=self._device), image.size, [])
        segmenter, size, known, mask = kept
        values = {"object": Segmenter.OBJECT, "background": Segmenter.BACKGROUND}
        if mask is None or drawing.strokes != known:
            mask = segmenter.update(_painted(drawing.strokes[len(known) :], size, values))
        self._kept = dict([*self._kept.items(), (key, _Solved(segmenter, size, drawing.strokes, mask))][-N_KEPT:])
        return mask
