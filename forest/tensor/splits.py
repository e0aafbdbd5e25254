"""The trees' tests, numbered as in `layout`, and sending rows through them."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from liveforest.data.cells.values import TEXT_FLOOR

from ..kernels.layout import SET_BUCKETS, SET_FLOOR, Trees


class Tests(NamedTuple):
    feature: Tensor  # int64[..., width]
    weight: Tensor  # float32[..., width]
    threshold: Tensor  # float64[...]

    def take(self, index: Tensor | tuple[Tensor, ...] | tuple[slice, slice]) -> Self:
        return type(self)(*(part[index] for part in self))

    def project(self, x: Tensor, rows: Tensor) -> Tensor:
        """In float64 and in the kernels' order, so that both send a row the same way."""
        terms = self.weight.double() * x[rows[..., None], self.feature]
        return sum(terms.unbind(-1)[1:], terms[..., 0])

    def send_right(self, x: Tensor, rows: Tensor) -> Tensor:
        value = self.project(x, rows)
        right = torch.where(self.threshold >= TEXT_FLOOR, value == self.threshold, value > self.threshold)
        is_set = self.threshold >= SET_FLOOR
        if not is_set.any():
            return right
        bits = torch.where(is_set, self.threshold / SET_FLOOR * 2.0**SET_BUCKETS, 0).long()
        bucket = torch.where(value >= TEXT_FLOOR, value / TEXT_FLOOR, 0).long() % SET_BUCKETS
        return torch.where(is_set, (value >= TEXT_FLOOR) & (bits >> bucket & 1).bool(), right)


class Splits(NamedTuple):
    root: Tensor  # int64[n_trees]
    child: Tensor  # int64[n_trees, room, 2]
    tests: Tests  # [n_trees, room]

    @classmethod
    def of(cls, trees: Trees, room: int, device: torch.device) -> Self:
        def field(name: str, dtype: type) -> Tensor:
            return torch.from_numpy(trees.splits[name][:, :room].astype(dtype)).to(device)

        tests = Tests(field("feature", np.int64), field("weight", np.float32), field("threshold", np.float64))
        return cls(torch.from_numpy(trees.state["root"].astype(np.int64)).to(device), field("child", np.int64), tests)

    @property
    def room(self) -> int:
        return self.child.shape[1]

    def levels(self, x: Tensor) -> Iterator[Tensor]:
        """The node of each [tree, row] at each depth, until all are leaves. It is the same tensor each time."""
        node = self.root[:, None].repeat(1, len(x))
        trees, rows = (node >= 0).nonzero(as_tuple=True)
        yield node
        while len(rows):
            at = node[trees, rows]
            node[trees, rows] = reached = self.child[trees, at, self.tests.take((trees, at)).send_right(x, rows).long()]
            walking = (reached >= 0).nonzero()[:, 0]
            trees, rows = trees[walking], rows[walking]
            yield node

    def leaves(self, x: Tensor) -> Tensor:
        """int64[n_trees, rows]"""
        *_, node = self.levels(x)
        return ~node


def spread_out(sizes: Tensor) -> tuple[Tensor, Tensor]:
    """For runs of these sizes laid end to end: each place's run, and its rank in that run."""
    run = torch.repeat_interleave(sizes)
    return run, torch.arange(len(run), device=sizes.device) - (sizes.cumsum(0) - sizes)[run]


def draw_outside(start: Tensor, size: Tensor, gap_start: Tensor, gap_size: Tensor, rng: torch.Generator) -> Tensor:
    """A place in each range, but not in the gap within it."""
    place = start + (uniform(start.shape, rng) * (size - gap_size)).long()
    return place + gap_size * (place >= gap_start)


def uniform(shape: tuple[int, ...], rng: torch.Generator) -> Tensor:
    return torch.rand(shape, generator=rng, device=rng.device, dtype=torch.float64)
