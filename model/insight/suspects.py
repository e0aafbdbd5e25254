"""The remembered samples whose labels are far from what the others say of them."""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax, stdtr

from liveforest.forest.analysis.neighbours import Neighbours, neighbours_targets
from liveforest.forest.classes import ClassForest
from liveforest.forest.kernels.blend import VOTE_FLOOR
from liveforest.forest.kernels.regression_layout import LINEAR
from liveforest.forest.kernels.wild import MOST_IN_A_ROW
from liveforest.forest.targets.forests import LabelSetForest, NumberForest, TargetForest
from liveforest.forest.targets.wild import jumps_of
from liveforest.records import Label

SMALL_CLASS = 30  # samples. A smaller class cannot fill a branch, so its support is held to a lower standard.
TAIL = 4  # degrees of freedom of the errors' distribution
ROWS_AT_ONCE = 2048


class Suspicion(NamedTuple):
    slot: int
    support: float  # its label's probability, if the model had not learnt it
    suggested: Label  # the likeliest other label
    suggested_support: float | None


def _worst_first(standing: np.ndarray, is_trusted: np.ndarray) -> list[int]:
    order = np.argsort(standing, kind="stable")
    return list(order[~is_trusted[order]].tolist())


def suspect_classes(forest: ClassForest, is_trusted: np.ndarray) -> Iterator[Suspicion]:
    """`is_trusted` is by slot, here and below."""
    if len(forest.labels) < 2 or not len(slots := forest.memory.slots()):
        return
    neighbours, own = Neighbours(forest), forest.memory.samples.label[slots]
    n_others = np.clip(np.bincount(own)[own] - 1, 1, SMALL_CLASS)
    standing = np.log(neighbours.support * SMALL_CLASS / n_others + VOTE_FLOOR)
    if ridge := forest.ridge if forest.ridge and forest.ridge.size else None:
        logits, (of_trees, of_ridge) = ridge.left_out_logits(forest.memory.samples, slots), ridge.weights[1]
        standing = of_trees * standing + log_softmax(of_ridge * logits, axis=1)[np.arange(len(own)), own]
    standing[np.bincount(own)[own] == 1] = -np.inf  # as a misspelt label is
    for row in _worst_first(standing, is_trusted[slots]):
        shares = neighbours.shares(row)
        if ridge:
            shares = softmax(of_trees * np.log(shares + VOTE_FLOOR) + of_ridge * logits[row])
        support, shares[own[row]] = float(shares[own[row]]), -1
        yield Suspicion(slots[row], support, forest.labels[shares.argmax()], float(shares.max()))


def _linear(forest: TargetForest, slots: np.ndarray) -> np.ndarray:
    stacker, parts = forest.stacker, np.array_split(slots, len(slots) // ROWS_AT_ONCE + 1)
    return np.concatenate([stacker.points(forest.memory.samples.x, part) @ stacker.linear.weights.T for part in parts])


def suspect_numbers(forest: NumberForest, is_trusted: np.ndarray) -> Iterator[Suspicion]:
    """Each value against a blend of its neighbours' and the linear estimate, in which wild values have no part."""
    recent, samples, slots = forest.stacker.fit.recent, forest.memory.samples, forest.memory.slots()
    # The first labels of a jump passed for wild, until it was clear.
    shifts, factors = jumps_of(recent, samples.number[slots] + MOST_IN_A_ROW * np.isnan(samples.target[slots, LINEAR]))
    known = ~np.isnan(shifts)
    slots, shifts, factors = slots[known], shifts[known], factors[known]
    if len(slots) < 3:
        return
    values = (samples.target[slots, 0] - shifts) / factors
    low, high = np.quantile(values, [0.05, 0.95])
    tamed = values.clip(low - (high - low), high + (high - low)) - (level := np.median(values))
    sums, weights = neighbours_targets(forest, slots, tamed[:, None])
    voices = np.column_stack([sums[:, 0] / weights[:, 0].clip(1e-9), _linear(forest, slots)[:, 0] - level])
    voices = np.column_stack([voices, np.full(len(slots), voices[:, 0].std())])
    usual, estimates = np.ones(len(slots), bool), voices[:, 0]
    for _ in range(2 * (len(slots) >= 30)):
        estimates = voices @ np.linalg.lstsq(voices[usual], tamed[usual])[0]
        usual = np.abs(tamed - estimates) <= np.quantile(np.abs(tamed - estimates), 0.9)
    errors = np.abs(values - level - estimates)
    support = 2 * stdtr(TAIL, -errors / (1.35 * np.median(errors) or errors.max() or 1))
    suggested = ((level + estimates) * factors + shifts).clip(0 if recent["never_negative"][0] else -np.inf)
    for row in _worst_first(-errors, is_trusted[slots]):
        yield Suspicion(slots[row], float(support[row]), float(suggested[row]), None)


def suspect_label_sets(forest: LabelSetForest, is_trusted: np.ndarray) -> Iterator[Suspicion]:
    """By the one label that each most surely has or lacks wrongly."""
    if len(slots := forest.memory.slots()) < 3 or not forest.labels:
        return
    has = forest.remembered_targets()[slots]
    sums, weights = neighbours_targets(forest, slots, has)
    p = forest.stacker.probabilities(sums, weights - sums, _linear(forest, slots))
    support = np.where(np.isnan(has), 1, np.where(has == 1, p, 1 - p))
    for row in _worst_first(support.min(axis=1), is_trusted[slots]):
        labels, least = set(compress(forest.labels, has[row] == 1)), float(support[row].min())
        yield Suspicion(slots[row], least, sorted(labels ^ {forest.labels[support[row].argmin()]}), 1 - least)
