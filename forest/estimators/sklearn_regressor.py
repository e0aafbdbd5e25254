"""The forest as a scikit-learn regressor."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import column_or_1d

from liveforest.errors import InvalidInput
from liveforest.limits import COVERAGE

from .arrays import ArrayEstimator
from .numbers import NumberEstimator, check_targets
from .parameters import with_parameters


@with_parameters
class OnlineForestRegressor(RegressorMixin, NumberEstimator, ArrayEstimator):
    """An online random forest that predicts a number and an interval, for arrays and DataFrames.

    Values may be numbers, text (a category), dates, or missing. Neither they nor the targets need scaling.

    {parameters}

    Examples
    --------
    >>> forest = OnlineForestRegressor(n_trees=20)
    >>> forest = forest.fit([[x] for x in range(100)], [3 * x for x in range(100)])
    >>> forest.predict([[10], [50]]).round(-1).tolist()
    [30.0, 150.0]
    >>> forest.predict_interval([[10], [50]]).shape
    (2, 2)
    """

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the rows in order."""
        x, columns = self._encode(X, learning=True)
        self._learn(x, columns, self._labels(y, len(x)), sample_weight)
        return self

    def test_then_train(self, X: Any, y: Any) -> np.ndarray:
        """Like `partial_fit`, but return what each row was predicted just before it was learnt, or 0 at first."""
        x, columns = self._encode(X, learning=True)
        return np.array([value or 0.0 for value in self._learn(x, columns, self._labels(y, len(x)), None)])

    def predict(self, X: Any) -> np.ndarray:
        self._fitted()
        return self._values(self._encode(X)[0])

    def predict_interval(self, X: Any, coverage: float = COVERAGE) -> np.ndarray:
        """The low and high ends, of shape (rows, 2). They are infinite while there are too few samples."""
        self._fitted()
        return self._intervals(self._encode(X)[0], coverage)

    def _labels(self, y: Any, n_rows: int) -> list[Any]:
        if y is None:
            raise InvalidInput("This regressor requires y to be passed, but the target y is None.")
        return check_targets(
            y if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind != "c" else column_or_1d(y, warn=True), n_rows
        )
