"""Kernel ridge regression on one-hot labels, kept solved as its members come and go.

With K the members' kernel matrix and R their ridges on its diagonal, it holds A = (K + R)^-1 and alpha = A Y. A member
comes or goes by one rank-one update of both. Member i's leave-one-out residual is alpha[i] / A[i, i].

A large A takes longer to fetch from memory than to compute with. So the updates of one coming and one going are put off
until the next pass over it, in `deferred`: float64[2, places + 1], with each one's vector and then its factor. Every
element gets the same sums in the same order as it would at once, so when that happens cannot matter.
"""

import math
from typing import NamedTuple

import numpy as np

from liveforest.data.cells.values import TEXT_FLOOR

from .jit import inline, kernel, step, vectorised

TEXT_WIDTH = 8  # coordinates that stand for one category
FARTHEST = 8.0  # standard deviations
CAME, WENT = range(2)  # the rows of `deferred`
SMALL_CLASS = 50.0  # members. Well above it, a class's scores need no raising.

RIDGE_STATE = np.dtype(
    [
        ("size", "<i8"),  # members
        ("gamma", "<f8"),  # The kernel is exp(-gamma * squared distance).
        ("ridge", "<f8"),  # of a member of the usual weight
        ("sharpness", "<f8"),  # which turns scores into logits
    ]
)


class Scaling(NamedTuple):
    """From a row of features to a point."""

    mean: np.ndarray  # float64[features]
    factor: np.ndarray  # float64[features]
    texts: np.ndarray  # int64[n]; the columns that hold categories


class Ridge(NamedTuple):
    """The first `size` places are in use, in no order."""

    state: np.ndarray  # RIDGE_STATE[1]
    points: np.ndarray  # float32[places, features + TEXT_WIDTH * len(texts)]
    number: np.ndarray  # int64[places]; each member's sample number
    label: np.ndarray  # int32[places]
    inverse: np.ndarray  # float64; the lower triangle of A, row after row
    alpha: np.ndarray  # float64[classes, places]
    counts: np.ndarray  # float64[classes]; members


@inline
def row_start(i: int) -> int:
    return i * (i + 1) // 2


@step
def place_row(scaling: Scaling, row: np.ndarray, point: np.ndarray) -> None:
    """A missing number counts as the mean. A category gets a corner of a cube, by the bits of its code."""
    n = len(scaling.mean)
    for j in range(n):
        score = (row[j] - scaling.mean[j]) * scaling.factor[j] if row[j] < TEXT_FLOOR else 0.0
        point[j] = max(-FARTHEST, min(FARTHEST, score))
    for t in range(len(scaling.texts)):
        value = row[scaling.texts[t]]
        bits = np.int64(value / TEXT_FLOOR * 2.0**48) if value >= TEXT_FLOOR else 0
        for b in range(TEXT_WIDTH):
            point[n + t * TEXT_WIDTH + b] = ((bits >> b & 1) * 2 - 1) * TEXT_WIDTH**-0.5 if bits else 0.0


@kernel
def place_slots(scaling: Scaling, x: np.ndarray, slots: np.ndarray, points: np.ndarray) -> None:
    for i in range(len(slots)):
        place_row(scaling, x[slots[i]], points[i])


@vectorised
def _squared_distance(a: np.ndarray, b: np.ndarray) -> float:
    total = np.float32(0)
    for j in range(len(a)):
        total += (a[j] - b[j]) * (a[j] - b[j])
    return float(total)


@vectorised
def dot(a: np.ndarray, b: np.ndarray, n: int) -> float:
    total = 0.0
    for j in range(n):
        total += a[j] * b[j]
    return total


@vectorised
def add_multiple(target: np.ndarray, source: np.ndarray, factor: float, n: int) -> None:
    for j in range(n):
        target[j] += factor * source[j]


@step
def score_point(ridge: Ridge, point: np.ndarray, similarity: np.ndarray, scores: np.ndarray) -> None:
    """Write the point's kernel value with each member, and its estimate of each class's one-hot label."""
    state = ridge.state[0]
    for i in range(state.size):
        similarity[i] = math.exp(-state.gamma * _squared_distance(point, ridge.points[i]))
    for c in range(len(scores)):
        scores[c] = dot(ridge.alpha[c], similarity, state.size)


@inline
def boost(count: float, largest: float) -> float:
    """Least squares gives a small class small scores. This factor makes up for that."""
    ratio = (largest + 1) / (largest + SMALL_CLASS) * (count + SMALL_CLASS) / (count + 1)
    return math.pow(ratio, 0.75) if count else 0.0


