"""Steering the intervals' widths by their hits and misses (Gibbs, Candès).

Steering makes the width at any one moment noisy, which shows as soon as labels stop. So it rests on data that does not
change, until the intervals miss more often or less often than chance explains.
"""

import math

import numpy as np

from .jit import inline
from .regression_layout import LEVELS, NumberFit

STEERING, MOST_STEERED = 0.03, 1.5
HALVING_DELAY = 40  # samples by which a label is late when it steers half as much. More would overshoot.
WATCHED, ALARM = 128, 40  # samples over which the surplus of misses fades, and how much of it chance does not explain
RESTLESS, CALMING = 512, 64  # samples for which steering then goes on, and over which it fades afterwards
NO_REACH = -1.0


@inline
def fill_reaches(fit: NumberFit, spread: float, reaches: np.ndarray) -> None:
    """How far each level's interval reaches below a value and above it, in turn, or NO_REACH if there is none yet."""
    n = fit.recent[0].n_scores
    for k in range(len(LEVELS)):
        rank, factor = math.ceil((n + 1) * LEVELS[k]), math.exp(fit.steer[k])
        for side in range(2):
            reaches[2 * k + side] = spread * factor * fit.scores[side, rank - 1] if rank <= n else NO_REACH


@inline
def holds(reaches: np.ndarray, k: int, error: float) -> bool:
    return bool(reaches[2 * k] == NO_REACH or -reaches[2 * k] <= error <= reaches[2 * k + 1])


@inline
def _move(fit: NumberFit, k: int, step: float) -> None:
    fit.steer[k] = max(-MOST_STEERED, min(MOST_STEERED, fit.steer[k] + step))


@inline
def steer(fit: NumberFit, reaches: np.ndarray, error: float, delay: float) -> None:
    """By the intervals that were given for a sample, so many samples ago."""
    recent = fit.recent[0]
    recent.restless = max(0, recent.restless - 1)
    gain = STEERING / (1 + delay / HALVING_DELAY)
    for k in range(len(LEVELS)):
        if reaches[2 * k] != NO_REACH:
            surplus = (LEVELS[k] - holds(reaches, k, error)) / math.sqrt(LEVELS[k] * (1 - LEVELS[k]))
            recent.surplus[k] += surplus - recent.surplus[k] / WATCHED
            _move(fit, k, gain * surplus if recent.restless else -fit.steer[k] / CALMING)
    for surplus in recent.surplus:
        if abs(surplus) > ALARM:
            for k in range(0 if recent.restless else len(LEVELS)):  # Make up for the misses that it took to be sure.
                _move(fit, k, gain * max(0.0, recent.surplus[k]))
            recent.restless = RESTLESS
