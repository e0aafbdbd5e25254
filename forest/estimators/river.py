"""The forest as a river classifier and regressor."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import pandas as pd
from river import base

from liveforest.limits import COVERAGE

from .base import Estimator
from .inputs import ColumnNumbers, encode_dict, encode_frame, in_fixed_order, with_columns
from .numbers import NumberEstimator, check_targets
from .parameters import with_parameters


class DictEstimator(Estimator):
    @classmethod
    def _unit_test_params(cls) -> Iterable[dict[str, Any]]:
        yield {"n_trees": 10}

    def _columns_for(self, names: Iterable[Hashable]) -> ColumnNumbers:
        known = self._columns if self._forest else {}
        new = [name for name in names if name not in known]
        return with_columns(known, in_fixed_order(new)) if new else known


@with_parameters
class OnlineForest(DictEstimator, base.MiniBatchClassifier):
    """An online random forest for dicts of features.

    Values may be numbers, text (a category), dates, or missing (None, NaN, or no such key). Features and
    classes may appear at any time. Before any learning there are no probabilities, and the label is None.

    {parameters}

    Examples
    --------
    >>> forest = OnlineForest(n_trees=20)
    >>> forest.predict_one({"grams": 150, "skin": "smooth"}) is None
    True
    >>> for grams in range(140, 160):
    ...     forest.learn_one({"grams": grams, "skin": "smooth"}, "apple")
    ...     forest.learn_one({"grams": grams, "skin": "rough"}, "orange")
    >>> forest.predict_one({"skin": "rough"})
    'orange'
    """

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Mapping[Any, Any], y: Hashable, w: float = 1.0) -> None:
        columns = self._columns_for(x.keys())
        self._learn(encode_dict(x, columns), columns, [y], None if w == 1 else w)

    def learn_many(self, X: pd.DataFrame, y: pd.Series, w: pd.Series | float | None = None) -> None:
        """The same as `learn_one` on each row in turn, at a fraction of the time."""
        columns = self._columns_for(X.columns)
        self._learn(encode_frame(X, columns), columns, list(y), w)

    def predict_proba_one(self, x: Mapping[Any, Any], **kwargs: Any) -> dict[Any, float]:
        if self._forest is None:
            return {}
        row = self._forest.estimate(encode_dict(x, self._columns))[0]
        return dict(zip(self._forest.labels, row.tolist(), strict=True))

    def predict_proba_many(self, X: pd.DataFrame) -> pd.DataFrame:
        if self._forest is None:
            return pd.DataFrame(index=X.index)
        rows = self._forest.estimate(encode_frame(X, self._columns))
        return pd.DataFrame(rows, index=X.index, columns=pd.Index(self._forest.labels, tupleize_cols=False))

    def predict_many(self, X: pd.DataFrame) -> pd.Series:
        if self._forest is None or not self._forest.labels:
            return pd.Series([None] * len(X), index=X.index, dtype=object)
        return self.predict_proba_many(X).idxmax(axis="columns")


@with_parameters
class OnlineRegressionForest(NumberEstimator, DictEstimator, base.MiniBatchRegressor):
    """An online random forest that predicts a number and an interval, for dicts of features.

    Values may be numbers, text (a category), dates, or missing. Neither they nor the targets need scaling.
    Before any learning it predicts 0.

    {parameters}

    Examples
    --------
    >>> forest = OnlineRegressionForest(n_trees=20)
    >>> for i in range(200):
    ...     forest.learn_one({"rooms": i % 5}, 100 * (i % 5))
    >>> round(forest.predict_one({"rooms": 3}), -1)
    300.0
    """

    def learn_one(self, x: Mapping[Any, Any], y: float, w: float = 1.0) -> None:
        columns = self._columns_for(x.keys())
        self._learn(encode_dict(x, columns), columns, check_targets([y], 1), None if w == 1 else w)

    def learn_many(self, X: pd.DataFrame, y: pd.Series, w: pd.Series | float | None = None) -> None:
        """The same as `learn_one` on each row in turn, at a fraction of the time."""
        columns = self._columns_for(X.columns)
        self._learn(encode_frame(X, columns), columns, check_targets(y, len(X)), w)

    def predict_one(self, x: Mapping[Any, Any]) -> float:
        return float(self._values(encode_dict(x, self._columns_for(())))[0])

    def predict_many(self, X: pd.DataFrame) -> pd.Series:
        return pd.Series(self._values(encode_frame(X, self._columns_for(()))), index=X.index)

    def predict_interval_one(self, x: Mapping[Any, Any], coverage: float = COVERAGE) -> tuple[float, float]:
        """Its ends are infinite while too few samples could promise the coverage."""
        low, high = self._intervals(encode_dict(x, self._columns_for(())), coverage)[0].tolist()
        return low, high
