"""The online random forest, for river and for scikit-learn, and on torch tensors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from liveforest.optional import require

from .old_pickles import register_gone_modules

if TYPE_CHECKING:
    from .estimators.river import OnlineForest, OnlineRegressionForest
    from .estimators.sklearn import OnlineForestClassifier
    from .estimators.sklearn_regressor import OnlineForestRegressor
    from .tensor.classifier import TensorForest

__all__ = ["OnlineForest", "OnlineForestClassifier", "OnlineForestRegressor", "OnlineRegressionForest", "TensorForest"]
_MODULES = {
    "OnlineForest": ".estimators.river",
    "OnlineForestClassifier": ".estimators.sklearn",
    "OnlineForestRegressor": ".estimators.sklearn_regressor",
    "OnlineRegressionForest": ".estimators.river",
    "TensorForest": ".tensor.classifier",
}

require("numba", "the forest")
register_gone_modules()


def __getattr__(name: str) -> Any:
    # Lazily, since the service needs none of those libraries and each takes a second to import.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
