"""Stuck sensors, wild values and long runs of one class."""

import pickle

import numpy as np
import pytest
from parts import blobs

from liveforest.forest import OnlineForestClassifier
from liveforest.forest.ridge.fitting import scaling_of

NOISY = {"n_features": 64, "n_classes": 10, "noise": 7}
X, Y = blobs(200, **NOISY)
TEST = blobs(1500, seed=1, **NOISY)


def fitted(x, y, **options):
    return OnlineForestClassifier(20, **options).partial_fit(x, y)


def with_copies(labels):
    return np.r_[X, np.tile(X[0], (len(labels), 1))], np.r_[Y, labels]


@pytest.mark.parametrize("labels", [np.full(3000, Y[0]), np.random.default_rng(0).integers(10, size=3000)])
@pytest.mark.parametrize("memory_mb", [256, 2])  # which the copies would fill
def test_a_stuck_row_spoils_nothing_else(labels, memory_mb):
    before = fitted(X, Y, memory_mb=memory_mb).score(*TEST)
    assert fitted(*with_copies(labels), memory_mb=memory_mb).score(*TEST) > before - 0.04


def test_batches_copies_and_deletions_agree_on_a_stuck_row(tmp_path):
    x, y = with_copies(np.arange(400) % 3)
    whole, parts = fitted(x[:300], y[:300]), fitted(x[:5], y[:5])
    for rows in np.split(np.arange(5, 300), [1, 200, 201, 210]):
        parts = pickle.loads(pickle.dumps(parts)).partial_fit(x[rows], y[rows])
    for forest in (whole, parts):
        forest._forest.forget([203])
    parts.save(tmp_path / "forest")
    both = whole, OnlineForestClassifier.load(tmp_path / "forest")
    assert np.array_equal(*(forest.partial_fit(x[300:], y[300:]).predict_proba(TEST[0]) for forest in both))


def test_a_change_is_followed_where_there_are_only_two_rows():
    x = np.random.default_rng(0).integers(2, size=(1040, 1))
    assert fitted(x, x[:, 0] ^ (np.arange(1040) >= 1000)).predict([[0], [1]]).tolist() == [1, 0]


@pytest.mark.parametrize("wild", [np.s_[0], np.s_[::37, ::3]], ids=["first row", "cells"])
def test_wild_values_cost_little(wild):
    x = X.copy()
    x[wild] = 99999
    assert fitted(x, Y).score(*TEST) > fitted(X, Y).score(*TEST) - 0.04


def test_the_rare_values_of_a_sparse_column_are_not_wild():
    x = np.zeros((200, 1))
    x[:4], x[4] = 1, 99999
    assert scaling_of(x).factor == pytest.approx(1 / np.delete(x, 4).std())


@pytest.mark.parametrize("in_waves", [True, False])
def test_a_long_run_is_believed_only_where_classes_come_in_waves(in_waves):
    rng, phase = np.random.default_rng(0), np.arange(2400)[:, None] / 400 - np.arange(6)
    y = (3 * np.cos(phase * np.pi / 3) + rng.gumbel(size=phase.shape)).argmax(axis=1)
    y = np.r_[y if in_waves else rng.permutation(y), 4, np.full(100, 5)]
    x = np.eye(6)[y] + rng.normal(size=(len(y), 6))
    said = OnlineForestClassifier(20).test_then_train(x, y)
    assert (np.mean(said[-60:] == 5) > 0.85) == in_waves
