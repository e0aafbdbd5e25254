"""What the forest promises on data as people have it, and where other online forests fail."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from parts import blobs
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError

from liveforest.errors import DamagedFile, InvalidInput
from liveforest.forest import OnlineForest, OnlineForestClassifier
from liveforest.forest.estimators.base import FILE_VERSION
from liveforest.packing import pack, unpack


def saved(forest, tmp_path):
    forest.save(tmp_path / "forest")
    return (tmp_path / "forest").read_bytes()


def drifting(n):
    x, y = blobs(n, 6, 4, noise=1.5)
    y[n // 2 :] = (y[n // 2 :] + 1) % 4
    return x, y


def test_predicting_before_learning_has_a_defined_answer():
    assert OnlineForest().predict_one({"a": 1}) is None
    assert OnlineForest().predict_proba_one({"a": 1}) == {}
    assert OnlineForest().predict_many(pd.DataFrame({"a": [1]})).tolist() == [None]
    with pytest.raises(NotFittedError, match="partial_fit"):
        OnlineForestClassifier().predict([[1]])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"memory_mb": 1},
        {"tests": "svm", "svm_features": 2, "balanced_splits": True},
        pytest.param({"preset": "saffari", "discard_rate": 0.01, "tests": "mixed"}, marks=pytest.mark.slow),
    ],
)
def test_batches_threads_and_restarts_change_nothing(options, tmp_path):
    x, y = drifting(3000)
    whole = OnlineForestClassifier(20, **options)
    predicted = whole.test_then_train(x, y)
    assert whole.diagnostics().discards.sum() > 0

    loop = OnlineForestClassifier(20, **options).partial_fit(x[:1], y[:1])
    for i in range(1, len(x)):
        assert loop.predict(x[i : i + 1])[0] == predicted[i]
        loop.partial_fit(x[i : i + 1], y[i : i + 1])
    assert saved(loop, tmp_path) == saved(whole, tmp_path)

    restarted = OnlineForestClassifier(20, n_jobs=2, **options)
    for rows in np.split(np.arange(len(x)), [1, 9, 700, 1501, 2222]):
        restarted.partial_fit(x[rows], y[rows]).save(tmp_path / "step")
        restarted = pickle.loads(pickle.dumps(OnlineForestClassifier.load(tmp_path / "step")))
    assert saved(restarted.set_params(n_jobs=1), tmp_path) == saved(whole, tmp_path)
    assert np.array_equal(restarted.predict_proba(x), whole.predict_proba(x))


def test_ctrl_c_in_a_batch_leaves_a_forest_that_saves_and_learns(tmp_path, monkeypatch):
    x, y = blobs(4000, noise=2)
    forest = OnlineForestClassifier(10).partial_fit(x[:10], y[:10])

    def interrupt_once(*arguments):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr("liveforest.forest.base.learn_slots", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        forest.partial_fit(x[10:3000], y[10:3000])
    forest.save(tmp_path / "forest")
    loaded = OnlineForestClassifier.load(tmp_path / "forest").partial_fit(x[3000:], y[3000:])
    assert loaded.diagnostics().n_remembered == 4000


def test_another_seed_gives_another_forest():
    x, y = blobs(200, noise=2)
    one, other = (OnlineForestClassifier(10, seed=seed).partial_fit(x, y).predict_proba(x) for seed in (0, 1))
    assert not np.array_equal(one, other)


def test_predicting_never_changes_the_model(tmp_path):
    x, y = blobs(200)
    forest = OnlineForest(10)
    forest.learn_many(pd.DataFrame(x), pd.Series(y))
    before = saved(forest, tmp_path)
    forest.predict_proba_one({0: 1.0, "unheard of": "text"})
    forest.predict_many(pd.DataFrame(x))
    forest.diagnostics()
    assert saved(forest, tmp_path) == before


def test_key_order_and_learn_many_change_nothing(tmp_path):
    x, y = blobs(200, noise=2)
    frame = pd.DataFrame(x, columns=list("dbca"))
    one, many = OnlineForest(10), OnlineForest(10)
    many.learn_many(frame, pd.Series(y))
    for i, (row, label) in enumerate(zip(frame.to_dict("records"), y.tolist(), strict=True)):
        one.learn_one(dict(sorted(row.items(), reverse=i % 2 == 0)), label)
    assert saved(one, tmp_path) == saved(many, tmp_path)


def test_one_pass_is_as_good_as_an_offline_forest_among_irrelevant_features():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=(6000, 30))
    y = (x[:, 0] > 1) ^ (x[:, 1] > 1.5)
    online = OnlineForestClassifier().partial_fit(x[:3000], y[:3000]).score(x[3000:], y[3000:])
    assert online > RandomForestClassifier(random_state=0).fit(x[:3000], y[:3000]).score(x[3000:], y[3000:]) - 0.01


def test_trees_are_discarded_when_labels_change_meaning_and_not_otherwise():
    x, y = drifting(6000)
    adaptive, fixed = OnlineForestClassifier(20), OnlineForestClassifier(20, discard_rate=0, ridge=False)
    before = (adaptive.test_then_train(x[:3000], y[:3000]) == y[:3000]).mean()
    assert adaptive.diagnostics().discards.sum() <= 4
    fixed.partial_fit(x[:3000], y[:3000])
    right = [(forest.test_then_train(x[3000:], y[3000:]) == y[3000:])[200:700].mean() for forest in (adaptive, fixed)]
    assert right[0] > before - 0.04 > right[1]
    assert adaptive.diagnostics().discards.min() >= 1
    assert fixed.diagnostics().discards.sum() == 0


def test_the_published_rule_discards_only_old_trees_by_their_error():
    def discards(noise, rate):
        forest = OnlineForestClassifier(10, preset="saffari", tests="mixed", min_samples=5, discard_rate=rate)
        return forest.partial_fit(*blobs(1000, noise=noise)).diagnostics().discards

    assert discards(10, 1 / 1001).sum() == 0
    assert 5 <= discards(10, 1 / 100).min() <= discards(10, 1 / 100).max() <= 9
    assert discards(0.01, 1 / 100).sum() < discards(10, 1 / 100).sum()


@pytest.mark.parametrize("preset", ["default", "saffari"])
def test_a_tree_discarded_by_the_published_rule_starts_from_nothing(preset):
    forest = OnlineForestClassifier(1, preset=preset, tests="mixed", min_samples=5, discard_rate=1 / 500)
    x, y = blobs(520, n_classes=30, noise=10)
    assert forest.partial_fit(x[:500], y[:500]).diagnostics().n_leaves[0] > 50
    assert forest.partial_fit(x[500:], y[500:]).diagnostics().n_leaves[0] <= 20


def test_data_sorted_by_class_forgets_no_class():
    x, y = blobs(3000, 6, 8, noise=1.5)
    order = np.argsort(y, kind="stable")
    test = blobs(2000, 6, 8, seed=1, noise=1.5)
    shuffled = OnlineForestClassifier(30).partial_fit(x, y).score(*test)
    assert OnlineForestClassifier(30).partial_fit(x[order], y[order]).score(*test) > shuffled - 0.02


@pytest.mark.parametrize("labels", ["random", "blocks"])
def test_a_rising_feature_keeps_trees_shallow_and_learning(labels):
    n, rng = 200_000, np.random.default_rng(0)
    y = rng.integers(2, size=n) if labels == "random" else np.arange(n) // 50 % 2
    forest = OnlineForestClassifier(5, memory_mb=8)
    right = forest.test_then_train(1.7e9 + np.arange(n)[:, None], y) == y
    assert forest.diagnostics().depth.max() < 50
    assert right[-10_000:].mean() > (0.45 if labels == "random" else 0.9)


def test_a_timestamp_beside_real_features_does_no_harm():
    x, y = blobs(20_000, noise=1.5)
    plain = (OnlineForestClassifier(30).test_then_train(x, y) == y).mean()
    assert (OnlineForestClassifier(30).test_then_train(np.c_[np.arange(len(y)), x], y) == y).mean() > plain - 0.015


def test_identical_rows_with_alternating_labels_give_a_half_each():
    forest = OnlineForestClassifier().partial_fit(np.ones((5000, 3)), np.arange(5000) % 2)
    assert forest.predict_proba(np.ones((1, 3)))[0] == pytest.approx([0.5, 0.5], abs=0.03)
    assert forest.diagnostics().n_leaves.max() == 1


def test_a_late_class_is_predicted_within_30_examples():
    x, y = blobs(5600, 6, 5, noise=0.8)
    early, late = np.flatnonzero(y[:5000] != 4), 5000 + np.arange(np.flatnonzero(y[5000:] == 4)[29] + 1)
    forest = OnlineForestClassifier().partial_fit(x[early], y[early]).partial_fit(x[late], y[late])
    test_x, test_y = blobs(1000, 6, 5, seed=1, noise=0.8)
    assert (forest.predict(test_x[test_y == 4]) == 4).mean() > 0.9


def test_a_class_of_one_in_a_thousand_outlives_the_memory():
    x, y = blobs(60_000, 4, 2)
    x[::1000], y[::1000] = np.random.default_rng(0).normal(size=(60, 4)) * 0.3 + [-3, 3, -3, 3], 2
    forest = OnlineForestClassifier(20, memory_mb=1).partial_fit(x, y)
    assert forest.diagnostics().n_remembered < 2000
    assert forest.partial_fit(*blobs(10_000, 4, 2, seed=1)).predict(x[::1000]).tolist() == [2] * 60


@pytest.mark.parametrize("low", [20240131, 1_700_000_000, 1_700_000_000_000])
def test_large_values_that_differ_by_one_are_told_apart(low):
    x = np.array([[0], [low], [low + 1]] * 30)
    assert OnlineForestClassifier(10).partial_fit(x, [0, 1, 2] * 30).predict(x[:3]).tolist() == [0, 1, 2]


@pytest.mark.parametrize("bad", [np.inf, -np.inf, 1e39])
def test_a_value_beyond_float32_is_refused_by_name_and_changes_nothing(bad, tmp_path):
    forest, river = OnlineForestClassifier(5), OnlineForest(5)
    forest.partial_fit(pd.DataFrame({"mass": [1.0, 2.0]}), ["a", "b"])
    river.learn_one({"mass": 1.0}, "a")
    before = saved(forest, tmp_path), saved(river, tmp_path)
    for learn in (forest.partial_fit, forest.fit):
        with pytest.raises(InvalidInput, match="'mass'"):
            learn(pd.DataFrame({"new": [1, 2], "mass": [3.0, bad]}), ["c", "d"])
    with pytest.raises(InvalidInput, match="'mass'"):
        river.learn_one({"new": 1, "mass": bad}, "c")
    with pytest.raises(InvalidInput, match="'mass'"):
        forest.predict(np.array([[bad]]))
    assert (saved(forest, tmp_path), saved(river, tmp_path)) == before


def test_missing_values_categories_and_dates_all_inform():
    rng = np.random.default_rng(0)
    colour, absent, day = rng.integers(40, size=4000), rng.random(4000) < 0.5, rng.integers(20, size=4000)
    frame = pd.DataFrame(
        {
            "colour": pd.Categorical([f"shade {c}" for c in colour]),
            "size": pd.array(np.where(absent, None, rng.integers(100, size=4000)), "Int64"),
            "day": [datetime.date(2024, 1, 1 + int(d)) for d in day],
        }
    )
    y = 4 * (colour % 3 == 0) + 2 * absent + (day > 9)
    forest = OnlineForestClassifier(30).fit(frame[:3500], y[:3500])
    assert forest.score(frame[3500:][["day", "size", "colour"]], y[3500:]) > 0.98
    assert forest.predict_proba(frame[:1].assign(colour="never seen")).sum() == pytest.approx(1)


def test_a_list_may_mix_text_and_numbers():
    forest = OnlineForestClassifier(10).fit([["a", i] for i in range(100)], [i > 49 for i in range(100)])
    assert forest.predict([["a", 10.5], ["a", 90.5]]).tolist() == [False, True]


def test_numbers_as_text_and_dates_as_an_array_mean_the_same():
    x, y = blobs(100, noise=2)
    forest = OnlineForestClassifier(10).fit(x, y)
    assert np.array_equal(forest.predict_proba(x.astype(str)), forest.predict_proba(x))
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=100, unit="ns"), "n": pd.Timestamp(0)})
    forest.fit(days, y)
    assert np.array_equal(forest.predict_proba(days.to_numpy()), forest.predict_proba(days))
    with pytest.warns(UserWarning, match="'Day' is taken as a new feature"):
        forest.predict(days.rename(columns={"day": "Day"}))


def test_features_may_appear_and_vanish():
    forest, rng, right = OnlineForest(20), np.random.default_rng(0), []
    for i in range(1500):
        label = int(rng.integers(2))
        x = {"noise": rng.random(), "old" if i < 700 else "new": label + rng.normal() * 0.1}
        right.append(forest.predict_one(x) == label)
        forest.learn_one(x, label)
    assert np.mean(right[500:700]) > 0.98
    assert np.mean(right[900:]) > 0.98


def test_the_scale_of_a_column_does_not_matter():
    x, y = blobs(1500, noise=2)
    scales = 2.0 ** np.array([-40, 0, 20, 60])
    plain, scaled = (OnlineForestClassifier(20).test_then_train(each, y) for each in (x, x * scales))
    assert np.array_equal(plain, scaled)


def test_sample_and_class_weights_move_the_probabilities():
    x, y = np.zeros((4000, 1)), (np.arange(4000) % 4 == 0).astype(int)

    def share(weights=None, **options):
        return OnlineForestClassifier(20, **options).fit(x, y, weights).predict_proba(x[:1])[0, 1]

    assert share() == pytest.approx(0.25, abs=0.03)
    assert share(1 + 8 * y) == pytest.approx(0.75, abs=0.03)
    assert share(class_weight={1: 9}) == pytest.approx(0.75, abs=0.03)
    assert share(class_weight="balanced") == pytest.approx(0.5, abs=0.03)
    assert OnlineForestClassifier(5).fit(x, y, 1 - y).classes_.tolist() == [0]


@pytest.mark.parametrize(("n", "n_features", "n_classes", "noise"), [(8000, 16, 1000, 0.3), (600, 2048, 5, 4)])
def test_a_thousand_classes_and_two_thousand_features(n, n_features, n_classes, noise):
    forest = OnlineForestClassifier(30).partial_fit(*blobs(n, n_features, n_classes, noise=noise))
    assert forest.score(*blobs(500, n_features, n_classes, seed=1, noise=noise)) > 0.9


def test_the_memory_limit_holds_on_noise_and_when_features_keep_coming():
    forest, rng = OnlineForestClassifier(20, memory_mb=2), np.random.default_rng(0)
    for n_features in (2, 2, 9, 30, 100, 300, 300):
        forest.partial_fit(pd.DataFrame(rng.random((2500, n_features))), rng.integers(10, size=2500))
        assert 1 < forest.diagnostics().memory_mb <= 2
    x, y = blobs(3000, 300)
    assert (forest.test_then_train(pd.DataFrame(x), y) == y)[-500:].mean() > 0.99


def test_diagnostics_find_the_feature_that_matters():
    x = pd.DataFrame(np.random.default_rng(0).random((2000, 3)), columns=["a", "signal", "c"])
    forest = OnlineForestClassifier(50).fit(x, x["signal"] > 0.5)
    found = forest.diagnostics()
    assert found.feature_importances["signal"] > 0.9
    assert forest.feature_importances_.tolist() == list(found.feature_importances.values())
    assert found.oob_error.shape == (50,)
    assert found.oob_error.mean() < 0.1
    assert found.strength > 0.9
    assert 0 <= found.error_bound < 0.1
    assert np.isnan(OnlineForest().diagnostics().strength)


def test_labels_and_names_keep_their_types_through_a_file(tmp_path):
    forest = OnlineForest(5, class_weight={3: 2.0})
    for label in (3, "3", (1, "b"), 2.5):
        forest.learn_one({("t", 1): 1.0, 7: 2.0, "s": "x"}, label)
    forest.save(tmp_path / "forest")
    loaded = OnlineForest.load(tmp_path / "forest")
    assert loaded.predict_proba_one({7: 2.0}) == forest.predict_proba_one({7: 2.0})
    assert list(loaded.predict_proba_one({})) == [3, "3", (1, "b"), 2.5]
    assert loaded.class_weight == {3: 2.0}


def test_a_damaged_newer_or_lying_file_is_refused(tmp_path):
    data = saved(OnlineForestClassifier(5).fit(*blobs(100)), tmp_path)
    meta, arrays = unpack("model file", FILE_VERSION, data)
    files = {
        "cut short": data[:-10],
        "checksum": data[:-10] + bytes(10 * [255]),
        "not a liveforest": pickle.dumps([1]),
        "version 99": pack("model file", 99, meta, arrays),
        "out of range": pack(
            "model file", FILE_VERSION, meta, arrays | {"trees.splits.feature": arrays["trees.splits.feature"] + 99}
        ),
    }
    for cause, content in files.items():
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(DamagedFile, match=cause):
            OnlineForestClassifier.load(tmp_path / "bad")


@pytest.mark.parametrize(
    "option",
    [{"n_trees": 0}, {"criterion": "gin"}, {"class_weight": {"a": -1}}, {"n_jobs": 0}, {"preset": "x"}],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(InvalidInput, match=next(iter(option))):
        OnlineForestClassifier(**option).fit(*blobs(10))


def test_classes_that_are_taught_a_few_at_a_time_are_all_still_predicted():
    (x, y), test = blobs(1200, 30, 12, noise=4), blobs(1000, 30, 12, seed=1, noise=4)
    in_turn = np.argsort(y // 3, kind="stable")
    shuffled = OnlineForestClassifier(40).partial_fit(x, y).score(*test)
    assert OnlineForestClassifier(40).partial_fit(x[in_turn], y[in_turn]).score(*test) > shuffled - 0.08
