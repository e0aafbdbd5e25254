"""Taking samples and classes out of the trees."""

from typing import Any

import numpy as np

from .growth import take_members
from .jit import kernel, step
from .layout import NONE, UNFINISHED, Samples, Scratch, Tree, Trees
from .leaves import add_weight, fill
from .marks import REFILLED, mark
from .routing import descend, tree_at


@step
def _count_again(tree: Tree, index: int, samples: Samples, rules: Any, scratch: Scratch) -> None:
    leaf = tree.leaves[index]
    mark(tree, scratch, index, REFILLED)
    unfinished = leaf.retry_at == UNFINISHED
    fill(tree, leaf, samples, scratch, 0, take_members(tree, leaf, samples, rules, scratch, 0))
    leaf.retry_at = UNFINISHED if unfinished else 0


@kernel
def forget_slot(trees: Trees, samples: Samples, rules: np.ndarray, scratch: Scratch, slot: int) -> None:
    """Count each leaf that holds the slot again without it."""
    samples.label[slot] = NONE
    for t in range(len(trees.state)):
        tree = tree_at(trees, t)
        index = np.int64(~scratch.path[descend(tree, samples.x, slot, scratch.path)])
        member = tree.leaves[index].newest
        while member > slot:
            member = tree.older[member]
        if member == slot:
            _count_again(tree, index, samples, rules[0], scratch)


@kernel
def sweep_leaves(trees: Trees, samples: Samples, rules: np.ndarray, scratch: Scratch) -> None:
    """`forget_slot` for all slots whose label has been set to NONE, in one pass."""
    for t in range(len(trees.state)):
        tree = tree_at(trees, t)
        for index in range(tree.state.splits_end + 1):
            member = tree.leaves[index].newest
            while member != NONE and samples.label[member] != NONE:
                member = tree.older[member]
            if member != NONE:
                _count_again(tree, index, samples, rules[0], scratch)


@kernel
def map_tallies(trees: Trees, new_class: np.ndarray) -> None:
    """Move each class's weight in the leaves to `new_class`, or drop it (NONE)."""
    for t in range(len(trees.state)):
        tree = tree_at(trees, t)
        for index in range(tree.state.splits_end + 1):
            leaf = tree.leaves[index]
            label, weight, rest = leaf.label, leaf.weight, leaf.next
            leaf.label, leaf.weight, leaf.next = NONE, 0, NONE
            while label != NONE:
                if new_class[label] != NONE:
                    add_weight(tree, leaf, new_class[label], weight)
                if rest == NONE:
                    break
                tally, freed = tree.tallies[rest], rest
                label, weight, rest = tally.label, tally.weight, tally.next
                tally.next, tree.state.free_tally = tree.state.free_tally, freed
                tree.state.n_tallies -= 1


@kernel
def renumber(trees: Trees, new_slot: np.ndarray, n_kept: int, work: np.ndarray) -> None:
    """Follow the memory's move of each slot to `new_slot`, or out (NONE). `work` is int32[2, slots + 1].

    An evicted sample leaves its leaf's members, but stays in its tallies until that is counted again.
    Going by slot and not along each leaf's members spares a cache miss at every step.
    """
    newest, size = work[0], work[1]  # of what is kept of the members from slot i - 1 back
    newest[0], size[0] = NONE, 0
    for t in range(len(trees.state)):
        tree = tree_at(trees, t)
        for slot in range(len(new_slot)):
            before = tree.older[slot] + 1
            before = before if 0 <= before <= slot else 0  # Slots that are in no leaf hold anything.
            moved = new_slot[slot]
            newest[slot + 1] = newest[before] if moved == NONE else moved
            size[slot + 1] = size[before] + (moved != NONE)
            tree.older[slot] = 0
            if moved != NONE:
                tree.older[moved] = newest[before]
        for index in range(tree.state.splits_end + 1):
            leaf = tree.leaves[index]
            leaf.newest, leaf.size = newest[leaf.newest + 1], size[leaf.newest + 1]
            leaf.retry_at = UNFINISHED if leaf.retry_at == UNFINISHED else 0
        tree.state.cursor = n_kept


@kernel
def move_rows(x: np.ndarray, kept: np.ndarray) -> None:
    """x[:len(kept)] = x[kept] for rising `kept`, without holding the rows twice."""
    for row in range(len(kept)):
        target, source = x[row], x[kept[row]]
        for column in range(len(target)):
            target[column] = source[column]
