"""How unlike the remembered samples of its predicted class a sample is."""

import numpy as np

from .space import Space, distances

N_FITTED, N_COMPARED = 1500, 2000  # remembered samples: for the yardstick, and of one class for a score
N_NEAREST = 5
N_DIRECTIONS = 128
SHRINKAGE = 3  # times the mean variance
USUAL = 0.95  # This share of new samples of the known classes scores below a half.
HELD_OUT = 4  # one row in so many, to find that distance
STEEPNESS = 4


def spread_over(rows: np.ndarray, most: int) -> np.ndarray:
    """Evenly spaced ones, with the last among them."""
    return rows[np.linspace(len(rows) - 1, 0, min(most, len(rows))).astype(int)]


class _Whitened:
    """Distances that count for less along the directions in which classes vary anyway."""

    def __init__(self, x: np.ndarray, labels: np.ndarray) -> None:
        self._space = Space(x)
        within = self._space(x)
        for label in np.unique(labels):
            within[labels == label] -= within[labels == label].mean(axis=0)
        _, singular, directions = np.linalg.svd(within, full_matrices=False)
        variances = singular**2
        floor = SHRINKAGE * variances.sum() / within.shape[1] + 1e-12
        self._directions = directions[:N_DIRECTIONS]
        self._shrink = (1 - np.sqrt(floor / (floor + variances)))[:N_DIRECTIONS]

    def apart(self, x: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Each row's mean distance to the nearest few others."""
        nearest = np.sort(distances(self._place(x), self._place(others)), axis=1)[:, :N_NEAREST]
        return nearest.sum(axis=1) / max(1, nearest.shape[1])

    def _place(self, x: np.ndarray) -> np.ndarray:
        points = self._space(x)
        return points - (points @ self._directions.T * self._shrink) @ self._directions


def _usual_distance(x: np.ndarray, labels: np.ndarray) -> float:
    """Of rows that were held out, since those that the directions are fitted to lie closer than new ones will."""
    by_class = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    parts = [(rows[1::HELD_OUT], np.delete(rows, np.s_[1::HELD_OUT])) for rows in by_class]
    fitted = np.concatenate([rest for _, rest in parts])
    whitened = _Whitened(x[fitted], labels[fitted])
    apart = np.concatenate([whitened.apart(x[held], x[rest]) for held, rest in parts])
    return float(np.quantile(apart, USUAL)) if len(apart) else 0.0


class Yardstick:
    def __init__(self, x: np.ndarray, labels: np.ndarray) -> None:
        self._whitened, self._usual = _Whitened(x, labels), _usual_distance(x, labels) or 1.0

    def score(self, x: np.ndarray, remembered: np.ndarray) -> np.ndarray:
        """From 0 to 1, for rows that are predicted to be of the class of `remembered`."""
        ratio = (self._whitened.apart(x, remembered).astype(float) / self._usual) ** STEEPNESS
        return ratio / (1 + ratio)
