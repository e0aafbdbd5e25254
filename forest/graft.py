"""Making an ordinary forest of trees that were grown elsewhere."""

from typing import NamedTuple

import numpy as np

from liveforest.forest_options import ForestOptions

from .classes import ClassForest
from .kernels.draws import poisson
from .kernels.jit import kernel
from .kernels.layout import SPARE, Samples, Trees, resized
from .kernels.leaves import add_member, clear
from .kernels.routing import tree_at


def can_grow_at_once(options: ForestOptions) -> bool:
    """Whether the torch forest can draw these tests."""
    return options.tests != "svm" and not options.balanced_splits


class Grown(NamedTuple):
    root: np.ndarray
    n_splits: np.ndarray
    splits: np.ndarray
    spread: np.ndarray  # the same for all trees
    leaf: np.ndarray  # int32[n_trees, slots]


@kernel
def _fill_leaves(trees: Trees, samples: Samples, rules: np.ndarray, leaf: np.ndarray) -> None:
    for t in range(len(trees.state)):
        tree = tree_at(trees, t)
        for index in range(tree.state.splits_end + 1):
            clear(tree.leaves[index])
        for slot in range(leaf.shape[1]):
            draws = poisson(rules[0], tree.state.key, samples.number[slot])
            if draws:
                add_member(tree, tree.leaves[leaf[t, slot]], samples, slot, draws)


def graft(forest: ClassForest, grown: Grown, samples: Samples) -> None:
    """The forest has its columns and classes, and has learnt nothing. Its trees count as newly planted."""
    memory, state, n = forest.memory, forest.trees.state, len(samples.x)
    forest.reshape(n, memory.samples.x.shape[1])
    memory.append(*samples[:3])
    memory.samples.number[:], memory.n_seen = samples.number, int(samples.number[-1]) + 1
    max_room = int(forest.rules["max_room"][0])
    state["room"] = min(max_room, n + 2 * SPARE)  # for as many tallies as there could be
    forest.set_room(int(state["room"][0]))
    forest.trees.splits[:] = resized(grown.splits, forest.trees.splits.shape)
    forest.trees.spread[:, : forest.n_features] = grown.spread
    state["root"], state["cursor"] = grown.root, n
    state["n_splits"] = state["splits_end"] = grown.n_splits
    state["regrow_at"] = memory.n_seen + min(2 * n, forest.capacity) * np.linspace(0.5, 1.5, len(state))
    _fill_leaves(forest.trees, memory.samples, forest.rules, grown.leaf)
    used = np.maximum(state["n_splits"] + 1, state["tallies_end"])
    state["room"] = np.minimum(max_room, used + 2 * SPARE)
    forest.set_room(int(state["room"].max()))
