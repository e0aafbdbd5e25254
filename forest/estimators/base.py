"""What the river and the scikit-learn estimator share: options, learning, diagnostics, save and load."""

import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from liveforest.errors import DamagedFile, InvalidInput
from liveforest.files import replacing
from liveforest.forest_options import ForestOptions
from liveforest.packing import pack, unpack

from ..analysis.diagnostics import Diagnostics, diagnose
from ..base import Forest
from ..classes import ClassForest
from ..upgrades import upgraded
from .inputs import ColumnNumbers, check_labels, check_weights

# Version 1 has no unfinished leaves, up to 2 no ridge, up to 3 no task, and up to 4 no caution.
# Up to 5 the arrays have other names.
FILE_KIND, FILE_VERSION = "model file", 6


def _to_json(name: Any) -> Any:
    name = name.item() if isinstance(name, np.generic) else name
    if isinstance(name, tuple):
        return [_to_json(part) for part in name]
    if name is None or type(name) in (str, int, float, bool):
        return name
    raise InvalidInput(f"{name!r} cannot be saved. Use text, numbers or tuples as labels and feature names.")


def _from_json(name: Any) -> Any:
    return tuple(_from_json(part) for part in name) if isinstance(name, list) else name


class Estimator:
    _Forest: ClassVar[type[Forest]] = ClassForest
    _unused: ClassVar[tuple[str, ...]] = ()  # of the options
    _forest: Forest | None = None
    _columns: ColumnNumbers

    def __init__(
        self,
        n_trees: int = 100,
        *,
        seed: int | None = 0,
        n_jobs: int | None = 1,
        memory_mb: float = 256,
        class_weight: dict[Any, float] | str | None = None,
        preset: str = "default",
        min_samples: float | None = None,
        min_gain: float | None = None,
        poisson_rate: float | None = None,
        discard_rate: float | None = None,
        criterion: str | None = None,
        tests: str | None = None,
        n_tests: int | None = None,
        hyperplane_features: int = 2,
        svm_features: int = 24,
        balanced_splits: bool = False,
        ridge: bool | None = None,
    ) -> None:
        self.n_trees = n_trees
        self.seed = seed
        self.n_jobs = n_jobs
        self.memory_mb = memory_mb
        self.class_weight = class_weight
        self.preset = preset
        self.min_samples = min_samples
        self.min_gain = min_gain
        self.poisson_rate = poisson_rate
        self.discard_rate = discard_rate
        self.criterion = criterion
        self.tests = tests
        self.n_tests = n_tests
        self.hyperplane_features = hyperplane_features
        self.svm_features = svm_features
        self.balanced_splits = balanced_splits
        self.ridge = ridge

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A forest that was pickled without the option `ridge` has none."""
        vars(self).update(state if self._unused else {"ridge": False if state.get("_forest") else None, **state})

    def diagnostics(self) -> Diagnostics:
        """Measure the trees: out-of-bag errors, discards, sizes, importances, strength and correlation."""
        if self._forest is None:
            return diagnose(self._new_forest(), [])
        return diagnose(self._forest, list(self._columns))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything needed to go on learning. An existing file is replaced in one step."""
        forest = self._forest or self._new_forest()
        options = forest.options.model_dump()
        if isinstance(weights := options["class_weight"], dict):
            options["class_weight"] = _to_json(tuple(weights.items()))
        meta = {
            "task": self._Forest.task,
            "options": options,
            "n_jobs": _to_json(self.n_jobs),
            "labels": _to_json(tuple(forest.labels)),
            "columns": _to_json(tuple(self._columns)) if self._forest else None,
        }
        with replacing(Path(path)) as file:
            file.write(pack(FILE_KIND, FILE_VERSION, meta, forest.saved()))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file that an estimator for the same task saved. Nothing in it is unpickled."""
        try:
            meta, arrays = unpack(FILE_KIND, FILE_VERSION, Path(path).read_bytes())
            if (task := meta.get("task", ClassForest.task)) != cls._Forest.task:
                raise DamagedFile(f"its task is {task}, which {cls.__name__} is not for.")
            options = {"ridge": False, **meta["options"]}
            if isinstance(options["class_weight"], list):
                options["class_weight"] = dict(_from_json(options["class_weight"]))
            estimator = cls(
                n_jobs=meta["n_jobs"], **{name: options[name] for name in cls._options() if name in options}
            )
            if meta["columns"] is not None:
                estimator._forest = estimator._new_forest()
                estimator._forest.restore(list(_from_json(meta["labels"])), upgraded(arrays))
                estimator._columns = {name: i for i, name in enumerate(_from_json(meta["columns"]))}
                if len(estimator._columns) != estimator._forest.n_features:
                    raise DamagedFile("its feature names do not match its trees.")
        except (ValueError, LookupError, TypeError) as error:
            raise DamagedFile(f"{path}: {error}") from None
        return estimator

    @classmethod
    def _options(cls) -> list[str]:
        return [name for name in ForestOptions.model_fields if name not in cls._unused]

    def _n_threads(self) -> int:
        n_jobs = 1 if self.n_jobs is None else self.n_jobs
        if not isinstance(n_jobs, int | np.integer) or n_jobs == 0:
            raise InvalidInput(f"n_jobs is {n_jobs!r}. Give a number of threads, or -1 for one per core.")
        return int(n_jobs) if n_jobs > 0 else max(1, (os.cpu_count() or 1) + 1 + int(n_jobs))

    def _new_forest(self) -> Forest:
        given = {name: getattr(self, name) for name in self._options()}
        given["seed"] = secrets.randbits(63) if self.seed is None else self.seed
        return self._Forest(ForestOptions.parse(given), self._n_threads())

    def _learn(self, x: np.ndarray, columns: ColumnNumbers, labels: Sequence[Any], weights: Any) -> list[Any]:
        """Check everything first, so that refused input leaves the estimator as it was."""
        check_labels(labels, len(x))
        weights = check_weights(weights, len(x))
        if not weights.all():
            kept = np.flatnonzero(weights)
            x, labels, weights = x[kept], [labels[i] for i in kept.tolist()], weights[kept]
        forest = self._forest or self._new_forest()
        forest.n_jobs = self._n_threads()
        predicted = forest.learn(x, labels, weights).predicted
        self._forest, self._columns = forest, columns
        return predicted
