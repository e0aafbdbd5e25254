"""The say of a forest that predicts a number. An estimate is a value and its spread."""

import math
from typing import Any

import numpy as np

from liveforest.packing import Arrays

from ..kernels.layout import STEADY, Samples, Trees
from ..kernels.linear import Linear
from ..kernels.mates import new_near
from ..kernels.numbers import (
    BASE,
    ERROR,
    ERROR_FLOOR,
    ERRORS,
    ESTIMATE,
    FRESH,
    LAST_ERROR,
    LEVELS,
    LINEAR,
    LOCAL,
    LOCAL_RIDGE,
    LOG_ERROR,
    MEAN,
    MISSED,
    MOST_LOCAL,
    N_NOTED,
    N_VOICES,
    QUICK,
    RECENT,
    SPREAD,
    STAKE,
    TRUTH,
    TWINS,
    USUAL,
    VALUE,
    WILD,
    Fit,
    Work,
    estimate_numbers,
    learn_numbers,
)
from ..ridge.arrays import Past
from .say import N_NOTES, Say

WINDOW, N_SCORES = 2048, 512  # samples that the weights are fitted to, and that the intervals come from
PRIOR = np.array([0.5, 0.3, 0, 0, 0, 0, 0, 0, 0, 0.9, 0, 0.5, 0.25, 1, 0.25])
PRIOR_SAMPLES = 10
OUTLIER = 6  # times the median error, beyond which a sample's pull on the weights stops growing
TOP_LEVELS = 6
LEAST_SORTED = 16
N_BLIND = 4  # the first notes, whose spreads had hardly an error to go by


