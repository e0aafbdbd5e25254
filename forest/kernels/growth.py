"""Growing a leaf, a branch or a whole tree from remembered samples."""

import math
from typing import Any

import numpy as np

from liveforest.data.cells.values import TEXT_FLOOR

from .draws import poisson
from .jit import inline, step
from .layout import MAX_DEPTH, NONE, UNFINISHED, Samples, Scratch, Tree
from .leaves import clear, fill, free_tallies
from .marks import HUNG, REFILLED, mark
from .routing import descend, partition
from .splits import BEST, choose_test
from .variance import differ

STAGED = 4096  # A branch of more samples than this may be grown in stages.
ROOT = -1  # A link is where a node hangs: ROOT, or twice its parent plus its side.


@inline
def _link_to(tree: Tree, path: np.ndarray, depth: int) -> int:
    if depth == 0:
        return ROOT
    return 2 * path[depth - 1] + (tree.splits[path[depth - 1]].child[1] == path[depth])


@inline
def _hang(tree: Tree, link: int, node: int) -> None:
    if link == ROOT:
        tree.state.root = node
    else:
        tree.splits[link >> 1].child[link & 1] = node


@inline
def _new_split(tree: Tree) -> int:
    state = tree.state
    index = state.free_split
    if index == NONE:
        index = state.splits_end
        state.splits_end += 1
    else:
        state.free_split = tree.splits[index].child[0]
    state.n_splits += 1
    return index


@inline
def _free_split(tree: Tree, index: int) -> None:
    tree.splits[index].child[0] = tree.state.free_split
    tree.state.free_split = index
    tree.state.n_splits -= 1


@inline
def _odd_one(tree: Tree, samples: Samples, rules: Any, scratch: Scratch, start: int, end: int) -> int:
    """A member of another class or target than the first, or NONE if the node is pure or has seen too few."""
    odd_one, count = NONE, 0
    for i in range(start, end):
        slot = scratch.members[i]
        count += scratch.draws[slot]
        if differ(samples, rules, slot, scratch.members[start]):
            odd_one = slot
        if odd_one != NONE and count > tree.state.min_samples:
            return odd_one
    return NONE


@step
def _grow(
    tree: Tree,
    samples: Samples,
    rules: Any,
    scratch: Scratch,
    n: int,
    leaf: int,
    link: int,
    depth: int,
    quota: int,
    staged: bool,
) -> None:
    """Grow members[:n] into a branch at `link` that starts as `leaf` and makes at most `quota` splits.

    If `staged`, a large one stops at nodes with an eighth of its samples, and leaves those to `finish_leaf`.
    """
    stack = scratch.stack
    _hang(tree, link, ~leaf)
    if link != ROOT:
        mark(tree, scratch, link >> 1, HUNG)
    start, end, top, made = 0, n, 0, 0
    while True:
        odd_one = _odd_one(tree, samples, rules, scratch, start, end)
        # A node may use only the members' share of the quota so far, so a tight one coarsens evenly.
        allowed = depth < MAX_DEPTH and (made + 1) * n <= quota * end
        later = staged and n > STAGED and 256 < end - start <= n // 8
        if (
            odd_one != NONE
            and allowed
            and not later
            and choose_test(tree, samples, rules, scratch, start, end, odd_one)
        ):
            split = _new_split(tree)
            tree.splits[split] = scratch.tests[BEST]
            tree.splits[split].child[0] = ~leaf
            tree.splits[split].child[1] = ~(split + 1)
            _hang(tree, link, split)
            mark(tree, scratch, split, HUNG)
            made += 1
            depth += 1
            stack[top, 0], stack[top, 1], stack[top, 2] = end, split, depth
            top += 1
            end = partition(tree.splits[split], samples.x, scratch.members, scratch.moved, start, end)
            link = 2 * split
            continue
        fill(tree, tree.leaves[leaf], samples, scratch, start, end)
        mark(tree, scratch, leaf, REFILLED)
        if odd_one != NONE:
            tree.leaves[leaf].retry_at = UNFINISHED if later else (end - start) * 5 // 4
            tree.state.unfinished |= later
        if top == 0:
            return
        top -= 1
        start, end, split, depth = end, stack[top, 0], stack[top, 1], stack[top, 2]
        leaf, link = split + 1, 2 * split + 1


@inline
def take_members(tree: Tree, leaf: Any, samples: Samples, rules: Any, scratch: Scratch, n: int) -> int:
    """Empty the leaf, appending its members to members[:n], and return the new length."""
    slot = leaf.newest
    while slot != NONE:
        if samples.label[slot] != NONE:
            scratch.members[n] = slot
            scratch.draws[slot] = poisson(rules, tree.state.key, samples.number[slot])
            n += 1
        slot = tree.older[slot]
    free_tallies(tree, leaf)
    clear(leaf)
    return n


