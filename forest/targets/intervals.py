"""From the latest errors, each over its spread, to the ends of an interval. This is conformal prediction."""

import math

import numpy as np

from ..kernels.regression_layout import LEVELS, NumberFit

N_RANKS = 512
STALE = 0.05  # of the errors' size
LEAST_LOPSIDED = 200  # scores, below which the two sides share them


def _reaches(scores: np.ndarray, stakes: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Each side misses as often as the other, unless the interval would then not hold the estimate."""
    if (n := len(scores)) < LEAST_LOPSIDED:
        return np.sort(np.abs(scores))
    order = np.argsort(scores, kind="stable")
    scores, stakes = scores[order], stakes[order] / stakes.mean()
    places = stakes.cumsum() + (1 - stakes) / 2
    low = ((n + 1 - ranks) / 2).clip(stakes[scores < 0].sum() - ranks, stakes[scores <= 0].sum() + 1)
    return np.array([-np.interp(low, places, scores), np.interp(low + ranks, places, scores)]).clip(0)


def is_stale(scores: np.ndarray, served: np.ndarray) -> bool:
    """Whether the answers that were served did otherwise than those from just before their labels came."""
    most = 2 * np.quantile(np.abs(scores), 0.95)
    fresh, stale = (np.abs(each).clip(max=most).mean() for each in (scores, served))
    return bool(abs(stale - fresh) > STALE * fresh)


def rank_scores(fit: NumberFit, scores: np.ndarray, stakes: np.ndarray) -> None:
    n = min(len(scores), N_RANKS)
    fit.scores[:], fit.recent["n_scores"] = 0, n
    fit.scores[:, :n] = _reaches(scores, stakes, np.arange(1, n + 1) * (len(scores) + 1) / (n + 1))


def intervals(fit: NumberFit, estimates: np.ndarray, coverage: float) -> np.ndarray:
    """The low and the high end for each. They are infinite while too few samples could show that coverage."""
    n, values, spreads = int(fit.recent["n_scores"][0]), estimates[:, :1], estimates[:, 1:2]
    if (rank := math.ceil((n + 1) * coverage)) > n:
        return np.full((len(values), 2), [-np.inf, np.inf])
    steered = np.exp(np.interp(np.arange(1, rank + 1) / (n + 1), LEVELS, fit.steer))
    below, above = (fit.scores[:, :rank] * steered).max(axis=1)  # so that intervals nest
    ends: np.ndarray = values + spreads * (-below, above)
    return np.where(values >= 0, ends.clip(0), ends) if fit.recent["never_negative"][0] else ends
