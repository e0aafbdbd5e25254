"""Marking the nodes that learning changes, so that a copy of the forest can be given just those."""

import numpy as np

from .jit import inline, kernel
from .layout import NONE, Scratch, Tree, Trees

# The bits of marks[t, i]: leaf i has new counts, leaf i has been filled anew, split i is new or has a new child.
COUNTED, REFILLED, HUNG = 1, 2, 4
LEAVES, TALLIES, SPLITS, OLDER = range(4)  # the rows of what `take_marks` writes


@inline
def mark(tree: Tree, scratch: Scratch, index: int, bit: int) -> None:
    if len(scratch.marks):
        scratch.marks[tree.number, index] |= bit


@inline
def _list(found: np.ndarray, counts: np.ndarray, row: int, t: int, index: int) -> None:
    found[row, counts[row], 0], found[row, counts[row], 1] = t, index
    counts[row] += 1


@kernel
def take_marks(
    trees: Trees, marks: np.ndarray, words: np.ndarray, n_old: int, found: np.ndarray, counts: np.ndarray
) -> None:
    """Clear the marks, and list what they cover as (tree, index) in found[row, :counts[row]].

    `words` is the marks, eight at a time. Of `older`, it lists only the slots before `n_old`.
    """
    for t in range(len(marks)):
        end = trees.state[t].splits_end  # A regrowth may have left marked nodes beyond it, which hold anything.
        for word in range(words.shape[1]):
            if not words[t, word]:
                continue
            for index in range(8 * word, min(8 * word + 8, end + 1)):
                bits, leaf = marks[t, index], trees.leaves[t, index]
                if bits & HUNG:
                    _list(found, counts, SPLITS, t, index)
                if bits & (COUNTED | REFILLED):
                    _list(found, counts, LEAVES, t, index)
                    tally = leaf.next
                    while tally != NONE:
                        _list(found, counts, TALLIES, t, tally)
                        tally = trees.tallies[t, tally].next
                member = leaf.newest if bits & REFILLED else NONE
                while member != NONE:
                    if member < n_old:
                        _list(found, counts, OLDER, t, member)
                    member = trees.older[t, member]
            words[t, word] = 0
