"""For one class: the threshold that keeps its recall, and how precision trades against recall.

A score is the probability that was served for the class. A weight is one over the chance of being labelled.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

N_USED = 200  # of a class's latest outcomes
LEVEL = 0.8  # the confidence that recall is at least what was asked


class PrecisionRecall(NamedTuple):
    """From the highest threshold down."""

    threshold: np.ndarray
    precision: np.ndarray
    recall: np.ndarray

    @property
    def average_precision(self) -> float:
        return float(np.diff(self.recall, prepend=0) @ self.precision)


def recall_threshold(scores: np.ndarray, weights: np.ndarray, min_recall: float) -> float | None:
    """From samples that truly are of the class, oldest first. None while they are too few to promise that recall.

    The newer half is used, or as many more as it takes: a younger model scored the class far lower.
    """
    scores, weights = scores[-N_USED:], weights[-N_USED:]
    for n in range(max(1, len(scores) // 2), len(scores) + 1):
        if min_recall ** _effective_number(weights[-n:]) <= 1 - LEVEL:
            return _highest_safe(scores[-n:], weights[-n:], min_recall)
    return None


def _effective_number(weights: np.ndarray) -> float:
    """Kish's."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _highest_safe(scores: np.ndarray, weights: np.ndarray, min_recall: float) -> float:
    order, n = np.argsort(scores), _effective_number(weights)
    missed = n * (np.cumsum(weights[order]) - weights[order]) / weights.sum()
    safe = np.flatnonzero(betaincinv(n - missed, missed + 1, 1 - LEVEL) >= min_recall)  # Clopper and Pearson
    return float(scores[order[safe.max(initial=0)]])


def precision_recall(scores: np.ndarray, is_member: np.ndarray, weights: np.ndarray) -> PrecisionRecall | None:
    if not weights @ is_member:
        return None
    thresholds, step = np.unique(scores, return_inverse=True)
    caught, flagged = (np.cumsum(np.bincount(step, each)[::-1]) for each in (weights * is_member, weights))
    used = flagged > 0
    return PrecisionRecall(thresholds[::-1][used], caught[used] / flagged[used], caught[used] / caught[-1])
