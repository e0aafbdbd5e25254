"""An engine together with the labels of its classes."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np

from liveforest.errors import DamagedFile
from liveforest.forest_options import ForestOptions
from liveforest.packing import Arrays

from .engine import Engine
from .grown import GrownForest
from .kernels.layout import NONE
from .snapshot import restore


class Labelled(Protocol):
    """A forest that is only read."""

    @property
    def engine(self) -> GrownForest: ...

    @property
    def labels(self) -> list[Any]: ...


class LabelledForest:
    """Classes are numbered in order of first appearance."""

    task: ClassVar[str] = "classification"

    def __init__(self, options: ForestOptions, n_jobs: int = 1) -> None:
        self.engine = Engine(options, n_jobs)
        self.labels: list[Any] = []
        self.class_of: dict[Hashable, int] = {}

    def declare(self, labels: Iterable[Hashable]) -> None:
        new = [label for label in dict.fromkeys(labels) if label not in self.class_of]
        if new:
            given = self.engine.options.class_weight
            self.engine.add_classes([given.get(label, 1) if isinstance(given, dict) else 1 for label in new])
            self._name(new)

    def rename(self, label: Hashable, new: Hashable) -> None:
        """If there is a class of the new name, the two become one."""
        if new in self.class_of:
            self._drop(label, self.class_of[new])
        else:
            self.labels[self.class_of[label]] = new
            self._name([])

    def remove(self, label: Hashable) -> None:
        """Its samples must have been forgotten."""
        self._drop(label, NONE)

    def with_evidence(self, label: Any, evidence: Sequence[float] | None) -> Any:
        """A label as `learn` takes it, given what was kept of the answer that waited for it."""
        return label

    def learn(
        self,
        x: np.ndarray,
        labels: Sequence[Any],
        weights: np.ndarray,
        quiet: bool = False,
        scored: np.ndarray | None = None,
        top: np.ndarray | None = None,
    ) -> list[Any]:
        """As `Engine.learn`, for positive weights. Returns the label predicted for each just before, or None."""
        if x.shape[1] > self.engine.n_features:
            self.engine.widen(x.shape[1])
        self.declare(labels)
        classes = np.array([self.class_of[label] for label in labels], np.int32)
        predicted = self.engine.learn(x, classes, weights, quiet, scored, top)
        return [None if c == NONE else self.labels[c] for c in predicted.tolist()]

    def learn_widening(
        self,
        x: np.ndarray,
        labels: Sequence[Any],
        weights: np.ndarray,
        quiet: bool,
        scored: np.ndarray,
        top: np.ndarray,
    ) -> list[Any]:
        """Like `learn`, but take on a column at its first value, so that how rows were batched cannot matter."""
        widths = np.max(~np.isnan(x) * np.arange(1, x.shape[1] + 1), axis=1, initial=self.engine.n_features)
        widths, starts = np.unique(np.maximum.accumulate(widths), return_index=True)
        predicted = []
        for width, start, end in zip(widths, starts, [*starts[1:], len(x)], strict=True):
            rows = slice(start, end)
            predicted += self.learn(x[rows, :width], labels[rows], weights[rows], quiet, scored[rows], top[rows])
        return predicted

    def restore(self, labels: list[Any], arrays: Arrays) -> None:
        restore(self.engine, arrays)
        self._name(labels)
        if len(self.class_of) != self._n_named():
            raise DamagedFile("the saved forest is inconsistent: its labels do not match its classes.")

    def adopt(self, labels: list[Any], engine: Engine) -> None:
        """In place of its own, which has learnt nothing."""
        engine.n_jobs, self.engine, self.labels = self.engine.n_jobs, engine, []
        self._name(labels)

    def _n_named(self) -> int:
        return self.engine.n_classes

    def _drop_column(self, gone: int, heir: int) -> None:
        self.engine.drop_class(gone, heir)

    def _drop(self, label: Hashable, heir: int) -> None:
        self._drop_column(self.class_of[label], heir)
        del self.labels[self.class_of[label]]
        self._name([])

    def _name(self, labels: list[Any]) -> None:
        self.labels += labels
        self.class_of = {label: c for c, label in enumerate(self.labels)}
