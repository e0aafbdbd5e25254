"""When a tree is given up, and which remembered samples its successor is grown on."""

import math
from typing import Any

import numpy as np

from .draws import below, mix, poisson, uniform
from .growth import regrow
from .jit import inline, kernel, step
from .layout import NIMBLE, NONE, Samples, Scratch, Tree, Trees
from .routing import tree_at
from .stuck import Stuck, is_stuck

SETTLING = 30  # samples that a new tree sees before its error is held against it
ERROR_FLOOR = 0.02  # so that a few mistakes cannot condemn a tree that has made none
USUAL_SPAN = 500  # samples over which the usual error is averaged


@inline
def ends_run(labels: np.ndarray, slot: int) -> bool:
    """Whether the four samples before had the same class. A run's mistakes are not independent evidence."""
    same = slot >= 4
    for before in range(max(0, slot - 4), slot):
        same &= labels[before] == labels[slot]
    return same


@inline
def error_has_risen(state: Any, wrong: bool, number: int, stake: float) -> bool:
    """Page's CUSUM test of "the odds of a mistake have multiplied" against "they are as usual".

    `stake` is how much the sample counts, up to 1.
    """
    if state.age > SETTLING:
        odds = 1.5 if state.voice == NIMBLE else 3.0
        if wrong or state.alarm > 0:
            usual = max(state.usual_error, ERROR_FLOOR)
            evidence = math.log((odds if wrong else 1.0) / (1 + usual * (odds - 1)))
            state.alarm = max(0.0, state.alarm + stake * evidence)
    if state.alarm == 0:
        state.alarm_since = number + 1
    state.usual_error += stake * (wrong - state.usual_error) / min(state.age, USUAL_SPAN)
    return state.alarm > state.alarm_level


@inline
def discard(state: Any, horizon: int) -> None:
    """Start the tree's record afresh, and have it regrown on the samples from number `horizon` on."""
    state.horizon = horizon
    state.regrow_at = 0
    state.discards += 1
    state.age = 0
    state.alarm = state.oob_seen = state.oob_wrong = 0


@step
def regrow_from_memory(tree: Tree, samples: Samples, stuck: Stuck, rules: Any, scratch: Scratch, slot: int) -> None:
    """Regrow on the slots up to this one that are past the horizon, and set the next time to do so.

    A class keeps its older samples too if it is absent from the later half of that span: it has only
    stopped coming, and nothing has contradicted them. Copies of a stuck row are left out, or they would
    take the place of all others in choosing the tests.
    """
    state, recent_class = tree.state, scratch.group_of
    n = n_recent = 0
    for older in range(slot, -1, -1):
        label, number = samples.label[older], samples.number[older]
        if label == NONE:
            continue
        if is_stuck(stuck, older, slot):
            n_recent += number >= state.horizon
            continue
        if number >= state.horizon:
            if 2 * number >= state.horizon + samples.number[slot]:
                recent_class[label] = 0
            n_recent += 1
        elif recent_class[label] != NONE or not rules.watch:  # The published rule keeps nothing.
            continue
        scratch.members[n] = older
        scratch.draws[older] = poisson(rules, state.key, number)
        n += scratch.draws[older] > 0
    recent_class[:] = NONE
    regrow(tree, samples, rules, scratch, n)

    # Top splits chosen on few samples are poor, so a young tree is regrown when its samples have about
    # doubled, and an older one ever more rarely. The jitter keeps trees from all falling due at once.
    factor = (2 + min(n_recent, 4000) / 1000) ** (0.5 + uniform(scratch.rng))
    wait = max(8, n_recent, n // 32) * (factor - 1)
    state.regrow_at = samples.number[slot] + int(min(wait, rules.capacity * (0.5 + uniform(scratch.rng))))


@kernel
def discard_at_random(
    trees: Trees, samples: Samples, rules: np.ndarray, scratch: Scratch, number: int, min_age: float
) -> None:
    """The published rule: pick one of the old trees, and empty it with its out-of-bag error as the chance."""
    scratch.rng[0] = mix(rules[0].key, number)
    chosen, n_old = NONE, 0
    for t in range(len(trees.state)):
        if trees.state[t].age > min_age:
            n_old += 1
            chosen = t if below(scratch.rng, n_old) == 0 else chosen
    if chosen != NONE:
        tree = tree_at(trees, chosen)
        if tree.state.oob_wrong > uniform(scratch.rng) * tree.state.oob_seen:
            discard(tree.state, number + 1)
            regrow(tree, samples, rules[0], scratch, np.int64(0))


@kernel
def regrow_trees(
    trees: Trees, samples: Samples, stuck: Stuck, rules: np.ndarray, scratch: Scratch, chosen: np.ndarray
) -> None:
    for t in range(len(trees.state)):
        if chosen[t]:
            tree = tree_at(trees, t)
            scratch.rng[0] = mix(tree.state.key, ~tree.state.cursor)
            regrow_from_memory(tree, samples, stuck, rules[0], scratch, tree.state.cursor - 1)
