"""river's and scikit-learn's own checks, and use with their tools."""

import numpy as np
import pandas as pd
import pytest
from parts import blobs
from river import checks, compose, datasets, evaluate, metrics, preprocessing
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from liveforest.forest import OnlineForest, OnlineForestClassifier, OnlineForestRegressor, OnlineRegressionForest

SKLEARN_SKIPS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Bagging draws for each row, so a weight of 2 is not two rows. scikit-learn's own forests skip it too."
    ),
}


@parametrize_with_checks(
    [OnlineForestClassifier(n_trees=10), OnlineForestRegressor(n_trees=10)],
    expected_failed_checks=lambda _: SKLEARN_SKIPS,
)
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("kind", "check"),
    [
        (kind, check)
        for kind in (OnlineForest, OnlineRegressionForest)
        for check in checks.yield_checks(kind(n_trees=10))
    ],
    ids=lambda each: each.__name__,
)
def test_river_check(kind, check):
    check(kind(n_trees=10))


@pytest.mark.parametrize("delay", [None, 50])
def test_river_pipeline_in_progressive_validation(delay):
    model = compose.Pipeline(preprocessing.StandardScaler(), OnlineForest(n_trees=20))
    assert evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy(), delay=delay).get() > 0.85


def test_scikit_learn_pipeline_in_a_grid_search():
    x, y = blobs(300)
    grid = {"onlineforestclassifier__criterion": ["gini", "entropy"]}
    search = GridSearchCV(make_pipeline(StandardScaler(), OnlineForestClassifier(10)), grid, cv=3)
    assert search.fit(pd.DataFrame(x), y).best_score_ > 0.95


def test_a_data_frame_gives_the_same_forest_as_its_array():
    x, y = blobs(300, noise=2)
    frame = pd.DataFrame(x, columns=list("dcba"))
    forest = OnlineForestClassifier(10).fit(frame, pd.Series(y))
    assert np.array_equal(
        forest.predict_proba(frame[list("abcd")]), OnlineForestClassifier(10).fit(x, y).predict_proba(x)
    )
    assert forest.feature_names_in_.tolist() == list("dcba")
    assert forest.apply(x).shape == (300, 10)
