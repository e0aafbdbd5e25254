"""From options to a forest's rules, its first arrays, and what its memory limit allows."""

import math
from typing import Any

import numpy as np

from liveforest.errors import InvalidInput
from liveforest.forest_options import ForestOptions
from liveforest.records import Spans

from .kernels.layout import LEAF, NIMBLE, NONE, RULES, SPARE, TALLY, TREE_STATE, Trees, split_dtype
from .memory import row_width
from .ridge.arrays import MEMORY_SHARE, reserved_bytes

PRESETS: dict[str, dict[str, Any]] = {
    "default": {
        "min_samples": 5,
        "min_gain": 0,
        "poisson_rate": 3,
        "criterion": "gini",
        "tests": "mixed",
        "ridge": True,
    },
    "saffari": {
        "min_samples": 100,
        "min_gain": 0.1,
        "poisson_rate": 1,
        "criterion": "entropy",
        "tests": "feature",
        "ridge": False,
    },
}
HYPERPLANE_SHARE = {"feature": 0.0, "mixed": 0.25, "hyperplane": 1.0, "svm": 1.0}
N_SVM_TESTS = 3
SAMPLES_PER_LEAF = 3  # The memory limit pays for one leaf per tree for this many samples.
TREE_BYTES = 184  # about what a tree's state takes. A stored forest must keep its capacity, so this never grows.
NUMERIC_MIN_SAMPLES = 24  # A leaf's mean needs several.
MIN_CAPACITY = 64


def _option(options: ForestOptions, name: str) -> Any:
    given = getattr(options, name)
    return PRESETS[options.preset][name] if given is None else given


def has_ridge(options: ForestOptions) -> bool:
    return bool(_option(options, "ridge"))


def _split_dtype(options: ForestOptions) -> np.dtype:
    widths = {"feature": 1, "svm": options.svm_features}
    return split_dtype(widths.get(_option(options, "tests"), options.hyperplane_features))


def make_rules(
    options: ForestOptions, n_features: int, spans: Spans = (), n_targets: int = 0, target_width: int = 0
) -> np.ndarray:
    rules = np.zeros(1, RULES)
    rate = _option(options, "poisson_rate")
    odds = np.cumprod([1.0] + [rate / k for k in range(1, RULES["bag_cdf"].shape[0])])
    rules["bag_cdf"] = np.cumsum(odds) / np.cumsum(odds)[-1]
    rules["key"] = options.seed
    rules["usual_weight"] = 1
    rules["n_features"], rules["n_targets"] = n_features, n_targets
    widths = [(start, min(end, n_features) - start) for start, end in spans if start < n_features]
    rules["spans"][0, : len(widths)] = np.reshape(widths, (-1, 2))
    rules["n_spans"], rules["n_plain"] = len(widths), n_features - sum(width for _, width in widths)
    rules["svm"] = svm = options.tests == "svm"
    rules["balanced"] = options.balanced_splits
    rules["n_tests"] = options.n_tests or (N_SVM_TESTS if svm else round(math.sqrt(n_features)) + 2)
    rules["hyperplane_share"] = HYPERPLANE_SHARE[_option(options, "tests")]
    rules["min_gain"] = _option(options, "min_gain")
    rules["entropy"] = _option(options, "criterion") == "entropy"
    rules["adaptive"] = options.preset == "default"
    rules["watch"] = options.preset == "default" and options.discard_rate is None
    rules["capacity"] = capacity = memory_capacity(options, n_features, target_width)
    rules["max_room"] = capacity // SAMPLES_PER_LEAF
    return rules


def memory_capacity(options: ForestOptions, n_features: int, target_width: int = 0) -> int:
    """How many samples fit in the memory limit, each with its share of every tree. Refuses a limit too small."""
    row = 8 * row_width(n_features)
    leaf = _split_dtype(options).itemsize + LEAF.itemsize + TALLY.itemsize
    per_sample = row + 8 * target_width + 16 + options.n_trees * (4 + leaf / SAMPLES_PER_LEAF)
    fixed = options.n_trees * (row + TREE_BYTES)
    reserved = reserved_bytes(options.memory_mb) if has_ridge(options) else 0
    capacity = int((options.memory_mb * 1e6 - reserved - fixed) / per_sample)
    if capacity < MIN_CAPACITY:
        needed = math.ceil((fixed + MIN_CAPACITY * per_sample) / 1e6 / (1 - MEMORY_SHARE * bool(reserved)))
        raise InvalidInput(
            f"memory_mb is {options.memory_mb:g}, too little for {options.n_trees} trees on {n_features} "
            f"features. Give at least {needed}."
        )
    return capacity


def plant(options: ForestOptions, rules: np.ndarray) -> Trees:
    """Trees of one empty leaf each."""
    n, room = options.n_trees, min(2 * SPARE, int(rules["max_room"][0]))
    state = np.zeros(n, TREE_STATE)
    state["key"] = np.random.SeedSequence(options.seed).generate_state(n, np.uint64)
    state["root"] = ~0
    state["room"] = room
    state["free_split"] = state["free_tally"] = NONE
    state["min_samples"] = _option(options, "min_samples")
    if rules["n_targets"][0] and options.min_samples is None and options.preset == "default":
        state["min_samples"] = NUMERIC_MIN_SAMPLES
    # Levels differ, so that doubtful evidence costs a few trees and only clear evidence all of them.
    spread = state["key"] % np.uint64(1024) / 1024
    state["alarm_level"] = 10 + 10 * spread
    if rules["watch"][0]:
        # One tree in five is coarse and quickly discarded: better on noisy labels and slight drift.
        nimble = slice(4, None, 5)
        state["voice"][nimble] = NIMBLE
        state["alarm_level"][nimble] = 3 + 3 * spread[nimble]
        state["min_samples"][nimble] += 40
    leaves = np.zeros((n, room), LEAF)
    for field in ("newest", "label", "next"):
        leaves[field][:, 0] = NONE
    splits, tallies = np.zeros((n, room), _split_dtype(options)), np.zeros((n, room), TALLY)
    return Trees(state, splits, leaves, tallies, np.zeros((n, 0), np.int32), np.zeros((n, row_width(0))))
