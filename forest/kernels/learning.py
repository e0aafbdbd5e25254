"""The learning kernel. A tree depends on the samples alone, so each takes a whole batch in turn."""

from typing import Any

import numpy as np

from .discards import discard, ends_run, error_has_risen, regrow_from_memory
from .draws import mix, poisson
from .growth import finish_leaf, split_leaf
from .jit import inline, kernel
from .layout import NIMBLE, NONE, SPARE, UNFINISHED, Samples, Scratch, Tree, Trees
from .leaves import add_member
from .marks import COUNTED, mark
from .mates import error_of_mates, is_far_off, is_sorted, list_mates
from .routing import descend, descend_many, tree_at
from .stakes import stake_of
from .stuck import Stuck, is_stuck
from .votes import cast_vote

FINISHING_PACE = 4  # samples between the steps of a tree's regrowth
KEPT, SPLIT, RESHAPED = range(3)  # what a sample did to its tree's leaves


@inline
def _learn_sample(
    tree: Tree, leaf: Any, samples: Samples, stuck: Stuck, rules: Any, scratch: Scratch, slot: int, error: float
) -> int:
    """`error` is the leaf's on this sample."""
    state, number = tree.state, samples.number[slot]
    if rules.n_targets:
        wrong = is_far_off(state, error)
        in_run = wrong and is_sorted(samples.target, slot)
    else:
        wrong = error > 0
        in_run = wrong and ends_run(samples.label, slot)
    draws = poisson(rules, state.key, number)
    state.age += 1
    state.oob_seen += draws == 0
    state.oob_wrong += (draws == 0) & wrong
    if draws:
        add_member(tree, leaf, samples, slot, draws)
    watched = rules.watch and not rules.quiet and leaf.retry_at != UNFINISHED
    watched = watched and (state.voice == NIMBLE or not is_stuck(stuck, slot, slot))
    stake = min(1.0, stake_of(samples.weight[slot], rules))
    if watched and not in_run and error_has_risen(state, wrong, number, stake):
        discard(state, state.alarm_since)

    scratch.rng[0] = mix(~state.key, number)
    if rules.adaptive and (number >= state.regrow_at or state.n_splits + 2 >= rules.max_room):
        regrow_from_memory(tree, samples, stuck, rules, scratch, slot)
        return RESHAPED
    if state.unfinished and number % FINISHING_PACE == 0:
        finish_leaf(tree, samples, rules, scratch)
        return RESHAPED
    mixed = leaf.next != NONE or error > 0
    if mixed and draws and leaf.size >= leaf.retry_at and leaf.count > state.min_samples:
        return RESHAPED if split_leaf(tree, samples, rules, scratch, slot, np.bool_(False)) else SPLIT
    return KEPT


@inline
def _learn_tree(
    tree: Tree, samples: Samples, stuck: Stuck, rules: Any, scratch: Scratch, start: int, end: int, votes: np.ndarray
) -> None:
    state, ahead = tree.state, scratch.ahead
    base = known = 0  # ahead[0] holds the leaves of slots base to known
    while state.cursor < end and state.room <= len(tree.leaves):
        slot = state.cursor
        state.cursor += 1
        if slot >= known:
            base, known = slot, min(end, slot + ahead.shape[1])
            descend_many(tree, samples.x, base, known - base, ahead)
        node = ahead[0, slot - base]
        leaf = tree.leaves[~node]
        labels, weights, usual, own = samples.label, samples.weight, rules.usual_weight, votes[slot - start]
        if rules.n_targets:
            list_mates(leaf, tree.older, own[tree.number])
            error = error_of_mates(samples.target, rules.n_targets, own[tree.number], slot)
        else:
            cast_vote(state.voice, leaf, tree.tallies, labels, weights, usual, scratch.latest, slot, own)
            error = 1.0 * (leaf.label != labels[slot])
        scratch.latest[samples.label[slot]] = slot

        mark(tree, scratch, ~node, COUNTED)
        change = _learn_sample(tree, leaf, samples, stuck, rules, scratch, slot, error)
        if change == KEPT and state.n_tallies + SPARE <= state.room:
            continue
        if change == RESHAPED:
            known = 0
        for later in range(slot + 1, known):
            if ahead[0, later - base] == node:
                ahead[0, later - base] = scratch.path[descend(tree, samples.x, later, scratch.path)]
        # Growth is bounded by `room`, not by the arrays' length, which depends on the batches.
        used = max(state.n_splits + 1, state.n_tallies)
        if used + SPARE > state.room:
            state.room = min(rules.max_room, used + used // 8 + 2 * SPARE)


@kernel
def learn_slots(
    trees: Trees,
    samples: Samples,
    stuck: Stuck,
    rules: np.ndarray,
    scratch: Scratch,
    latest: np.ndarray,
    first_tree: int,
    end_tree: int,
    start: int,
    end: int,
    votes: np.ndarray,
) -> bool:
    """Have some trees vote on each of the slots start to end and then learn it.

    For numeric targets, a sample's votes are its mates in each tree, as `list_mates` writes them.
    Returns False if a tree's room has outgrown the arrays: enlarge them and call again.
    """
    done = True
    for t in range(first_tree, end_tree):
        tree = tree_at(trees, t)
        for label in range(len(latest)):
            scratch.latest[label] = latest[label]
        for slot in range(start, tree.state.cursor):
            scratch.latest[samples.label[slot]] = slot
        _learn_tree(tree, samples, stuck, rules[0], scratch, start, end, votes)
        done &= tree.state.cursor == end and tree.state.room <= len(tree.leaves)
    return done
