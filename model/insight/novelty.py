"""How unlike the remembered samples of its predicted class a sample is."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from liveforest.encoders.whitening import Whitening, class_means

from ..view import ModelView
from .space import Space, distances

N_FITTED, N_COMPARED = 1500, 2000  # remembered samples: for the yardstick, and of one class for a score
N_NEAREST = 5
N_DIRECTIONS = 128
SHRINKAGE = 3  # times the mean variance
USUAL = 0.95  # This share of new samples of the known classes scores below a half.
HELD_OUT = 4  # one row in so many, to find that distance
STEEPNESS = 4
REFIT_SHARE = 0.1  # of the remembered samples that must be new for the yardstick to be made again


class _Whitened:
    """Distances that count for less along the directions in which classes vary anyway."""

    def __init__(self, x: np.ndarray, labels: np.ndarray) -> None:
        self._space = Space(x)
        points, classes = self._space(x), np.unique(labels, return_inverse=True)[1]
        residuals = points - class_means(points, classes)[classes]
        self._whiten = Whitening(residuals, SHRINKAGE * np.square(residuals).mean() + 1e-12, N_DIRECTIONS)

    def apart(self, x: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Each row's mean distance to the nearest few others."""
        apart = distances(self._whiten(self._space(x)), self._whiten(self._space(others)))
        nearest = np.sort(apart, axis=1)[:, :N_NEAREST]
        return nearest.sum(axis=1) / max(1, nearest.shape[1])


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


_yardsticks = WeakKeyDictionary[ModelView, tuple[int, Yardstick]]()  # each with the view's `n_seen` when it was made


def _yardstick_of(view: ModelView) -> Yardstick | None:
    n_seen, known = view.n_seen, _yardsticks.get(view)
    if known and n_seen - known[0] <= REFIT_SHARE * view.n_remembered:
        return known[1]
    records, x = view.spread_rows(N_FITTED)
    if not records:
        return None
    yardstick = Yardstick(x, np.array([record.label for record in records]))
    _yardsticks[view] = n_seen, yardstick
    return yardstick


def novelties(view: ModelView, vectors: np.ndarray, labels: Sequence[str | None]) -> np.ndarray:
    """For rows that are predicted to have these labels. It is 1 where there is nothing to compare one with."""
    scores, yardstick = np.ones(len(labels)), _yardstick_of(view)
    for label in {label for label in labels if label is not None}:
        rows, remembered = np.array([each == label for each in labels]), view.spread_rows(N_COMPARED, label).x
        if yardstick and len(remembered):
            scores[rows] = yardstick.score(view.features(vectors[rows]), remembered)
    return scores
