"""The room that a ridge takes, and the samples that it may be solved on."""

import math
from typing import NamedTuple, Self

import numpy as np

from liveforest.records import Spans

from ..kernels.answers import LEAST_STAKE
from ..kernels.blend import N_CELLS, WINDOW
from ..kernels.layout import NONE, Samples, spans_in
from ..kernels.ridge import RIDGE_STATE, Ridge
from ..kernels.stakes import MAX_STAKE
from ..memory import Memory

MAX_MEMBERS = 2560
MEMORY_SHARE, MOST_MB = 0.2, 80  # of a forest's limit
BLEND_BYTES = WINDOW * (N_CELLS * 12 + 13)


class Past(NamedTuple):
    """The remembered samples up to some slot, which in a batch is not the last."""

    samples: Samples
    slots: np.ndarray  # of those that are not forgotten, nor too light to matter
    n_features: int
    usual_weight: float
    newest: int  # a sample number
    spans: Spans = ()
    stuck: np.ndarray = np.zeros(0, np.int64)  # slots, which the ridge passes over

    @classmethod
    def of(cls, memory: Memory, rules: np.ndarray, end: int | None = None) -> Self:
        samples, usual, end = memory.samples, float(rules["usual_weight"][0]), memory.size if end is None else end
        slots = np.flatnonzero((samples.label[:end] != NONE) & (samples.weight[:end] >= LEAST_STAKE * usual))
        newest = int(samples.number[end - 1]) if end else 0
        stuck = np.flatnonzero(memory.are_stuck(end))
        return cls(samples, slots, int(rules["n_features"][0]), usual, newest, spans_in(rules), stuck)

    @property
    def numbers(self) -> np.ndarray:
        return self.samples.number[self.slots]

    def stakes(self, slots: np.ndarray) -> np.ndarray:
        return np.minimum(MAX_STAKE, self.samples.weight[slots].astype(float) / self.usual_weight)

    def current(self, horizon: int) -> np.ndarray:
        """The slots from a sample number on, and all of a class that has not come since."""
        slots = np.setdiff1d(self.slots, self.stuck, assume_unique=True)
        labels, is_new = self.samples.label[slots], self.samples.number[slots] >= horizon
        return slots[is_new | ~np.isin(labels, labels[is_new])]


def reserved_bytes(memory_mb: float) -> int:
    """What a forest sets aside of its limit."""
    return int(min(MEMORY_SHARE * memory_mb, MOST_MB) * 1e6)


def members_within(n_bytes: int, width: int, n_classes: int) -> int:
    """Solves 4 m^2 + m * (4 * width + 8 * n_classes + 16) = n_bytes, with room for one more, and for new classes."""
    linear = width + 2 * (n_classes + 32) + 4
    return min(MAX_MEMBERS, int((math.sqrt(linear**2 + max(0, n_bytes - BLEND_BYTES)) - linear) / 2) - 1)


def new_ridge(n_places: int, width: int, n_classes: int) -> Ridge:
    return Ridge(
        state=np.zeros(1, RIDGE_STATE),
        points=np.zeros((n_places, width), np.float32),
        number=np.zeros(n_places, np.int64),
        label=np.zeros(n_places, np.int32),
        inverse=np.zeros(n_places * (n_places + 1) // 2),
        alpha=np.zeros((n_classes, n_places)),
        counts=np.zeros(n_classes),
    )


def with_places(ridge: Ridge, n_places: int) -> Ridge:
    """A copy of what is in use, with that many places."""
    size = int(ridge.state["size"][0])
    new = new_ridge(n_places, ridge.points.shape[1], len(ridge.counts))
    for name in ("points", "number", "label"):
        getattr(new, name)[:size] = getattr(ridge, name)[:size]
    n_values = size * (size + 1) // 2
    new.inverse[:n_values], new.alpha[:, :size] = ridge.inverse[:n_values], ridge.alpha[:, :size]
    new.state[:], new.counts[:] = ridge.state, ridge.counts
    return new
