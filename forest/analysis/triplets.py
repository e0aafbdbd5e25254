"""Drawing triplets from the leaves, by the PMFs of Ryu, Kwon, Yang and Lim.

For an anchor a, summing over the trees, a sample x is drawn

- as the positive in proportion to [x has a's label and is in another leaf],
- as the strengthened negative in proportion to [x has another label and is in a's leaf],
- as the generalized negative in proportion to [x is in a's leaf], whatever its label.

Grown trees have leaves of one or two samples, which give no negatives. So "a's leaf" is the smallest
branch around a that holds `min_size` samples; with `min_size` 1 that is the leaf itself.

A tree parts the samples that it was grown on from their wrong neighbours. So where it is known which samples are out of
each tree's bag, an anchor's sums run over those trees alone, which still make mistakes on it.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from ..base import Forest
from ..kernels.draws import below
from ..kernels.jit import inline, kernel
from ..kernels.layout import NONE
from ..kernels.routing import sort_by_leaf


class Neighbourhoods(NamedTuple):
    """Sample a's leaf in tree t is order[t, low[t, a]:high[t, a]]. All are [n_trees, n_samples]."""

    order: np.ndarray
    rank: np.ndarray  # the inverse of order
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def uniform(cls, n: int) -> Self:
        """One tree that sets all apart and one that joins all, so that the strengthened PMFs are flat."""
        order = np.tile(np.arange(n, dtype=np.uint32), (2, 1))
        low, high = order.copy(), order + 1
        low[1], high[1] = 0, n
        return cls(order, order, low, high)

    def within(self, rows: np.ndarray) -> Self:
        """The same leaves holding only these samples, numbered from 0. Their PMFs keep their proportions."""
        ranks = self.rank[:, rows]
        order, trees = ranks.argsort(axis=1), np.arange(len(ranks))[:, None]
        shift = trees * (self.rank.shape[1] + 1)  # so that one search serves all trees
        line = (ranks[trees, order] + shift).ravel()
        low, high = (line.searchsorted(edge[:, rows] + shift) - trees * len(rows) for edge in (self.low, self.high))
        return type(self)(*(np.ascontiguousarray(a, np.uint32) for a in (order, order.argsort(axis=1), low, high)))


@kernel
def _narrow(spans: np.ndarray, order: np.ndarray, min_size: int, low: np.ndarray, high: np.ndarray) -> None:
    for i in range(len(spans)):
        for start, end in ((spans[i, 1], spans[i, 2]), (spans[i, 2], spans[i, 3])):
            if end - start >= min_size:
                for j in range(start, end):
                    low[order[j]], high[order[j]] = start, end


def find_neighbourhoods(forest: Forest, x: np.ndarray, min_size: int) -> Neighbourhoods:
    trees, n = forest.trees, len(x)
    order = np.tile(np.arange(n, dtype=np.uint32), (len(trees.state), 1))
    rank, low, high = np.empty_like(order), np.zeros_like(order), np.full_like(order, n)
    spans = np.empty((trees.splits.shape[1], 4), np.int64)
    for t, root in enumerate(trees.state["root"]):
        n_spans = sort_by_leaf(root, trees.splits[t], x, order[t], rank[t], spans)
        _narrow(spans[:n_spans], order[t], min_size, low[t], high[t])
        rank[t, order[t]] = np.arange(n)
    return Neighbourhoods(order, rank, low, high)


@kernel
def count_same_label(leaves: Neighbourhoods, labels: np.ndarray, counts: np.ndarray, mates: np.ndarray) -> None:
    """mates[t, a]: the samples with a's label in a's leaf, a included. Neighbours in order share a count."""
    for t in range(len(mates)):
        order, low, high = leaves.order[t], np.int64(0), np.int64(0)
        counts[:] = 0
        for a in order:
            if leaves.low[t, a] != low or leaves.high[t, a] != high:
                for j in range(low, high):
                    counts[labels[order[j]]] = 0
                low, high = np.int64(leaves.low[t, a]), np.int64(leaves.high[t, a])
                for j in range(low, high):
                    counts[labels[order[j]]] += 1
            mates[t, a] = counts[labels[a]]


@inline
def _pick_tree(cumulative: np.ndarray, rng: np.ndarray) -> Any:
    if cumulative[-1] == 0:
        return NONE
    draw, t = below(rng, cumulative[-1]), 0
    while cumulative[t] <= draw:
        t += 1
    return t


@kernel
def _draw(
    leaves: Neighbourhoods,
    labels: np.ndarray,
    by_label: np.ndarray,
    starts: np.ndarray,
    n_positives: np.ndarray,
    n_negatives: np.ndarray,
    strengthened: bool,
    rng: np.ndarray,
    out: np.ndarray,
) -> None:
    """Pick a tree by how many candidates it has (cumulative, [sample, tree]), then one of those."""
    for i in range(len(out)):
        a = out[i, 0]
        first, end = starts[labels[a]], starts[labels[a] + 1]
        t = _pick_tree(n_positives[a], rng)
        while t != NONE and out[i, 1] == NONE:
            x = by_label[first + below(rng, end - first)]
            if not leaves.low[t, a] <= leaves.rank[t, x] < leaves.high[t, a]:
                out[i, 1] = x
        t = _pick_tree(n_negatives[a], rng)
        while t != NONE and out[i, 2] == NONE:
            low, high = np.int64(leaves.low[t, a]), np.int64(leaves.high[t, a])
            x = leaves.order[t, low + below(rng, high - low)]
            if labels[x] != labels[a] if strengthened else x != a:
                out[i, 2] = x


class TripletSampler:
    """`labels` are class numbers, and `negatives` is "strengthened", "generalized" or "uniform".

    `out_of_bag` is bool[n_trees, n_samples].
    """

    def __init__(
        self, leaves: Neighbourhoods, labels: np.ndarray, negatives: str, out_of_bag: np.ndarray | None = None
    ) -> None:
        labels = labels.astype(np.int64)
        leaves = Neighbourhoods.uniform(len(labels)) if negatives == "uniform" else leaves
        sizes, mates = np.bincount(labels), np.empty(leaves.order.shape, np.int32)
        count_same_label(leaves, labels, np.zeros_like(sizes), mates)
        strengthened = negatives != "generalized"
        n_negatives = (leaves.high - leaves.low).astype(np.int32) - (mates if strengthened else 1)
        counted = True if out_of_bag is None or negatives == "uniform" else out_of_bag
        self._tables = (
            leaves,
            labels,
            np.argsort(labels, kind="stable"),
            np.append(0, np.cumsum(sizes)),
            np.ascontiguousarray(np.cumsum((sizes[labels] - mates) * counted, axis=0).T),
            np.ascontiguousarray(np.cumsum(n_negatives * counted, axis=0).T),
            strengthened,
        )

    def draw(self, anchors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Rows of (anchor, positive, negative). An anchor that lacks either is left out."""
        out = np.full((len(anchors), 3), NONE, np.int64)
        out[:, 0] = anchors
        _draw(*self._tables, rng.integers(2**64, size=1, dtype=np.uint64), out)
        return out[(out != NONE).all(axis=1)]
