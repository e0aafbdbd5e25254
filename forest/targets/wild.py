"""How far off a label must be to count as wild. `kernels/wild.py` judges each one by that."""

from collections.abc import Callable

import numpy as np

from ..kernels.layout import Samples
from ..kernels.number_layout import LINEAR, N_JUMPS, VALUE
from .least_squares import solve

WILD_SHARE = 0.03  # of the labels, that can be wild without passing for the usual
LEAST_SCORES, LEAST_LABELS = 24, 4
LEAST_FOR_LINE, MOST_FOR_LINE = 20, 64  # labels
FAR_OUT = 6  # times the distance from the median that four in five labels keep within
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
    usual = np.quantile(distances, 0.8, method="lower") or distances.max()
    outer = np.append(usual, np.sort(distances[distances > usual]))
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
    if len(rows) >= LEAST_LABELS:
        is_wild[rows] = _beyond_gap(np.abs(labels[rows] - np.median(labels[rows])))
    if LEAST_FOR_LINE <= len(rows) <= MOST_FOR_LINE:
        is_wild[rows] |= _beyond_gap(_off_line(points(rows), labels[rows]))
    return is_wild


def targets_of(recent: np.ndarray, samples: Samples, slots: np.ndarray | int) -> np.ndarray:
    """As `kernels.wild.target_of`."""
    k = N_JUMPS - recent["jump_at"][0, ::-1].searchsorted(samples.number[slots], "right")
    shifts, factors = (np.append(recent[field][0], np.nan)[k] for field in ("shift", "factor"))
    return np.where(np.isnan(samples.target[slots, LINEAR]), np.nan, (samples.target[slots, VALUE] - shifts) / factors)


def drop_jumps_after(recent: np.ndarray, number: int) -> None:
    n = np.count_nonzero(recent["jump_at"] > number)
    for field, blank in (("jump_at", 0), ("shift", 0), ("factor", 1)):
        recent[field] = np.append(recent[field][0, n:], [blank] * n)
