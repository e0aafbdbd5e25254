"""For numeric targets, a tree says only which remembered samples share a row's leaf: its mates."""

import math
from typing import Any, NamedTuple

import numpy as np

from .jit import inline, kernel, step
from .layout import NONE, UNFINISHED, Samples
from .ridge import Scaling
from .routing import descend_all
from .stakes import stake_of

MOST_MATES = 31  # of one leaf, newest first
FAR_SHARE, TOLERANCE_STEP = 0.2, 0.004  # of a tree's errors that count as wrong, and how fast its tolerance follows
SORTED_RUN = 8  # samples
TWIN_GAP = 0.01  # standard deviations in each feature


class Near(NamedTuple):
    """The mates of one row in all trees, each once."""

    slot: np.ndarray  # int32[most]
    say: np.ndarray  # float64[most, 2]; by STEADY and NIMBLE. Each tree has a say of 1, shared among its mates.
    table: np.ndarray  # int32[a power of two above most]; 1 + each slot's place, by its hash. Zeros between uses.


def new_near(n_trees: int) -> Near:
    most = n_trees * MOST_MATES
    return Near(np.empty(most, np.int32), np.empty((most, 2)), np.zeros(2 ** most.bit_length(), np.int32))


@inline
def list_mates(leaf: Any, older: np.ndarray, mates: np.ndarray) -> None:
    """Write their number and then their slots. A branch that is yet to be regrown has none."""
    n, slot = 0, NONE if leaf.retry_at == UNFINISHED else leaf.newest
    while slot != NONE and n < MOST_MATES:
        n += 1
        mates[n], slot = slot, older[slot]
    mates[0] = n


@kernel
def find_mates(
    state: np.ndarray,
    splits: np.ndarray,
    leaves: np.ndarray,
    older: np.ndarray,
    x: np.ndarray,
    work: np.ndarray,
    mates: np.ndarray,
) -> None:
    for row in range(len(x)):
        descend_all(state, splits, x, row, work)
        for t in range(len(state)):
            list_mates(leaves[t, ~work[0, t]], older[t], mates[row, t])


@inline
def error_of_mates(target: np.ndarray, n_targets: int, mates: np.ndarray, slot: int) -> float:
    error = 0.0
    for column in range(n_targets):
        total, n = 0.0, 0
        for i in range(1, mates[0] + 1):
            gap = target[mates[i], column] - target[slot, column]
            total, n = (total, n) if math.isnan(gap) else (total + gap, n + 1)
        error += abs(total) / n if n else 0.0
    return error


@inline
def is_far_off(state: Any, error: float) -> bool:
    """Beyond the tree's tolerance, which follows a high quantile of its errors."""
    wrong = error > state.tolerance
    state.tolerance *= math.exp((wrong - FAR_SHARE) * max(TOLERANCE_STEP, 4 / (state.age + 4)))
    state.tolerance = state.tolerance or error
    return bool(wrong)


@inline
def is_sorted(target: np.ndarray, slot: int) -> bool:
    """Whether the samples before this one came in the order of their first target, which says nothing of drift."""
    rising = falling = slot > SORTED_RUN
    for before in range(max(1, slot - SORTED_RUN), slot):
        rising &= target[before, 0] >= target[before - 1, 0]
        falling &= target[before, 0] <= target[before - 1, 0]
    return bool(rising or falling)


@step
def gather(state: np.ndarray, samples: Samples, rules: Any, mates: np.ndarray, near: Near) -> int:
    """Returns how many there are."""
    n, mask = 0, len(near.table) - 1
    for t in range(len(state)):
        share = 1 / max(1, mates[t, 0])
        for i in range(1, mates[t, 0] + 1):
            slot = mates[t, i]
            at = slot & mask
            while near.table[at] and near.slot[near.table[at] - 1] != slot:
                at = (at + 1) & mask
            if not near.table[at]:
                near.slot[n], near.say[n, 0], near.say[n, 1] = slot, 0, 0
                n = near.table[at] = n + 1
            near.say[near.table[at] - 1, state[t].voice] += share
    for j in range(n):
        at = near.slot[j] & mask
        while near.table[at] != j + 1:
            at = (at + 1) & mask
        near.table[at], stake = 0, stake_of(samples.weight[near.slot[j]], rules)
        near.say[j, 0] *= stake
        near.say[j, 1] *= stake
    return n


@inline
def is_twin(scaling: Scaling, a: np.ndarray, b: np.ndarray) -> bool:
    for j in range(len(scaling.factor)):
        gap = abs(a[j] - b[j])
        if gap * (scaling.factor[j] or math.inf) > TWIN_GAP or math.isnan(a[j]) != math.isnan(b[j]):
            return False
    return True
