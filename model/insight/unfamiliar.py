"""Whether the latest rows are unlike the remembered ones, and in which columns."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from liveforest.data.cells.values import TEXT_FLOOR
from liveforest.records import Spans

FALSE_ALARMS = 0.002  # of one check, over all columns together
LEAST_SHIFT = 0.05
LEAST_ROWS, LEAST_EXPECTED = 100, 5
QUANTILES = (0.05, 0.2, 0.4, 0.6, 0.8, 0.95)
N_CATEGORIES, N_DIRECTIONS = 20, 4
FAR = 0.9  # This share of all rows have a nearer neighbour than one that is far.


class Shift(NamedTuple):
    start: int
    end: int  # one further, unless these are an embedding's columns
    size: float  # the share of the rows that would have to change for the two to look alike
    p_value: float


def shifted_columns(remembered: np.ndarray, latest: np.ndarray, spans: Spans = ()) -> list[Shift]:
    """Largest first, and empty if the rows are familiar or too few to tell. Both arrays have the same width."""
    if min(len(remembered), len(latest)) < LEAST_ROWS:
        return []
    x = np.vstack([remembered, latest])
    is_latest = np.arange(len(x)) >= len(remembered)
    tests = [Shift(start, end, *_compare(bins, is_latest)) for start, end, bins in _binned(x, is_latest, spans)]
    found = [each for each in tests if each.p_value * len(tests) < FALSE_ALARMS and each.size >= LEAST_SHIFT]
    largest = {each.start: each for each in sorted(found, key=lambda each: each.size)}
    return sorted(largest.values(), key=lambda each: -each.size)


def _binned(x: np.ndarray, is_latest: np.ndarray, spans: Spans) -> Iterator[tuple[int, int, np.ndarray]]:
    is_plain = np.ones(x.shape[1], bool)
    for start, end in spans:
        is_plain[start:end] = False
        points = np.nan_to_num(x[:, start:end]).astype(np.float32)
        points -= points.mean(axis=0)
        apart = _to_nearest(points, points[~is_latest])
        yield start, end, (apart > np.quantile(apart, FAR)).astype(int)
        yield from ((start, end, _bins(each)) for each in _main_directions(points))
    for column in np.flatnonzero(is_plain).tolist():
        yield column, column + 1, _bins(x[:, column])


def _bins(values: np.ndarray) -> np.ndarray:
    """0 is for missing values and 1 for rare categories. Both sets of rows choose the bins, so neither fits better."""
    bins, is_number, is_text = np.zeros(len(values), int), values < TEXT_FLOOR, values >= TEXT_FLOOR
    if is_text.any():
        _, category, counts = np.unique(values[is_text], return_inverse=True, return_counts=True)
        rank = np.argsort(np.argsort(-counts, kind="stable"))[category]
        bins[is_text] = np.where(rank < N_CATEGORIES, 2 + rank, 1)
    if is_number.any():
        numbers = values[is_number]
        edges = np.unique(np.sort(numbers)[(np.array(QUANTILES) * len(numbers)).astype(int)])
        # A value on an edge has a bin of its own, since it may be very common.
        bins[is_number] = 2 + N_CATEGORIES + edges.searchsorted(numbers) + edges.searchsorted(numbers, "right")
    return bins


def _compare(bins: np.ndarray, is_latest: np.ndarray) -> tuple[float, float]:
    """The total variation distance, and the p-value of Pearson's test."""
    both, share = np.bincount(bins), is_latest.mean()
    gaps = np.bincount(bins, is_latest) - share * both
    size = np.abs(gaps).sum() / (2 * len(bins) * share * (1 - share))
    used = both * min(share, 1 - share) >= LEAST_EXPECTED
    both, gaps = np.append(both[used], both[~used].sum()), np.append(gaps[used], gaps[~used].sum())
    used = both * min(share, 1 - share) >= LEAST_EXPECTED
    statistic = (gaps[used] ** 2 / both[used]).sum() / (share * (1 - share))
    return float(size), float(chdtrc(max(1, used.sum() - 1), statistic))


def _to_nearest(points: np.ndarray, remembered: np.ndarray) -> np.ndarray:
    """Squared. A row's copies are left out, and so is the row itself."""
    lengths = np.square(points).sum(axis=1)[:, None] + np.square(remembered).sum(axis=1)
    apart = lengths - 2 * points @ remembered.T
    nearest: np.ndarray = np.where(apart > 1e-4 * lengths, apart, lengths.max()).min(axis=1)
    return nearest


def _main_directions(points: np.ndarray) -> np.ndarray:
    """The rows along about their first principal components, by subspace iteration."""
    along = points @ np.random.default_rng(0).standard_normal((points.shape[1], N_DIRECTIONS), np.float32)
    for _ in range(4):
        along = points @ np.linalg.qr(points.T @ along)[0]
    return np.asarray(along.T, float)
