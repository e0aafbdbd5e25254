"""What turns a row's mates into an estimate: a linear model, and weights that are fitted to the latest samples."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from liveforest.packing import Arrays

from ..components import Array, Component, DeclaredArrays, all_shared, shared
from ..kernels.layout import MAX_SPANS, Samples, Trees
from ..kernels.linear import Linear, place_all, update_linear
from ..kernels.mates import MOST_MATES, find_mates
from ..kernels.ridge import TEXT_WIDTH, Scaling
from ..ridge.arrays import Past
from ..ridge.fitting import N_SCALED, N_TRIED, USUAL_SAY, choose_says, evenly, one_blas_thread, scaling_by_parts
from .least_squares import left_out_squares, solve

ROWS_AT_ONCE = 128
MOST_WIDTH, MOST_SOLVED, MOST_VALUES = 1024, 32768, 2**24  # of the linear model: columns, samples, and their product
LONGEST_WAIT = 8192  # samples between two solutions
CHEAP_SOLVE = 2e8  # samples times the width squared
SOLVE_AT, FIRST, N_NOTES = range(3)  # two sample numbers, the second of the linear model's oldest, and a count


class Stacker(Component, ABC):
    """It stacks several estimates of a target into one, and notes how each did on the latest samples."""

    fit: Any  # the kernels' tuple of arrays
    scaling: Scaling
    linear: Linear
    notes: np.ndarray  # of the latest samples, in a ring

    def __init__(self, n_bytes: int) -> None:
        self._n_bytes = n_bytes
        self.scaling = Scaling(np.zeros(0), np.zeros(0), np.zeros(0, np.int64))
        self.linear = Linear(np.zeros((0, 1)), np.ones(1))
        self.plan = np.zeros(3, np.int64)  # by SOLVE_AT, FIRST and N_NOTES
        self.number = np.zeros(0, np.int64)  # each note's sample, or -1

    @property
    @abstractmethod
    def n_targets(self) -> int:
        """The columns that the trees learn."""

    @property
    @abstractmethod
    def target_width(self) -> int:
        """The columns that each remembered sample needs."""

    def arrays(self) -> DeclaredArrays:
        own = {name: Array(getattr(self, name)) for name in ("plan", "number", "notes")}
        linear = {"linear.weights": shared(self.linear.weights), "linear.inverse": Array(self.linear.inverse)}
        return all_shared("fit", self.fit) | all_shared("scaling", self.scaling) | linear | own

    def make_room(self, arrays: Arrays, n_features: int) -> None:
        """For these saved arrays. It must have its targets."""
        if len(arrays["scaling.mean"]) != n_features:
            raise ValueError("its linear model does not fit its features")
        texts = np.zeros(len(arrays["scaling.texts"]), np.int64)
        self.scaling = Scaling(np.zeros(n_features), np.zeros(n_features), texts)
        width = self._width()
        self.adopt(Linear(np.zeros((len(self.linear.weights), width)), np.zeros(width * (width + 1) // 2)))

    def check(self) -> None:
        """Once it is filled."""
        for name, view in self._saved_views().items():
            if name != "notes" and not name.startswith("fit.recent") and not np.isfinite(view).all():
                raise ValueError(f"its {name} are out of range")
        if ((self.scaling.texts < 0) | (self.scaling.texts >= len(self.scaling.mean))).any() or (self.plan < 0).any():
            raise ValueError("its linear model is out of range")

    def estimate(self, trees: Trees, samples: Samples, rules: np.ndarray, x: np.ndarray) -> np.ndarray:
        n_trees, parts = len(trees.state), []
        for start in range(0, max(1, len(x)), ROWS_AT_ONCE):
            rows = x[start : start + ROWS_AT_ONCE]
            mates, work = np.empty((len(rows), n_trees, MOST_MATES + 1), np.int64), np.empty((2, n_trees), np.int32)
            find_mates(trees.state, trees.splits, trees.leaves, trees.older, rows, work, mates)
            parts.append(
                self._estimate((trees.state, samples, rules, self.scaling, self.linear, self.fit), rows, mates)
            )
        return np.concatenate(parts)

    @abstractmethod
    def _estimate(self, arrays: tuple[Any, ...], x: np.ndarray, mates: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def learn(
        self,
        trees: Trees,
        samples: Samples,
        rules: np.ndarray,
        start: int,
        mates: np.ndarray,
        scored: np.ndarray,
        served: np.ndarray,
    ) -> np.ndarray:
        """The slots from `start` on. Returns what it would have said of each just before.

        `served` has the estimate that each was given while it waited for its label, if it keeps those, or NaN.
        """

    @abstractmethod
    def weigh(self) -> None:
        """Fit the weights to the notes."""

    def adopt(self, linear: Linear) -> None:
        self.linear = linear

    @abstractmethod
    def _solved_on(self, past: Past, slots: np.ndarray, trees: Trees) -> None:
        """Renew whatever else comes from the linear model's samples."""

    def step(self, past: Past, trees: Trees, horizon: int) -> bool:
        """Returns whether it has rewritten any samples' columns."""
        with one_blas_thread():
            has_rewritten = self._review(past, trees)
            if past.newest >= self.plan[SOLVE_AT] or horizon > self.plan[FIRST]:
                self._solve(past, trees, horizon)
            self.weigh()
        return has_rewritten

    def solve_again(self) -> None:
        """At the next step."""
        self.plan[SOLVE_AT] = 0

    def forget(self, numbers: np.ndarray) -> None:
        gone = np.isin(self.number, numbers)
        self.number[gone], self.notes[gone] = -1, 0

    def can_take_out(self, past: Past, slot: int) -> bool:
        """Whether `take_out` is worth it. Solving afresh leaves no trace of a sample, even in the scaling."""
        return len(past.slots) * self.linear.weights.shape[1] ** 2 > CHEAP_SOLVE

    def has_skewed(self, past: Past, slot: int) -> bool:
        """Whether this sample may have skewed what was noted of later ones."""
        return False

    def _review(self, past: Past, trees: Trees) -> bool:
        """Returns whether it has rewritten any samples' columns."""
        return False

    def recover(self, past: Past, first: int) -> None:
        """From samples that are forgotten now, of which this was the first. It may rewrite the later ones' columns."""

    def _learnt(self, samples: Samples, slots: np.ndarray) -> np.ndarray:
        """What the linear model learns of these."""
        return np.nan_to_num(samples.target[slots, : self.n_targets])

    def _line_targets(self, samples: Samples, slots: np.ndarray) -> np.ndarray:
        """What it is about to be solved for."""
        return self._learnt(samples, slots)

    def take_out(self, past: Past, slot: int) -> None:
        if past.samples.number[slot] >= self.plan[FIRST]:
            slots = np.array([slot])
            z, stake = self.points(past.samples.x, slots)[0], past.stakes(slots)[0]
            update_linear(self.linear, z, self._learnt(past.samples, slots)[0], -stake, np.empty(len(z)))

    def points(self, x: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """The linear model's inputs."""
        return self._place(self.scaling, x, slots, self.linear.weights.shape[1])

    def _note(self, numbers: np.ndarray, notes: np.ndarray) -> None:
        places = (self.plan[N_NOTES] + np.arange(len(numbers))) % len(self.number)
        self.number[places], self.notes[places] = numbers, notes
        self.plan[N_NOTES] += len(numbers)

    def _latest(self) -> np.ndarray:
        """The notes, newest first."""
        places = (self.plan[N_NOTES] - 1 - np.arange(len(self.number))) % len(self.number)
        notes: np.ndarray = self.notes[places[self.number[places] >= 0]]
        return notes

    def _point(self, scaling: Scaling | None = None) -> np.ndarray:
        mean, _, texts = scaling or self.scaling
        return np.empty(len(mean) + TEXT_WIDTH * len(texts), np.float32)

    def _width(self, scaling: Scaling | None = None) -> int:
        """The inverse takes up to a half of the bytes."""
        return 1 + min(len(self._point(scaling)), MOST_WIDTH, max(1, math.isqrt(self._n_bytes // 8)))

    def _place(self, scaling: Scaling, x: np.ndarray, slots: np.ndarray, width: int = 0) -> np.ndarray:
        z = np.empty((len(slots), width or self._width(scaling)))
        place_all(scaling, x, slots, self._point(scaling), z)
        return z

    def _solve(self, past: Past, trees: Trees, horizon: int) -> None:
        x, spans = past.samples.x, past.spans
        slots = past.slots[past.numbers >= horizon]
        slots = (slots if len(slots) else past.slots)[-min(MOST_SOLVED, MOST_VALUES // max(1, past.n_features)) :]
        scaled, says = x[evenly(slots, N_SCALED), : past.n_features], np.full(MAX_SPANS, USUAL_SAY)
        if spans not in ((), ((0, past.n_features),)) and len(slots) >= 16:
            tried = evenly(slots, N_TRIED)
            y = self._learnt(past.samples, tried)[:, : self.n_targets]
            says = choose_says(
                lambda says: left_out_squares(self._place(scaling_by_parts(scaled, spans, says), x, tried), y),
                len(spans),
            )
        self.scaling = scaling_by_parts(scaled, spans, says)
        z, y = self._place(self.scaling, x, slots), self._line_targets(past.samples, slots)
        self.adopt(solve(z, y, past.stakes(slots), self.n_targets))
        self._solved_on(past, slots, trees)
        first = past.samples.number[slots[0]] if len(slots) else 0
        self.plan[[SOLVE_AT, FIRST]] = past.newest + min(1 + len(slots) // 2, LONGEST_WAIT), max(first, horizon)
