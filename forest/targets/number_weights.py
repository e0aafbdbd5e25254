"""Fitting the weights of a number's voices, and of the clues to its spread, to the latest notes."""

import numpy as np

from ..kernels.regression import ERROR_FLOOR
from ..kernels.regression_layout import (
    BASE,
    ESTIMATE,
    FRESH,
    LAST,
    LAST_ERROR,
    LATE_ERROR,
    LATELY,
    LOCAL,
    MEAN,
    MISSED,
    N_VOICES,
    QUICK,
    SPREAD,
    STAKE,
    TRUTH,
    TWINS,
    USUAL,
)

PRIOR = np.array([0.5, 0.3, 0, 0, 0, 0, 0.5, 0, 0, 0, 0.9, 0, 0.5, 0.25, 1, 0.25, 0])
PRIOR_SAMPLES = 10
CHANCE = 12  # squared standard errors
EVENNESS = 0.7  # At 0 the rows with the largest errors settle the weights, and at 1 every row counts alike.
OUTLIER = 6  # times the usual error, beyond which a voice's pull on the weights stops growing
LEAST_SORTED = 16


def _shrunk_fit(x: np.ndarray, y: np.ndarray, stakes: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Least squares on values of about 1, drawn towards the prior."""
    weighted = x.T * stakes
    change = np.linalg.solve(weighted @ x + PRIOR_SAMPLES * np.eye(len(prior)), weighted @ (y - x @ prior))
    return prior + change


def _n_sorted(truths: np.ndarray) -> int:
    """How many of the first came in their own order, as in a sorted table. They would teach that targets only rise."""
    steps = np.diff(truths)
    n = 1 + max(int(np.logical_and.accumulate(order).sum()) for order in (steps >= 0, steps <= 0))
    return n if n >= LEAST_SORTED else 0


def _cautious_fit(
    x: np.ndarray, y: np.ndarray, stakes: np.ndarray, prior: np.ndarray, doubted: list[int]
) -> np.ndarray:
    """The doubted columns get a weight only as far as they explain more than chance would."""
    plain = np.delete(np.arange(len(prior)), doubted)
    full, without = _shrunk_fit(x, y, stakes, prior), np.zeros(len(prior))
    without[plain] = _shrunk_fit(x[:, plain], y, stakes, prior[plain])
    change = x @ (full - without)
    noise = stakes * change * (y - x @ full)
    evidence = (stakes @ change**2) ** 2 / (noise @ noise or 1)
    return without + (full - without) * max(0, 1 - (CHANCE / (evidence or 1e-9)) ** 2)


def _follow_on(truths: np.ndarray) -> bool:
    """Whether each is more like the one before it than chance would have it."""
    tamed = truths.clip(*np.quantile(truths, [0.1, 0.9]))
    tamed = (tamed - tamed.mean()) / (tamed.std() if np.ptp(tamed) else np.inf)
    return bool(tamed[1:] @ tamed[:-1] > np.sqrt(CHANCE * len(tamed)))


def recency(notes: np.ndarray) -> np.ndarray:
    return np.linspace(1, 0.05, len(notes))


def fit_weights(notes: np.ndarray) -> np.ndarray:
    """The notes come newest first."""
    errors, weights = notes[:, TRUTH] - notes[:, ESTIMATE], PRIOR.copy()
    if not errors.any():
        return weights
    stakes = notes[:, STAKE] * recency(notes)
    units = (notes[:, SPREAD] / np.median(notes[:, SPREAD])).clip(1e-3, 1e3) ** EVENNESS
    units *= 0.67 * np.sqrt(np.mean(np.square(errors / units)))
    voices, gaps = notes[:, : TWINS + 1] / units[:, None], (notes[:, TRUTH] - notes[:, MEAN]) / units
    wildness = np.abs(voices[:, [LOCAL, QUICK, FRESH, MISSED, LAST_ERROR]]).max(axis=1)
    tamed = stakes / np.maximum(1, wildness / OUTLIER) ** 2
    tamed[len(notes) - _n_sorted(notes[::-1, TRUTH]) :] = 0
    doubted = [] if _follow_on(notes[:, TRUTH]) else [LAST, LAST_ERROR, LATE_ERROR]
    weights[:N_VOICES] = _cautious_fit(voices[:, :N_VOICES], gaps, tamed, PRIOR[:N_VOICES], doubted)
    rest = gaps - voices[:, :N_VOICES] @ weights[:N_VOICES]
    weights[TWINS] = _shrunk_fit(voices[:, TWINS:], rest, tamed, PRIOR[TWINS:USUAL]).clip(0, 1)[0]
    usual = np.median(np.abs(errors[errors != 0]))
    sizes = (np.log(np.abs(errors) + ERROR_FLOOR * usual) - notes[:, BASE]).clip(-6, 6)
    weights[USUAL:] = _cautious_fit(notes[:, USUAL:MEAN], sizes, stakes, PRIOR[USUAL:], [LATELY - USUAL])
    return weights
