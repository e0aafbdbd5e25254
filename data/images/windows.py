"""The band of values that a model's deep images are seen through: those of 16 or 32 bits, such as thermal ones."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from liveforest.optional import Image, np

RARE_PIXELS, REACH = 0.005, 3  # Such a share at each end can widen the band of the others by so many times its width.
STRAY_IMAGES = 0.1  # the share at each end that has no say
MARGIN = 0.05  # of a band's width, at each end
SLACK = 0.25  # of a window's width, by which an end must be off before it moves
MOST_PIXELS = 2**18  # that are looked at


class Window(NamedTuple):
    low: float  # black
    high: float  # white


Windows = Mapping[str, Window]  # by `depth_of`
NO_WINDOWS: Windows = MappingProxyType({})
WHOLE = {"integer": Window(0, 65535), "float": Window(0, 1)}


def depth_of(image: Image.Image) -> str:
    return "float" if image.mode == "F" else "integer"


def levels_of(image: Image.Image, windows: Windows) -> np.ndarray:
    """In 8 bits. A model that has learnt only one depth takes the other to be in the same unit."""
    depth = depth_of(image)
    low, high = windows.get(depth) or next(iter(windows.values()), WHOLE[depth])
    with np.errstate(over="ignore"):
        levels = np.nan_to_num((np.asarray(image, np.float32) - low) * (255 / (high - low)))
    return np.asarray(levels.round().clip(0, 255), np.uint8)


def are_readings(values: np.ndarray) -> np.ndarray:
    """Which of an image's values surely are. Its least and its greatest may stand for a dead pixel or a border."""
    is_finite = np.isfinite(values)
    numbers = values[is_finite]
    inner: np.ndarray = is_finite & (values > numbers.min()) & (values < numbers.max()) if len(numbers) else is_finite
    return inner


def band_of(image: Image.Image) -> Window | None:
    """That of most pixels, and a way beyond it towards the others, which may be a small defect. None if it has none."""
    step = 1 + int((image.width * image.height / MOST_PIXELS) ** 0.5)
    values = np.asarray(image)[::step, ::step].astype(float)
    readings = values[are_readings(values)]
    values = readings if len(readings) and np.ptp(readings) else values[np.isfinite(values)]
    if not len(values):
        return None
    low, high = np.quantile(values, [RARE_PIXELS, 1 - RARE_PIXELS]).tolist()
    reach = REACH * (high - low) or math.inf
    return Window(max(float(values.min()), low - reach), min(float(values.max()), high + reach))


def fitted_window(old: Window | None, bands: Sequence[Window], may_narrow: bool) -> Window:
    """For images with these bands. It stays as it is while it nearly fits."""
    n_stray = int(STRAY_IMAGES * len(bands))
    low, high = sorted(band.low for band in bands)[n_stray], sorted(band.high for band in bands)[-1 - n_stray]
    margin = MARGIN * (high - low) or 1e-3 * abs(low) or 1
    new = Window(low - margin, high + margin)
    if old is None:
        return new
    if not may_narrow:
        new = Window(min(old.low, new.low), max(old.high, new.high))
    is_off = max(abs(new.low - old.low), abs(new.high - old.high)) > SLACK * (old.high - old.low)
    return new if is_off else old
