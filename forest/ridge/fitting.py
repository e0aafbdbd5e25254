"""Solving the ridge afresh: scaling the features, choosing the kernel by leave-one-out error, and inverting."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from scipy.linalg import lapack
from threadpoolctl import ThreadpoolController

from liveforest.data.cells.values import TEXT_FLOOR
from liveforest.records import Spans

from ..kernels.blend import SLIPS
from ..kernels.layout import MAX_SPANS
from ..kernels.ridge import TEXT_WIDTH, Scaling, place_slots

GAMMAS = (0.5, 1.5, 4.5)  # over the mean squared distance between two samples
GAMMAS_FOR_PARTS = (1.5, 0.5, 4.5)  # Texts of one class lie closer together than images do.
RIDGES = (0.02, 0.1, 0.5)  # times the smaller of 1 and the kernel's own entry in GAMMAS
CLEARLY_BETTER = 0.95  # of the best error so far, which a later choice must beat
N_TRIED, N_TRIED_CLASSES = 256, 16  # samples and classes that a choice is tried on
N_SCALED = 512  # samples that the scaling is measured on
WILD = 30  # times as far from a column's median as three quarters of its other values
STRAY = 16  # times the usual squared length of a point
MAX_TEXTS = 64  # columns of categories
USUAL_SAY, SAY_RANGE = 1.5, (0.1, 12)
USUAL_SHARPNESS = 10.0
SHARPNESSES = USUAL_SHARPNESS * 2 ** np.linspace(-3, 3, 37)
SHARPNESS_PRIOR = 6.0  # loss for each squared doubling

_blas_lock = threading.Lock()
_blas = functools.cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Rounding depends on the number of threads, and the forest must not."""
    with _blas_lock, _blas().limit(limits=1, user_api="blas"):
        yield


def evenly(slots: np.ndarray, most: int) -> np.ndarray:
    return slots[np.linspace(0, len(slots) - 1, min(most, len(slots))).astype(int)]


