"""Coordinates in which distances between feature rows mean something."""

import numpy as np

from liveforest.data.cells.values import TEXT_FLOOR
from liveforest.encoders.head import widened
from liveforest.records import Spans

_WAVES = 2 * np.pi * np.array([1e3, 1e6, 1e9])  # which turn a text's hash into three unrelated coordinates


class Space:
    """Numbers are evened out, a missing one counts as the mean, and any two categories are about equally far apart."""

    def __init__(self, x: np.ndarray, spans: Spans = ()) -> None:
        numbers = np.ma.masked_where(~(x < TEXT_FLOOR), x)
        self._mean, deviation = numbers.mean(axis=0).filled(0), numbers.std(axis=0).filled(0)
        is_plain, self._scale = np.ones(x.shape[1], bool), np.ones(x.shape[1])
        for start, end in spans:
            is_plain[start:end] = False
        plain = deviation[is_plain]
        usual = np.median(plain[plain > 0]) if plain.any() else 1
        # As in a head: an embedding's columns keep their proportions, and a table's are evened out.
        self._scale[is_plain] = np.where(plain > 0, np.clip(usual, plain / 4, plain * 4), usual)
        say = max(1, np.square(plain / self._scale[is_plain]).sum())  # of each part, as of all plain columns together
        for start, end in spans:
            self._scale[start:end] = np.sqrt(np.square(deviation[start:end]).sum() / say) or 1
        self._texts = np.flatnonzero((x >= TEXT_FLOOR).any(axis=0))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x = widened(x, len(self._mean))[:, : len(self._mean)]
        numbers = np.where(x < TEXT_FLOOR, (x - self._mean) / self._scale, 0).clip(-1e6, 1e6)
        codes = np.where(x[:, self._texts] >= TEXT_FLOOR, x[:, self._texts] / TEXT_FLOOR, 0)
        return np.hstack([numbers, *(np.sin(codes * wave) for wave in _WAVES)]).astype(np.float32)


def distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.sqrt(((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T).clip(0))
