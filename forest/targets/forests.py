"""The forests for a number and for sets of labels. A stacker makes an estimate of a row's leaf-mates."""

from collections.abc import Iterable, Sequence
from itertools import compress, pairwise
from typing import Any, ClassVar

import numpy as np

from liveforest.forest_options import ForestOptions
from liveforest.packing import Arrays, prefixed, under

from ..base import Forecasts, Forest
from ..components import DeclaredArrays
from ..kernels.layout import NONE
from ..kernels.mates import MOST_MATES
from ..kernels.multilabel import OLDER, WITHOUT
from ..kernels.regression_layout import ERROR, N_ANSWERED
from ..ridge.arrays import reserved_bytes
from ..ridge.fitting import one_blas_thread
from ..rules import make_rules, memory_capacity
from .intervals import intervals
from .label_stacker import LabelStacker
from .number_stacker import NumberStacker
from .stacker import ROWS_AT_ONCE, Stacker

MOST_TARGETS = 4096
LEAST_WITHOUT = 20  # samples that lack a new label, without which it has had no chance to be given wrongly


def _until_step(n_seen: int) -> int:
    """The weights are fitted after fixed numbers of samples, so that batches cannot matter."""
    spacing = min(ROWS_AT_ONCE, 2 ** max(0, n_seen.bit_length() - 5))
    return spacing - n_seen % spacing


class TargetForest(Forest):
    """Each sample has a row of numeric targets."""

    STACKER: ClassVar[type[Stacker]]
    stacker: Stacker

    def __init__(self, options: ForestOptions, n_jobs: int = 1) -> None:
        self.stacker = self.STACKER(reserved_bytes(options.memory_mb))
        super().__init__(options, n_jobs)
        self.memory.widen_targets(self.stacker.target_width)

    @staticmethod
    def check_fits(options: ForestOptions, n_features: int, n_labels: int) -> None:
        memory_capacity(options.model_copy(update={"ridge": True}), n_features, n_labels + 16)

    def _rules_for(self, n_features: int) -> np.ndarray:
        """The room that a ridge would take is the stacker's. Without labels yet, the trees still list mates."""
        options, stacker = self.options.model_copy(update={"ridge": True}), self.stacker
        return make_rules(options, n_features, self.spans, max(1, stacker.n_targets), stacker.target_width)

    def arrays(self) -> DeclaredArrays:
        return super().arrays() | prefixed("stacker", self.stacker.arrays())

    def _make_room(self, n_labels: int, arrays: Arrays) -> None:
        if not self.stacker.target_width <= (width := arrays["memory.samples.target"].shape[1]) <= MOST_TARGETS:
            raise ValueError("its targets do not fit its labels")
        self.memory.widen_targets(width)
        super()._make_room(n_labels, arrays)
        self.stacker.make_room(under("stacker", arrays), self.n_features)

    def _check(self) -> None:
        super()._check()
        self.stacker.check()

    @property
    def nbytes(self) -> int:
        return super().nbytes + sum(
            each.saved.nbytes for each in self.stacker.arrays().values() if each.saved is not None
        )

    def estimate(self, x: np.ndarray) -> np.ndarray:
        return self.stacker.estimate(self.trees, self.memory.samples, self.rules, x)

    def widen(self, n_features: int) -> None:
        super().widen(n_features)
        self._step(solve=True)

    def _learn_targets(
        self, x: np.ndarray, targets: np.ndarray, weights: np.ndarray, scored: np.ndarray, served: np.ndarray
    ) -> np.ndarray:
        """Returns what `Stacker.learn` does, with NaN for the first of all."""
        said, done = [], 0
        while done < len(x):
            rows = self._next_rows(weights, done, _until_step(self.memory.n_seen))
            start = self._remember(x[rows], np.zeros(n := len(x[rows]), np.int32), weights[rows])
            own = self.memory.samples.target[start : start + n]
            own[:, : targets.shape[1]], own[:, targets.shape[1] :] = targets[rows], np.nan
            mates = np.empty((n, self.options.n_trees, MOST_MATES + 1), np.int64)
            self._teach_trees(start, [mates] * self._n_threads(n))
            arrays = self.trees, self.memory.samples, self.rules
            said.append(self.stacker.learn(*arrays, start, mates, np.array(scored[rows]), served[rows]))
            self._discard_at_random()
            if not start:
                said[-1][0] = np.nan
            if _until_step(self.memory.n_seen - 1) == 1:
                self._step()
            done = rows.stop
        return np.concatenate(said)

    def _forget_one(self, slot: int, number: int) -> None:
        has_skewed = self.stacker.has_skewed(past := self._past(), slot)
        if is_quick := self.stacker.can_take_out(past, slot):
            self.stacker.take_out(past, slot)
        super()._forget_one(slot, number)
        self.stacker.forget(np.array([number]))
        if has_skewed:
            self._recover(number)
        elif not is_quick:
            self._step(solve=True)

    def _forget_many(self, slots: np.ndarray, numbers: Sequence[int]) -> None:
        super()._forget_many(slots, numbers)
        self.stacker.forget(np.array(numbers))
        self._recover(min(numbers))

    def _recover(self, first: int) -> None:
        self._step(solve=True)
        with one_blas_thread():
            self.stacker.recover(self._past(), first)
        self.n_rewrites += 1
        self._step(solve=True)

    def evict(self, n_samples: int) -> None:
        super().evict(n_samples)
        self._step(solve=True)

    def _step(self, solve: bool = False) -> None:
        """The linear model follows a drift once most of the steady trees have."""
        if solve:
            self.stacker.solve_again()
        self.n_rewrites += self.stacker.step(self._past(), self.trees, int(np.median(self.horizons)))


