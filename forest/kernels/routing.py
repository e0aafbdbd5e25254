"""Sending samples down trees. Hot indices are unsigned, which spares numba's test for negative ones."""

from typing import Any

import numpy as np

from liveforest.data.cells.values import TEXT_FLOOR

from .jit import inline, kernel, macro
from .layout import SET_BUCKETS, SET_FLOOR, Tree, Trees


@macro
def tree_at(trees: Trees, t: int) -> Tree:
    return Tree(trees.state[t], trees.splits[t], trees.leaves[t], trees.tallies[t], trees.older[t], trees.spread[t], t)


@inline
def project(split: Any, x: np.ndarray, row: int) -> float:
    value = split.weight[0] * x[row, split.feature[0]]
    for j in range(1, len(split.feature)):
        value += split.weight[j] * x[row, split.feature[j]]
    return value


@inline
def bucket_of(value: float) -> int:
    return int(value / TEXT_FLOOR) % SET_BUCKETS


@inline
def _is_in_set(value: float, threshold: float) -> bool:
    return value >= TEXT_FLOOR and np.int64(threshold / SET_FLOOR * 2.0**SET_BUCKETS) >> bucket_of(value) & 1 == 1


@inline
def goes_right(split: Any, x: np.ndarray, row: Any) -> bool:
    """A missing value goes left. Tests are drawn with either sign, so that is no fixed side of the data."""
    value = project(split, x, row)
    if split.threshold >= TEXT_FLOOR:
        return value == split.threshold if split.threshold < SET_FLOOR else _is_in_set(value, split.threshold)
    return value > split.threshold


@inline
def is_plain(split: Any) -> bool:
    """Whether the test is a threshold on one number, which loops over many rows can do with one load."""
    plain = split.threshold < TEXT_FLOOR
    for j in range(1, len(split.feature)):
        plain &= split.weight[j] == 0
    return plain


@inline
def descend(tree: Tree, x: np.ndarray, row: int, path: np.ndarray) -> int:
    """Write the nodes from the root to the row's leaf into `path`, and return the leaf's depth."""
    node = tree.state.root
    depth = 0
    while node >= 0:
        path[depth] = node
        split = tree.splits[node]
        node = split.child[np.uint8(goes_right(split, x, row))]
        depth += 1
    path[depth] = node
    return depth


@inline
def descend_many(tree: Tree, x: np.ndarray, start: int, n: int, work: np.ndarray) -> None:
    """Leave one tree's leaves for n rows in work[0], an int32[2, n].

    All rows take a step before any takes the next, so that their cache misses overlap.
    """
    for i in range(n):
        work[0, i] = tree.state.root
        work[1, i] = i
    n_walking = n if tree.state.root >= 0 else 0
    while n_walking:
        n_left = 0
        for j in range(n_walking):
            at = np.uint32(work[1, j])
            split = tree.splits[np.uint32(work[0, at])]
            node = split.child[np.uint8(goes_right(split, x, np.uint32(start + at)))]
            work[0, at] = node
            work[1, n_left] = at
            n_left += node >= 0
        n_walking = n_left


@inline
def descend_all(state: np.ndarray, splits: np.ndarray, x: np.ndarray, row: int, work: np.ndarray) -> None:
    """Leave each tree's leaf for one row in work[0], an int32[2, n_trees], stepping all in turn."""
    n_walking = 0
    for t in range(len(state)):
        work[0, t] = state[t].root
        work[1, n_walking] = t
        n_walking += state[t].root >= 0
    while n_walking:
        n_left = 0
        for i in range(n_walking):
            at = np.uint32(work[1, i])
            split = splits[at, np.uint32(work[0, at])]
            node = split.child[np.uint8(goes_right(split, x, row))]
            work[0, at] = node
            work[1, n_left] = at
            n_left += node >= 0
        n_walking = n_left


@inline
def partition(test: Any, x: np.ndarray, members: np.ndarray, moved: np.ndarray, start: int, end: int) -> Any:
    """Move the members that go left to the front, keeping both sides in order; return where they end."""
    middle, n_moved = np.uint32(start), np.uint32(0)
    plain = is_plain(test)
    feature, sign, threshold = test.feature[0], np.float64(test.weight[0]), test.threshold
    for i in range(np.uint32(start), np.uint32(end)):
        slot = members[i]
        right = sign * x[slot, feature] > threshold if plain else goes_right(test, x, slot)
        members[middle] = moved[n_moved] = slot
        middle = np.uint32(middle + np.uint32(not right))
        n_moved = np.uint32(n_moved + np.uint32(right))
    for i in range(n_moved):
        members[middle + i] = moved[i]
    return np.int64(middle)


@kernel
def find_leaves(state: np.ndarray, splits: np.ndarray, x: np.ndarray, work: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(x)):
        descend_all(state, splits, x, row, work)
        for t in range(len(state)):
            out[row, t] = ~work[0, t]


@kernel
def sort_by_leaf(
    root: int, splits: np.ndarray, x: np.ndarray, order: np.ndarray, moved: np.ndarray, spans: np.ndarray
) -> int:
    """Sort `order`, rows of x, by their leaf in one tree, and return how many splits they reach.

    spans gets a row (split, start, middle, end) for each of those, parents first: its left side is
    order[start:middle] and its right side order[middle:end].
    """
    spans[0, 0], spans[0, 1], spans[0, 3] = root, 0, len(order)
    n_spans, done = int(root >= 0), 0
    while done < n_spans:
        split, start, end = splits[spans[done, 0]], spans[done, 1], spans[done, 3]
        middle = spans[done, 2] = partition(split, x, order, moved, start, end)
        done += 1
        for child, low, high in ((split.child[0], start, middle), (split.child[1], middle, end)):
            if child >= 0 and high > low:
                spans[n_spans, 0], spans[n_spans, 1], spans[n_spans, 3] = child, low, high
                n_spans += 1
    return n_spans
