"""Blending the trees' answer with the ridge's, and calibrating the result.

The answer is softmax(a * log(trees' probabilities) + b * ridge's logits). a and b are those that would have best
predicted the latest samples, each before it was learnt, starting from a prior. A second a is kept for the trees alone.
"""

import math
from typing import NamedTuple

import numpy as np

from .jit import kernel, step

WINDOW = 1024  # samples
N_CELLS = 6  # kept of a sample: its own class, the likeliest others, and all the rest as one
VOTE_FLOOR = 0.005  # added to the trees' probabilities, so that no class is ruled out by getting no vote
TREES, RIDGE, OFFSET = range(3)  # a cell's fields
PRIOR_STRENGTH = 8.0  # loss for each squared unit away from the prior
LONGEST_STEP = 0.5
LEAST_WEIGHT = 0.05  # of the trees, so that they always break a tie
SLIPS = 0.001


class Blend(NamedTuple):
    weights: np.ndarray  # float64[2, 2]: (a, b) for the trees alone, where b is 0, and for both
    prior: np.ndarray  # the same
    n_noted: np.ndarray  # int64[1]
    cells: np.ndarray  # float32[WINDOW, N_CELLS, 3], as a ring
    stake: np.ndarray  # float32[WINDOW]; 0 where there is no sample
    heard: np.ndarray  # uint8[WINDOW]; whether the ridge had a say
    number: np.ndarray  # int64[WINDOW]


@step
def note_sample(
    blend: Blend,
    logs: np.ndarray,
    known: np.ndarray,
    label: int,
    number: int,
    stake: float,
    heard: int,
    work: np.ndarray,
) -> None:
    """Keep what the voices said of a sample. `known` is 0 for a class without samples, and `work` as long."""
    at, weights = blend.n_noted[0] % WINDOW, blend.weights[heard]
    blend.n_noted[0] += 1
    blend.stake[at], blend.heard[at], blend.number[at] = stake, heard, number
    for c in range(len(work)):
        work[c] = weights[TREES] * logs[TREES, c] + weights[RIDGE] * logs[RIDGE, c] if known[c] else -math.inf
    chosen = label
    for k in range(N_CELLS - 1):
        cell = blend.cells[at, k]
        cell[TREES], cell[RIDGE] = logs[TREES, chosen], logs[RIDGE, chosen]
        cell[OFFSET] = 0 if work[chosen] > -math.inf else -math.inf
        work[chosen] = -math.inf
        for c in range(len(work)):
            chosen = c if work[c] > work[chosen] else chosen
    # The rest become one cell, which has their sum and their slope at today's weights.
    largest, total, trees, ridge = work[chosen], 0.0, 0.0, 0.0
    for c in range(len(work)):
        share = math.exp(work[c] - largest) if work[c] > -math.inf else 0.0
        total, trees, ridge = total + share, trees + share * logs[TREES, c], ridge + share * logs[RIDGE, c]
    cell = blend.cells[at, N_CELLS - 1]
    cell[TREES], cell[RIDGE], cell[OFFSET] = 0, 0, -math.inf
    if total:
        cell[TREES], cell[RIDGE] = trees / total, ridge / total
        cell[OFFSET] = largest + math.log(total) - weights[TREES] * cell[TREES] - weights[RIDGE] * cell[RIDGE]


@step
def _measure(blend: Blend, both: int, heard_only: int) -> tuple[float, float, float, float, float, float]:
    """The log loss, its gradient in a and b, and its second derivatives aa, ab and bb. Newer samples count for more."""
    a, b, n = blend.weights[both, TREES], blend.weights[both, RIDGE], min(blend.n_noted[0], WINDOW)
    loss = by_a = by_b = aa = ab = bb = 0.0
    for age in range(n):
        at = (blend.n_noted[0] - 1 - age) % WINDOW
        if not blend.stake[at] or (heard_only and not blend.heard[at]):
            continue
        cells, stake = blend.cells[at], blend.stake[at] * (1 - age / n)
        total = u = v = uu = uv = vv = 0.0
        for k in range(N_CELLS):
            if cells[k, OFFSET] > -math.inf:
                du, dv = cells[k, TREES] - cells[0, TREES], cells[k, RIDGE] - cells[0, RIDGE]
                odds = math.exp(min(30.0, a * du + b * dv + cells[k, OFFSET]))
                total, u, v = total + odds, u + odds * du, v + odds * dv
                uu, uv, vv = uu + odds * du * du, uv + odds * du * dv, vv + odds * dv * dv
        u, v = u / total, v / total
        # The loss is that of a label which is wrong now and then, so one slip cannot outweigh many right answers.
        loss -= stake * math.log(1 / total + SLIPS)
        stake *= 1 / (1 + SLIPS * total)
        by_a, by_b = by_a + stake * u, by_b + stake * v
        aa, ab, bb = (
            aa + stake * (uu / total - u * u),
            ab + stake * (uv / total - u * v),
            bb + stake * (vv / total - v * v),
        )
    return loss, by_a, by_b, aa, ab, bb


@kernel
def improve_weights(blend: Blend, both: int) -> None:
    """One step of Newton's method, keeping both weights from falling below 0."""
    weights, prior = blend.weights[both], blend.prior[both]
    _, by_a, by_b, aa, ab, bb = _measure(blend, both, both)
    by_a += PRIOR_STRENGTH * (weights[TREES] - prior[TREES])
    by_b += PRIOR_STRENGTH * (weights[RIDGE] - prior[RIDGE])
    aa, bb = aa + PRIOR_STRENGTH, bb + PRIOR_STRENGTH
    da, db = (ab * by_b - bb * by_a) / (aa * bb - ab * ab), (ab * by_a - aa * by_b) / (aa * bb - ab * ab)
    if not both or weights[RIDGE] + db < 0:
        db = -weights[RIDGE]
        da = -(by_a + ab * db) / aa
    elif weights[TREES] + da < LEAST_WEIGHT:
        da = LEAST_WEIGHT - weights[TREES]
        db = -(by_b + ab * da) / bb
    share = min(1.0, LONGEST_STEP / (abs(da) + abs(db) + 1e-12))
    weights[TREES] = max(LEAST_WEIGHT, weights[TREES] + share * da)
    weights[RIDGE] = max(0.0, weights[RIDGE] + share * db)


@kernel
def loss_where_heard(blend: Blend, both: int) -> float:
    return _measure(blend, both, both | 1)[0]
