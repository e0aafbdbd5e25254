"""Ridge regression from a row to its numeric targets, kept solved by a rank-one update for each sample."""

from typing import NamedTuple

import numpy as np

from .draws import mix
from .jit import kernel, step
from .ridge import Scaling, add_multiple, dot, place_row, row_start


class Linear(NamedTuple):
    weights: np.ndarray  # float64[targets, width]; the first of each is the intercept
    inverse: np.ndarray  # float64; the lower triangle of (Z'Z + ridge)^-1, row after row


@step
def place_folded(scaling: Scaling, row: np.ndarray, point: np.ndarray, z: np.ndarray) -> None:
    """z gets a 1 and then the row's point. What does not fit is added onto the rest with fixed random signs."""
    place_row(scaling, row, point)
    width = len(z) - 1
    z[0] = 1
    for j in range(width):
        z[1 + j] = point[j]
    for j in range(width, len(point)):
        z[1 + j % width] += point[j] if mix(0, j) & np.uint64(1) else -point[j]


@kernel
def place_all(scaling: Scaling, x: np.ndarray, slots: np.ndarray, point: np.ndarray, z: np.ndarray) -> None:
    for i in range(len(slots)):
        place_folded(scaling, x[slots[i]], point, z[i])


@kernel
def update_linear(linear: Linear, z: np.ndarray, targets: np.ndarray, stake: float, work: np.ndarray) -> None:
    """A negative stake takes the sample out again. An unknown target counts as 0."""
    n = len(z)
    for i in range(n):
        work[i] = dot(linear.inverse[row_start(i) :], z, i + 1)
        add_multiple(work, linear.inverse[row_start(i) :], z[i], i)
    gain = 1 / (1 / stake + dot(z, work, n))
    for i in range(n):
        add_multiple(linear.inverse[row_start(i) :], work, -gain * work[i], i + 1)
    for c in range(len(linear.weights)):
        target = targets[c] if targets[c] == targets[c] else 0.0
        add_multiple(linear.weights[c], work, gain * (target - dot(linear.weights[c], z, n)), n)
