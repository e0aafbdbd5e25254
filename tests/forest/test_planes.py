"""Split S and balanced splits. Trees keep the default width of test, since another would compile anew."""

import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parts import blobs
from sklearn.svm import LinearSVC

from liveforest.forest import OnlineForestClassifier
from liveforest.forest.kernels import planes
from liveforest.forest.kernels.layout import solver_dtype

SVM = {"tests": "svm", "svm_features": 2}


@numba.njit
def middle(values):
    return planes._middle(values)


@numba.njit
def solve(solvers, n, rng):
    return planes._solve(solvers[0], n, rng)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=30))
def test_the_middle_parts_values_as_evenly_as_any_threshold(values):
    values = np.array(values, float)
    threshold = middle(values.copy())
    unevenness = [abs(2 * (values > each).sum() - len(values)) for each in (threshold, *np.unique(values)[:-1])]
    assert np.isnan(threshold) if len(unevenness) == 1 else unevenness[0] == min(unevenness[1:])


def test_the_solver_comes_close_to_liblinear():
    x, y = blobs(96, 12, 2, noise=4)
    x -= x.mean(axis=0)
    solvers = np.zeros(1, solver_dtype(12))
    solvers["z"], solvers["side"] = x, 2 * y - 1
    bias, length = solve(solvers, 96, np.ones(1, np.uint64)), np.sqrt((x**2).sum(axis=1).mean())
    exact = LinearSVC(C=planes.COST).fit(x / length, y).decision_function(x / length)
    assert np.abs(x @ solvers["w"][0] + bias - exact).mean() < 0.15 * np.abs(exact).mean()


def test_svm_trees_follow_a_slanted_border_with_fewer_leaves():
    x = np.random.default_rng(0).normal(size=(1500, 2)) * [1, 1000]
    y = x[:, 0] > x[:, 1] / 1000
    svm, usual = (OnlineForestClassifier(4, **options).partial_fit(x[:1000], y[:1000]) for options in (SVM, {}))
    assert svm.score(x[1000:], y[1000:]) > 0.97
    assert svm.diagnostics().n_leaves.mean() < 0.75 * usual.diagnostics().n_leaves.mean()


@pytest.mark.parametrize("options", [{}, SVM])
def test_balanced_splits_halve_the_samples_where_the_classes_do_not(options):
    x = np.random.default_rng(0).normal(size=(1000, 2))
    y = x[:, 0] > 1.3

    def shares(balanced):
        forest = OnlineForestClassifier(4, balanced_splits=balanced, **options).partial_fit(x, y)
        assert forest.score(x, y) > 0.97
        trees = forest._forest.trees
        roots = trees.splits[np.arange(4), trees.state["root"]]
        return ((x[:, roots["feature"]] * roots["weight"]).sum(axis=2) > roots["threshold"]).mean(axis=0)

    assert np.abs(shares(True) - 0.5).max() < 0.15 < np.abs(shares(False) - 0.5).mean()


@pytest.mark.parametrize("balanced", [False, True])
def test_svm_trees_take_categories_gaps_and_a_new_class(balanced):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "kind": rng.choice(list("abc"), 600),
            "noise": rng.normal(size=600),
            "gaps": rng.choice([1, 2, np.nan], 600),
            "same": 1e30,
        }
    )
    y = frame["kind"] + frame["gaps"].isna().astype(str)
    forest = OnlineForestClassifier(20, balanced_splits=balanced, **SVM)
    early = (frame["kind"] != "c") & (frame.index < 200)
    forest.partial_fit(frame[early], y[early]).partial_fit(frame[200:500], y[200:500])
    assert forest.score(frame[500:], y[500:]) > 0.95
