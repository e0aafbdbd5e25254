"""Predicting a number from labels as they really come: mistyped, mostly zero, long-tailed, or all alike at first."""

import numpy as np
import pandas as pd
import pytest
from parts import friedman
from sklearn.ensemble import RandomForestRegressor

from liveforest.forest import OnlineForestRegressor

LEVELS = (0.5, 0.8, 0.9, 0.95)
SLIPS = {"times 10": lambda y: y * 10, "times 100": lambda y: y * 100, "no data": lambda y: -9_999_999}


def small():
    return OnlineForestRegressor(20)


def flats(n, seed=0):
    """So widely priced that a slipped decimal can lie within the range of the others."""
    rng = np.random.default_rng(seed)
    x = np.c_[rng.uniform(20, 200, n), rng.integers(1, 6, n), rng.random(n)]
    return x, 20_000 + x @ [3000, 10_000, 0] + rng.normal(0, 8000, n)


def claims(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((n, 3))
    return x, (rng.random(n) < 0.16 * x[:, 0]) * rng.lognormal(7, 1, n)


def prices(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 4))
    return x, rng.lognormal(4 + x @ [1.2, 0.7, 0, 0], 0.25)


def median_error(forest, x, y):
    return np.median(np.abs(forest.predict(x) - y))


def shares_held(forest, x, y):
    ends = np.array([forest.predict_interval(x, level) for level in LEVELS])
    return ((ends[..., 0] <= y) & (y <= ends[..., 1])).mean(axis=1)


@pytest.mark.parametrize("slip", SLIPS)
@pytest.mark.parametrize("rows", [[0], [7], [150], [-1], [-3, -2, -1], range(200, 207), range(17, 300, 50)], ids=str)
def test_wild_labels_hardly_move_the_other_rows(rows, slip):
    (x, y), new = flats(300), flats(300, seed=1)
    clean = median_error(small().partial_fit(x, y), *new)
    y[list(rows)] = SLIPS[slip](y[list(rows)])
    forest = small().partial_fit(x, y)
    assert median_error(forest, *new) < 1.25 * clean
    assert 0.8 < shares_held(forest, *new)[2] < 0.97


@pytest.mark.parametrize(("factor", "shift"), [(1, 100_000), (1, -1e9), (1.5, 0), (100, 0), (0.01, 0)])
def test_a_jump_is_followed_after_four_samples_and_nothing_learnt_is_lost(factor, shift):
    (x, y), (new, truth) = flats(404), flats(300, seed=1)
    y[400:] = y[400:] * factor + shift
    assert median_error(small().partial_fit(x, y), new, truth * factor + shift) < 12_000 * factor


def test_forgetting_the_samples_of_a_jump_takes_it_back():
    (x, y), new = flats(420), flats(300, seed=1)
    y[400:] *= 100
    forest = small().partial_fit(x, y)
    forest._forest.forget(range(400, 420))
    assert median_error(forest, *new) < 8000


def test_a_table_that_is_sorted_by_city_has_no_jump():
    x, y = friedman(312)
    frame = pd.DataFrame(x).assign(city=["old"] * 300 + ["dear"] * 12).rename(columns=str)
    assert median_error(small().partial_fit(frame, y + 500 * (frame["city"] == "dear")), frame[:300], y[:300]) < 25


def test_a_rare_kind_with_huge_labels_is_learnt():
    x, y = friedman(1500)
    x[:, 5] = np.arange(1500) % 100 == 60
    new = friedman(20, seed=1)[0]
    new[:, 5] = 1
    assert np.median(small().partial_fit(x, y + 1000 * x[:, 5]).predict(new)) == pytest.approx(1014, rel=0.15)


def test_wild_labels_and_jumps_give_the_same_model_whatever_the_batches(tmp_path):
    x, y = flats(500)
    y[:3], y[[5, 90]], y[200:206], y[300:] = 1, 1e9, -1e7, y[300:] * 3
    whole, forest, found = small(), small(), []
    expected = whole.test_then_train(x, y)
    for rows in np.split(np.arange(500), [2, 4, 6, 91, 202, 204, 207, 303]):
        found.append(forest.test_then_train(x[rows], y[rows]))
        forest.save(tmp_path / "file")
        forest = OnlineForestRegressor.load(tmp_path / "file")
    assert np.array_equal(np.concatenate(found), expected)
    assert np.array_equal(forest.predict_interval(x), whole.predict_interval(x))


@pytest.mark.parametrize("seed", range(3))
def test_mostly_zeros_give_the_mean_and_nothing_below_zero(seed):
    (x, y), new = claims(3000, seed), claims(1000, seed=9)[0]
    forest = small().partial_fit(x, y)
    assert forest.predict(new).mean() == pytest.approx(y.mean(), rel=0.2)
    assert min(forest.predict(new).min(), forest.predict_interval(new, 0.99).min()) == 0


def test_a_target_may_be_negative_from_its_first_negative_label_on():
    x = np.random.default_rng(0).random((300, 1))
    forest = small().partial_fit(x, np.random.default_rng(1).poisson(5 * x[:, 0]))
    assert forest.predict_interval([[0.01]])[0, 0] == 0
    assert forest.partial_fit([[0.5]], [-1]).predict_interval([[0.01]])[0, 0] < 0


def test_intervals_are_lopsided_where_the_errors_are():
    rng = np.random.default_rng(0)
    x = rng.random((3000, 2))
    y = 100 + 10 * x[:, 0] + rng.exponential(3, 3000)
    forest = small().partial_fit(x[:1500], y[:1500])
    (low, high), values = forest.predict_interval(x[1500:]).T, forest.predict(x[1500:])
    assert np.median((high - values) / (values - low)) > 1.6
    assert [np.mean(y[1500:] < low), np.mean(y[1500:] > high)] == pytest.approx([0.05, 0.05], abs=0.025)


def test_cheap_items_of_a_long_tailed_price_do_as_well_as_under_an_offline_forest():
    (x, y), (new, truth) = prices(1000), prices(1000, seed=1)
    cheap = truth < np.quantile(truth, 0.25)
    ours, rival = (
        median_error(forest.fit(x, y), new[cheap], truth[cheap])
        for forest in (small(), RandomForestRegressor(30, random_state=0))
    )
    assert ours < rival


@pytest.mark.parametrize(("first", "n_equal", "value"), [(0, 3, 0), (0, 40, 2.5), (0, 300, 0), (100, 600, 0)])
def test_equal_labels_leave_the_intervals_a_sensible_width(first, n_equal, value):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 50, (first + n_equal + 150, 1))
    y = x[:, 0] / 10 + rng.normal(0, 0.5, len(x))
    y[first : first + n_equal] = value
    forest = small().partial_fit(x[:-120], y[:-120])
    for rows in np.split(np.arange(-120, 0), 4):
        assert 1 < np.diff(forest.predict_interval([[25]])).item() < 12
        forest.partial_fit(x[rows], y[rows])
    assert 1 < np.diff(forest.predict_interval([[25]])).item() < 3  # The noise alone takes 1.6.


@pytest.mark.parametrize("seed", range(4))
def test_intervals_stay_right_when_labels_stop(seed):
    held = shares_held(small().partial_fit(*friedman(2000, seed)), *friedman(4000, seed=9))
    assert held[2:] == pytest.approx(LEVELS[2:], abs=0.03)
    assert held[:2] == pytest.approx(LEVELS[:2], abs=0.045)  # Chance alone has a deviation of 0.015 here.
