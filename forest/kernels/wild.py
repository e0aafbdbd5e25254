"""Telling a wild label, such as a slipped decimal, from a real change.

A label is wild if its error is far beyond the usual ones, and neither its mates nor the labels just before it bear it
out. It stays in the memory, but has no say in any estimate. A few large errors in a row that one shift or one
factor explains are a jump. The model goes on learning *targets*, which are the labels with all jumps taken out, so that
all it has learnt still holds.
"""

import math
from typing import Any

import numpy as np

from .jit import inline, step
from .layout import NONE, STEADY, Samples
from .mates import Near, is_sorted
from .regression_layout import ESTIMATE, LINEAR, N_JUMPS, N_LATEST, SPREAD, VALUE

MOST_IN_A_ROW = 3  # labels that can be wild among the latest
LARGE_LATELY, WILD_LATELY = 2, 8  # times the error that so many of the latest reach
BORNE_OUT = 0.2  # of the mates' say, beside the nearest one's
CLEAR = 5.5  # large errors, that those of a jump add up to
EXPLAINED = 0.4  # of the errors' size, that a jump may leave
MOST_FACTOR = 2000
N_COMPARED, N_SEARCHED = 512, 4096  # earlier samples that a few must stand apart from, and that may be of their kind
PROBATION, CALM = 32, 256  # samples during which a jump can be taken back, and for which there is none after that


@inline
def as_label(recent: Any, target: float) -> float:
    return float(target * recent.factor[0] + recent.shift[0])


@inline
def as_target(recent: Any, label: float, k: int) -> float:
    """From after the k-th newest jump."""
    return float((label - recent.shift[k]) / recent.factor[k])


@inline
def target_of(recent: Any, samples: Samples, slot: int) -> float:
    """NaN for a wild label, and for one from before the oldest jump that is kept."""
    if not math.isnan(samples.target[slot, LINEAR]):
        for k in range(N_JUMPS):
            if not recent.jump_at[k] or samples.number[slot] >= recent.jump_at[k]:
                return as_target(recent, samples.target[slot, VALUE], k)
    return math.nan


@inline
def _error_lately(recent: Any) -> float:
    """The largest that MOST_IN_A_ROW of the latest errors reach."""
    found = 0.0
    for error in recent.errors:
        n_reaching = 0
        for other in recent.errors:
            n_reaching += abs(other) >= abs(error)
        found = max(found, abs(error)) if n_reaching >= MOST_IN_A_ROW else found
    return found


@inline
def _is_shared(samples: Samples, feature: int, low: float, high: float, end: int, label: float, alike: float) -> bool:
    """Whether a slot before `end` has the feature within this range, and a label that is not as near as `alike`."""
    for slot in range(end - 1, max(0, end - N_COMPARED) - 1, -1):
        if low <= samples.x[slot, feature] <= high and abs(samples.target[slot, VALUE] - label) >= alike:
            return True
    return False


@step
def _is_new_group(samples: Samples, n_features: int, first: int, last: int) -> bool:
    """Whether these slots all have one new value of some feature, as in a table that is sorted by a category."""
    for feature in range(n_features):
        value, is_same = samples.x[last, feature], True
        for slot in range(max(0, first), last):
            is_same &= samples.x[slot, feature] == value
        if is_same and not _is_shared(samples, feature, value, value, first, 0.0, 0.0):
            return True
    return False


@step
def _is_of_a_kind(samples: Samples, n_features: int, slot: int, alike: float) -> bool:
    """Whether it is near the last two samples of about its label in some feature, and no other sample is."""
    label, last, earlier = samples.target[slot, VALUE], NONE, NONE
    for before in range(max(0, slot - N_SEARCHED), slot):
        if abs(samples.target[before, VALUE] - label) < alike:
            last, earlier = before, last
    if earlier == NONE or slot - earlier <= N_LATEST:  # Those of one run share their time, which is no kind.
        return False
    for feature in range(n_features):
        a, b, c = samples.x[slot, feature], samples.x[last, feature], samples.x[earlier, feature]
        if not (math.isnan(a + b + c) or _is_shared(samples, feature, min(a, b, c), max(a, b, c), slot, label, alike)):
            return True
    return False


