"""How unlike the remembered samples of its predicted class a sample is."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from liveforest.records import Spans
from liveforest.replies import Prediction
from liveforest.spec import ModelSpec

from ..tasks.base import abstain
from ..view import ModelView
from .space import Space, distances

N_FITTED, N_COMPARED = 1500, 2000  # remembered samples: for the yardstick, and of one class for a score
SMALL_CLASS = 16  # samples, up to which a class is compared with as it is now
USUAL = 0.95  # This share of new samples of the known classes scores below a half.
LONGEST_RATIO = 4
STEEPNESS = 4
REFIT_SHARE = 0.1  # of the remembered samples that must be new for the yardstick to be made again


def _strangeness(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """From the distances to the nearest sample of the predicted class and of any other, which may be infinite.

    A distance counts for more where another class is as near, and for less where the rest are far.
    """
    ratio = np.where(np.isfinite(other), own / (other + 1e-12), 1).clip(1 / LONGEST_RATIO, LONGEST_RATIO)
    strangeness: np.ndarray = own * np.sqrt(ratio)
    return strangeness


class Yardstick:
    """What is usual, from each of these rows beside the rest. Copies of a row say nothing of new ones."""

    def __init__(self, x: np.ndarray, labels: np.ndarray, spans: Spans = ()) -> None:
        self._space, self._labels = Space(x, spans), labels
        self._points = self._space(x)
        apart = distances(self._points, self._points).astype(float)
        contents = np.unique(self._points, axis=0, return_inverse=True)[1].ravel()
        apart[contents[:, None] == contents] = np.inf
        own = apart.min(axis=1)
        other = apart.min(axis=1, where=labels[apart.argmin(axis=1), None] != labels, initial=np.inf)
        known = np.isfinite(own)
        self._usual = float(np.quantile(_strangeness(own[known], other[known]), USUAL)) if known.any() else 0.0

    def score(self, x: np.ndarray, label: str, remembered: np.ndarray, rivals: Sequence[np.ndarray] = ()) -> np.ndarray:
        """From 0 to 1, for rows that are predicted to have this label. `rivals` are further rows of other classes."""
        points = self._space(x)
        others = np.concatenate([self._points[self._labels != label], *map(self._space, rivals)])
        own, other = (distances(points, each).min(axis=1, initial=np.inf) for each in (self._space(remembered), others))
        ratio = (_strangeness(own.astype(float), other) / (self._usual or 1)) ** STEEPNESS
        return ratio / (1 + ratio)


_yardsticks = WeakKeyDictionary[ModelView, tuple[int, set[str], Yardstick]]()  # with `n_seen` and the classes then


def _yardstick_of(view: ModelView, classes: set[str]) -> Yardstick | None:
    n_seen, known = view.n_seen, _yardsticks.get(view)
    if known and n_seen - known[0] <= REFIT_SHARE * view.n_remembered and known[1] <= classes:
        return known[2]
    labels, x, _ = view.spread_rows(N_FITTED)
    if not labels:
        return None
    yardstick = Yardstick(x, np.array(labels), view.spans)
    _yardsticks[view] = n_seen, classes, yardstick
    return yardstick


def novelties(view: ModelView, vectors: np.ndarray, predictions: Sequence[Prediction]) -> np.ndarray:
    """It is 1 where there is nothing to compare a row with. Unless samples have one class each, all count as of one."""
    labels = [next(iter(each["probabilities"]), None) if view.task.target.is_exclusive else "" for each in predictions]
    scores, sizes = np.ones(len(labels)), view.class_sizes() if view.task.target.is_exclusive else {}
    yardstick = _yardstick_of(view, set(sizes))
    small = {label: view.spread_rows(SMALL_CLASS, label).x for label, size in sizes.items() if 0 < size <= SMALL_CLASS}
    for label in {label for label in labels if label is not None}:
        rows, remembered = np.array([each == label for each in labels]), view.spread_rows(N_COMPARED, label or None).x
        if yardstick and len(remembered):
            rivals = [x for name, x in small.items() if name != label]
            scores[rows] = yardstick.score(view.features(vectors[rows]), label, remembered, rivals)
    return scores


def turn_away_novel(view: ModelView, vectors: np.ndarray, spec: ModelSpec, predictions: Sequence[Prediction]) -> None:
    """Take the answer from each sample that is more novel than the model allows."""
    if spec.abstain and spec.abstain.novelty is not None:
        for prediction, score in zip(predictions, novelties(view, vectors, predictions).round(9).tolist(), strict=True):
            prediction["abstained"], prediction["novelty"] = prediction.get("abstained", False), score
            if score > spec.abstain.novelty:
                abstain(prediction)
