"""The online random forest, as a river and as a scikit-learn classifier, and on torch tensors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .river_estimator import OnlineForest
    from .sklearn_estimator import OnlineForestClassifier
    from .tensor.classifier import TensorForest

__all__ = ["OnlineForest", "OnlineForestClassifier", "TensorForest"]
_MODULES = {
    "OnlineForest": ".river_estimator",
    "OnlineForestClassifier": ".sklearn_estimator",
    "TensorForest": ".tensor.classifier",
}


def __getattr__(name: str) -> Any:
    # Lazily, since the service needs none of those libraries and each takes a second to import.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