@inline
def _do_mates_agree(samples: Samples, near: Near, n: int, label: float, alike: float) -> bool:
    total = agreeing = nearest = 0.0
    for j in range(n):
        say = near.say[j, STEADY]
        total += say
        if abs(samples.target[near.slot[j], VALUE] - label) < alike:
            agreeing, nearest = agreeing + say, max(nearest, say)
    return agreeing - nearest > BORNE_OUT * total


@step
def is_wild(recent: Any, samples: Samples, n_features: int, slot: int, near: Near, n: int, note: np.ndarray) -> bool:
    label = samples.target[slot, VALUE]
    target = as_target(recent, label, 0)
    size = abs(target - note[ESTIMATE])
    if not recent.limit or size <= max(recent.limit * note[SPREAD], WILD_LATELY * _error_lately(recent)):
        return False
    alike = size * recent.factor[0] / 2
    return not (
        abs(target - recent.mean) < recent.plausible
        or _do_mates_agree(samples, near, n, label, alike)
        or _is_of_a_kind(samples, n_features, slot, alike)
    )


@inline
def _jump(recent: Any, number: int, shift: float, factor: float) -> None:
    for k in range(N_JUMPS - 1, 0, -1):
        recent.jump_at[k] = recent.jump_at[k - 1]
        recent.shift[k], recent.factor[k] = recent.shift[k - 1], recent.factor[k - 1]
    recent.jump_at[0], recent.shift[0], recent.factor[0], recent.n_run = number, shift, factor, 0


@inline
def _left_over(recent: Any, n: int, shift: float, factor: float) -> float:
    """The share of the run's errors that would be left, had its estimates been changed so."""
    squares = left = 0.0
    for k in range(n):
        error = recent.errors[k] * recent.factor[0]
        squares, left = squares + error**2, left + (error - shift - (factor - 1) * recent.estimates[k]) ** 2
    return math.sqrt(left / squares)


@inline
def _explain_run(recent: Any, number: int, spread: float) -> None:
    errors, estimates, n = 0.0, 0.0, min(recent.n_run, N_LATEST)
    for k in range(n):
        errors, estimates = errors + recent.errors[k] * recent.factor[0], estimates + recent.estimates[k]
    if abs(errors) < CLEAR * recent.large * spread * recent.factor[0]:
        return
    shift, factor = errors / n, 1 + errors / estimates
    by_shift = _left_over(recent, n, shift, 1.0)
    by_factor = _left_over(recent, n, 0.0, factor) if 1 / MOST_FACTOR < factor < MOST_FACTOR else math.inf
    if by_factor < min(EXPLAINED, by_shift):
        _jump(recent, number, recent.shift[0] * factor, recent.factor[0] * factor)
    elif by_shift < EXPLAINED:
        _jump(recent, number, recent.shift[0] + shift, recent.factor[0])


@step
def follow_jumps(recent: Any, samples: Samples, n_features: int, slot: int, note: np.ndarray) -> bool:
    """Take this slot's error as the latest. Returns whether it shows a jump, or that the last one is over."""
    number, label, estimate, spread = samples.number[slot], samples.target[slot, VALUE], note[ESTIMATE], note[SPREAD]
    error = as_target(recent, label, 0) - estimate
    if recent.n_run and error * recent.errors[0] > 0 and abs(error) > recent.large * spread / 2:
        recent.n_run += 1
    else:
        recent.n_run = 0 < max(recent.large * spread, LARGE_LATELY * _error_lately(recent)) < abs(error)
    for k in range(N_LATEST - 1, 0, -1):
        recent.errors[k], recent.estimates[k] = recent.errors[k - 1], recent.estimates[k - 1]
    recent.errors[0], recent.estimates[0] = error, as_label(recent, estimate)
    missed_before = abs(as_target(recent, label, 1) - estimate) * recent.factor[1]
    if not recent.large or number < recent.calm_until:
        recent.n_run = 0
    elif number < recent.jump_at[0] + PROBATION and missed_before < abs(error) * recent.factor[0] / 4:
        _jump(recent, number, recent.shift[1], recent.factor[1])
        recent.calm_until = number + CALM
    elif recent.n_run > MOST_IN_A_ROW:
        if is_sorted(samples.target, slot) or _is_new_group(samples, n_features, slot + 1 - recent.n_run, slot):
            recent.n_run = 0
        else:
            _explain_run(recent, number, spread)
    return bool(recent.jump_at[0] == number)
