"""A pickle names each class by its module. These are the modules that released pickles name, and where each went."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

MOVED = {
    "diagnostics": "analysis.diagnostics",
    "layout": "kernels.layout",
    "river_estimator": "estimators.river",
    "sklearn_estimator": "estimators.sklearn",
    "tensor.growing": "tensor.growth",
    "voting": "kernels.votes",
}
RENAMED = {"Record": "Scores", "record": "scores"}


class _MovedModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Tools that inspect every module must not make this one load its heir.
            raise AttributeError(name)
        heir = MOVED[self.__name__.removeprefix(f"{__package__}.")]
        return getattr(import_module(f"{__package__}.{heir}"), RENAMED.get(name, name))


def register_moved_modules() -> None:
    for old in MOVED:
        sys.modules[f"{__package__}.{old}"] = _MovedModule(f"{__package__}.{old}")


def with_new_names(state: dict[str, Any]) -> dict[str, Any]:
    """An unpickled object's attributes."""
    return {RENAMED.get(name, name): value for name, value in state.items()}


def with_fields(records: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Those that have been added are zero."""
    result = np.zeros(len(records), dtype)
    for field in records.dtype.names or ():
        result[field] = records[field]
    return result