def _shrunk_fit(x: np.ndarray, y: np.ndarray, stakes: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Least squares on values of about 1, drawn towards the prior."""
    weighted = x.T * stakes
    change = np.linalg.solve(weighted @ x + PRIOR_SAMPLES * np.eye(len(prior)), weighted @ (y - x @ prior))
    return prior + change


def _n_sorted(truths: np.ndarray) -> int:
    """How many of the first came in their own order, as in a sorted table. They would teach that targets only rise."""
    steps = np.diff(truths)
    n = 1 + max(int(np.logical_and.accumulate(order).sum()) for order in (steps >= 0, steps <= 0))
    return n if n >= LEAST_SORTED else 0


def _importances(trees: Trees, n_features: int) -> np.ndarray:
    """By how near the roots each feature is tested."""
    importances, t = np.zeros(n_features), np.flatnonzero(trees.state["voice"] == STEADY)
    nodes = trees.state["root"][t]
    for depth in range(TOP_LEVELS):
        t, splits = t[nodes >= 0], trees.splits[t[nodes >= 0], nodes[nodes >= 0]]
        plain = np.count_nonzero(splits["weight"], axis=1) == 1
        importances += np.bincount(splits["feature"][plain, 0], minlength=n_features) / 2**depth
        t, nodes = t.repeat(2), splits["child"].ravel()
    return importances


class NumberSay(Say):
    task = "regression"
    FIT = Fit
    fit: Fit
    n_targets, target_width = 1, 4

    def __init__(self, n_bytes: int) -> None:
        super().__init__(n_bytes)
        local, recent = (np.full(MOST_LOCAL, -1), np.ones(MOST_LOCAL)), np.zeros(1, RECENT)
        self.fit = Fit(PRIOR.copy(), *local, recent, np.zeros(1), np.zeros(N_SCORES), np.zeros(len(LEVELS)))
        self.linear, recent["deviation"] = Linear(np.zeros((2, 1)), np.ones(1)), 1
        n_notes = max(128, min(WINDOW, n_bytes // 2 // (8 * N_NOTED + 8)))
        self.number, self.notes = np.full(n_notes, -1), np.zeros((n_notes, N_NOTED))

    def read(self) -> Arrays:
        return super().read() | {"fit.recent": self.fit.recent.view(np.int64)}

    def take(self, arrays: Arrays) -> None:
        super().take(arrays | {"fit.recent": arrays["fit.recent"].view(RECENT)})

    def check(self, n_features: int) -> None:
        super().check(n_features)
        if self.fit.local.max() >= n_features or not 0 <= self.fit.recent["n_scores"][0] <= N_SCORES:
            raise ValueError("its weights are out of range")

    def reach(self, coverage: float) -> float:
        """How many spreads an interval needs on each side. Infinite while too few samples could show that."""
        n = int(self.fit.recent["n_scores"][0])
        if (rank := math.ceil((n + 1) * coverage)) > n:
            return math.inf
        steered = np.exp(np.interp(np.arange(1, rank + 1) / (n + 1), LEVELS, self.fit.steer))
        return float((self.fit.scores[:rank] * steered).max())  # so that intervals nest

    def set_targets(self, n_targets: int) -> None:
        if n_targets != 1:
            raise ValueError("a number is one target")

    def adopt(self, linear: Linear) -> None:
        self.linear, self.fit = linear, self.fit._replace(last=np.zeros(linear.weights.shape[1]))

    def can_take_out(self, past: Past, slot: int) -> bool:
        return not self.is_wild(past.samples.target[slot]) and super().can_take_out(past, slot)

    def is_wild(self, own: np.ndarray) -> bool:
        recent = self.fit.recent[0]
        return bool(
            abs(own[VALUE] - recent["mean"]) > 8 * recent["deviation"] or own[LOG_ERROR] > recent["log_error"] + 4
        )

    def recover(self, past: Past, first: int) -> None:
        target, later = past.samples.target, past.slots[past.numbers > first]
        usual = float(np.median(target[past.slots[-WINDOW:], LOG_ERROR])) if len(past.slots) else 0.0
        skewed = later[target[later, LOG_ERROR] > usual + 2]
        target[skewed, LOG_ERROR], target[skewed, ERROR] = usual, 0
        for some in np.array_split(later, len(later) // WINDOW + 1):
            target[some, LINEAR] = self.points(past.samples.x, some) @ self.linear.weights[VALUE]
        self.fit.recent[["log_error", "surprise", "error", "late_error"]], self.fit.steer[:] = (usual, 0, 0, 0), 0
        self.forget(past.samples.number[skewed])

    def _line_targets(self, target: np.ndarray, slots: np.ndarray) -> np.ndarray:
        y, recent = target[slots, : LOG_ERROR + 1], self.fit.recent
        if len(y):
            low, middle, high = np.quantile(y[:, VALUE], [0.02, 0.5, 0.98], method="nearest")
            recent["mean"], recent["deviation"] = middle, (high - low) / 4 or y[:, VALUE].std() or 1
            y[:, VALUE] = y[:, VALUE].clip(*(middle + WILD * recent["deviation"] * [-1, 1]))
            recent["line_error"] = y[:, LOG_ERROR].mean()
        return y

    def forget(self, numbers: np.ndarray) -> None:
        if self.number.max() in numbers:
            self.fit.recent[["value", "error", "late_error"]] = self.fit.recent["mean"][0], 0, 0
            self.fit.last[:] = 0
        super().forget(numbers)

    def _work(self, trees_state: np.ndarray) -> tuple[Any, Work]:
        system = np.empty((MOST_LOCAL + 4, MOST_LOCAL + 3))
        return new_near(len(trees_state)), Work(self._point(), np.empty((2, len(self.fit.last))), system)

    def _estimate(self, arrays: tuple[Any, ...], x: np.ndarray, mates: np.ndarray) -> np.ndarray:
        notes = np.empty((len(x), N_NOTED))
        estimate_numbers(*arrays, x, mates, *self._work(arrays[0]), notes)
        return notes[:, ESTIMATE : SPREAD + 1]

    def learn(
        self, trees: Trees, samples: Samples, rules: np.ndarray, start: int, mates: np.ndarray, scored: np.ndarray
    ) -> np.ndarray:
        """With the value and the spread, whether the usual interval covered the sample."""
        notes, arrays = np.empty((len(mates), N_NOTED)), (trees.state, samples, rules, self.scaling, self.linear)
        covered = np.empty(len(mates))
        learn_numbers(*arrays, self.fit, start, mates, scored, *self._work(trees.state), notes, covered)
        fair = notes[:, STAKE] > 0
        self._note(samples.number[start : start + len(mates)][fair], notes[fair])
        return np.column_stack([notes[:, ESTIMATE : SPREAD + 1], covered])

    def weigh(self) -> None:
        if self.plan[N_NOTES] <= len(self.notes):
            blind, usual_log = self.notes[: min(N_BLIND, self.plan[N_NOTES])], self.fit.recent["log_error"][0]
            blind[:, ERRORS:MEAN], blind[:, BASE], blind[:, SPREAD] = 0, usual_log, math.exp(usual_log)
        notes, fit = self._latest(), self.fit
        errors = np.abs(notes[:, TRUTH] - notes[:, ESTIMATE])
        with np.errstate(over="ignore"):
            scores = np.sort((errors / notes[:, SPREAD])[:N_SCORES]).clip(max=1e12)
        fit.scores[: len(scores)], fit.scores[len(scores) :], fit.recent["n_scores"] = scores, 0, len(scores)
        if not errors.any():
            fit.weights[:] = PRIOR
            return
        stakes, usual = notes[:, STAKE] * np.linspace(1, 0.05, len(notes)), np.median(errors[errors > 0])
        voices, gaps = notes[:, : TWINS + 1] / usual, (notes[:, TRUTH] - notes[:, MEAN]) / usual
        # Neither a wild target nor a wild voice may settle the weights alone.
        wildness = np.maximum(errors / usual, np.abs(voices[:, [LOCAL, QUICK, FRESH, MISSED, LAST_ERROR]]).max(axis=1))
        tamed = stakes / np.maximum(1, wildness / OUTLIER) ** 2
        tamed[len(notes) - _n_sorted(notes[::-1, TRUTH]) :] = 0
        fit.weights[:N_VOICES] = _shrunk_fit(voices[:, :N_VOICES], gaps, tamed, PRIOR[:N_VOICES])
        rest = gaps - voices[:, :N_VOICES] @ fit.weights[:N_VOICES]
        fit.weights[TWINS] = _shrunk_fit(voices[:, TWINS:], rest, tamed, PRIOR[TWINS:USUAL]).clip(0, 1)[0]
        sizes = (np.log(errors + ERROR_FLOOR * usual) - notes[:, BASE]).clip(-6, 6)
        fit.weights[USUAL:] = _shrunk_fit(notes[:, USUAL:MEAN], sizes, stakes, PRIOR[USUAL:])

    def _solved_on(self, past: Past, slots: np.ndarray, trees: Trees) -> None:
        fit = self.fit
        if len(slots):
            fit.last[:] = self.points(past.samples.x, slots[-1:])[0]
        importances = _importances(trees, past.n_features) + 1
        importances[(self.scaling.factor == 0) | np.isin(np.arange(past.n_features), self.scaling.texts)] = 0
        chosen = np.argsort(-importances, kind="stable")[: min(MOST_LOCAL, np.count_nonzero(importances))]
        fit.local[:], fit.local_ridge[:] = -1, 1
        if len(chosen):
            fit.local[: len(chosen)] = chosen
            fit.local_ridge[: len(chosen)] = LOCAL_RIDGE * importances[chosen].mean() / importances[chosen]
