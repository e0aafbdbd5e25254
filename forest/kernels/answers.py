"""The served answer, row by row: the ridge's say beside the trees', and teaching both the ridge and the blend."""

import math
from typing import Any, NamedTuple

import numpy as np

from .blend import RIDGE, TREES, VOTE_FLOOR, Blend, improve_weights, note_sample
from .caution import blend_logits, set_caution
from .discards import ends_run, error_has_risen
from .jit import inline, kernel, step
from .layout import NONE, Samples
from .ridge import (
    Ridge,
    Scaling,
    admit_member,
    dismiss_member,
    least_needed,
    place_row,
    remove_member,
    score_point,
    settle,
    to_logits,
)
from .stakes import stake_of
from .stuck import Stuck, is_stuck
from .votes import SEEN, WEIGHT

CLEAR_MARGIN = 0.5  # A full ridge does not take a sample whose class already leads by this much.
UNFAIR_RUN = 8  # samples
LEAST_STAKE = 1 / 64  # nor any ridge one that is lighter than this
FOR_GOOD = 2

PLAN = np.dtype(
    [
        ("awake", "<i8"),  # 0 while the ridge is set aside for adding nothing, and FOR_GOOD if it never is
        ("budget", "<i8"),  # the most members
        ("refit_at", "<i8"),  # sample number
        ("choose_at", "<i8"),  # the number of samples at which the kernel and the ridge are chosen again
        ("awake_since", "<i8"),  # sample number
        ("horizon", "<i8"),  # the number of the first sample after labels last changed their meaning
    ]
)


class Workspace(NamedTuple):
    point: np.ndarray  # float32[ridge.points.shape[1]]
    by_member: np.ndarray  # float64[2, places]
    by_class: np.ndarray  # float64[4, classes]: the rows TREES and RIDGE, the ridge's scores, and a spare one
    deferred: np.ndarray  # as in `ridge.py`. A kernel that teaches settles it before it returns.


SCORES, SPARE_ROW = 2, 3


@inline
def _listen(ridge: Ridge, scaling: Scaling, row: np.ndarray, trees: np.ndarray, work: Workspace) -> int:
    """Fill `work` with what both say of a row, and return whether the ridge had a say."""
    for c in range(len(trees)):
        work.by_class[TREES, c] = math.log(trees[c] + VOTE_FLOOR)
        work.by_class[RIDGE, c] = work.by_class[SCORES, c] = 0
    if not ridge.state[0].size:
        return 0
    place_row(scaling, row, work.point)
    score_point(ridge, work.point, work.by_member[0], work.by_class[SCORES])
    to_logits(ridge, work.by_class[SCORES], work.by_class[RIDGE])
    return 1


