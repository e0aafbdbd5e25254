"""The forest as a scikit-learn classifier."""

import copy
import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from liveforest.errors import InvalidInput

from ..analysis.diagnostics import feature_importances
from ..labelled import LabelledForest
from .base import Estimator
from .inputs import ColumnNumbers, check_labels, check_weights, encode_array, encode_frame, with_columns
from .parameters import with_parameters


def _warn_if_renamed(columns: ColumnNumbers, names: pd.Index) -> None:
    if unknown := [name for name in names if name not in columns]:
        absent = {str(name).strip().casefold(): name for name in columns if name not in names}
        for name in unknown:
            if known := absent.get(str(name).strip().casefold()):
                warnings.warn(f"{name!r} is taken as a new feature, not as {known!r}, which is absent.", stacklevel=4)


@with_parameters
class OnlineForestClassifier(Estimator, ClassifierMixin, BaseEstimator):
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

    _sorted: tuple[np.ndarray, np.ndarray] | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, n_passes: int = 1) -> Self:
        """Start afresh and learn the rows in a random order, so that a sorted table is not taken for drift."""
        if not isinstance(n_passes, int) or n_passes < 1:
            raise InvalidInput(f"n_passes is {n_passes!r}. Give a whole number from 1.")
        fresh = copy.copy(self)
        fresh._forest = fresh._sorted = None
        x, columns = fresh._encode(X, learning=True)
        labels, weights = fresh._labels(y, len(x)), check_weights(sample_weight, len(x))
        if not weights.any():
            raise InvalidInput("every sample weight is zero. Give at least one row a positive weight.")
        fresh._forest = fresh._new_forest()
        rng = np.random.default_rng(fresh._forest.engine.options.seed)
        for _ in range(n_passes):
            order = rng.permutation(len(x))
            fresh._learn(x[order], columns, [labels[i] for i in order], weights[order])
        self._forest, self._columns, self._sorted = fresh._forest, columns, fresh._sorted
        return self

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
        return self._fitted().engine.predict_proba(self._encode(X)[0]).take(self._classes()[1], axis=1)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def apply(self, X: Any) -> np.ndarray:
        """Each row's leaf in each tree, of shape (rows, n_trees). Learning renumbers leaves."""
        return self._fitted().engine.apply(self._encode(X)[0])

    @property
    def classes_(self) -> np.ndarray:
        return self._classes()[0]

    @property
    def n_features_in_(self) -> int:
        return self._fitted().engine.n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        self._fitted()
        if not all(isinstance(name, str) for name in self._columns):
            raise AttributeError("feature_names_in_ needs a DataFrame whose column names are text.")
        return np.array(list(self._columns), object)

    @property
    def feature_importances_(self) -> np.ndarray:
        return feature_importances(self._fitted().engine)

    def __sklearn_is_fitted__(self) -> bool:
        return self._forest is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _fitted(self) -> LabelledForest:
        if self._forest is None:
            raise NotFittedError("This forest has learnt nothing yet. Call partial_fit or fit first.")
        return self._forest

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

    def _encode(self, X: Any, learning: bool = False) -> tuple[np.ndarray, ColumnNumbers]:
        columns = self._columns if self._forest else {}
        if isinstance(X, pd.DataFrame) and not X.empty:
            if not columns or any(name in columns for name in X.columns):
                _warn_if_renamed(columns, X.columns)
                columns = with_columns(columns, X.columns) if learning else columns
                return encode_frame(X, columns), columns
            if 0 not in columns:
                raise InvalidInput(f"X has none of the features learnt so far, such as {next(iter(columns))!r}.")
        if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf"):
            # As objects, or numpy would turn the numbers of a mixed list into text.
            X = check_array(X, dtype=object if isinstance(X, list | tuple) else None, ensure_all_finite=False)
        columns = columns or with_columns({}, range(X.shape[1]))
        if X.shape[1] != len(columns):
            raise InvalidInput(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {len(columns)} features "
                "as input. Use DataFrames for features that come and go."
            )
        return encode_array(X, columns), columns