class NumberForest(TargetForest):
    """An estimate begins with a value and its spread. Its label's evidence begins with that estimate."""

    task = "regression"
    # Whether it had the usual interval and that held the label, and whether the label was taken for a typo.
    DETAILS = np.dtype([("has_interval", bool), ("is_covered", bool), ("is_wild", bool)])
    STACKER = NumberStacker
    stacker: NumberStacker

    def intervals(self, estimates: np.ndarray, coverage: float) -> np.ndarray:
        return intervals(self.stacker.fit, estimates, coverage)

    def errors(self) -> np.ndarray:
        """Of each remembered sample, just before it was learnt."""
        return np.asarray(np.abs(self.memory.samples.target[self.memory.slots(), ERROR]))

    def _learn(
        self, x: np.ndarray, labels: Sequence[Any], weights: np.ndarray, scored: np.ndarray, evidence: Sequence[Any]
    ) -> Forecasts:
        served, details = np.full((len(x), N_ANSWERED), np.nan), np.empty(len(x), self.DETAILS)
        for row, kept in zip(served, evidence, strict=False):
            if len(kept or ()) >= N_ANSWERED:
                row[:] = kept[:N_ANSWERED]
        values, covered, wild = self._learn_targets(x, np.array(labels, float)[:, None], weights, scored, served).T
        details["has_interval"], details["is_covered"], details["is_wild"] = covered >= 0, covered != 0, wild > 0
        return Forecasts([None if value != value else value for value in values.tolist()], details)


class Partly(list[str]):
    """A sample's labels, where it is not known whether it has some others."""

    def __init__(self, labels: Iterable[str], unknown: Iterable[str]) -> None:
        super().__init__(labels)
        self.unknown = set(unknown) - set(self)


class LabelSetForest(TargetForest):
    """An estimate is each label's probability. A sample says nothing of the labels that first came after it."""

    task = "multilabel"
    DETAILS = np.dtype([("probabilities", object)])  # of the labels that there were
    STACKER = LabelStacker
    stacker: LabelStacker

    def _make_room(self, n_labels: int, arrays: Arrays) -> None:
        self.stacker.keep_targets(np.arange(0), min(n_labels, MOST_TARGETS))
        super()._make_room(n_labels, arrays)

    @property
    def thresholds(self) -> dict[str, float]:
        return dict(zip(self.labels, self.stacker.fit.threshold.tolist(), strict=True))

    def untried(self) -> list[str]:
        """The new labels that too few samples have lacked since."""
        counts = self.stacker.fit.counts
        return list(compress(self.labels, counts[:, WITHOUT] < np.minimum(LEAST_WITHOUT, counts[:, OLDER])))

    def remembered_targets(self) -> np.ndarray:
        """For each slot, 1 for a label that it has, 0 for one that it lacks, and NaN where that is not known."""
        return self.memory.samples.target[: self.memory.size, : len(self.labels)]

    def targets(self, sets: Sequence[list[str]]) -> np.ndarray:
        targets = np.zeros((len(sets), len(self.labels)))
        for row, labels in zip(targets, sets, strict=True):
            row[[self.class_of[label] for label in labels]] = 1
            if isinstance(labels, Partly):
                row[[self.class_of[label] for label in labels.unknown if label in self.class_of]] = np.nan
        return targets

    def _add_classes(self, labels: list[Any]) -> None:
        self.stacker.keep_targets(np.arange(len(self.labels)), len(labels))
        self._follow_stacker()

    def _drop_class(self, gone: int, heir: int) -> None:
        target = self.remembered_targets()
        if heir != NONE:
            target[:, heir] = np.fmax(target[:, heir], target[:, gone])
        target[:, gone:-1], target[:, -1] = target[:, gone + 1 :], np.nan
        self.stacker.keep_targets(np.delete(np.arange(len(self.labels)), gone))
        self.n_rewrites += 1
        self._follow_stacker()
        self._step(solve=True)

    def _follow_stacker(self) -> None:
        self._renew_rules()
        if self.stacker.target_width > self.memory.samples.target.shape[1]:
            self._fit_limit(again=True)
            self.memory.widen_targets(self.stacker.target_width)
            self.stacker.solve_again()

    def _learn(
        self, x: np.ndarray, labels: Sequence[Any], weights: np.ndarray, scored: np.ndarray, evidence: Sequence[Any]
    ) -> Forecasts:
        met, starts, predicted, probabilities = set(self.labels), list[int](), list[Any](), list[tuple[Any]]()
        for i, each in enumerate(labels):  # A label is declared when its first sample comes, whatever the batches.
            if not (starts and met.issuperset(each)):
                starts.append(i)
                met.update(each)
        for first, end in pairwise([*starts, len(x)]):
            rows, n_known = slice(first, end), len(self.labels)
            self.declare(labels[first])
            targets, n = self.targets(labels[rows]), len(self.labels)
            said = self._learn_targets(x[rows], targets, weights[rows], scored[rows], targets[:, :0])
            said[0, n + n_known :] = 0  # It could not have given a label that it did not know.
            predicted += [sorted(self.labels[c] for c in np.flatnonzero(row == 1)) for row in said[:, n:]]
            probabilities += zip(said[:, :n])
        return Forecasts(predicted, np.array(probabilities, self.DETAILS))
