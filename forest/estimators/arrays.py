"""What the scikit-learn estimators share: reading arrays and DataFrames, and fitting afresh."""

import copy
import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_array

from liveforest.errors import InvalidInput

from ..analysis.diagnostics import feature_importances
from ..base import Forest
from .base import Estimator
from .inputs import ColumnNumbers, check_weights, encode_array, encode_frame, with_columns


def _warn_if_renamed(columns: ColumnNumbers, names: pd.Index) -> None:
    if unknown := [name for name in names if name not in columns]:
        absent = {str(name).strip().casefold(): name for name in columns if name not in names}
        for name in unknown:
            if known := absent.get(str(name).strip().casefold()):
                warnings.warn(f"{name!r} is taken as a new feature, not as {known!r}, which is absent.", stacklevel=4)


class ArrayEstimator(Estimator, BaseEstimator):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, n_passes: int = 1) -> Self:
        """Start afresh and learn the rows in a random order, so that a sorted table is not taken for drift."""
        if not isinstance(n_passes, int) or n_passes < 1:
            raise InvalidInput(f"n_passes is {n_passes!r}. Give a whole number from 1.")
        fresh = copy.copy(self)
        fresh._start_afresh()
        x, columns = fresh._encode(X, learning=True)
        labels, weights = fresh._labels(y, len(x)), check_weights(sample_weight, len(x))
        if not weights.any():
            raise InvalidInput("every sample weight is zero. Give at least one row a positive weight.")
        fresh._forest = fresh._new_forest()
        rng = np.random.default_rng(fresh._forest.options.seed)
        for _ in range(n_passes):
            order = rng.permutation(len(x))
            fresh._learn(x[order], columns, [labels[i] for i in order], weights[order])
        self.__dict__.update(vars(fresh))
        return self

    def apply(self, X: Any) -> np.ndarray:
        """Each row's leaf in each tree, of shape (rows, n_trees). Learning renumbers leaves."""
        return self._fitted().apply(self._encode(X)[0])

    @property
    def n_features_in_(self) -> int:
        return self._fitted().n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        self._fitted()
        if not all(isinstance(name, str) for name in self._columns):
            raise AttributeError("feature_names_in_ needs a DataFrame whose column names are text.")
        return np.array(list(self._columns), object)

    @property
    def feature_importances_(self) -> np.ndarray:
        return feature_importances(self._fitted())

    def __sklearn_is_fitted__(self) -> bool:
        return self._forest is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _fitted(self) -> Forest:
        if self._forest is None:
            raise NotFittedError("This forest has learnt nothing yet. Call partial_fit or fit first.")
        return self._forest

    def _start_afresh(self) -> None:
        self._forest = None

    def _labels(self, y: Any, n_rows: int) -> list[Any]:
        raise NotImplementedError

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
