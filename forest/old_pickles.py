"""Estimators that a release pickled. A pickle names each class by its module, so the modules that are gone have
stand-ins here. An object of a class that is gone turns into its heir once it has its attributes.
"""

import sys
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

MOVED = {
    "diagnostics": "analysis.diagnostics",
    "kernels.number_layout": "kernels.regression_layout",
    "kernels.numbers": "kernels.regression_layout",
    "layout": "kernels.layout",
    "river_estimator": "estimators.river",
    "sklearn_estimator": "estimators.sklearn",
    "tensor.growing": "tensor.growth",
    "voting": "kernels.votes",
}
RENAMED = {"Record": "Scores", "Fit": "NumberFit"}
REPLACED = (
    "engine",
    "labelled",
    "ridge.voice",
    "targets.engine",
    "targets.labelled",
    "targets.number",
    "tensor.engine",
)


class _GoneModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Tools that inspect every module must not make this one load its heir.
            raise AttributeError(name)
        if heir := MOVED.get(self.__name__.removeprefix(f"{__package__}.")):
            return getattr(import_module(f"{__package__}.{heir}"), RENAMED.get(name, name))
        return _stand_in(name)


@cache
def _stand_in(name: str) -> type:
    def become_heir(self: Any, state: dict[str, Any]) -> None:
        heir = import_module(f"{__package__}.heirs").HEIRS[name](state)
        self.__class__, self.__dict__ = type(heir), vars(heir)

    return type(name, (), {"__setstate__": become_heir})


def register_gone_modules() -> None:
    for old in (*MOVED, *REPLACED):
        sys.modules[f"{__package__}.{old}"] = _GoneModule(f"{__package__}.{old}")
