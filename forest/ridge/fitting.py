"""Solving the ridge afresh: scaling the features, choosing the kernel by leave-one-out error, and inverting."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from scipy.linalg import lapack
from threadpoolctl import ThreadpoolController

from liveforest.data.values import TEXT_FLOOR

from ..kernels.blend import SLIPS
from ..kernels.ridge import TEXT_WIDTH, Scaling, place_slots

GAMMAS = (0.5, 1.5, 4.5)  # over the mean squared distance between two samples
RIDGES = (0.02, 0.1, 0.5)  # times the smaller of 1 and the kernel's own entry in GAMMAS
CLEARLY_BETTER = 0.95  # of the best error so far, which a later choice must beat
N_TRIED, N_TRIED_CLASSES = 256, 16  # samples and classes that a choice is tried on
N_SCALED = 512  # samples that the scaling is measured on
MAX_TEXTS = 64  # columns of categories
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


def scaling_of(x: np.ndarray) -> Scaling:
    """A table's columns are evened out. Those of a wide vector keep their proportions, which carry meaning."""
    is_number = x < TEXT_FLOOR
    n = np.maximum(1, is_number.sum(axis=0))
    mean = np.where(is_number, x, 0).sum(axis=0) / n
    deviation = np.sqrt((np.where(is_number, x - mean, 0) ** 2).sum(axis=0) / n)
    varies = deviation > 1e-12 * np.abs(mean)
    usual, slack = np.median(deviation[varies]) if varies.any() else 1, np.clip(x.shape[1] / 64, 1, 4)
    scale = np.where(varies, np.clip(usual, deviation / slack, deviation * slack), usual if slack == 4 else np.inf)
    return Scaling(mean, 1 / scale, np.flatnonzero((x >= TEXT_FLOOR).any(axis=0))[:MAX_TEXTS])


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
    return float(2 * points.var(axis=0, dtype=float).sum()) or 1.0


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


def choose_kernel(points: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The entry of GAMMAS and the ridge with the least leave-one-out error, preferring the first of each."""
    distances, targets = squared_distances(points) / mean_squared_distance(points), one_hot(labels)
    chosen, least = (GAMMAS[0], RIDGES[0] * GAMMAS[0]), np.inf
    if np.count_nonzero(np.bincount(labels)[labels] > 2) < 10:
        return chosen
    for gamma in GAMMAS:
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
