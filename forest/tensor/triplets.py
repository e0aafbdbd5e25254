"""Drawing triplets from the leaves, by the PMFs that `analysis.triplets` describes."""

import torch
from torch import Tensor

from .splits import Splits, draw_outside


def neighbourhoods(splits: Splits, x: Tensor, min_size: int) -> Tensor:
    """`low`, `high` and `rank` as in `Neighbourhoods`, stacked."""
    n_trees, n = len(splits.root), len(x)
    shift = (torch.arange(n_trees, device=x.device)[:, None] * 2 + 1) * splits.room
    start, size = shift.new_zeros(n_trees, n), shift.new_full((n_trees, n), n)
    low, count, before = start.clone(), size.clone(), None
    for node in splits.levels(x):
        if before is not None:
            moved = before >= 0
            right = moved & (splits.child[..., 1].gather(1, before.clamp(min=0)) == node)
            here = torch.bincount((node + shift).flatten())[node + shift]
            start, size = start + right * (size - here), here
            low, count = torch.where(size >= min_size, start, low), torch.where(size >= min_size, size, count)
        before = node.clone()
    return torch.stack([low, low + count, start.argsort(dim=1, stable=True).argsort(dim=1)])


def draw_triplets(places: Tensor, labels: Tensor, anchors: Tensor, strengthened: bool, rng: torch.Generator) -> Tensor:
    """Rows of (anchor, positive, negative). An anchor that lacks either is left out."""
    low, high, rank = places
    n, own = len(labels), labels[anchors]
    # By class, and by leaf within a class, so that an anchor's mates of each class are one range.
    keys, by_class = (labels * n + rank).sort(dim=1)
    first, last = (torch.searchsorted(keys, (own * n + edge[:, anchors]).contiguous()) for edge in (low, high))
    sizes, n_mates, n_around = torch.bincount(labels), last - first, (high - low)[:, anchors]
    n_positives, n_negatives = sizes[own] - n_mates, n_around - (n_mates if strengthened else 1)
    able = ((n_positives.sum(dim=0) > 0) & (n_negatives.sum(dim=0) > 0)).nonzero()[:, 0]
    anchors, own = anchors[able], own[able]
    if not len(able):
        return anchors.new_zeros(0, 3)

    t = torch.multinomial(n_positives[:, able].T.double(), 1, generator=rng)[:, 0]
    place = draw_outside((sizes.cumsum(0) - sizes)[own], sizes[own], first[t, able], n_mates[t, able], rng)
    positives = by_class[t, place]

    t = torch.multinomial(n_negatives[:, able].T.double(), 1, generator=rng)[:, 0]
    by_leaf, negatives, open = rank.argsort(dim=1), anchors.clone(), torch.arange(len(able), device=able.device)
    while len(open):  # Draw again where a strengthened one has the anchor's label.
        a, tree = anchors[open], t[open]
        place = draw_outside(low[tree, a], n_around[tree, able[open]], rank[tree, a], torch.ones_like(a), rng)
        negatives[open] = by_leaf[tree, place]
        open = open[(labels[negatives[open]] == own[open]) & strengthened]
    return torch.stack([anchors, positives, negatives], dim=1)
