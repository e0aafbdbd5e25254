"""Making the blend's answer as sure as its samples allow. This never changes which class leads.

The blend's weights are fitted to classes that it knows, and at first to very few samples. So its logits are
multiplied by a power, and part of the answer is spread evenly over the classes. Both fade as samples come.
The constants were fitted to held-out training rows of 21 tasks, with tables, texts and images.
"""

import math

import numpy as np

from .blend import RIDGE, TREES
from .jit import step
from .layout import NONE

POWER, HEDGE = range(2)  # The second is the odds of the part that is spread, for an answer of one half.
FEW, MANY = 50, 500  # samples
UNSURE, PER_SINGLE = 20, 6  # The hedge, times the samples: always, and for each class that has only one.
SINGLES_PER_REPEAT = 3  # If far more classes came once than again, someone picked one example of each.
LEAST_DOUBT = 0.025  # of the hedge, which even the clearest answer keeps
USUAL_CLASSES, BY_CLASSES, LAG = 5, 0.25, 0.2


@step
def set_caution(caution: np.ndarray, weights: np.ndarray, prior: np.ndarray, counts: np.ndarray, n: int) -> None:
    """For a blend with these weights, on n samples. `counts` has the ridge's members of each class."""
    n_single = n_known = 0
    for count in counts:
        n_single, n_known = n_single + (count == 1), n_known + (count > 0)
    # The share of samples whose class came once is the chance that the next is of a new class (Good and Turing).
    n_single = min(n_single, SINGLES_PER_REPEAT * (1 + n - n_known))
    caution[HEDGE] = (UNSURE + PER_SINGLE * n_single) / max(1, n)
    # A few samples tell how the voices compare, but not how sure both may be. That depends on the classes.
    fitted = (weights[TREES] + weights[RIDGE]) / (prior[TREES] + prior[RIDGE])
    expected = math.pow(max(2, n_known) / USUAL_CLASSES, BY_CLASSES)
    # The weights also suit the answers that a younger forest gave, and it has improved since.
    caution[POWER] = math.pow(expected / fitted, FEW / (FEW + n)) * math.exp(LAG * MANY / (MANY + n))


@step
def blend_logits(
    weights: np.ndarray, caution: np.ndarray, logs: np.ndarray, class_weights: np.ndarray, out: np.ndarray
) -> int:
    """Write the answer, and return the class that leads before class weights, or NONE.

    `logs` is float64[2, classes], by TREES and RIDGE.
    """
    largest, leader, n_known = -math.inf, NONE, 0
    for c in range(len(out)):
        out[c] = caution[POWER] * (weights[TREES] * logs[TREES, c] + weights[RIDGE] * logs[RIDGE, c])
        n_known += class_weights[c] > 0
        if class_weights[c] and out[c] > largest:
            largest, leader = out[c], c
    total = top = 0.0
    for c in range(len(out)):
        out[c] = math.exp(min(0.0, out[c] - largest)) * class_weights[c]
        total, top = total + out[c], max(top, out[c])
    # A clear answer is less often of an unknown class than a doubtful one is.
    odds = caution[HEDGE] * (math.pow(total / top - 1, 1 / 3) + LEAST_DOUBT) if top else 0.0
    for c in range(len(out)):
        share = (out[c] / total + odds / n_known) / (1 + odds) if class_weights[c] else 0.0
        out[c] = share * (1 - c * 2.0**-48)  # A tie goes to the first.
    return leader
