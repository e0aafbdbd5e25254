"""liveforest and its peers behind one interface, all with 100 trees on one core."""

import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from river import ensemble, forest, tree
from sklearn.ensemble import RandomForestClassifier

from liveforest.forest import OnlineForestClassifier

from .data import Rows


class FromRiver:
    def __init__(self, model: Any) -> None:
        self.model = model

    def partial_fit(self, x: np.ndarray, y: np.ndarray) -> "FromRiver":
        for row, label in Rows(x, y).dicts():
            self.model.learn_one(row, label)
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        return np.array([self.model.predict_one(dict(enumerate(row))) for row in x.tolist()])

    def test_then_train(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        predicted = []
        for row, label in Rows(x, y).dicts():
            predicted.append(self.model.predict_one(row))
            self.model.learn_one(row, label)
        return np.array(predicted)


class FromMoa:
    """Through CapyMOA, which needs Java. MOA must be told of all the classes at the start."""

    def __init__(self, name: str, seed: int) -> None:
        self._name, self._seed = name, seed

    def test_then_train(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        from capymoa import classifier
        from capymoa.stream import NumpyStream

        stream, predicted = NumpyStream(x, y), []
        model = getattr(classifier, self._name)(stream.get_schema(), random_seed=self._seed, ensemble_size=100)
        for instance in stream:
            predicted.append(model.predict(instance))
            model.train(instance)
        return np.array(predicted)


class Offline(RandomForestClassifier):
    def partial_fit(self, x: np.ndarray, y: np.ndarray) -> Any:
        return self.fit(x, y)


OURS, ARF, AMF, OFFLINE = "liveforest", "river ARF", "river AMF", "scikit-learn offline"
LEARNERS: dict[str, Callable[[int], Any]] = {
    OURS: lambda seed: OnlineForestClassifier(seed=seed),
    ARF: lambda seed: FromRiver(forest.ARFClassifier(n_models=100, seed=seed)),
    # Its default prior, 0.5, is meant for two classes and does far worse on more.
    AMF: lambda seed: FromRiver(forest.AMFClassifier(n_estimators=100, dirichlet=0.01, seed=seed)),
    OFFLINE: lambda seed: Offline(random_state=seed),
}
SMALL_AMF = "river AMF, defaults (10 trees)"
BOOSTING = "river online AdaBoost (10 trees)"
LEARNERS[SMALL_AMF] = lambda seed: FromRiver(forest.AMFClassifier(seed=seed))
LEARNERS[BOOSTING] = lambda seed: FromRiver(ensemble.AdaBoostClassifier(tree.HoeffdingTreeClassifier(), seed=seed))

MOA = {"MOA ARF": "AdaptiveRandomForestClassifier", "MOA Streaming Random Patches": "StreamingRandomPatches"}
LEARNERS |= {title: partial(FromMoa, name) for title, name in MOA.items()}


def error(model: Any, test: Rows) -> float:
    return float((model.predict(test.x) != test.y).mean())


def pickled_mb(model: Any) -> float:
    return len(pickle.dumps(model)) / 1e6
