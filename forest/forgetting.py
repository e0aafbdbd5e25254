"""Taking samples out of the trees."""

import numpy as np

from .growth import take_members
from .jit import kernel
from .layout import NONE, Samples, Scratch, Trees
from .leaves import fill
from .routing import descend, tree_at


@kernel
def forget_slot(trees: Trees, samples: Samples, rules: np.ndarray, scratch: Scratch, slot: int) -> None:
    """Count each leaf that holds the slot again without it."""
    samples.label[slot] = NONE
    for t in range(len(trees.state)):
        tree = tree_at(trees, t)
        leaf = tree.leaves[~scratch.path[descend(tree, samples.x, slot, scratch.path)]]
        member = leaf.newest
        while member > slot:
            member = tree.older[member]
        if member == slot:
            fill(tree, leaf, samples, scratch, 0, take_members(tree, leaf, samples, rules[0], scratch, 0))


@kernel
def renumber(trees: Trees, new_slot: np.ndarray, n_kept: int, links: np.ndarray) -> None:
    """Follow the memory's move of each slot to `new_slot`, or out (NONE).

    An evicted sample leaves its leaf's members, but stays in its tallies until that is counted again.
    """
    for t in range(len(trees.state)):
        tree = tree_at(trees, t)
        links[:] = NONE
        for index in range(tree.state.splits_end + 1):
            leaf = tree.leaves[index]
            slot, last = leaf.newest, NONE
            leaf.newest, leaf.size, leaf.retry_at = NONE, 0, 0
            while slot != NONE:
                if new_slot[slot] != NONE:
                    if last == NONE:
                        leaf.newest = new_slot[slot]
                    else:
                        links[last] = new_slot[slot]
                    last = new_slot[slot]
                    leaf.size += 1
                slot = tree.older[slot]
        for slot in range(len(links)):
            tree.older[slot] = links[slot]
        tree.state.cursor = n_kept