@step
def to_logits(ridge: Ridge, scores: np.ndarray, logits: np.ndarray) -> None:
    largest = 0.0
    for count in ridge.counts:
        largest = max(largest, count)
    for c in range(len(scores)):
        logits[c] = ridge.state[0].sharpness * scores[c] * boost(ridge.counts[c], largest)


@inline
def _catch_up(row: np.ndarray, i: int, deferred: np.ndarray) -> None:
    for k in range(2):
        if deferred[k, -1]:
            add_multiple(row, deferred[k], deferred[k, -1] * deferred[k, i], i + 1)


@step
def settle(ridge: Ridge, deferred: np.ndarray) -> None:
    for i in range(ridge.state[0].size if deferred[CAME, -1] or deferred[WENT, -1] else 0):
        _catch_up(ridge.inverse[row_start(i) :], i, deferred)
    deferred[CAME, -1] = deferred[WENT, -1] = 0


@inline
def _element(ridge: Ridge, i: int, j: int, deferred: np.ndarray) -> float:
    """Of A, while only a coming is deferred."""
    return float(
        ridge.inverse[row_start(max(i, j)) + min(i, j)] + deferred[CAME, -1] * deferred[CAME, i] * deferred[CAME, j]
    )


@step
def admit_member(
    ridge: Ridge,
    point: np.ndarray,
    number: int,
    label: int,
    stake: float,
    scores: np.ndarray,
    work: np.ndarray,
    deferred: np.ndarray,
) -> None:
    """`scores` and work[0] are as `score_point` left them for this point. `work` is float64[2, places]."""
    state, similarity, solved = ridge.state[0], work[0], work[1]
    n = state.size
    for i in range(n):
        row = ridge.inverse[row_start(i) :]
        _catch_up(row, i, deferred)
        solved[i] = dot(row, similarity, i + 1)
        add_multiple(solved, row, similarity[i], i)
    own_ridge = state.ridge / stake
    variance = max(1 - dot(similarity, solved, n), 0.0) + own_ridge
    for j in range(n):
        ridge.inverse[row_start(n) + j], deferred[CAME, j] = -solved[j] / variance, solved[j]
    ridge.inverse[row_start(n) + n], deferred[CAME, n] = 1 / variance, 0
    deferred[CAME, -1], deferred[WENT, -1] = 1 / variance, 0
    for c in range(len(scores)):
        ridge.alpha[c, n] = ((c == label) - scores[c]) / variance
        add_multiple(ridge.alpha[c], solved, -ridge.alpha[c, n], n)
    for j in range(len(point)):
        ridge.points[n, j] = point[j]
    ridge.number[n], ridge.label[n] = number, label
    ridge.counts[label] += 1
    state.size += 1


@step
def dismiss_member(ridge: Ridge, gone: int, deferred: np.ndarray) -> None:
    """What is left is what the others alone give. The last member takes its place. No going may be deferred yet."""
    state, column = ridge.state[0], deferred[WENT]
    last = state.size - 1
    for j in range(state.size):
        column[j] = _element(ridge, j, gone, deferred)
    column[-1] = -1 / column[gone]
    for c in range(len(ridge.alpha)):
        add_multiple(ridge.alpha[c], column, -ridge.alpha[c, gone] / column[gone], state.size)
        ridge.alpha[c, gone] = ridge.alpha[c, last]
    ridge.counts[ridge.label[gone]] -= 1
    _catch_up(ridge.inverse[row_start(last) :], last, deferred)
    for j in range(last if gone < last else 0):
        ridge.inverse[row_start(max(j, gone)) + min(j, gone)] = ridge.inverse[
            row_start(last) + (last if j == gone else j)
        ]
    deferred[CAME, gone] = deferred[WENT, gone] = 0
    for j in range(ridge.points.shape[1]):
        ridge.points[gone, j] = ridge.points[last, j]
    ridge.number[gone], ridge.label[gone] = ridge.number[last], ridge.label[last]
    state.size = last


@kernel
def remove_member(ridge: Ridge, gone: int, deferred: np.ndarray) -> None:
    """At once."""
    settle(ridge, deferred)
    dismiss_member(ridge, gone, deferred)
    settle(ridge, deferred)


@step
def least_needed(ridge: Ridge, deferred: np.ndarray) -> int:
    """The member whose own class the others predict best."""
    chosen, least = 0, math.inf
    for i in range(ridge.state[0].size):
        residual = ridge.alpha[ridge.label[i], i] / _element(ridge, i, i, deferred)
        if residual < least:
            chosen, least = i, residual
    return chosen
