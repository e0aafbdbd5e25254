"""Predicting a number: accuracy, intervals, and the promises that the classifier makes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from parts import friedman
from sklearn.linear_model import LinearRegression

from liveforest.errors import DamagedFile, InvalidInput
from liveforest.forest import OnlineForestClassifier, OnlineForestRegressor, OnlineRegressionForest

LEVELS = (0.5, 0.8, 0.9, 0.95)


def rmse(a, b):
    return float(np.sqrt(np.mean(np.square(a - b))))


def small(**options):
    return OnlineForestRegressor(20, **options)


def covered(forest, x, y):
    """Whether each level's interval held each target, just before it was learnt."""
    held = np.empty((len(y), len(LEVELS)), bool)
    for i in range(len(y)):
        ends = np.array([forest.predict_interval(x[i : i + 1], level)[0] for level in LEVELS])
        assert (np.diff(ends, axis=0) * [-1, 1] >= 0).all(), "the intervals do not nest"
        held[i] = (ends[:, 0] <= y[i]) & (y[i] <= ends[:, 1])
        forest.partial_fit(x[i : i + 1], y[i : i + 1])
    return held.mean(axis=0)


def test_it_beats_a_linear_model_on_curves_and_matches_it_on_a_line():
    (x, y), (new, truth) = friedman(2000), friedman(500, seed=1)
    assert rmse(small().fit(x, y).predict(new), truth) < 0.7 * rmse(LinearRegression().fit(x, y).predict(new), truth)
    assert rmse(small().fit(x, x @ np.arange(6)).predict(new * 1.1), new * 1.1 @ np.arange(6)) < 0.1


@pytest.mark.parametrize(("factor", "shift"), [(1e-6, 0), (1e5, 0), (1, 1e9)])
def test_nothing_needs_scaling(factor, shift):
    x, y = friedman(800)
    errors = rmse(
        (small().test_then_train(x * [1e6, 1, 1e-6, 1, 1, 1], y * factor + shift) - shift)[200:] / factor, y[200:]
    )
    assert errors == pytest.approx(rmse(small().test_then_train(x, y)[200:], y[200:]), rel=0.08)


def test_batches_threads_and_a_saved_file_change_nothing(tmp_path):
    x, y = friedman(1500)
    x[::7, 2] = np.nan
    whole = small(memory_mb=1)
    expected = whole.test_then_train(x, y)
    assert whole.diagnostics().n_remembered < len(y)
    assert whole.diagnostics().memory_mb <= 1
    forest, found = small(memory_mb=1, n_jobs=2), []
    for rows in np.split(np.arange(len(y)), [1, 2, 9, 300, 301, 1111]):
        found.append(forest.test_then_train(x[rows], y[rows]))
        forest.save(tmp_path / "file")
        forest = pickle.loads(pickle.dumps(OnlineForestRegressor.load(tmp_path / "file")))
    assert np.array_equal(np.concatenate(found), expected)
    assert np.array_equal(forest.predict_interval(x[:50]), whole.predict_interval(x[:50]))
    with pytest.raises(DamagedFile, match="regression"):
        OnlineForestClassifier.load(tmp_path / "file")


def test_river_and_scikit_learn_give_the_same_and_predict_as_they_test():
    x, y = friedman(150)
    forest, found = OnlineRegressionForest(20), []
    for row, target in zip(x.tolist(), y.tolist(), strict=True):
        found.append(forest.predict_one(dict(enumerate(row))))
        forest.learn_one(dict(enumerate(row)), target)
    assert np.array_equal(found, small().test_then_train(x, y))


def test_intervals_cover_also_after_a_drift_and_the_error_falls_again():
    (x, y), (new, later) = friedman(2100), friedman(900, seed=1, noise=2)
    forest = small().partial_fit(x[:1500], y[:1500])
    assert covered(forest, x[1500:], y[1500:]) == pytest.approx(LEVELS, abs=0.03)
    new = new[:, ::-1].copy()
    forest.partial_fit(new[:200], later[:200])
    assert covered(forest, new[200:800], later[200:800]) == pytest.approx(LEVELS, abs=0.03)
    assert rmse(forest.predict(new[800:]), later[800:]) < 3.2
    assert forest.diagnostics().discards.mean() > 0.5


def test_intervals_are_wider_where_the_noise_is():
    x, y = friedman(2500, noise=lambda x: 0.5 + 5 * (x[:, 5] > 0.5))
    widths = np.diff(small().fit(x, y).predict_interval(new := friedman(400, seed=1)[0]))[:, 0]
    assert widths[new[:, 5] > 0.6].mean() > 2 * widths[new[:, 5] < 0.4].mean()


def test_an_interval_is_infinite_until_its_coverage_can_be_promised():
    x, y = friedman(12)
    forest = small().partial_fit(x, y)
    assert np.isfinite(forest.predict_interval(x, 0.9)).all()
    assert forest.predict_interval(x[:1], 0.95).tolist() == [[-np.inf, np.inf]]
    with pytest.raises(InvalidInput, match="coverage"):
        forest.predict_interval(x, 90)


def test_the_recent_level_helps_in_a_series_and_a_sorted_table_does_not_fool_it():
    rng = np.random.default_rng(0)
    level = np.cumsum(rng.normal(size=1500))
    assert rmse(small().test_then_train(rng.random((1500, 3)), level)[300:], level[300:]) < 0.2 * level[300:].std()
    (x, y), (new, truth) = friedman(1500), friedman(300, seed=1)
    assert rmse(small().partial_fit(x[y.argsort()], np.sort(y)).predict(new), truth) < 0.6 * truth.std()


def test_a_forgotten_wild_value_leaves_no_trace_in_the_estimates():
    (x, y), (new, truth) = friedman(1000), friedman(300, seed=1)
    clean = rmse(small().partial_fit(x, y).predict(new), truth)
    y[900] = 1e12
    grown = (forest := small().partial_fit(x, y))._forest
    grown.forget([900])
    assert 1e12 not in grown.memory.samples.target
    assert rmse(forest.predict(new), truth) < 1.3 * clean
    assert np.median(np.diff(forest.predict_interval(new))) < 8 * clean


def test_categories_gaps_and_a_constant_target():
    frame = pd.DataFrame({"city": ["a", "b", "c", None] * 60, "size": [1, 2, np.nan] * 80})
    y = frame["city"].map({"a": 10, "b": 50, "c": -5}).fillna(0)
    assert small().fit(frame, y).predict(frame[:4]) == pytest.approx(y[:4], abs=0.5)
    assert small().fit(frame, [7] * 240).predict_interval(frame[:1])[0] == pytest.approx([7, 7])


@pytest.mark.parametrize("target", [np.nan, np.inf, "cheap", None])
def test_a_bad_target_is_refused_and_changes_nothing(target):
    forest = small().partial_fit([[1], [2]], [1, 2])
    with pytest.raises(ValueError, match=r"target|infinity|NaN"):
        forest.partial_fit([[3], [4]], np.array([3, target], object))
    assert forest.diagnostics().n_remembered == 2


def test_the_first_intervals_do_not_depend_on_the_targets_unit():
    x, y = friedman(12)
    tiny, huge = (small().partial_fit(x, y * unit).predict_interval(x, 0.9) / unit for unit in (1e-3, 1e5))
    assert tiny == pytest.approx(huge, rel=0.01, abs=0.1)
