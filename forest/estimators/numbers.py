"""What the river and the scikit-learn regressor share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from liveforest.data.cells.values import MAX_NUMBER
from liveforest.errors import InvalidInput
from liveforest.limits import MAX_COVERAGE

from ..targets.forests import NumberForest
from .base import Estimator


def check_targets(y: Sequence[Any] | np.ndarray, n_rows: int) -> list[float]:
    try:
        values = np.asarray(y, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidInput(f"a target is not a number, which the task regression needs: {error}.") from None
    if values.shape != (n_rows,):
        raise InvalidInput(
            f"there are {n_rows} rows but targets of shape {values.shape}. Give one number for each row."
        )
    if not (np.abs(values) <= MAX_NUMBER).all():
        raise InvalidInput("a target is NaN, infinity or beyond float32. Leave that row out, or scale the targets.")
    return list(values.tolist())


class NumberEstimator(Estimator):
    _Forest = NumberForest
    _forest: NumberForest | None
    _unused = ("class_weight", "criterion", "ridge", "preset")

    def __init__(
        self,
        n_trees: int = 100,
        *,
        seed: int | None = 0,
        n_jobs: int | None = 1,
        memory_mb: float = 256,
        min_samples: float | None = None,
        min_gain: float | None = None,
        poisson_rate: float | None = None,
        discard_rate: float | None = None,
        tests: str | None = None,
        n_tests: int | None = None,
        hyperplane_features: int = 2,
        svm_features: int = 24,
        balanced_splits: bool = False,
    ) -> None:
        self.n_trees = n_trees
        self.seed = seed
        self.n_jobs = n_jobs
        self.memory_mb = memory_mb
        self.min_samples = min_samples
        self.min_gain = min_gain
        self.poisson_rate = poisson_rate
        self.discard_rate = discard_rate
        self.tests = tests
        self.n_tests = n_tests
        self.hyperplane_features = hyperplane_features
        self.svm_features = svm_features
        self.balanced_splits = balanced_splits

    def _has_samples(self) -> bool:
        return bool(self._forest and self._forest.memory.size)

    def _values(self, x: np.ndarray) -> np.ndarray:
        """0 before the first sample."""
        return self._forest.estimate(x)[:, 0] if self._forest and self._has_samples() else np.zeros(len(x))

    def _intervals(self, x: np.ndarray, coverage: float) -> np.ndarray:
        if not (isinstance(coverage, int | float) and 0 < coverage <= MAX_COVERAGE):
            raise InvalidInput(f"coverage is {coverage!r}. Give a share above 0, up to {MAX_COVERAGE}, such as 0.9.")
        if not (self._forest and self._has_samples()):
            return np.full((len(x), 2), [-np.inf, np.inf])
        return self._forest.intervals(self._forest.estimate(x), coverage)
