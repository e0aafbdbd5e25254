"""Forests for numbers and for sets of labels, which are taught as a forest for classes is."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from liveforest.forest_options import ForestOptions

from ..kernels.number_layout import N_ANSWERED
from ..labelled import LabelledForest
from .engine import TargetEngine

# For a number, the columns of `top`: whether the usual interval held it, or -1 without one, and whether it is wild.
COVERED, WILD = range(2)


class Partly(list[str]):
    """A sample's labels, where it is not known whether it has some others."""

    def __init__(self, labels: Iterable[str], unknown: Iterable[str]) -> None:
        super().__init__(labels)
        self.unknown = set(unknown) - set(self)


class Late(float):
    """A number that came after its row had been answered, with that answer's row from `estimate`."""

    estimate: Sequence[float]


class TargetForest(LabelledForest):
    engine: TargetEngine

    def __init__(self, options: ForestOptions, n_jobs: int = 1) -> None:
        self.engine, self.labels, self.class_of = TargetEngine(options, self.task, n_jobs), [], {}

    def _widen_for(self, x: np.ndarray) -> None:
        if x.shape[1] > self.engine.n_features:
            self.engine.widen(x.shape[1])


class NumberForest(TargetForest):
    task = "regression"

    def with_evidence(self, label: Any, evidence: Sequence[float] | None) -> Any:
        if evidence is None or len(evidence) < N_ANSWERED:
            return label
        late = Late(label)
        late.estimate = evidence[:N_ANSWERED]
        return late

    def learn(
        self,
        x: np.ndarray,
        labels: Sequence[Any],
        weights: np.ndarray,
        quiet: bool = False,
        scored: np.ndarray | None = None,
        top: np.ndarray | None = None,
    ) -> list[Any]:
        self._widen_for(x)
        if not len(x):
            return []
        served = np.full((len(x), N_ANSWERED), np.nan)
        for row, label in zip(served, labels, strict=True):
            if isinstance(label, Late):
                row[:] = label.estimate
        said = self.engine.learn_targets(x, np.array(labels, float)[:, None], weights, quiet, scored, served)
        if top is not None:
            top[:, [COVERED, WILD]] = said[:, 1:]
        return [None if value != value else value for value in said[:, 0].tolist()]

    def _n_named(self) -> int:
        return 0


class LabelSetForest(TargetForest):
    """`labels` are the single ones. A sample says nothing of those that first came after it."""

    task = "multilabel"
    probabilities: list[np.ndarray] | None = None  # If it is a list, it gets those from just before each sample.

    def declare(self, labels: Iterable[Hashable]) -> None:
        if new := [label for label in dict.fromkeys(labels) if label not in self.class_of]:
            self.engine.set_targets(len(self.labels) + len(new))
            self._name(new)

    def learn(
        self,
        x: np.ndarray,
        labels: Sequence[Any],
        weights: np.ndarray,
        quiet: bool = False,
        scored: np.ndarray | None = None,
        top: np.ndarray | None = None,
    ) -> list[Any]:
        self._widen_for(x)
        met, predicted, starts = set(self.labels), list[Any](), list[int]()
        for i, each in enumerate(labels):  # A label is declared when its first sample comes, whatever the batches.
            if not (starts and met.issuperset(each)):
                starts.append(i)
                met.update(each)
        for first, end in pairwise([*starts, len(x)]):
            rows = slice(first, end)
            n_known = len(self.labels)
            self.declare(labels[first])
            fair = None if scored is None else scored[rows]
            said = self.engine.learn_targets(x[rows], self.targets(labels[rows]), weights[rows], quiet, fair)
            n = len(self.labels)
            said[0, n + n_known :] = 0  # It could not have given a label that it did not know.
            predicted += [sorted(self.labels[c] for c in np.flatnonzero(row == 1)) for row in said[:, n:]]
            if self.probabilities is not None:
                self.probabilities.append(said[:, :n])
        return predicted

    def targets(self, sets: Sequence[list[str]]) -> np.ndarray:
        targets = np.zeros((len(sets), len(self.labels)))
        for row, labels in zip(targets, sets, strict=True):
            row[[self.class_of[label] for label in labels]] = 1
            if isinstance(labels, Partly):
                row[[self.class_of[label] for label in labels.unknown if label in self.class_of]] = np.nan
        return targets

    def unknown_of(self, slot: int) -> list[str]:
        return [
            self.labels[c]
            for c in np.flatnonzero(np.isnan(self.engine.memory.samples.target[slot, : len(self.labels)]))
        ]

    def _n_named(self) -> int:
        return self.engine.say.n_targets

    def _drop_column(self, gone: int, heir: int) -> None:
        self.engine.drop_target(gone, heir if heir >= 0 else None)
