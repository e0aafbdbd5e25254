"""Splitting leaves, a level at a time, until each is pure or no test gains enough."""

import torch
from torch import Tensor

from ..classes import ClassForest
from ..kernels.growth import ROOT
from ..kernels.layout import MAX_DEPTH
from .choice import Chooser, Members
from .splits import Splits, Tests, spread_out

AT_ONCE = {"cuda": 2**26, "cpu": 2**23}  # members times tests times their width


class Growth:
    """Trees that start as one leaf each. `leaf` is that of each [tree, slot]."""

    def __init__(self, forest: ClassForest, device: torch.device) -> None:
        state, self._width = forest.trees.state, forest.trees.splits.dtype["weight"].shape[0]
        self._rules, self._min_samples = forest.rules[0], torch.tensor(state["min_samples"].copy(), device=device)
        self.n_splits = torch.zeros(len(state), dtype=torch.int64, device=device)
        self.leaf = self.n_splits.new_zeros(len(state), 0)
        self._link, self._depth = self.n_splits.new_full((len(state), 1), ROOT), self.n_splits.new_zeros(len(state), 1)
        feature = self.n_splits.new_zeros(len(state), 1, self._width)
        tests = Tests(feature, feature.float(), self._depth.double())
        self.splits = Splits(~self.n_splits, self.n_splits.new_zeros(len(state), 1, 2), tests)

    def take(self, x: Tensor, labels: Tensor, draws: Tensor, spread: Tensor, rng: torch.Generator) -> None:
        """Send down the slots that it has not seen, and grow the leaves that they reach."""
        known, chooser = self.leaf.shape[1], Chooser(x, spread, self._rules, self._width, rng)
        self.leaf = torch.cat([self.leaf, self.splits.leaves(x[known:])], dim=1)
        reached = torch.zeros_like(self._link).scatter_add_(1, self.leaf[:, known:], draws[:, known:].long()) > 0
        due = reached.gather(1, self.leaf) & (draws > 0)
        work = int(due.sum()) * int(self._rules["n_tests"]) * self._width
        n_together = max(1, AT_ONCE[x.device.type] * len(due) // (work + 1))
        for first in range(0, len(due), n_together):
            trees, slots = due[first : first + n_together].nonzero(as_tuple=True)
            trees = trees + first
            while len(slots):
                trees, slots = self._split(chooser, trees, slots, labels, draws)
        self.leaf = self.splits.leaves(x)  # Slots that are out of a tree's bag have not followed its splits.

    def _split(
        self, chooser: Chooser, trees: Tensor, slots: Tensor, labels: Tensor, draws: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Split the leaves of these members once, and return the members of the leaves that were split."""
        room, n_classes = self.splits.room, int(labels.max()) + 1
        keys, order = ((trees * room + self.leaf[trees, slots]) * n_classes + labels[slots]).sort(stable=True)
        trees, slots = trees[order], slots[order]
        _, group, group_size = torch.unique_consecutive(keys, return_inverse=True, return_counts=True)
        leaves, owner, size = torch.unique_consecutive(keys // n_classes, return_inverse=True, return_counts=True)
        start, mass, tree, leaf = size.cumsum(0) - size, draws[trees, slots].float(), leaves // room, leaves % room
        mixed = group[start] != group[start + size - 1]
        heavy = mass.new_zeros(len(size)).index_add_(0, owner, mass) > self._min_samples[tree]
        ripe = (mixed & heavy & (self._depth[tree, leaf] < MAX_DEPTH)).nonzero()[:, 0]
        if not len(ripe):
            return trees[:0], slots[:0]
        members = Members(slots, mass, group, start[ripe], size[ripe], group_size.cumsum(0) - group_size, group_size)
        tests, gainful = chooser.choose(members)
        ripe, tests = ripe[gainful], tests.take(gainful)
        split = self.n_splits[tree[ripe]] + spread_out(torch.bincount(tree[ripe]))[1]
        fits = split < int(self._rules["max_room"]) * 3 // 4  # which leaves room for what it learns next
        ripe, split = ripe[fits], split[fits]
        self._hang(tree[ripe], leaf[ripe], split, tests.take(fits))

        split_of = torch.full_like(size, -1).index_put_((ripe,), split)[owner]
        trees, slots, split = (each[split_of >= 0] for each in (trees, slots, split_of))
        right = self.splits.tests.take((trees, split)).send_right(chooser.x, slots)
        self.leaf[trees[right], slots[right]] = split[right] + 1
        return trees, slots

    def _hang(self, tree: Tensor, leaf: Tensor, split: Tensor, tests: Tests) -> None:
        """Put a split where each leaf was, with that leaf on its left."""
        self.n_splits += torch.bincount(tree, minlength=len(self.n_splits))
        if (needed := int(self.n_splits.max()) + 1) > self.splits.room:
            self._make_room(needed * 3 // 2)
        root, child, stored = self.splits
        link = self._link[tree, leaf]
        top = link == ROOT
        root[tree[top]] = split[top]
        child[tree[~top], link[~top] // 2, link[~top] % 2] = split[~top]
        child[tree, split] = torch.stack([~leaf, ~(split + 1)], dim=1)
        for part, new in zip(stored, tests, strict=True):
            part[tree, split] = new
        self._link[tree, leaf], self._link[tree, split + 1] = 2 * split, 2 * split + 1
        self._depth[tree, leaf] = self._depth[tree, split + 1] = self._depth[tree, leaf] + 1

    def _make_room(self, room: int) -> None:
        def widened(part: Tensor) -> Tensor:
            return torch.cat([part, part.new_zeros(len(part), room - part.shape[1], *part.shape[2:])], dim=1)

        self._link, self._depth = widened(self._link), widened(self._depth)
        self.splits = Splits(self.splits.root, widened(self.splits.child), Tests(*map(widened, self.splits.tests)))
