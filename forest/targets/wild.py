"""How far off a label must be to count as wild. `kernels/wild.py` judges each one by that."""

from collections.abc import Callable

import numpy as np

from ..kernels.layout import Samples
from ..kernels.regression_layout import LINEAR, N_JUMPS, VALUE
from ..kernels.wild import MOST_IN_A_ROW
from .least_squares import solve

WILD_SHARE = 0.03  # of the labels, that can be wild without passing for the usual
LEAST_SCORES, LEAST_LABELS = 24, 4
FEW = 64  # labels, up to which a linear model helps to judge them
FAR_OUT = 6  # times the distance from the median that four in five labels keep within
GROSS = 0.2  # of the median, that a label must differ from it when there are so few to go by
GAP = 3  # times the distance of the next label inwards. A long tail has no such gaps.


def _uncommon(labels: np.ndarray) -> np.ndarray:
    """Where most labels are one value, such as 0, it is the others that show how large a label can be."""
    return np.asarray(labels != np.sort(labels)[(len(labels) - 1) // 2 :][:1])


def limits(scores: np.ndarray, labels: np.ndarray) -> tuple[float, float] | None:
    """The spreads that few errors pass, and that only a wild one does. The longer their tail, the further that is."""
    sizes = np.sort(np.abs(scores[_uncommon(labels) & (scores != 0)]))[::-1]
    if len(sizes) < LEAST_SCORES:
        return None
    n_wild = round(WILD_SHARE * len(sizes) + 1.5 * np.sqrt(WILD_SHARE * len(sizes)) + 1)
    high, lower = sizes[n_wild], sizes[min(6 * n_wild, len(sizes) // 2)]
    return high, high * max(4, 2 * high / lower)


def _beyond_gap(distances: np.ndarray) -> np.ndarray:
    """Only a few can be, since more would bear one another out."""
    usual = np.quantile(distances, 0.8, method="lower") or distances.max()
    outer = np.sort(distances)[-1 - max(MOST_IN_A_ROW, int(WILD_SHARE * len(distances))) :].clip(usual)
    beyond = outer[1:][(outer[1:] > GAP * outer[:-1]) & (outer[1:] > FAR_OUT * usual)]
    return np.asarray(distances >= beyond.min(initial=np.inf))


def _off_line(z: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Their distances from a linear model of those that are nearest to it."""
    distances = np.abs(labels - np.median(labels))
    for _ in range(3):
        near = distances <= np.quantile(distances, 0.8)
        line = solve(z[near], labels[near, None], np.ones(near.sum()), 1)
        distances = np.abs(labels - z @ line.weights[0])
    return distances


def far_out(labels: np.ndarray, points: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """While there are too few errors to judge by. `points` gives the linear model's inputs for some of the labels."""
    is_wild, rows = np.zeros(len(labels), bool), np.flatnonzero(_uncommon(labels))
    if len(rows) < LEAST_LABELS:
        return is_wild
    middle = np.median(labels[rows])
    is_wild[rows] = _beyond_gap(np.abs(labels[rows] - middle))
    if len(rows) <= FEW and 2 * (z := points(rows)).shape[1] + LEAST_LABELS <= len(rows):
        is_wild[rows] |= _beyond_gap(_off_line(z, labels[rows]))
    return np.asarray(is_wild & (np.abs(labels - middle) > GROSS * abs(middle)))


def jumps_of(recent: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shift and the factor of these samples' time. NaN for those from before the oldest jump that is kept."""
    k = N_JUMPS - recent["jump_at"][0, ::-1].searchsorted(numbers, "right")
    return np.append(recent["shift"][0], np.nan)[k], np.append(recent["factor"][0], np.nan)[k]


def targets_of(recent: np.ndarray, samples: Samples, slots: np.ndarray | int) -> np.ndarray:
    """As `kernels.wild.target_of`."""
    shifts, factors = jumps_of(recent, samples.number[slots])
    return np.where(np.isnan(samples.target[slots, LINEAR]), np.nan, (samples.target[slots, VALUE] - shifts) / factors)


def drop_jumps_after(recent: np.ndarray, number: int) -> None:
    n = np.count_nonzero(recent["jump_at"] > number)
    for field, blank in (("jump_at", 0), ("shift", 0), ("factor", 1)):
        recent[field] = np.append(recent[field][0, n:], [blank] * n)
