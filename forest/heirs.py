"""What becomes of each class in `old_pickles.py`: today's object, from the attributes that were pickled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from liveforest.forest_options import ForestOptions
from liveforest.packing import prefixed

from .classes import ClassForest
from .kernels.layout import RULES, TREE_STATE
from .ridge.online import KernelRidge
from .targets.forests import NumberForest
from .targets.number_stacker import NumberStacker
from .upgrades import ridge_defaults, upgraded_stacker, weight_counts

T = TypeVar("T")
State = dict[str, Any]
RENAMED = {"record": "scores", "voice": "ridge", "_voice": "_ridge", "say": "stacker"}


def _with(heir: T, state: State) -> T:
    vars(heir).update({RENAMED.get(name, name): value for name, value in state.items()})
    return heir


def _with_fields(records: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Those that have been added are zero."""
    result = np.zeros(len(records), dtype)
    for field in records.dtype.names or ():
        result[field] = records[field]
    return result


def _forest(state: State) -> ClassForest | NumberForest:
    options = state["options"] if "voice" in state else ForestOptions.from_stored(vars(state["options"]))
    forest = _with(NumberForest(options) if "say" in state else ClassForest(options), state | {"options": options})
    memory, forest.rules = forest.memory, _with_fields(forest.rules, RULES)
    forest.trees = forest.trees._replace(state=_with_fields(forest.trees.state, TREE_STATE))
    if len(memory.samples.target) < len(memory.samples.x):
        memory.samples = memory.samples._replace(target=np.zeros((len(memory.samples.x), 0)))
    if "voice" not in state:  # It had no ridge, and counted no weights.
        forest.rules = forest._rules_for(forest.n_features)
        forest.octaves, forest.rules["usual_weight"] = weight_counts(memory.samples.weight[memory.slots()]).values()
    return forest


def _labelled(state: State) -> Any:
    return _with(state.pop("engine"), state)


def _ridge(state: State) -> KernelRidge:
    state["solution"], state["watch"] = state.pop("ridge"), _with_fields(state["watch"], TREE_STATE)
    return _with(KernelRidge(state["_memory_mb"]), ridge_defaults() | state)


def _stacker(state: State) -> NumberStacker:
    new = NumberStacker.reading(upgraded_stacker(prefixed("fit", state["fit"]._asdict()) | {"notes": state["notes"]}))
    return _with(new, state | vars(new))


def _tensor_trees(state: State) -> Any:
    from .tensor.trees import TensorTrees

    added = {"options": state["_shell"].options, "_ridge": None, "_usual_weight": 1.0}
    return _with(_with(TensorTrees.__new__(TensorTrees), state), {} if "_voice" in state else added)


HEIRS: dict[str, Callable[[State], Any]] = {
    "Engine": _forest,
    "TargetEngine": _forest,
    "LabelledForest": _labelled,
    "NumberForest": _labelled,
    "RidgeVoice": _ridge,
    "NumberSay": _stacker,
    "TensorEngine": _tensor_trees,
}
