"""Counter-based random draws: each depends on the seed, the tree and the sample number alone."""

from typing import Any

import numpy as np

from .jit import inline, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inline
def mix(key: Any, counter: Any) -> Any:
    """Output number `counter` of the SplitMix64 sequence that starts at `key`."""
    z = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def unit(bits: Any) -> Any:
    return np.int64(bits >> np.uint64(11)) * 2.0**-53


@inline
def uniform(rng: np.ndarray) -> Any:
    rng[0] += _GOLDEN
    return unit(mix(rng[0], 0))


@inline
def below(rng: np.ndarray, n: int) -> Any:
    # One step of Knuth's linear congruential generator: its top bits are good, and this is the hottest draw.
    rng[0] = rng[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64((rng[0] >> np.uint64(32)) * np.uint64(n) >> np.uint64(32))


@inline
def draw_feature(rules: Any, rng: np.ndarray) -> Any:
    """First a part of the row, so that a few columns are not lost among an embedding's hundreds."""
    if not rules.n_spans:
        return below(rng, rules.n_features)
    part = below(rng, rules.n_spans + (rules.n_plain > 0))
    if part < rules.n_spans:
        return rules.spans[part, 0] + below(rng, rules.spans[part, 1])
    feature = below(rng, rules.n_plain)
    for part in range(rules.n_spans):
        feature += rules.spans[part, 1] * (feature >= rules.spans[part, 0])
    return feature


@inline
def poisson(rules: Any, key: Any, number: int) -> int:
    """How many times the tree with this key takes this sample."""
    u = unit(mix(key, number))
    k = 0
    for j in range(8):  # no early exit: its branch could not be predicted
        k += u >= rules.bag_cdf[j]
    while u >= rules.bag_cdf[k]:
        k += 1
    return k


@kernel
def bag_draws(rules: np.ndarray, state: np.ndarray, numbers: np.ndarray, out: np.ndarray) -> None:
    """Fill out[sample, tree] with the Poisson draws."""
    for i in range(len(numbers)):
        for t in range(len(state)):
            out[i, t] = poisson(rules[0], state[t].key, numbers[i])