@kernel
def answer_rows(
    state: np.ndarray,
    points: np.ndarray,
    alpha: np.ndarray,
    counts: np.ndarray,
    mean: np.ndarray,
    factor: np.ndarray,
    texts: np.ndarray,
    weights: np.ndarray,
    caution: np.ndarray,
    classes: np.ndarray,
    x: np.ndarray,
    point: np.ndarray,
    by_member: np.ndarray,
    by_class: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out` has the trees' probabilities, and gets the blend's. `classes` are the forest's `Scores.classes`.

    It takes bare arrays because unpacking tuples of them would double the time of one prediction.
    """
    ridge = Ridge(state, points, texts, texts, counts, alpha, counts)  # Answering reads no numbers, labels or inverse.
    scaling, work = Scaling(mean, factor, texts), Workspace(point, by_member, by_class, by_member)
    class_weights = by_class[SPARE_ROW]
    for c in range(len(class_weights)):
        class_weights[c] = classes[WEIGHT, c] * (classes[SEEN, c] > 0)
    for i in range(len(x)):
        heard = _listen(ridge, scaling, x[i], out[i], work)
        blend_logits(weights[heard], caution, by_class, class_weights, out[i])


@kernel
def note_rows(
    ridge: Ridge,
    scaling: Scaling,
    blend: Blend,
    x: np.ndarray,
    labels: np.ndarray,
    trees: np.ndarray,
    known: np.ndarray,
    first_number: int,
    work: Workspace,
) -> None:
    """Score the blend on rows that are about to be learnt as a batch."""
    for i in range(len(x)):
        heard = _listen(ridge, scaling, x[i], trees[i], work)
        if known[labels[i]]:
            note_sample(blend, work.by_class, known, labels[i], first_number + i, 1.0, heard, work.by_class[SPARE_ROW])


@step
def drop_outdated(ridge: Ridge, label: int, horizon: int, deferred: np.ndarray) -> bool:
    """Remove a class's members from before the horizon, and return whether there were any."""
    size = ridge.state[0].size
    for i in range(size - 1, -1, -1):
        if ridge.label[i] == label and ridge.number[i] < horizon:
            remove_member(ridge, i, deferred)
    return bool(ridge.state[0].size < size)


@inline
def _follows_run(labels: np.ndarray, slot: int) -> bool:
    """Whether either of the last two runs is long. Sorted data is no fair test of the blend.

    The sample's own label has no part in this, or those that are left would be biased.
    """
    length = n_runs = 0
    for before in range(slot - 1, max(-1, slot - 2 * UNFAIR_RUN), -1):
        is_same = before < slot - 1 and labels[before] == labels[before + 1]
        length, n_runs = length + 1 if is_same else 1, n_runs + (not is_same)
        if n_runs <= 2 and length == UNFAIR_RUN:
            return True
    return False


@inline
def _lead(values: np.ndarray, label: int) -> float:
    rival = -math.inf
    for c in range(len(values)):
        rival = rival if c == label else max(rival, values[c])
    return values[label] - rival


@step
def _oldest_of_largest(ridge: Ridge, label: int) -> int:
    """The oldest member of this class, or of the largest if this one has less than its share."""
    if not _has_its_share(ridge, label):
        for c in range(len(ridge.counts)):
            label = c if ridge.counts[c] > ridge.counts[label] else label
    chosen = NONE
    for i in range(ridge.state[0].size):
        if ridge.label[i] == label and (chosen == NONE or ridge.number[i] < ridge.number[chosen]):
            chosen = i
    return chosen


@inline
def _has_its_share(ridge: Ridge, label: int) -> bool:
    return bool(ridge.counts[label] * len(ridge.counts) >= ridge.state[0].size)


@inline
def _teach_ridge(ridge: Ridge, plan: Any, label: int, number: int, stake: float, in_run: bool, work: Workspace) -> None:
    scores = work.by_class[SCORES]
    is_wrong = _lead(work.by_class[RIDGE], label) < 0
    # As with the trees, a class that has only stopped coming keeps its samples: a mistake on it shows them outdated.
    if is_wrong and plan.horizon and drop_outdated(ridge, label, plan.horizon, work.deferred):
        score_point(ridge, work.point, work.by_member[0], scores)
    has_room = ridge.state[0].size < plan.budget or (in_run and not _has_its_share(ridge, label))
    if has_room or _lead(scores, label) < CLEAR_MARGIN:
        admit_member(ridge, work.point, number, label, stake, scores, work.by_member, work.deferred)
        if ridge.state[0].size > plan.budget:
            # In a run, keeping the hardest would leave a class with nothing but its outliers.
            gone = _oldest_of_largest(ridge, label) if in_run else least_needed(ridge, work.deferred)
            dismiss_member(ridge, gone, work.deferred)


@kernel
def offer_slots(
    ridge: Ridge,
    scaling: Scaling,
    plans: np.ndarray,
    samples: Samples,
    slots: np.ndarray,
    stakes: np.ndarray,
    work: Workspace,
) -> None:
    """Let a full ridge take those of these samples that it needs more than its members."""
    for i in range(len(slots)):
        slot = slots[i]
        _listen(ridge, scaling, samples.x[slot], ridge.counts, work)  # The trees' say is not read.
        _teach_ridge(ridge, plans[0], samples.label[slot], samples.number[slot], stakes[i], False, work)
    settle(ridge, work.deferred)


@kernel
def renew_caution(caution: np.ndarray, ridge: Ridge, blend: Blend, plans: np.ndarray, n_slots: int) -> None:
    """Until the ridge is full, its members are just the samples that count."""
    size = ridge.state[0].size
    n, heard = size if 0 < size < plans[0].budget else max(size, n_slots), int(size > 0)
    set_caution(caution, blend.weights[heard], blend.prior[heard], ridge.counts, n)


@kernel
def answer_and_learn(
    ridge: Ridge,
    scaling: Scaling,
    blend: Blend,
    caution: np.ndarray,
    plans: np.ndarray,
    watches: np.ndarray,
    samples: Samples,
    stuck: Stuck,
    rules: np.ndarray,
    start: int,
    answers: np.ndarray,
    class_weights: np.ndarray,
    scored: np.ndarray,
    unweighted: np.ndarray,
    work: Workspace,
) -> int:
    """Answer for each slot from `start` and then learn it. Stops once Python must step in.

    `answers` has the trees' probabilities for each, and gets the blend's. `unweighted` gets the class that it would
    give without class weights. `watches` is a TREE_STATE[1]. Returns after how many slots it stopped, or 0 if it had
    no need to.
    """
    plan, watch = plans[0], watches[0]
    for i in range(len(answers)):
        slot = start + i
        label, number, stake = samples.label[slot], samples.number[slot], stake_of(samples.weight[slot], rules[0])
        heard = _listen(ridge, scaling, samples.x[slot], answers[i], work)
        unweighted[i] = blend_logits(blend.weights[heard], caution, work.by_class, class_weights[i], answers[i])
        is_known, in_run = class_weights[i, label] > 0, ends_run(samples.label, slot)
        counts = stake >= LEAST_STAKE and not is_stuck(stuck, slot, slot)
        if scored[i] and is_known and counts and not _follows_run(samples.label, slot):
            spare = work.by_class[SPARE_ROW]
            note_sample(blend, work.by_class, class_weights[i], label, number, min(1.0, stake), heard, spare)
            if blend.n_noted[0] < 128 or blend.n_noted[0] % 16 == 0:
                for both in range(heard + 1):
                    improve_weights(blend, both)
        alarmed = False
        if heard and counts:
            is_wrong = _lead(work.by_class[RIDGE], label) < 0
            if not (rules[0].quiet or (is_wrong and in_run)):
                watch.age += 1
                alarmed = error_has_risen(watch, is_wrong, number, min(1.0, stake))
            _teach_ridge(ridge, plan, label, number, stake, in_run, work)
        renew_caution(caution, ridge, blend, plans, slot + 1)
        is_full = plan.awake and ridge.state[0].size == len(ridge.number)
        if alarmed or is_full or number >= plan.refit_at or (plan.awake and not heard) or not (plan.awake or is_known):
            settle(ridge, work.deferred)
            return i + 1
    settle(ridge, work.deferred)
    return 0
