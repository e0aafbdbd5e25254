"""The remembered samples whose numbers or sets of labels are far from what the others say of them."""

from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np
from scipy.special import stdtr

from liveforest.forest.analysis.neighbours import neighbours_targets
from liveforest.forest.kernels.number_layout import LINEAR
from liveforest.forest.kernels.wild import MOST_IN_A_ROW
from liveforest.forest.targets.label_set import LabelSetSay
from liveforest.forest.targets.number import NumberSay
from liveforest.forest.targets.say import Say
from liveforest.forest.targets.wild import jumps_of
from liveforest.records import Label, Record, renamed

from ..published.contents import Contents
from ..published.tables import PINNED

TAIL = 4  # degrees of freedom of the errors' distribution
ROWS_AT_ONCE = 2048


class Suspect(NamedTuple):
    record: Record
    support: float  # its label's probability, if the model had not learnt it
    suggested: Label  # the likeliest other label
    suggested_support: float | None


def _linear(contents: Contents, slots: np.ndarray) -> np.ndarray:
    say, x = cast(Say, contents.engine.say), contents.engine.memory.samples.x
    parts = np.array_split(slots, len(slots) // ROWS_AT_ONCE + 1)
    return np.concatenate([say.points(x, part) @ say.linear.weights.T for part in parts])


def _worst_first(contents: Contents, slots: np.ndarray, standing: np.ndarray) -> Iterator[tuple[int, Record]]:
    order, numbers = np.argsort(standing, kind="stable"), contents.arrays["number"][slots]
    order = order[~contents.records.have(PINNED, numbers[order])]
    return zip(order.tolist(), contents.records.of(numbers[order]), strict=True)


def suspect_numbers(contents: Contents) -> Iterator[Suspect]:
    """Each value against a blend of its neighbours' and the linear estimate, which wild values have no say in."""
    recent, samples = cast(NumberSay, contents.engine.say).fit.recent, contents.engine.memory.samples
    slots = contents.slots()
    # The first labels of a jump passed for wild, until it was clear.
    shifts, factors = jumps_of(recent, samples.number[slots] + MOST_IN_A_ROW * np.isnan(samples.target[slots, LINEAR]))
    known = ~np.isnan(shifts)
    slots, shifts, factors = slots[known], shifts[known], factors[known]
    if len(slots) < 3:
        return
    values = (samples.target[slots, 0] - shifts) / factors
    low, high = np.quantile(values, [0.05, 0.95])
    tamed = values.clip(low - (high - low), high + (high - low)) - (level := np.median(values))
    sums, says = neighbours_targets(contents.engine, slots, tamed[:, None])
    voices = np.column_stack([sums[:, 0] / says[:, 0].clip(1e-9), _linear(contents, slots)[:, 0] - level])
    voices = np.column_stack([voices, np.full(len(slots), voices[:, 0].std())])
    usual, estimates = np.ones(len(slots), bool), voices[:, 0]
    for _ in range(2 * (len(slots) >= 30)):
        estimates = voices @ np.linalg.lstsq(voices[usual], tamed[usual])[0]
        usual = np.abs(tamed - estimates) <= np.quantile(np.abs(tamed - estimates), 0.9)
    errors = np.abs(values - level - estimates)
    support = 2 * stdtr(TAIL, -errors / (1.35 * np.median(errors) or errors.max() or 1))
    suggested = ((level + estimates) * factors + shifts).clip(0 if recent["never_negative"][0] else -np.inf)
    for row, record in _worst_first(contents, slots, -errors):
        yield Suspect(record, float(support[row]), float(suggested[row]), None)


def suspect_label_sets(contents: Contents) -> Iterator[Suspect]:
    """By the one label that each most surely has or lacks wrongly."""
    if len(slots := contents.slots()) < 3 or not contents.labels:
        return
    say = cast(LabelSetSay, contents.engine.say)
    has = contents.engine.memory.samples.target[slots, : say.n_targets]
    sums, says = neighbours_targets(contents.engine, slots, has)
    p = say.probabilities(sums, says - sums, _linear(contents, slots))
    support = np.where(np.isnan(has), 1, np.where(has == 1, p, 1 - p))
    for row, record in _worst_first(contents, slots, support.min(axis=1)):
        label, least = contents.labels[c := int(support[row].argmin())], float(support[row].min())
        change = (label, None) if has[row, c] == 1 else (None, label)
        yield Suspect(record, least, renamed(record.label, *change), 1 - least)
