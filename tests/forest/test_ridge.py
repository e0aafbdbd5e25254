"""The ridge and the blend: few labels, new classes, forgetting, calibration, and what they may cost."""

import numpy as np
import pytest
from parts import blobs
from sklearn.linear_model import LogisticRegression

from liveforest.forest import OnlineForestClassifier
from liveforest.forest.classes import ClassForest
from liveforest.forest_options import ForestOptions

WIDE = {"n_features": 300, "n_classes": 8, "noise": 6}


def forest_in(forest):
    return forest._forest


def first_of_each(y, n):
    return np.sort(np.concatenate([np.flatnonzero(y == c)[:n] for c in np.unique(y)]))


def calibration_error(forest, x, y):
    p = forest.predict_proba(x)
    gaps = p.max(axis=1) - (forest.classes_[p.argmax(axis=1)] == y)
    return np.abs(np.bincount((p.max(axis=1) * 9.99).astype(int), gaps)).sum() / len(y)


@pytest.mark.parametrize("per_class", [2, 5, 25])
def test_few_labels_on_wide_rows_do_as_well_as_a_linear_model(per_class):
    (x, y), test = blobs(600, **WIDE), blobs(2000, seed=1, **WIDE)
    rows = first_of_each(y, per_class)
    ours = OnlineForestClassifier(30).fit(x[rows], y[rows]).score(*test)
    assert ours > LogisticRegression().fit(x[rows], y[rows]).score(*test) - 0.04
    assert ours > OnlineForestClassifier(30, ridge=False).fit(x[rows], y[rows]).score(*test) + 0.1


def test_a_class_of_five_counts_beside_classes_of_a_hundred():
    options = WIDE | {"noise": 4}
    (x, y), (test_x, test_y) = blobs(800, **options), blobs(2000, seed=1, **options)
    forest = OnlineForestClassifier(30).fit(x[y < 7], y[y < 7])
    before = forest.score(test_x[test_y < 7], test_y[test_y < 7])
    forest.partial_fit(x[y == 7][:5], y[y == 7][:5])
    assert forest.score(test_x[test_y == 7], test_y[test_y == 7]) > 0.6
    assert forest.score(test_x[test_y < 7], test_y[test_y < 7]) > before - 0.02


def test_the_ridge_is_the_closed_form_on_what_it_remembers():
    x, y = blobs(200, **WIDE)
    grown = forest_in(OnlineForestClassifier(5).fit(x, y))
    for number in (3, 199, 70):
        grown.forget([number])
    ridge, n = grown.ridge.solution, grown.ridge.size
    assert sorted(grown.ridge.members) == sorted(set(range(200)) - {3, 199, 70})
    points = ridge.points[:n].astype(float)
    kernel = np.exp(-ridge.state["gamma"] * np.square(points[:, None] - points).sum(axis=2))
    solved = np.linalg.solve(kernel + ridge.state["ridge"] * np.eye(n), np.eye(8)[ridge.label[:n]])
    assert np.allclose(ridge.alpha[:, :n].T, solved, atol=1e-3)


@pytest.mark.parametrize("options", [WIDE, {"n_features": 6, "n_classes": 4, "noise": 1.5}])
def test_a_wrong_batch_that_is_forgotten_leaves_no_trace(options):
    (x, y), test = blobs(400, **options), blobs(4000, seed=1, **options)
    forest = OnlineForestClassifier().fit(x[:300], y[:300])
    before, wrong = forest.score(*test), blobs(600, seed=2, **options)
    forest.partial_fit(wrong[0][wrong[1] == 0][:40], np.ones(40, int))
    assert forest.score(*test) < before - 0.01
    forest_in(forest).forget(range(300, 340))
    assert forest.score(*test) > before - 0.005


@pytest.mark.parametrize("options", [WIDE, {"n_features": 6, "n_classes": 4, "noise": 1.5}])
def test_an_estimator_is_calibrated(options):
    forest = OnlineForestClassifier().fit(*blobs(200, **options))
    assert calibration_error(forest, *blobs(4000, seed=1, **options)) < 0.05


def test_batches_make_no_difference():
    x, y = blobs(700, 70, 4, noise=4)
    whole, parts = OnlineForestClassifier(5).partial_fit(x, y), OnlineForestClassifier(5)
    for rows in np.split(np.arange(700), [1, 2, 50, 51, 333]):
        parts.partial_fit(x[rows], y[rows])
    assert forest_in(whole).ridge.size
    assert np.array_equal(whole.predict_proba(x), parts.predict_proba(x))


def test_it_rests_where_it_adds_nothing():
    x = np.random.default_rng(0).random((3000, 8))
    forest = OnlineForestClassifier(20).fit(x, (x[:, 0] * 6).astype(int) % 2)
    assert forest_in(forest).ridge.size == 0


def test_it_never_rests_beside_an_encoder():
    x = np.random.default_rng(0).random((3000, 8))
    beside, alone = (ClassForest.blank(ForestOptions(n_trees=20), 8, 2, spans) for spans in (((0, 2),), ()))
    for forest in (beside, alone):
        forest.learn(x, (x[:, 0] * 6).astype(int) % 2, np.ones(len(x)))
    assert beside.ridge.size > alone.ridge.size == 0


def test_it_follows_a_change_of_meaning():
    options = WIDE | {"noise": 4}
    (x, y), (test_x, test_y) = blobs(700, **options), blobs(1000, seed=1, **options)
    forest = OnlineForestClassifier(20).fit(x[:500], y[:500]).partial_fit(x[500:], (y[500:] + 1) % 8)
    assert forest.score(test_x, (test_y + 1) % 8) > 0.9


def test_wide_rows_sorted_by_class_lose_little():
    options = WIDE | {"n_features": 100}
    (x, y), test = blobs(2000, **options), blobs(2000, seed=1, **options)
    shuffled, order = OnlineForestClassifier(20).fit(x, y).score(*test), np.argsort(y, kind="stable")
    assert OnlineForestClassifier(20).partial_fit(x[order], y[order]).score(*test) > shuffled - 0.04


def test_it_lives_inside_the_memory_limit():
    forest = OnlineForestClassifier(10, memory_mb=4).fit(*blobs(3000, **WIDE))
    assert forest_in(forest).ridge.size
    assert forest.diagnostics().memory_mb <= 4


@pytest.mark.parametrize("options", [{"preset": "saffari"}, {"ridge": False}])
def test_it_can_be_left_out(options):
    assert forest_in(OnlineForestClassifier(5, **options).fit(*blobs(50))).ridge is None


def test_two_labels_make_it_far_from_sure():
    forest = OnlineForestClassifier().fit([[150, 0], [130, 1]], ["apple", "orange"])
    assert 0.55 < forest.predict_proba([[128, 1]])[0, 1] < 0.8


def test_it_allows_for_classes_that_have_yet_to_come():
    options = {"n_features": 100, "n_classes": 100, "noise": 3}
    forest, (x, y) = OnlineForestClassifier(30).fit(*blobs(100, **options)), blobs(3000, seed=1, **options)
    assert len(forest.classes_) < 70
    assert calibration_error(forest, x, y) < 0.1
    assert np.sum((forest.predict_proba(x).max(axis=1) > 0.99) & (forest.predict(x) != y)) < 3