def _are_tame(x: np.ndarray) -> np.ndarray:
    """Which cells hold a number that is not wild, as a 99999 for "no reading" is."""
    tame: np.ndarray = x < TEXT_FLOOR
    if len(x):
        # Sorting is slow, so a few rows first clear the columns whose range is modest.
        few = np.sort(evenly(x, 9), axis=0)
        spread = few[len(few) * 3 // 4] - few[len(few) // 4]
        is_clear = tame.all(axis=0) & (np.ptp(x, axis=0) < WILD / 2 * spread) & (len(few) == 9)
        tame[:, ~is_clear] &= _are_near_median(np.where(tame[:, ~is_clear], x[:, ~is_clear], np.inf))
    return tame


def _are_near_median(numbers: np.ndarray) -> np.ndarray:
    """A cell without a number is infinite."""
    n, columns = np.isfinite(numbers).sum(axis=0), np.arange(numbers.shape[1])
    median = np.sort(numbers, axis=0)[(n - 1) // 2, columns]
    gaps = np.abs(numbers - np.where(n, median, 0))
    n_equal = (gaps == 0).sum(axis=0)  # which in a sparse column are nearly all
    near: np.ndarray = gaps / WILD <= np.sort(gaps, axis=0)[n_equal + (n - n_equal - 1) * 3 // 4, columns]
    return near


def scaling_of(x: np.ndarray) -> Scaling:
    """A table's columns are evened out. Those of a wide vector keep their proportions, which carry meaning."""
    is_number = _are_tame(x)
    n = np.maximum(1, is_number.sum(axis=0))
    mean = np.where(is_number, x, 0).sum(axis=0) / n
    deviation = np.sqrt((np.where(is_number, x - mean, 0) ** 2).sum(axis=0) / n)
    varies = deviation > 1e-12 * np.abs(mean)
    usual, slack = np.median(deviation[varies]) if varies.any() else 1, np.clip(x.shape[1] / 64, 1, 4)
    scale = np.where(varies, np.clip(usual, deviation / slack, deviation * slack), usual if slack == 4 else np.inf)
    return Scaling(mean, 1 / scale, np.flatnonzero((x >= TEXT_FLOOR).any(axis=0))[:MAX_TEXTS])


def scaling_by_parts(x: np.ndarray, spans: Spans, says: np.ndarray) -> Scaling:
    """Each embedded part is scaled as a whole, to so many times the spread of all plain columns together."""
    if not spans:
        return scaling_of(x)
    plain = np.delete(np.arange(x.shape[1]), np.r_[tuple(slice(*span) for span in spans)])
    mean, factor, own = np.zeros(x.shape[1]), np.zeros(x.shape[1]), scaling_of(x[:, plain])
    mean[plain], factor[plain] = own.mean, own.factor
    n_varying = np.clip(np.count_nonzero(own.factor) + len(own.texts), 1, 64)
    for (start, end), say in zip(spans, says, strict=False):
        given = x[~np.isnan(x[:, start]), start:end]
        mean[start:end], variance = (given.mean(axis=0), given.var(axis=0).sum()) if len(given) else (0, 0)
        factor[start:end] = say * np.sqrt(n_varying / (variance or np.square(mean[start:end]).sum() or 1))
    return Scaling(mean, factor, plain[own.texts])


def choose_says(error_of: Callable[[np.ndarray], float], n_spans: int) -> np.ndarray:
    """For `scaling_by_parts`. It moves all together and then each alone, for as long as the error clearly falls."""
    says = np.full(MAX_SPANS, USUAL_SAY)
    least = error_of(says)
    for part in [slice(n_spans), *(range(n_spans) if n_spans > 1 else ())]:
        for factor in (2, 0.5):
            tried = says.copy()
            for _ in range(3):
                tried[part] = (tried[part] * factor).clip(*SAY_RANGE)
                if (error := error_of(tried)) > 0.98 * least:
                    break
                says[:], least = tried, error
    return says


def points_of(scaling: Scaling, x: np.ndarray, slots: np.ndarray) -> np.ndarray:
    points = np.empty((len(slots), len(scaling.mean) + TEXT_WIDTH * len(scaling.texts)), np.float32)
    place_slots(scaling, x, slots, points)
    return points


def squared_distances(points: np.ndarray) -> np.ndarray:
    products = (points @ points.T).astype(float)
    squares = products.diagonal()
    distances: np.ndarray = (squares[:, None] + squares - 2 * products).clip(0)
    return distances


def mean_squared_distance(points: np.ndarray) -> float:
    """Without the points of wild rows."""
    squares = np.einsum("ij,ij->i", points, points)
    usual = points[squares <= STRAY * np.quantile(squares, 0.75, method="lower")]
    return float(2 * usual.var(axis=0, dtype=float).sum() or 2 * points.var(axis=0, dtype=float).sum()) or 1.0


def one_hot(labels: np.ndarray, n_classes: int | None = None) -> np.ndarray:
    return (labels[:, None] == np.arange(n_classes or labels.max() + 1)).astype(float)


def inverse_of(kernel: np.ndarray, ridges: np.ndarray | float) -> np.ndarray:
    """Of the kernel matrix with the ridges on its diagonal. It overwrites the matrix."""
    kernel[np.diag_indices_from(kernel)] += ridges
    factor, _ = lapack.dpotrf(kernel.T, overwrite_a=True)
    lower = lapack.dpotri(factor, overwrite_c=True)[0].T
    inverse: np.ndarray = lower + np.tril(lower, -1).T
    return inverse


def left_out_scores(kernel: np.ndarray, ridge: float, targets: np.ndarray) -> np.ndarray:
    """What each sample would score if only the others had been learnt."""
    inverse = inverse_of(kernel.copy(), ridge)
    scores: np.ndarray = targets - inverse @ targets / inverse.diagonal()[:, None]
    return scores


def trial_rows(labels: np.ndarray) -> np.ndarray:
    """A few samples, of few enough classes that each sample has others of its class among them."""
    rows = np.flatnonzero(np.isin(labels, np.argsort(-np.bincount(labels), kind="stable")[:N_TRIED_CLASSES]))
    return evenly(rows, N_TRIED)


def left_out_error(points: np.ndarray, labels: np.ndarray, gamma: float, ridge: float) -> float:
    """Plus a little, so that a few samples decide nothing."""
    kernel = np.exp(-gamma * squared_distances(points) / mean_squared_distance(points))
    return float(_log_losses(left_out_scores(kernel, ridge, one_hot(labels)), labels).min()) + 20


def choose_kernel(points: np.ndarray, labels: np.ndarray, gammas: tuple[float, ...]) -> tuple[float, float]:
    """The gamma and the ridge with the least leave-one-out error, preferring the first of each."""
    distances, targets = squared_distances(points) / mean_squared_distance(points), one_hot(labels)
    chosen, least = (gammas[0], RIDGES[0] * min(1, gammas[0])), np.inf
    if np.count_nonzero(np.bincount(labels)[labels] > 2) < 10:
        return chosen
    for gamma in gammas:
        kernel = np.exp(-gamma * distances)
        for ridge in np.multiply(RIDGES, min(1, gamma)):
            scores = left_out_scores(kernel, ridge, targets)
            error = _log_losses(scores, labels).min()
            if error < CLEARLY_BETTER * least - 2:
                chosen, least = (gamma, float(ridge)), error
    return chosen


def _log_losses(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each of the SHARPNESSES. Only each sample's few best classes matter."""
    own = scores[np.arange(len(labels)), labels, None]
    rivals = np.sort((scores - own).astype(np.float32), axis=1)[:, -N_TRIED_CLASSES:]
    odds = np.exp(np.minimum(30, SHARPNESSES.astype(np.float32)[:, None, None] * rivals)).sum(axis=2)
    losses: np.ndarray = -np.log(1 / np.maximum(1, odds) + SLIPS).sum(axis=1)
    return losses


def choose_sharpness(scores: np.ndarray, labels: np.ndarray) -> float:
    """The factor that makes these scores, of samples that were left out, the best logits."""
    prior = SHARPNESS_PRIOR * np.log2(SHARPNESSES / USUAL_SHARPNESS) ** 2
    return float(SHARPNESSES[(_log_losses(scores, labels) + prior).argmin()])


def labels_have_changed(old: np.ndarray, new: np.ndarray, labels: np.ndarray, gamma: float, ridge: float) -> bool:
    """Whether the new points are predicted far better without the old ones. New conditions alone do not do that."""
    kernel, targets, n = np.exp(-gamma * squared_distances(np.concatenate([old, new]))), one_hot(labels), len(old)
    with_old = left_out_scores(kernel, ridge, targets)[n:]
    without = left_out_scores(kernel[n:, n:], ridge, targets[n:])
    return bool(np.square(without - targets[n:]).sum() < 0.75 * np.square(with_old - targets[n:]).sum())
