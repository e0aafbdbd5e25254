"""The online random forest, as a river and as a scikit-learn classifier, and on torch tensors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .old_pickles import register_moved_modules

if TYPE_CHECKING:
    from .estimators.river import OnlineForest
    from .estimators.sklearn import OnlineForestClassifier
    from .tensor.classifier import TensorForest

__all__ = ["OnlineForest", "OnlineForestClassifier", "TensorForest"]
_MODULES = {
    "OnlineForest": ".estimators.river",
    "OnlineForestClassifier": ".estimators.sklearn",
    "TensorForest": ".tensor.classifier",
}

register_moved_modules()


def __getattr__(name: str) -> Any:
    # Lazily, since the service needs none of those libraries and each takes a second to import.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
