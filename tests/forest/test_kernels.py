"""The kernels against slow, obvious Python."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parts import blobs
from scipy import stats

from liveforest.data.cells.values import TEXT_FLOOR, text_code
from liveforest.forest.analysis.diagnostics import margins
from liveforest.forest.analysis.triplets import TripletSampler, find_neighbourhoods
from liveforest.forest.classes import ClassForest
from liveforest.forest.kernels.draws import bag_draws
from liveforest.forest.kernels.layout import NONE
from liveforest.forest_options import ForestOptions


def grown(x, y, **options):
    forest = ClassForest.blank(ForestOptions(**options), x.shape[1], y.max() + 1)
    forest.learn(x, y, np.ones(len(y)))
    return forest


def draws_of(forest, numbers):
    draws = np.empty((len(numbers), forest.options.n_trees), np.uint8)
    bag_draws(forest.rules, forest.trees.state, numbers, draws)
    return draws


def slow_leaf(forest, t, row):
    node = forest.trees.state["root"][t]
    while node >= 0:
        split = forest.trees.splits[t, node]
        value = sum(float(w) * row[f] for w, f in zip(split["weight"], split["feature"], strict=True))
        node = split["child"][
            int(value == split["threshold"] if split["threshold"] >= TEXT_FLOOR else value > split["threshold"])
        ]
    return ~node


def leaves_of(forest, t):
    nodes, leaves = [forest.trees.state["root"][t]], []
    while nodes:
        node = nodes.pop()
        leaves += [~node] * int(node < 0)
        nodes += list(forest.trees.splits[t, node]["child"]) if node >= 0 else []
    return leaves


def members_of(forest, t, leaf):
    slot, members = forest.trees.leaves[t, leaf]["newest"], []
    while slot != NONE:
        members.append(int(slot))
        slot = forest.trees.older[t, slot]
    return members


def tallies_of(forest, t, leaf):
    cell, tallies = forest.trees.leaves[t, leaf], {}
    while cell["label"] != NONE:
        tallies[int(cell["label"])] = float(cell["weight"])
        if cell["next"] == NONE:
            break
        cell = forest.trees.tallies[t, cell["next"]]
    return tallies


def messy(n, seed):
    x, y = blobs(n, 5, 4, seed, noise=2)
    rng = np.random.default_rng(seed)
    x[:, 3] = [text_code(f"colour {c}") for c in (y + rng.integers(2, size=n)) % 4]
    x[:, 4] = np.arange(n)
    x[rng.random(x.shape) < 0.1] = np.nan
    return x, y


@given(seed=st.integers(0, 1000), n=st.integers(1, 300), preset=st.sampled_from(["default", "saffari"]))
def test_leaves_hold_and_count_exactly_their_in_bag_samples(seed, n, preset):
    x, y = messy(n, seed)
    forest = grown(x, y, n_trees=2, seed=seed, preset=preset, tests="mixed", min_samples=4, discard_rate=0)
    forgotten = set(range(0, n, 7))
    for number in forgotten:
        forest.forget([number])
    draws, leaves = draws_of(forest, np.arange(n)), forest.apply(x)
    for t in range(2):
        assert leaves[:, t].tolist() == [slow_leaf(forest, t, row) for row in x]
        for leaf in leaves_of(forest, t):
            expected = [i for i in reversed(range(n)) if leaves[i, t] == leaf and draws[i, t] and i not in forgotten]
            assert members_of(forest, t, leaf) == expected
            assert tallies_of(forest, t, leaf) == Counter(np.repeat(y[expected], draws[expected, t]).tolist())


@pytest.mark.parametrize("rising", [False, True])
def test_leaves_stay_true_through_evictions_and_rebalancing(rising):
    x, y = messy(12_000, 1)
    if rising:
        x, y = np.arange(12_000.0)[:, None], np.arange(12_000) // 30 % 2
    forest = grown(x, y, n_trees=10, memory_mb=1, discard_rate=0)
    slots, samples = forest.memory.slots(), forest.memory.samples
    assert len(slots) < len(x) / 3
    leaves, draws = forest.apply(samples.x[slots]), draws_of(forest, samples.number[slots])
    for t in range(10):
        assert len(set(leaves_of(forest, t))) == forest.trees.state["n_splits"][t] + 1
        for leaf in leaves_of(forest, t):
            assert members_of(forest, t, leaf) == slots[(leaves[:, t] == leaf) & (draws[:, t] > 0)][::-1].tolist()


def test_a_large_tree_is_regrown_in_stages_even_where_no_more_samples_go():
    x, y = blobs(40_000, noise=1)
    y[12_000:], x[12_000:] = 3, x[12_000:] + 100
    forest, n_unfinished = grown(x[:100], y[:100], n_trees=1, discard_rate=0, ridge=False), 0
    forest.declare([forest.n_classes])
    for start in range(100, len(x), 50):
        forest.learn(x[start : start + 50], y[start : start + 50].astype(np.int32), np.ones(50))
        n_unfinished += forest.trees.state["unfinished"][0]
        if not forest.trees.state["unfinished"][0] and start > 12_000:
            assert (forest.estimate(x[:500]).argmax(axis=1) == y[:500]).mean() > 0.98
    assert 0 < n_unfinished < 40


def test_published_prediction_is_the_mean_of_the_leaves_distributions():
    x, y = messy(400, 2)
    forest = grown(x, y, n_trees=7, preset="saffari", min_samples=40)
    for row, probabilities in zip(x[:30], forest.estimate(x[:30]), strict=True):
        tallies = [tallies_of(forest, t, slow_leaf(forest, t, row)) for t in range(7)]
        expected = [np.mean([each.get(c, 0) / sum(each.values()) for each in tallies]) for c in range(4)]
        assert probabilities == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("rate", [0.5, 1, 3, 10])
def test_bagging_draws_are_poisson_and_independent_between_trees(rate):
    draws = draws_of(ClassForest(ForestOptions(n_trees=2, poisson_rate=rate)), np.arange(100_000))
    shares = np.bincount(draws[:, 0], minlength=30) / len(draws)
    assert shares == pytest.approx(stats.poisson.pmf(np.arange(len(shares)), rate), abs=0.005)
    assert abs(np.corrcoef(draws.T)[0, 1]) < 0.02


def test_out_of_bag_error_counts_only_the_samples_that_a_tree_drew_zero_for():
    x, y = blobs(300, noise=2)
    forest = grown(x[:3], np.arange(3), n_trees=4, preset="saffari", min_samples=10)
    seen, wrong = forest.trees.state["oob_seen"].copy(), forest.trees.state["oob_wrong"].copy()
    for i in range(3, 300):
        out = draws_of(forest, np.array([i]))[0] == 0
        seen += out
        wrong += out & (forest.trees.leaves["label"][np.arange(4), forest.apply(x[i : i + 1])[0]] != y[i])
        forest.learn(x[i : i + 1], y[i : i + 1], np.ones(1))
    assert forest.trees.state["oob_seen"].tolist() == seen.tolist()
    assert forest.trees.state["oob_wrong"].tolist() == wrong.tolist()
    assert wrong.min() > 0


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_a_leaf_splits_only_past_alpha_samples_and_beta_gain(criterion):
    y = np.arange(400) % 4
    x = (y % 2.0)[:, None]  # The only test halves four classes: a gain of 1/4 in Gini, and of 1 bit.
    gain = {"gini": 0.25, "entropy": 1}[criterion]

    def n_splits(**options):
        forest = grown(x, y, n_trees=5, preset="saffari", criterion=criterion, tests="mixed", **options)
        return forest.trees.state["n_splits"].tolist()

    assert n_splits(min_samples=300, min_gain=0.9 * gain) == [1] * 5
    assert n_splits(min_samples=300, min_gain=1.1 * gain) == [0] * 5
    assert n_splits(min_samples=500, min_gain=0.9 * gain) == [0] * 5


@pytest.mark.parametrize("negatives", ["strengthened", "generalized"])
def test_triplets_follow_the_published_pmfs(negatives):
    x, y = blobs(60, noise=3)
    forest = grown(x, y, n_trees=8, preset="saffari", tests="mixed", min_samples=20, min_gain=0)
    leaves = forest.apply(x)
    sampler = TripletSampler(find_neighbourhoods(forest, x, min_size=1), y, negatives)
    for a in (0, 17, 41):
        together = (leaves == leaves[a]).sum(axis=1)
        positive = (8 - together) * (y == y[a])
        negative = together * (y != y[a] if negatives == "strengthened" else np.arange(60) != a)
        triplets = sampler.draw(np.full(40_000, a), np.random.default_rng(a))
        for drawn, pmf in ((triplets[:, 1], positive), (triplets[:, 2], negative)):
            assert np.bincount(drawn, minlength=60) / 40_000 == pytest.approx(pmf / pmf.sum(), abs=0.008)
            assert pmf[drawn].all()


@pytest.mark.parametrize("negatives", ["strengthened", "generalized", "uniform"])
def test_triplets_within_a_batch_keep_the_proportions_of_the_pmfs(negatives):
    x, y = blobs(90, noise=3)
    forest = grown(x, y, n_trees=8, preset="saffari", tests="mixed", min_samples=30, min_gain=0)
    batch = np.random.default_rng(0).permutation(90)[:30]
    sampler = TripletSampler(find_neighbourhoods(forest, x, 1).within(batch), y[batch], negatives)
    leaves, y, others = forest.apply(x[batch]), y[batch], np.arange(30) != 3
    together = (leaves == leaves[3]).sum(axis=1)
    positive, negative = {
        "strengthened": ((8 - together) * (y == y[3]), together * (y != y[3])),
        "generalized": ((8 - together) * (y == y[3]), together * others),
        "uniform": (others & (y == y[3]), y != y[3]),
    }[negatives]
    triplets = sampler.draw(np.full(40_000, 3), np.random.default_rng(0))
    for drawn, pmf in ((triplets[:, 1], positive), (triplets[:, 2], negative)):
        assert np.bincount(drawn, minlength=30) / 40_000 == pytest.approx(pmf / pmf.sum(), abs=0.008)


def test_pure_leaves_give_no_strengthened_negatives_until_widened():
    y = np.arange(40) % 2
    x = y[:, None] + np.random.default_rng(0).normal(size=(40, 3)) * 0.4
    forest, rng = grown(x, y, n_trees=3, min_samples=0, poisson_rate=10), np.random.default_rng(0)
    assert len(TripletSampler(find_neighbourhoods(forest, x, 1), y, "strengthened").draw(np.arange(40), rng)) == 0
    assert len(TripletSampler(find_neighbourhoods(forest, x, 8), y, "strengthened").draw(np.arange(40), rng)) > 0


def test_strength_and_correlation_follow_breimans_definitions():
    rng = np.random.default_rng(0)
    labels, easy = rng.integers(2, size=3000), rng.uniform(0.5, 1, size=(3000, 1))
    right = rng.random((3000, 30)) < easy
    found = margins(np.where(right, labels[:, None], 1 - labels[:, None]), labels, 2)
    raw = 2.0 * right - 1
    correlation = np.corrcoef(raw.T)[~np.eye(30, dtype=bool)].mean()
    assert found.strength == pytest.approx(raw.mean())
    assert found.correlation == pytest.approx(correlation, abs=0.002)
    assert math.isclose(found.error_bound, found.correlation * (1 - raw.mean() ** 2) / raw.mean() ** 2)
