"""Scoring a node's tests on numeric targets, by the variance that they explain."""

import math
from typing import Any

import numpy as np

from .draws import below
from .jit import inline, step
from .layout import MASS, NONE, Samples, Scratch
from .routing import goes_right, is_plain
from .stakes import stake_of

GAIN_SCALE = 0.5  # so that explaining all of the variance gains what parting two equal classes does
IDEAL_SHARE = 0.5  # of the variance, that a very good test explains
WIDE = 20  # Positive targets that differ by this factor are scored by their logarithms, so that small ones count too.


@inline
def _differing_target(samples: Samples, rules: Any, a: int, b: int, first: int) -> int:
    """The next column from `first` on that both have, with different values, or NONE."""
    for offset in range(rules.n_targets):
        column = first + offset - rules.n_targets * (first + offset >= rules.n_targets)
        if abs(samples.target[a, column] - samples.target[b, column]) > 0:
            return column
    return NONE


@inline
def differ(samples: Samples, rules: Any, a: int, b: int) -> bool:
    """In their classes, or in their targets if they have those."""
    if rules.n_targets:
        return bool(_differing_target(samples, rules, a, b, 0) != NONE)
    return bool(samples.label[a] != samples.label[b])


@step
def centre_rows(samples: Samples, rules: Any, scratch: Scratch, n_rows: int) -> tuple[int, int, float, float, float]:
    """Draw a target in which the rows differ, and put them into two groups: below its mean, and above.

    Returns what `splits._weigh` does.
    """
    rows, rng, column, attempt = scratch.rows, scratch.rng, NONE, 0
    while column == NONE:  # Some row differs from the first.
        a, b = (below(rng, n_rows), below(rng, n_rows)) if attempt < 4 else (0, attempt - 4)
        column, attempt = _differing_target(samples, rules, rows[a], rows[b], below(rng, rules.n_targets)), attempt + 1
    low, high, mass, mean, squares = math.inf, -math.inf, 0, 0.0, 0.0
    for j in range(n_rows):
        value = scratch.pulls[j] = samples.target[rows[j], column]
        scratch.masses[j] = 0
        if not math.isnan(value):
            scratch.masses[j] = max(1, int(scratch.draws[rows[j]] * stake_of(samples.weight[rows[j]], rules) * MASS))
            low, high, mass = min(low, value), max(high, value), mass + scratch.masses[j]
    if 0 < WIDE * low < high:
        low, high = math.log(low), math.log(high)
        for j in range(n_rows):
            scratch.pulls[j] = math.log(scratch.pulls[j])
    for j in range(n_rows):
        scratch.pulls[j] = (scratch.pulls[j] - low) / (high - low) if scratch.masses[j] else 0.0
        mean += scratch.masses[j] * scratch.pulls[j] / mass
    for j in range(n_rows):
        squares += scratch.masses[j] * (scratch.pulls[j] - mean) ** 2
    above, factor = 0, math.sqrt(mass / squares)
    for j in range(n_rows):
        scratch.groups[j] = scratch.pulls[j] > mean
        above += scratch.masses[j] * (scratch.pulls[j] > mean)
        scratch.pulls[j] = scratch.masses[j] * (scratch.pulls[j] - mean) * factor
    scratch.total[0] = mass
    return mass, min(above, mass - above), 0.0, GAIN_SCALE * mass, IDEAL_SHARE * GAIN_SCALE * mass


@inline
def variance_gain(test: Any, x: np.ndarray, scratch: Scratch, n_rows: int) -> float:
    plain, feature, sign, threshold = is_plain(test), test.feature[0], test.weight[0], test.threshold
    mass, pull = 0, 0.0
    for j in range(n_rows):
        right = sign * x[scratch.rows[j], feature] > threshold if plain else goes_right(test, x, scratch.rows[j])
        mass += scratch.masses[j] * right
        pull += scratch.pulls[j] * right
    rest = scratch.total[0] - mass
    return GAIN_SCALE * pull * pull * (1 / mass + 1 / rest) if mass and rest else -math.inf