@step
def _fell(tree: Tree, samples: Samples, rules: Any, scratch: Scratch, node: int, n: int) -> tuple[int, int]:
    """Free a branch, appending its members to members[:n]; return the new length and its own first leaf."""
    stack = scratch.stack
    stack[0, 0], top, first_leaf = node, 1, NONE
    while top:
        top -= 1
        node = stack[top, 0]
        if node < 0:
            first_leaf = ~node if first_leaf == NONE else first_leaf
            n = take_members(tree, tree.leaves[~node], samples, rules, scratch, n)
            continue
        split = tree.splits[node]
        stack[top, 0], stack[top + 1, 0] = split.child[1], split.child[0]
        top += 2
        _free_split(tree, node)
    return n, first_leaf


@step
def _sort_newest_first(scratch: Scratch, n: int) -> None:
    """A radix sort, since numba's own sort allocates. Its four passes end back in `members`."""
    source, target, counts = scratch.members, scratch.moved, scratch.digits
    for shift in range(0, 32, 8):
        counts[:] = 0
        for i in range(n):
            counts[256 - (source[i] >> shift & 255)] += 1
        for digit in range(256):
            counts[digit + 1] += counts[digit]
        for i in range(n):
            digit = 255 - (source[i] >> shift & 255)
            target[counts[digit]] = source[i]
            counts[digit] += 1
        source, target = target, source


@inline
def _too_tall(height: int, n: int) -> bool:
    return height > 4 + 2 * math.log2(n + 1)


@step
def split_leaf(tree: Tree, samples: Samples, rules: Any, scratch: Scratch, slot: int, staged: bool) -> bool:
    """Split the slot's leaf until it is pure or no test gains enough; return whether other leaves changed.

    A steadily rising feature would add a level for each mistake. So, as in a scapegoat tree, a path
    that has become far too long is regrown from the lowest branch that is too tall for its samples.
    """
    path = scratch.path
    bottom = depth = descend(tree, samples.x, slot, path)
    leaf = np.int64(~path[depth])
    n = take_members(tree, tree.leaves[leaf], samples, rules, scratch, 0)
    if depth > 24 and depth > 16 + 2 * math.log2(tree.state.n_splits + 1):
        while depth > 0 and not _too_tall(bottom - depth, n):
            side = _link_to(tree, path, depth) & 1
            depth -= 1
            parent = tree.splits[path[depth]]
            n, sibling_leaf = _fell(tree, samples, rules, scratch, parent.child[1 - side], n)
            leaf = sibling_leaf if side else leaf
            _free_split(tree, path[depth])
        _sort_newest_first(scratch, n)
    quota = tree.state.room - 1 - tree.state.n_splits
    _grow(tree, samples, rules, scratch, n, leaf, _link_to(tree, path, depth), depth, quota, staged)
    return depth < bottom


@inline
def finish_leaf(tree: Tree, samples: Samples, rules: Any, scratch: Scratch) -> None:
    """Take the next step in regrowing a large tree. All at once, that would take a tenth of a second."""
    for index in range(tree.state.splits_end + 1):
        leaf = tree.leaves[index]
        if leaf.retry_at == UNFINISHED:
            leaf.retry_at = 0
            if leaf.newest != NONE:
                split_leaf(tree, samples, rules, scratch, np.int64(leaf.newest), np.bool_(True))
            return
    tree.state.unfinished = 0


@step
def _measure_spread(tree: Tree, x: np.ndarray, rules: Any, scratch: Scratch, n: int) -> None:
    """Half the mean squared gap between members is the variance, and needs no mean."""
    n_pairs = min(n - 1, 48)
    for feature in range(rules.n_features):
        tree.spread[feature] = 0
    for j in range(n_pairs):
        a = scratch.members[j * n // (n_pairs + 1)]
        b = scratch.members[(j * n // (n_pairs + 1) + n // 3 + 1) % n]
        for feature in range(rules.n_features):
            if x[a, feature] < TEXT_FLOOR and x[b, feature] < TEXT_FLOOR:
                tree.spread[feature] += (x[a, feature] - x[b, feature]) ** 2 / (2 * n_pairs)


@step
def regrow(tree: Tree, samples: Samples, rules: Any, scratch: Scratch, n: int) -> None:
    """Replace the whole tree with one grown on members[:n]."""
    state = tree.state
    # Not a discarded tree, whose new answers are needed now, nor one near its limit, whose branches must share it.
    staged = state.age > STAGED and 2 * state.n_splits < rules.max_room
    state.n_splits = state.splits_end = state.n_tallies = state.tallies_end = state.unfinished = 0
    state.free_split = state.free_tally = NONE
    _measure_spread(tree, samples.x, rules, scratch, n)
    # At its limit a tree is regrown coarser, to leave room for what it learns next.
    quota = min(state.room - 1, rules.max_room * 3 // 4)
    zero = np.int64(0)  # A literal would compile _grow a second time.
    _grow(tree, samples, rules, scratch, n, zero, np.int64(ROOT), zero, quota, staged)
