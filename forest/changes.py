"""Which parts of a forest's large arrays have changed, for readers that keep a copy of them.

A copy that is kept up with the changes has the same reachable nodes. Its free ones hold whatever they held.
"""

from typing import NamedTuple

import numpy as np

from liveforest.packing import Arrays

from .base import Forest
from .kernels.layout import NONE, TREE_STATE, Trees
from .kernels.marks import LEAVES, OLDER, SPLITS, TALLIES, take_marks
from .kernels.removal import move_rows, renumber

STATE = "trees.state"
NODES = {"trees.leaves": LEAVES, "trees.tallies": TALLIES, "trees.splits": SPLITS, "trees.older": OLDER}
X, TARGET, WEIGHT, NUMBER = (f"memory.samples.{field}" for field in ("x", "target", "weight", "number"))
WIPED = (X, TARGET)  # for a sample that is forgotten
APPENDED = (X, TARGET, WEIGHT, NUMBER, "trees.older")  # for each new one


class ForestChanges(NamedTuple):
    """To the arrays of NODES and APPENDED. The others are small enough to compare."""

    kept: np.ndarray | None  # bool for each slot that there was, if some have been evicted
    n_old: int  # the slots that were there and still are; the rest are new
    forgotten: np.ndarray  # of those, the ones whose rows have been wiped
    nodes: Arrays  # int32[n, 2] of trees and indices, for each of NODES


class ChangeFinder:
    def __init__(self, forest: Forest) -> None:
        self._forest, self._shape = forest, _shape_of(forest)
        forest.start_marking()
        forest.marks[:] = 0
        self._numbers, self._labels, self._n_seen = self._now()

    @property
    def can_follow(self) -> bool:
        """Wider rows and rewritten targets change everything."""
        return _shape_of(self._forest) == self._shape

    def take(self) -> ForestChanges:
        """Since the last time."""
        forest, kept = self._forest, None
        (_, labels, _, numbers, _), size = forest.memory.samples, forest.memory.size
        n_old = int(numbers[:size].searchsorted(self._n_seen))
        if n_old < len(self._numbers):
            kept = np.isin(self._numbers, numbers[:n_old], assume_unique=True)
            self._labels = self._labels[kept]
        relabelled = np.flatnonzero(labels[:n_old] != self._labels)
        most = len(forest.marks) * max(n_old, forest.marks.shape[1])
        found, counts = np.empty((len(NODES), most, 2), np.int32), np.zeros(len(NODES), np.int64)
        take_marks(forest.trees, forest.marks, forest.marks.view(np.uint64), n_old, found, counts)
        self._numbers, self._labels, self._n_seen = self._now()
        nodes = {name: found[row, : counts[row]] for name, row in NODES.items()}
        return ForestChanges(kept, n_old, relabelled[labels[relabelled] == NONE], nodes)

    def _now(self) -> tuple[np.ndarray, np.ndarray, int]:
        memory = self._forest.memory
        return memory.samples.number[: memory.size].copy(), memory.samples.label[: memory.size].copy(), memory.n_seen


def _shape_of(forest: Forest) -> tuple[int, ...]:
    return forest.memory.samples.x.shape[1], forest.memory.samples.target.shape[1], forest.n_rewrites


def follow_eviction(arrays: Arrays, kept: np.ndarray) -> None:
    """In a copy. Redoing it costs far less than being sent all that it moves. It writes to the STATE too."""
    slots = np.flatnonzero(kept)
    new_slot = np.where(kept, np.cumsum(kept) - 1, NONE).astype(np.int32)
    trees = Trees(arrays[STATE].view(TREE_STATE), *(arrays[f"trees.{name}"] for name in Trees._fields[1:]))
    renumber(trees, new_slot, len(slots), np.empty((2, len(kept) + 1), np.int32))
    move_rows(arrays[X], slots)
    for name in (TARGET, WEIGHT, NUMBER):
        arrays[name][: len(slots)] = arrays[name][slots]
