"""Split S, a linear SVM on a random subspace, and moving any test to where it halves its node."""

import math
from typing import Any

import numpy as np

from liveforest.data.cells.values import TEXT_FLOOR

from .draws import below, draw_feature
from .jit import inline, step
from .layout import SVM_ROWS, Scratch, Tree
from .routing import project

N_PASSES = 8
COST = 1.0  # the SVM's C, for rows whose mean squared length is 1


@inline
def _select(values: np.ndarray, k: int) -> float:
    """The k-th smallest of the values, which it reorders (Hoare's method)."""
    low, high = 0, len(values) - 1
    while low < high:
        pivot, i, j = values[k], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        low, high = i if j < k else low, j if k < i else high
    return float(values[k])


@inline
def _middle(values: np.ndarray) -> float:
    """Halfway across the gap between values that parts them most evenly. NaN if there is no gap."""
    median = _select(values, (len(values) - 1) // 2)
    under, over, n_under, n_over = -math.inf, math.inf, 0, 0
    for i in range(len(values)):
        if values[i] < median:
            under, n_under = max(under, values[i]), n_under + 1
        elif values[i] > median:
            over, n_over = min(over, values[i]), n_over + 1
    low, high = (median, over) if n_over >= n_under else (under, median)
    if n_under + n_over == 0:
        return math.nan
    return (low + high) / 2 if (low + high) / 2 < high else low


@step
def balance(test: Any, x: np.ndarray, scratch: Scratch, n_rows: int) -> None:
    """Move the threshold to the rows' median. A test for a category, or for being missing, stays as it is."""
    if -math.inf < test.threshold < TEXT_FLOOR:
        values = scratch.solver[0].values[:n_rows]
        for i in range(n_rows):
            value = project(test, x, scratch.rows[i])
            values[i] = -math.inf if math.isnan(value) else value
        middle = _middle(values)
        if abs(middle) < TEXT_FLOOR:
            test.threshold = middle


@inline
def _standardise(solver: Any, j: int, feature: int, spread: float, x: np.ndarray, n: int) -> bool:
    """Fill column j of solver.z. False, leaving zeros, unless the feature varies and is a number in every row."""
    mean = variance = 0.0
    numbers, varies = True, False
    for i in range(n):
        value = solver.z[i, j] = x[solver.slot[i], feature]
        numbers &= value < TEXT_FLOOR
        varies |= value != solver.z[0, j]
        mean += value / n
    for i in range(n):
        variance += (solver.z[i, j] - mean) ** 2 / n
    usable = numbers and varies and variance > 1e-60  # Less would overflow the test's float32 weight.
    solver.mean[j], solver.scale[j] = (mean, 1 / math.sqrt(spread + variance)) if usable else (0.0, 0.0)
    for i in range(n):
        solver.z[i, j] = (solver.z[i, j] - mean) * solver.scale[j] if usable else 0.0
    return usable


@inline
def _dot(solver: Any, i: int) -> float:
    total = 0.0
    for j in range(len(solver.w)):
        total += solver.w[j] * solver.z[i, j]
    return total


@inline
def _assign_sides(solver: Any, n: int, n_groups: int, balanced: bool) -> None:
    """Give each class a side, by where its mean falls on the line between the first two rows' classes."""
    place, size = solver.place, solver.size
    for g in range(n_groups):
        place[g] = size[g] = 0
    for i in range(n):
        size[solver.group[i]] += 1
    first, second = solver.group[0], solver.group[1]
    solver.w[:] = 0
    for i in range(n):
        pull = (solver.group[i] == first) / size[first] - (solver.group[i] == second) / size[second]
        for j in range(len(solver.w) if pull else 0):
            solver.w[j] += pull * solver.z[i, j]
    for i in range(n):
        place[solver.group[i]] += _dot(solver, i) / size[solver.group[i]]
    border = (place[first] + place[second]) / 2
    if balanced:
        for i in range(n):
            solver.values[i] = place[solver.group[i]]
        border = _middle(solver.values[:n])
    for i in range(n):
        solver.side[i] = 1.0 if place[solver.group[i]] > border else -1.0


@inline
def _solve(solver: Any, n: int, rng: np.ndarray) -> float:
    """Dual coordinate descent on the squared hinge loss. Leaves the weights in solver.w, and returns the bias."""
    mean_square = bias = 0.0
    for i in range(n):
        solver.alpha[i], solver.square[i], solver.order[i] = 0, 0, i
        for j in range(len(solver.w)):
            solver.square[i] += solver.z[i, j] ** 2
        mean_square += solver.square[i] / n
    ridge = mean_square / (2 * COST)
    solver.w[:] = 0
    for turn in range(N_PASSES * n):
        place = turn % n  # Each pass shuffles the rows as it goes.
        drawn = place + below(rng, n - place)
        i = solver.order[drawn]
        solver.order[drawn], solver.order[place] = solver.order[place], i
        gradient = solver.side[i] * (_dot(solver, i) + bias) - 1 + ridge * solver.alpha[i]
        change = max(-solver.alpha[i], -gradient / (solver.square[i] + mean_square + ridge))
        solver.alpha[i] += change
        bias += change * solver.side[i] * mean_square
        for j in range(len(solver.w) if change else 0):
            solver.w[j] += change * solver.side[i] * solver.z[i, j]
    return bias


@step
def svm_test(
    test: Any, first: int, tree: Tree, rules: Any, x: np.ndarray, scratch: Scratch, n_rows: int, n_groups: int
) -> bool:
    """An SVM between two sets of the rows' classes, on `first` and other random features. False if none fits."""
    solver, rng, width = scratch.solver[0], scratch.rng, len(test.feature)
    n, offset = min(n_rows, SVM_ROWS), below(rng, n_rows)
    for i in range(n):
        row = (offset + i * n_rows // n) % n_rows
        solver.slot[i], solver.group[i] = scratch.rows[row], scratch.groups[row]
    other = below(rng, n)
    for _ in range(n):
        other = other if solver.group[other] != solver.group[0] else (other + 1) % n
    if solver.group[other] == solver.group[0]:
        return False
    solver.slot[1], solver.slot[other] = solver.slot[other], solver.slot[1]
    solver.group[1], solver.group[other] = solver.group[other], solver.group[1]

    for j in range(width):
        feature = first if j == 0 else draw_feature(rules, rng)
        usable = _standardise(solver, j, feature, tree.spread[feature], x, n)
        if j == 0 and not usable:
            return False
        test.feature[j] = feature if usable else first
    _assign_sides(solver, n, n_groups, rules.balanced != 0)
    test.threshold = -_solve(solver, n, rng)
    for j in range(width):
        test.weight[j] = solver.w[j] * solver.scale[j]
        test.threshold += test.weight[j] * solver.mean[j]
    return abs(test.threshold) < TEXT_FLOOR
