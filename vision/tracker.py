"""Tracking by detection: find the box that the forest takes for the object, then learn it and its surroundings."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from liveforest.devices import pick_device
from liveforest.errors import InvalidInput
from liveforest.forest_options import ForestOptions

from .classifier import ObjectClassifier
from .haar import N_FEATURES, SIDE, Haar, Place
from .pictures import as_tensor, size_of

Box = tuple[int, int, int, int]
FORESTS: dict[str, dict[str, Any]] = {
    "default": {"n_trees": 50, "memory_mb": 12},
    "saffari": {"n_trees": 100, "memory_mb": 12, "preset": "saffari", "discard_rate": 1 / 2000},
}
LEAST_SIDE = 4  # in pixels
SEARCH, TILE, TILE_STRIDE = 20, 60, 4  # in cells: how far it looks around the last box, and around a part of the frame
NEAR_MISS, FAR_MISS = 0.22 * SIDE, 48  # in cells: how far from the object its negatives lie
SCALE_STEP, SCALE_PACE = 1.04, 0.7  # between the sizes that are tried, and the share of the change that is taken
WRONG_SIZE = (0.1, 0.4)  # the logarithms of the factors by which a box is too large or too small
LOST_SCALES = (1, 1.25, 1, 0.8, 1.5)  # for one search of the frame after another
N_NEGATIVES, N_FIRST_LESSONS = 10, 12
SHARPNESS = 8
LOST, SURE, FOUND = 0.3, 0.45, 0.55  # the confidence to stay found, to be found nearby, and to be found elsewhere
AS_USUAL, USUAL_SPAN = 0.8, 10  # the share of its recent mean, over so many frames, that learning needs


class Tracker:
    """Follows one object through frames.

    A frame is a uint8 array or tensor, grey or in colour, and a box is (x, y, width, height) in pixels.

    Parameters
    ----------
    preset
        "default", or "saffari" for the published setting.
    seed
        Of the forest's random draws.
    device
        "cpu", "cuda" or "cuda:N".

    Examples
    --------
    >>> frame = np.zeros((90, 120), np.uint8)
    >>> frame[30:54, 40:64] = np.random.default_rng(0).integers(255, size=(6, 6)).repeat(4, 0).repeat(4, 1)
    >>> tracker = Tracker()
    >>> tracker.init(frame, (40, 30, 24, 24))
    >>> tracker.update(np.roll(frame, 6, axis=1))
    (True, (46, 30, 24, 24))
    """

    def __init__(self, preset: str = "default", *, seed: int = 0, device: str = "cpu") -> None:
        if preset not in FORESTS:
            raise InvalidInput(f"preset is {preset!r}. Give {' or '.join(FORESTS)}.")
        self.confidence = 0.0
        self._options, self._published = ForestOptions.parse(FORESTS[preset] | {"seed": seed}), preset == "saffari"
        self._device = pick_device(device)
        self._shape: tuple[int, ...] | None = None

    def init(self, frame: Any, box: Sequence[float]) -> None:
        """Start afresh on the object in this box."""
        pixels = as_tensor(frame, self._device)
        x, y, width, height = _checked(box, pixels.shape[2], pixels.shape[1])
        self._shape, self._size = tuple(pixels.shape[1:]), (width, height)
        self._place = Place(x + width / 2, y + height / 2)
        self._rng = np.random.default_rng(self._options.seed)
        self._haar = Haar(width, height, not self._published, self._rng, self._device)
        self._forest = ObjectClassifier(self._options, N_FEATURES, self._device)
        self._sizer = None if self._published else ObjectClassifier(self._options, N_FEATURES, self._device)
        self._lead = self._place  # where to look first; it follows the best guess even while that is too weak
        self._n_lost, self.confidence, self._usual = 0, 1.0, FOUND
        for _ in range(N_FIRST_LESSONS):
            self._learn(pixels, first=True)

    def update(self, frame: Any) -> tuple[bool, Box]:
        """Whether the object was found, and its box. While it is lost, that is the last known one."""
        if self._shape is None:
            raise InvalidInput("the tracker has no object yet. Call init first.")
        pixels = as_tensor(frame, self._device)
        if tuple(pixels.shape[1:]) != self._shape:
            raise InvalidInput(f"the frame is {size_of(pixels.shape[1:])}, but the first was {size_of(self._shape)}.")
        place, self.confidence = self._find(pixels, self._lead, SEARCH, 2)
        self._lead, found = place, self.confidence >= (SURE if self._n_lost else LOST)
        if not found:
            elsewhere, confidence = self._find(pixels, self._next_tile(), TILE, TILE_STRIDE)
            if found := confidence >= FOUND:
                place, self.confidence = elsewhere, confidence
        self._n_lost = 0 if found else self._n_lost + 1
        if found:
            # Less sure than usual, it may be partly hidden, and would learn what is passing in front.
            clear = self.confidence >= max(SURE, AS_USUAL * self._usual)
            self._lead = self._place = self._resized(pixels, place) if clear and self._sizer else place
            if clear:
                self._learn(pixels)
            self._usual += (self.confidence - self._usual) / USUAL_SPAN
        width, height = (side * self._place.scale for side in self._size)
        return found, (round(self._place.x - width / 2), round(self._place.y - height / 2), round(width), round(height))

    def _score(self, frame: Tensor, around: Place, radius: int, stride: int) -> tuple[Tensor, Tensor]:
        """Each offset's score, and the offsets."""
        rows = self._haar.around(frame, around, radius, stride)
        return self._forest.probability(rows), self._haar.grid(radius, stride)

    def _find(self, frame: Tensor, around: Place, radius: int, stride: int) -> tuple[Place, float]:
        """The mean of the boxes near the best one, since the forest is about equally sure of several."""
        scores, offsets = self._score(frame, around, radius, stride)
        nearness = 1 - 0.15 * (offsets**2).sum(dim=1) / radius**2  # Of two that look alike, it is the nearer.
        best = self._haar.moved(around, offsets[(scores * nearness).argmax()].tolist())
        scores, offsets = self._score(frame, best, 3, 1)
        weights = (scores / scores.max().clamp(min=1e-9)) ** SHARPNESS + 1e-12
        x, y, scale = self._haar.moved(best, (weights @ offsets.float() / weights.sum()).tolist())
        return Place(min(max(x, 0), frame.shape[2]), min(max(y, 0), frame.shape[1]), scale), float(scores.max())

    def _resized(self, frame: Tensor, place: Place) -> Place:
        """Towards the size at which the second forest turns from "too small" to "too large"."""
        assert self._sizer
        places = [place._replace(scale=place.scale * SCALE_STEP**steps) for steps in range(-3, 4)]
        too_large = self._sizer.probability(self._haar.at(frame, places, self._haar.grid(0, 1))[:, 0])
        scale = place.scale * SCALE_STEP ** (SCALE_PACE * float((0.5 - too_large).sum()))
        least, most = LEAST_SIDE / min(self._size), max(frame.shape[2] / self._size[0], frame.shape[1] / self._size[1])
        return place._replace(scale=min(max(scale, least), most))

    def _next_tile(self) -> Place:
        """One part of the frame in each frame, so that looking everywhere does not slow it. The nearest come first."""
        assert self._shape
        reach, (x, y, scale) = self._haar.moved(Place(0, 0, self._place.scale), (TILE, TILE)), self._place
        across, down = (
            np.arange(at - math.ceil(at / (2 * half) - 0.5) * 2 * half, side + half, 2 * half)
            for at, half, side in ((x, reach.x, self._shape[1]), (y, reach.y, self._shape[0]))
        )
        tiles = sorted((Place(a, b, scale) for a in across for b in down), key=lambda tile: math.dist(tile[:2], (x, y)))
        sweep, turn = divmod(self._n_lost, len(tiles))
        return tiles[turn]._replace(scale=scale * LOST_SCALES[sweep % len(LOST_SCALES)] ** (not self._published))

    def _learn(self, frame: Tensor, first: bool = False) -> None:
        """The first frame's samples are pinned, since they alone are known to be right."""
        rng, place = self._rng, self._place
        angles = rng.uniform(0, 2 * math.pi, N_NEGATIVES)
        distances = NEAR_MISS * (FAR_MISS / NEAR_MISS) ** rng.random(N_NEGATIVES) ** 1.5
        directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        misses = directions * distances[:, None] * np.sqrt(self._haar.cells / SIDE)
        hits = np.vstack([[0, 0], rng.integers(-1, 2, (5, 2))])
        offsets = torch.tensor(np.vstack([hits, misses.round()]).astype(int), device=self._device)
        rows = self._haar.at(frame, [place], offsets)[0]
        is_object = torch.arange(len(rows), device=self._device) < len(hits)
        if self._sizer:
            factors = np.exp(rng.uniform(*WRONG_SIZE, 3))
            wrong = [place._replace(scale=place.scale * factor) for factor in (*factors, *1 / factors)]
            sized = self._haar.at(frame, wrong, offsets[:2]).flatten(0, 1)
            self._teach(self._sizer, sized, torch.arange(len(sized), device=self._device) < len(sized) // 2, first)
        self._teach(self._forest, rows, is_object, first)

    def _teach(self, forest: ObjectClassifier, rows: Tensor, labels: Tensor, pinned: bool) -> None:
        order = torch.tensor(self._rng.permutation(len(rows)), device=self._device)
        forest.learn(rows[order], labels[order], pinned=pinned)


def _checked(box: Sequence[float], width: int, height: int) -> tuple[float, float, float, float]:
    try:
        x, y, w, h = map(float, box)
    except (TypeError, ValueError):
        raise InvalidInput(f"the box is {box!r}. Give four numbers: x, y, width and height in pixels.") from None
    shown = ",".join(f"{value:g}" for value in (x, y, w, h))
    if not (w >= LEAST_SIDE and h >= LEAST_SIDE):
        raise InvalidInput(
            f"the box {shown} is too small. Give x,y,width,height with sides of {LEAST_SIDE} pixels or more."
        )
    if not (x >= 0 and y >= 0 and x + w <= width and y + h <= height):
        raise InvalidInput(
            f"the box {shown} reaches outside the frame, which is {width} by {height}. Give x,y,width,height within it."
        )
    return x, y, w, h
