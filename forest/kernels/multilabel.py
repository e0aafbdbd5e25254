"""Estimating each of several labels' probability. A sample's targets are 1, 0, or NaN for a label that came later.

A label's logit is a weighted sum of five clues. Its weights are fitted to the latest samples that say whether they have
it, each as it was before it was learnt.
"""

import math
from typing import NamedTuple

import numpy as np

from .jit import inline, kernel, step
from .layout import NIMBLE, STEADY, Samples
from .linear import Linear, place_folded, update_linear
from .mates import Near, gather, is_twin
from .ridge import Scaling, dot
from .stakes import stake_of

USUAL, MATES, LINE, TWINS, LEAD = range(5)  # the clues
N_CLUES = 5
MATES_FLOOR, TWINS_FLOOR = 0.02, 0.05  # added to the say of both sides
LEAD_FLOOR = 0.02  # added to the linear estimates that a lead is a share of
# Samples that have a label, that lack it, that came before it, and that have it just after one that lacks it.
WITH, WITHOUT, OLDER, RETURNS = range(4)
N_COUNTS = 4
MOST_PICKED = 256  # examples of a new label in a row, after which it is just a label that all have
USUAL_RATE, RATE_PRIOR = 0.03, 10  # of a label, and in how many samples


class LabelFit(NamedTuple):
    weights: np.ndarray  # float64[labels, N_CLUES]
    share: np.ndarray  # float64[labels]; of the linear estimate's samples that have each, with older ones as without
    threshold: np.ndarray  # float64[labels]
    counts: np.ndarray  # float64[labels, N_COUNTS]; stakes of the linear estimate's samples


class LabelWork(NamedTuple):
    point: np.ndarray  # float32
    z: np.ndarray  # float64[2, width]
    says: np.ndarray  # float64[4, labels]: of the mates for and against each label, and of the twins
    scores: np.ndarray  # float64[labels]; the linear estimates


@inline
def _stand_ins(counts: np.ndarray) -> tuple[float, float]:
    """How much an older sample counts against a label, and the share of all samples that then count.

    A new label's examples are often picked for having it. Older samples stand in for the others that would have come
    with them, going by how often the label returns after a sample without it.
    """
    if not counts[OLDER]:
        return 0.0, 1.0
    known = counts[WITH] + counts[WITHOUT]
    rate = (counts[RETURNS] + USUAL_RATE * RATE_PRIOR) / (counts[WITHOUT] + RATE_PRIOR)
    missing = min(counts[OLDER], max(0.0, max(1.0, counts[WITH]) / rate - known))
    return missing / counts[OLDER], (known + missing) / (known + counts[OLDER])


@step
def _read_clues(fit: LabelFit, says: np.ndarray, scores: np.ndarray, clues: np.ndarray, out: np.ndarray) -> None:
    best = second = 0.0
    for score in scores:
        best, second = max(best, score), max(second, min(best, score))
    for c in range(len(out)):
        share, own = fit.share[c], max(0.0, scores[c])
        # Measured against the label's share, so older samples, which only lower both, do not matter.
        lift = (scores[c] - share) / max(share * (1 - share), 1e-6)
        older, counted = _stand_ins(fit.counts[c])
        against = says[1, c] + older * max(0.0, 1 - says[0, c] - says[1, c])
        clues[c, USUAL] = 1
        clues[c, MATES] = math.log((says[0, c] + counted * MATES_FLOOR) / (against + counted * MATES_FLOOR))
        clues[c, LINE] = math.asinh(lift / 2)
        clues[c, TWINS] = math.log((says[2, c] + TWINS_FLOOR) / (says[3, c] + TWINS_FLOOR))
        clues[c, LEAD] = own / (own + (second if own == best else best) + LEAD_FLOOR)
        out[c] = 1 / (1 + math.exp(min(30.0, -dot(fit.weights[c], clues[c], N_CLUES))))


@kernel
def read_clues(fit: LabelFit, says: np.ndarray, scores: np.ndarray, clues: np.ndarray, out: np.ndarray) -> None:
    """Write each row's clues and probabilities. It has `says` and `scores` as in `LabelWork`."""
    for i in range(len(out)):
        _read_clues(fit, says[i], scores[i], clues[i], out[i])


@step
def _estimate(
    scaling: Scaling,
    linear: Linear,
    fit: LabelFit,
    samples: Samples,
    near: Near,
    n: int,
    row: np.ndarray,
    work: LabelWork,
    clues: np.ndarray,
    out: np.ndarray,
) -> None:
    z, says, total, most = work.z[0], work.says, 1e-9, 0.0
    place_folded(scaling, row, work.point, z)
    says[:] = 0
    for j in range(n):
        total, most = total + near.say[j, STEADY] + near.say[j, NIMBLE], max(most, near.say[j, STEADY])
    for j in range(n):
        slot, say = near.slot[j], (near.say[j, STEADY] + near.say[j, NIMBLE]) / total
        twin = 2 * near.say[j, STEADY] > most and is_twin(scaling, row, samples.x[slot])
        for c in range(len(out)):
            has, lacks = samples.target[slot, c] == 1, samples.target[slot, c] == 0
            says[0, c] += say * has
            says[1, c] += say * lacks
            says[2, c] += twin * has
            says[3, c] += twin * lacks
    for c in range(len(out)):
        work.scores[c] = dot(linear.weights[c], z, len(z))
    _read_clues(fit, says, work.scores, clues, out)


@kernel
def estimate_labels(
    state: np.ndarray,
    samples: Samples,
    rules: np.ndarray,
    scaling: Scaling,
    linear: Linear,
    fit: LabelFit,
    x: np.ndarray,
    mates: np.ndarray,
    near: Near,
    work: LabelWork,
    clues: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in range(len(x)):
        n = gather(state, samples, rules[0], mates[i], near)
        _estimate(scaling, linear, fit, samples, near, n, x[i], work, clues, out[i])


@kernel
def learn_labels(
    state: np.ndarray,
    samples: Samples,
    rules: np.ndarray,
    scaling: Scaling,
    linear: Linear,
    fit: LabelFit,
    mass: np.ndarray,
    start: int,
    mates: np.ndarray,
    near: Near,
    work: LabelWork,
    clues: np.ndarray,
    out: np.ndarray,
    is_fair: np.ndarray,
) -> None:
    """Estimate each slot from `start`, and then learn it. mass[0] is the sum of the stakes behind `fit.share`.

    It clears `is_fair` for the examples with which a label is brought in, as in a file that is sorted by label.
    """
    for i in range(len(mates)):
        own, stake = samples.target[start + i], stake_of(samples.weight[start + i], rules[0])
        n = gather(state, samples, rules[0], mates[i], near)
        _estimate(scaling, linear, fit, samples, near, n, samples.x[start + i], work, clues[i], out[i])
        update_linear(linear, work.z[0], own, stake, work.z[1])
        mass[0] += stake
        for c in range(len(fit.share)):
            counts = fit.counts[c]
            if own[c] == 1 and counts[OLDER] and not counts[WITHOUT] and counts[WITH] < MOST_PICKED:
                is_fair[i] = False
            counts[WITH if own[c] == 1 else WITHOUT if own[c] == 0 else OLDER] += stake
            counts[RETURNS] += stake * (own[c] == 1 and samples.target[max(0, start + i - 1), c] == 0)
            fit.share[c] += ((own[c] == 1) - fit.share[c]) * stake / mass[0]
