"""What the trees say about themselves."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..base import Forest
from ..classes import ClassForest
from ..kernels.draws import bag_draws
from ..kernels.jit import kernel
from ..kernels.layout import NONE
from ..kernels.routing import sort_by_leaf

MAX_SAMPLES = 5000  # Estimates use this many of the newest remembered samples.


class Margins(NamedTuple):
    strength: float
    correlation: float
    error_bound: float


NO_MARGINS = Margins(np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class Diagnostics:
    """Arrays have one value for each tree. A figure that cannot be estimated yet is NaN."""

    oob_error: np.ndarray
    """Since the tree was last discarded, on the samples for which it drew 0."""
    discards: np.ndarray
    n_leaves: np.ndarray
    depth: np.ndarray
    feature_importances: dict[Any, float]
    """Each feature's share of the drop in Gini impurity or, for a number, in variance."""
    strength: float
    """The mean out-of-bag margin (Breiman, 2001)."""
    correlation: float
    """The mean correlation between two trees' raw margins."""
    error_bound: float
    """correlation * (1 - strength**2) / strength**2"""
    n_remembered: int
    memory_mb: float


def diagnose(forest: Forest, names: list[Any]) -> Diagnostics:
    state = forest.trees.state
    with np.errstate(invalid="ignore"):
        oob_error = state["oob_wrong"] / state["oob_seen"]
    return Diagnostics(
        oob_error,
        state["discards"].copy(),
        state["n_splits"] + 1,
        _depths(forest),
        dict(zip(names, feature_importances(forest).tolist(), strict=True)),
        *(_out_of_bag_margins(forest) if isinstance(forest, ClassForest) else NO_MARGINS),
        len(forest.memory.slots()),
        forest.nbytes / 1e6,
    )


def _depths(forest: Forest) -> np.ndarray:
    depths = np.zeros(forest.options.n_trees, np.int64)
    trees, nodes = np.arange(len(depths)), forest.trees.state["root"]
    while (inner := nodes >= 0).any():
        depths[np.unique(trees[inner])] += 1
        nodes = forest.trees.splits["child"][trees[inner], nodes[inner]].ravel()
        trees = trees[inner].repeat(2)
    return depths


def _out_of_bag_margins(forest: ClassForest) -> Margins:
    slots, samples = forest.memory.slots()[-MAX_SAMPLES:], forest.memory.samples
    draws = np.empty((len(slots), forest.options.n_trees), np.uint8)
    bag_draws(forest.rules, forest.trees.state, samples.number[slots], draws)
    votes = forest.trees.leaves["label"][np.arange(draws.shape[1]), forest.apply(samples.x[slots])]
    return margins(np.where(draws == 0, votes, NONE), samples.label[slots], forest.n_classes)


def margins(votes: np.ndarray, labels: np.ndarray, n_classes: int) -> Margins:
    """Breiman's estimates from votes[sample, tree], which are classes, or NONE where a tree has no say."""
    usable = (votes != NONE).sum(axis=1) >= 2
    votes, labels = votes[usable], labels[usable]
    if len(votes) == 0 or n_classes < 2:
        return NO_MARGINS
    voted = votes != NONE
    counts = np.zeros((len(votes), n_classes), np.int16)
    np.add.at(counts, (np.nonzero(voted)[0], votes[voted]), 1)
    counts[np.arange(len(votes)), labels] = -1
    raw = (votes == labels[:, None]).astype(float) - (votes == counts.argmax(axis=1)[:, None])

    n = voted.sum(axis=1)
    strength = (raw.sum(axis=1) / n).mean()
    # Products of two different trees: with few trees out of bag, squaring the margin would overstate it.
    covariance = ((raw.sum(axis=1) ** 2 - (raw**2).sum(axis=1)) / (n * (n - 1))).mean() - strength**2
    m = voted.sum(axis=0)
    variances = ((raw**2).sum(axis=0)[m > 0] / m[m > 0]) - (raw.sum(axis=0)[m > 0] / m[m > 0]) ** 2
    deviation = np.sqrt(variances).mean()
    correlation = float(np.clip(covariance / deviation**2, 0, 1)) if deviation else 0.0
    bound = correlation * (1 - strength**2) / strength**2 if strength > 0 else np.inf
    return Margins(float(strength), correlation, float(bound))


@kernel
def _gini_drops(spans: np.ndarray, labels: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(spans)):
        start, middle, end = spans[i, 1], spans[i, 2], spans[i, 3]
        for low, high, sign in ((start, middle, 1), (middle, end, 1), (start, end, -1)):
            squares = 0
            for j in range(low, high):
                squares += 2 * counts[labels[j]] + 1
                counts[labels[j]] += 1
            for j in range(low, high):
                counts[labels[j]] = 0
            out[i] += sign * squares / max(1, high - low)


def _variance_drops(spans: np.ndarray, values: np.ndarray) -> np.ndarray:
    sums, (_, start, middle, end) = np.append(0, np.cumsum(values - values[:1])), spans.T
    left, right, both = (
        (sums[b] - sums[a]) ** 2 / np.maximum(1, b - a) for a, b in ((start, middle), (middle, end), (start, end))
    )
    drops: np.ndarray = (left + right - both).clip(0)
    return drops


def feature_importances(forest: Forest) -> np.ndarray:
    slots, samples, trees = forest.memory.slots()[-MAX_SAMPLES:], forest.memory.samples, forest.trees
    importances = np.zeros(forest.n_features)
    spans, counts = np.empty((trees.splits.shape[1], 4), np.int64), np.zeros(len(forest.labels), np.int64)
    for t, root in enumerate(trees.state["root"]):
        order = slots.astype(np.uint32)
        n = sort_by_leaf(root, trees.splits[t], samples.x, order, np.empty_like(order), spans)
        drops, splits = np.zeros(n), trees.splits[t, spans[:n, 0]]
        if isinstance(forest, ClassForest):
            _gini_drops(spans[:n], samples.label[order], counts, drops)
        else:
            drops = _variance_drops(spans[:n], samples.target[order, 0])
        # A hyperplane's drop is shared by how far each of its features moves the sum.
        pull = np.abs(splits["weight"]) * (np.sqrt(trees.spread[t, splits["feature"]]) + 1e-100)
        np.add.at(importances, splits["feature"], drops[:, None] * pull / pull.sum(axis=1, keepdims=True))
    return importances / (importances.sum() or 1)
