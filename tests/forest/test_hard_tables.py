"""Tables on which a forest easily goes wrong: many categories, uneven weights, runs and deletions."""

import numpy as np
import pandas as pd
import pytest
from parts import blobs

from liveforest.forest import OnlineForestClassifier

OVERLAPPING = {"n_features": 8, "n_classes": 6, "noise": 1.3}


@pytest.fixture
def test_rows():
    return blobs(3000, seed=1, **OVERLAPPING)


@pytest.fixture
def forest():
    return OnlineForestClassifier(40).fit(*blobs(2000, **OVERLAPPING))


@pytest.mark.parametrize("ridge", [True, False])
def test_a_category_of_two_hundred_names_decides_the_label(ridge):
    rng = np.random.default_rng(0)
    label_of = rng.integers(4, size=200)

    def rows(n_each):
        names = rng.permutation(np.arange(200).repeat(n_each))
        return pd.DataFrame({"name": [f"n{n}" for n in names], "noise": rng.random(len(names))}), label_of[names]

    assert OnlineForestClassifier(ridge=ridge).fit(*rows(10)).score(*rows(2)) > 0.97


def test_wrong_rows_of_almost_no_weight_do_no_harm(forest, test_rows):
    before, (x, y) = forest.score(*test_rows), blobs(300, seed=2, **OVERLAPPING)
    forest.partial_fit(x, (y + 1) % 6, sample_weight=np.full(300, 1e-6))
    assert forest.score(*test_rows) > before - 0.01


def test_one_wrong_row_of_great_weight_spoils_nothing_far_from_it(forest, test_rows):
    before, (x, y) = forest.score(*test_rows), blobs(1, seed=2, **OVERLAPPING)
    forest.partial_fit(x, (y + 1) % 6, sample_weight=[1e6])
    assert forest.score(*test_rows) > before - 0.02


@pytest.mark.parametrize("length", [20, 60, 300])
def test_a_run_of_one_class_costs_the_others_little(forest, test_rows, length):
    others = [each[test_rows[1] != 2] for each in test_rows]
    before, (x, y) = forest.score(*others), blobs(3000, seed=2, **OVERLAPPING)
    forest.partial_fit(x[y == 2][:length], y[y == 2][:length])
    assert forest.score(*others) > before - 0.03


def test_balanced_weights_follow_deletions():
    y = np.r_[np.arange(400) % 2, np.zeros(1200, int)]
    y = np.random.default_rng(0).permutation(y)
    forest = OnlineForestClassifier(20, class_weight="balanced", ridge=False).fit(np.zeros((1600, 1)), y)
    forest._forest.forget(np.flatnonzero(y == 0)[200:].tolist())
    assert forest.predict_proba([[0]])[0, 0] == pytest.approx(0.5, abs=0.05)
