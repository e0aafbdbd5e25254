"""Which remembered samples the trees put together, and what that says of their labels."""

import numpy as np

from ..base import Forest
from ..classes import ClassForest
from ..kernels.jit import kernel
from ..kernels.layout import NONE
from .triplets import count_same_label, find_neighbourhoods

N_NEIGHBOURS = 8  # the least in a branch that a label is held against


@kernel
def _count_members(leaves: np.ndarray, older: np.ndarray, reached: np.ndarray, counts: np.ndarray) -> None:
    for t in range(len(reached)):
        slot = leaves[t, reached[t]].newest
        while slot != NONE:
            counts[slot] += 1
            slot = older[t, slot]


def shared_leaves(forest: Forest, row: np.ndarray) -> np.ndarray:
    """For each slot, the share of the trees in which the row's leaf holds it."""
    counts = np.zeros(forest.memory.size, np.int32)
    _count_members(forest.trees.leaves, forest.trees.older, forest.apply(row[None])[0], counts)
    return counts / forest.options.n_trees


def weights_in_answer(forest: ClassForest, row: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For each slot, how much its label counts in the row's answer, through the leaves and through the ridge."""
    if not (forest.ridge and forest.ridge.size):
        return shares
    (numbers, weights), in_ridge = forest.ridge.nearest(row), np.zeros(len(shares))
    in_ridge[forest.memory.samples.number[: len(shares)].searchsorted(numbers)] = weights
    trees, ridge = forest.ridge.weights[1]
    return np.asarray(trees * shares / (shares.max() or 1) + ridge * in_ridge / (in_ridge.max() or 1))


def neighbours_targets(forest: Forest, slots: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of these samples, without itself: its neighbours' weighted sum of each target, and their weight.

    The weights add up to 1 where no target is NaN.
    """
    order, _, low, high = find_neighbourhoods(forest, forest.memory.samples.x[slots], N_NEIGHBOURS)
    both = np.hstack([np.nan_to_num(targets), ~np.isnan(targets)])
    total, n_trees = np.zeros(both.shape), min(len(order), max(10, 200 // both.shape[1]))
    for t in range(n_trees):
        running = np.vstack([np.zeros(both.shape[1]), both[order[t]].cumsum(axis=0)])
        total += (running[high[t]] - running[low[t]] - both) / np.maximum(1, high[t] - low[t] - 1)[:, None]
    sums, says = np.hsplit(total / n_trees, 2)
    return sums, says


class Neighbours:
    """Rows are the remembered samples, oldest first. `support` is the share of one's neighbours with its label."""

    def __init__(self, forest: ClassForest) -> None:
        samples, slots = forest.memory.samples, forest.memory.slots()
        self._labels, self._n_classes = samples.label[slots].astype(np.int64), forest.n_classes
        self._leaves = leaves = find_neighbourhoods(forest, samples.x[slots], N_NEIGHBOURS)
        same = np.empty(leaves.order.shape, np.int32)
        count_same_label(leaves, self._labels, np.zeros(forest.n_classes, np.int64), same)
        self.support = ((same - 1).astype(np.float32) / np.maximum(leaves.high - leaves.low - 1, 1)).mean(axis=0)

    def shares(self, row: int) -> np.ndarray:
        """Of each class among one sample's neighbours."""
        order, _, low, high = self._leaves
        shares = np.zeros(self._n_classes)
        for t in range(len(order)):
            neighbours = order[t, low[t, row] : high[t, row]]
            shares += np.bincount(self._labels[neighbours[neighbours != row]], minlength=len(shares)) / max(
                1, len(neighbours) - 1
            )
        return shares / len(order)
