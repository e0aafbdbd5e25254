"""The forest as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from liveforest.errors import InvalidInput

from ..classes import ClassForest
from .arrays import ArrayEstimator
from .inputs import check_labels
from .parameters import with_parameters


@with_parameters
class OnlineForestClassifier(ClassifierMixin, ArrayEstimator):
    """An online random forest for arrays and DataFrames.

    Values may be numbers, text (a category), dates, or missing. Classes may appear at any time, and so
    may a DataFrame's columns, which are matched by name. Predicting first raises `NotFittedError`.

    {parameters}

    Examples
    --------
    >>> forest = OnlineForestClassifier(n_trees=20)
    >>> forest = forest.partial_fit([[0.1], [0.9], [0.2], [0.8]] * 5, ["low", "high"] * 10)
    >>> forest.predict([[0.15], [0.95]]).tolist()
    ['low', 'high']
    """

    _forest: ClassForest | None
    _sorted: tuple[np.ndarray, np.ndarray] | None = None

    def _start_afresh(self) -> None:
        self._forest = self._sorted = None

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn the rows in order. `classes` is optional, and only adds to `classes_`."""
        x, columns = self._encode(X, learning=True)
        declared = [] if classes is None else self._labels(classes, len(classes))
        self._learn(x, columns, self._labels(y, len(x)), sample_weight)
        self._fitted().declare(declared)
        self._classes()
        return self

    def test_then_train(self, X: Any, y: Any) -> np.ndarray:
        """Like `partial_fit`, but return the label that each row was predicted just before it was learnt.

        The result has y's type, so a forest's very first row, which has no prediction, gets the first
        label in `classes_` order among those of this call.
        """
        x, columns = self._encode(X, learning=True)
        labels = self._labels(y, len(x))
        predicted = self._learn(x, columns, labels, None)
        return np.array([min(labels) if label is None else label for label in predicted], self.classes_.dtype)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (rows, classes), in the order of `classes_`."""
        return self._fitted().estimate(self._encode(X)[0]).take(self._classes()[1], axis=1)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    @property
    def classes_(self) -> np.ndarray:
        return self._classes()[0]

    def _classes(self) -> tuple[np.ndarray, np.ndarray]:
        """The labels in sorted order, and the class number of each."""
        labels = self._fitted().labels
        if self._sorted is None or len(self._sorted[0]) != len(labels):
            order = np.array(sorted(range(len(labels)), key=labels.__getitem__), np.intp)
            self._sorted = np.array(labels)[order], order
        return self._sorted

    def _learn(self, *batch: Any) -> list[Any]:
        predicted = super()._learn(*batch)
        self._classes()  # now, so that predicting changes nothing
        return predicted

    def _labels(self, y: Any, n_rows: int) -> list[Any]:
        if y is None:
            raise InvalidInput("This classifier requires y to be passed, but the target y is None.")
        if not (type(y) is np.ndarray and y.ndim == 1):
            y = column_or_1d(y, warn=True)
        labels = y.tolist()
        check_labels(labels, n_rows)
        if y.dtype.kind not in "biuUO":
            check_classification_targets(y)
        known = self._forest.labels[:1] if self._forest else []
        if len({isinstance(label, str) for label in {*known, *labels}}) > 1:
            raise InvalidInput("labels mix text and numbers, which classes_ cannot hold. Use one kind.")
        return labels
