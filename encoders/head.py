"""The trainable part of a backbone. Applying it needs no torch, so vector models never load that to serve."""

import hashlib
import sys
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from liveforest.data.cells.values import TEXT_FLOOR
from liveforest.limits import MAX_FEATURES
from liveforest.records import Spans

_NO_MAP = np.zeros((0, 0), np.float32)


def widened(x: np.ndarray, width: int) -> np.ndarray:
    """Rows from before a column appeared are missing it."""
    return x if x.shape[1] >= width else np.pad(x, ((0, 0), (0, width - x.shape[1])), constant_values=np.nan)


def folded(x: np.ndarray, width: int = MAX_FEATURES) -> np.ndarray:
    """Columns past the width are added onto the first ones with fixed random signs, which about keeps all distances."""
    result = x[:, :width].copy()
    for start in range(width, x.shape[1], width):
        rest = x[:, start : start + width]
        signs = np.frombuffer(hashlib.shake_128(b"%d" % start).digest(rest.shape[1]), np.uint8) % 2 * 2.0 - 1
        result[:, : rest.shape[1]] += rest * signs
    return result


class Head(NamedTuple):
    """Standardises some columns, maps them linearly and scales the result to length 1. The rest go around."""

    columns: np.ndarray  # int64[n]
    mean: np.ndarray  # float64[n]
    scale: np.ndarray  # float64[n]
    weight: np.ndarray  # float32[rank, n]
    rotation: np.ndarray  # float32[m, rank], orthonormal; onto the first m columns, and the other n - m are dropped
    # Unless it is 0, no column is replaced: the m new ones come first, times the gain. What the training did not need
    # then stays for a class that comes later.
    gain: np.ndarray = np.zeros(1)
    folds: np.ndarray = np.ones(1)  # Its own columns are folded onto MAX_FEATURES over this. 0 keeps all apart.

    @classmethod
    def identity(cls) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros(0), np.zeros(0), _NO_MAP, _NO_MAP)

    @classmethod
    def untrained(cls, x: np.ndarray) -> Self:
        """One that can only standardise, on the columns of x that vary and always hold a number."""
        columns = np.flatnonzero((x < TEXT_FLOOR).all(axis=0) & (x != x[:1]).any(axis=0))
        values = x[:, columns]
        # An embedding's columns keep their proportions, which carry meaning; a table's are evened out.
        deviation = values.std(axis=0) + 1e-30
        scale = np.clip(np.median(deviation) if len(columns) else 1, deviation / 4, deviation * 4)
        return cls(columns, values.mean(axis=0), scale, _NO_MAP, _NO_MAP)

    @classmethod
    def untrained_for_trunk(cls, x: np.ndarray, widths: Sequence[int]) -> Self:
        """One that takes all columns, and gives each part of the vector the same say."""
        parts = np.split(x.var(axis=0), np.cumsum(widths)[:-1])
        scales = [np.sqrt(part.sum() * len(parts) / x.shape[1]) + 1e-30 for part in parts]
        return cls(np.arange(x.shape[1]), x.mean(axis=0, dtype=float), np.repeat(scales, widths), _NO_MAP, _NO_MAP)

    @property
    def _most_own(self) -> int:
        return int(MAX_FEATURES / self.folds[0]) if self.folds[0] else sys.maxsize

    def standardise(self, x: np.ndarray) -> np.ndarray:
        """A value that is missing or text after all counts as the mean."""
        values = widened(x, self.columns[-1] + 1)[:, self.columns]
        scores = np.where(values < np.float64(TEXT_FLOOR), (values - self.mean) / self.scale, 0)
        return scores.clip(-1e6, 1e6).astype(np.float32)

    def apply(self, x: np.ndarray) -> np.ndarray:
        if not len(self.columns):
            return np.asarray(x, float)
        # einsum and not BLAS, whose rounding depends on the batch and whose threads would fight torch's.
        mapped = np.einsum("ij,kj->ik", self.standardise(x), self.weight)
        mapped /= np.linalg.norm(mapped, axis=1, keepdims=True) + np.float32(1e-12)
        if self.gain[0]:
            own, later = np.split(widened(x, self.columns[-1] + 1).astype(float), [self.columns[-1] + 1], axis=1)
            new = self.gain[0] * np.einsum("ij,kj->ik", mapped, self.rotation)
            return np.hstack([new, folded(own, self._most_own), later])
        filled, dropped = np.split(self.columns, [len(self.rotation)])
        out = np.delete(widened(x, self.columns[-1] + 1), dropped, axis=1).astype(float, order="C")
        out[:, filled] = np.einsum("ij,kj->ik", mapped, self.rotation)
        return out

    def moved(self, spans: Spans) -> Spans:
        """Where parts of its input are in its output. The new columns join a part that begins the row."""
        if not len(self.columns):
            return spans
        n_new, end = len(self.rotation), int(self.columns[-1]) + 1

        def place(edge: int) -> int:
            if not self.gain[0]:
                return edge + n_new - len(self.columns)
            return n_new + edge - (max(0, end - self._most_own) if edge >= end else 0)

        return tuple((start and place(start), place(stop)) for start, stop in spans)
