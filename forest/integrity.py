"""Checking a forest that came from a file. Kernels trust their arrays, so a wrong link would hang or crash them."""

from typing import Any

import numpy as np

from liveforest.records import Spans

from .kernels.jit import inline, kernel
from .kernels.layout import MAX_DEPTH, MAX_SPANS, NONE, Tree, Trees
from .kernels.routing import tree_at
from .memory import Memory

SPLIT, LEAF, TALLY, MEMBER = range(4)  # rows of `seen`


@inline
def _is_new(seen: np.ndarray, kind: int, index: int, end: int) -> bool:
    """Whether the index is in range and has not been met before."""
    if index < 0 or index >= end or seen[kind, index]:
        return False
    seen[kind, index] = True
    return True


@inline
def _leaf_is_sound(tree: Tree, leaf: Any, seen: np.ndarray, n_classes: int) -> bool:
    index, slot, newer = leaf.next, leaf.newest, tree.state.cursor
    while index != NONE:
        if not (_is_new(seen, TALLY, index, tree.state.tallies_end) and 0 <= tree.tallies[index].label < n_classes):
            return False
        index = tree.tallies[index].next
    while slot != NONE:
        if not _is_new(seen, MEMBER, slot, newer):
            return False
        slot, newer = tree.older[slot], slot
    return bool(NONE <= leaf.label < n_classes)


@inline
def _branches_are_sound(tree: Tree, seen: np.ndarray, stack: np.ndarray, n_classes: int) -> bool:
    """Each node is reached once, and split k has leaf k + 1 as the first leaf on its right, as felling expects."""
    state = tree.state
    stack[0, 0], stack[0, 1], stack[0, 2] = state.root, 0, 0  # a node, its depth and its first leaf
    top, n_splits = 1, 0
    while top:
        top -= 1
        node, depth, first = stack[top, 0], stack[top, 1], stack[top, 2]
        if node < 0:
            if ~node != first or not _is_new(seen, LEAF, first, state.splits_end + 1):
                return False
            if not _leaf_is_sound(tree, tree.leaves[first], seen, n_classes):
                return False
            continue
        if depth >= MAX_DEPTH or not _is_new(seen, SPLIT, node, state.splits_end):
            return False
        stack[top, 0], stack[top, 1], stack[top, 2] = tree.splits[node].child[1], depth + 1, node + 1
        stack[top + 1, 0], stack[top + 1, 1], stack[top + 1, 2] = tree.splits[node].child[0], depth + 1, first
        top, n_splits = top + 2, n_splits + 1
    return bool(n_splits == state.n_splits)


@inline
def _free_lists_are_sound(tree: Tree, seen: np.ndarray) -> bool:
    """They hold exactly what is not in use."""
    state = tree.state
    index, n_splits = state.free_split, state.n_splits
    while index != NONE:
        if not _is_new(seen, SPLIT, index, state.splits_end) or tree.leaves[index + 1].newest != NONE:
            return False
        index, n_splits = tree.splits[index].child[0], n_splits + 1
    index, n_tallies = state.free_tally, state.n_tallies
    while index != NONE:
        if not _is_new(seen, TALLY, index, state.tallies_end):
            return False
        index, n_tallies = tree.tallies[index].next, n_tallies + 1
    return bool(n_splits == state.splits_end and n_tallies == state.tallies_end)


@kernel
def _links_are_sound(trees: Trees, seen: np.ndarray, stack: np.ndarray, n_classes: int) -> bool:
    for t in range(len(trees.state)):
        tree = tree_at(trees, t)
        seen[:] = False
        if not (_branches_are_sound(tree, seen, stack, n_classes) and _free_lists_are_sound(tree, seen)):
            return False
    return True


def check_bounds(name: str, values: np.ndarray, low: float, end: float) -> None:
    if values.size and not low <= values.min() <= values.max() < end:
        raise ValueError(f"its {name} are out of range")


def spans_of(edges: np.ndarray) -> Spans:
    if len(edges) > MAX_SPANS or (np.diff(edges.ravel(), prepend=0) < 0).any() or (np.diff(edges) == 0).any():
        raise ValueError("its parts are out of order")
    return tuple((start, end) for start, end in edges.astype(np.int64).tolist())


def check_trees(trees: Trees, memory: Memory, n_features: int, n_classes: int) -> None:
    (state, splits, leaves, *_), (_, label, weight, number, _) = trees, memory.samples
    room, size = leaves.shape[1], memory.size
    check_bounds("features", splits["feature"][np.arange(room) < state["splits_end"][:, None]], 0, n_features)
    check_bounds("cursors", state["cursor"], size, size + 1)
    check_bounds("classes", label, NONE, n_classes)
    check_bounds("rooms", state["room"], 1, room + 1)
    check_bounds("sizes", state["room"] - np.stack([state["splits_end"] + 1, state["tallies_end"]]), 0, room + 1)
    check_bounds("voices", state["voice"], 0, 2)
    check_bounds("sample numbers", np.diff(number, prepend=-1, append=memory.n_seen), 1, 2**62)
    check_bounds("weights", weight, 0, np.inf)
    seen, stack = np.zeros((4, max(room, size)), bool), np.zeros((MAX_DEPTH + 2, 3), np.int64)
    if not _links_are_sound(trees, seen, stack, n_classes):
        raise ValueError("its links are out of range or go round in circles")
