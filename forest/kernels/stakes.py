"""How much a sample counts beside the others, whatever the scale of their weights.

The usual weight is the largest power of two that a twentieth of the samples reach. So neither a few very heavy
samples nor many very light ones move it.
"""

import math
from typing import Any

import numpy as np

from .jit import inline, kernel

MAX_STAKE = 8.0  # times the usual weight, beyond which a sample outweighs only those in its own leaves
LIGHT = 1 / 16  # times the usual weight, below which a sample is no part of a run and is not "the newest"
N_OCTAVES, LIGHTEST_OCTAVE = 64, -43


@inline
def stake_of(weight: float, rules: Any) -> float:
    return min(MAX_STAKE, weight / rules.usual_weight)


@kernel
def count_weights(octaves: np.ndarray, weights: np.ndarray, usual: float) -> tuple[int, float]:
    """Count weights into int64[N_OCTAVES], stopping before one that is not the first and would change the usual weight.

    Returns how many it has counted, and the usual weight with them.
    """
    n = 0
    for count in octaves:
        n += count
    for i in range(len(weights)):
        own = max(0, math.frexp(weights[i])[1] - 1 - LIGHTEST_OCTAVE) if weights[i] else 0
        octaves[own] += 1
        n += 1
        octave, n_above = N_OCTAVES, 0
        while n_above < min(n, max(2, n // 20)):
            octave -= 1
            n_above += octaves[octave]
        now = math.ldexp(1.0, octave + LIGHTEST_OCTAVE)
        if i > 0 and now != usual:
            octaves[own] -= 1
            return i, usual
        usual = now
    return len(weights), usual
