"""A leaf's members and class tallies."""

from typing import Any

from .jit import inline
from .layout import NONE, Samples, Scratch, Tree


@inline
def clear(leaf: Any) -> None:
    leaf.newest = NONE
    leaf.size = 0
    leaf.retry_at = 0
    leaf.count = 0
    leaf.label = NONE
    leaf.weight = 0
    leaf.next = NONE


@inline
def free_tallies(tree: Tree, leaf: Any) -> None:
    while leaf.next != NONE:
        first = leaf.next
        leaf.next = tree.tallies[first].next
        tree.tallies[first].next = tree.state.free_tally
        tree.state.free_tally = first
        tree.state.n_tallies -= 1


@inline
def _new_tally(tree: Tree, leaf: Any, label: int) -> int:
    state = tree.state
    index = state.free_tally
    if index == NONE:
        index = state.tallies_end
        state.tallies_end += 1
    else:
        state.free_tally = tree.tallies[index].next
    state.n_tallies += 1
    tally = tree.tallies[index]
    tally.label, tally.weight, tally.next = label, 0, leaf.next
    leaf.next = index
    return index


@inline
def add_weight(tree: Tree, leaf: Any, label: int, weight: float) -> None:
    """Keep the heaviest class in the leaf itself. A tree out of tallies drops the lighter class."""
    if leaf.label == label or leaf.label == NONE:
        leaf.label = label
        leaf.weight += weight
        return
    index = leaf.next
    while index != NONE and tree.tallies[index].label != label:
        index = tree.tallies[index].next
    if index == NONE:
        if tree.state.n_tallies >= tree.state.room:
            if weight > leaf.weight:
                leaf.label, leaf.weight = label, weight
            return
        index = _new_tally(tree, leaf, label)
    tally = tree.tallies[index]
    tally.weight += weight
    if tally.weight >= leaf.weight:
        leaf.label, tally.label = tally.label, leaf.label
        leaf.weight, tally.weight = tally.weight, leaf.weight


@inline
def add_member(tree: Tree, leaf: Any, samples: Samples, slot: int, draws: int) -> None:
    tree.older[slot] = leaf.newest
    leaf.newest = slot
    leaf.size += 1
    leaf.count += draws
    add_weight(tree, leaf, samples.label[slot], draws * samples.weight[slot])


@inline
def fill(tree: Tree, leaf: Any, samples: Samples, scratch: Scratch, start: int, end: int) -> None:
    """Make the leaf hold exactly members[start:end]."""
    clear(leaf)
    for i in range(end - 1, start - 1, -1):
        slot = scratch.members[i]
        add_member(tree, leaf, samples, slot, scratch.draws[slot])
