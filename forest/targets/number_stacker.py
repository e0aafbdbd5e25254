"""The stacker of a forest that predicts a number. `kernels/regression_layout.py` lays out its estimates."""

import math
from typing import Any

import numpy as np

from ..kernels.intervals import RESTLESS
from ..kernels.layout import STEADY, Samples, Trees
from ..kernels.linear import Linear
from ..kernels.mates import new_near
from ..kernels.regression import LINE_REACH, LOCAL_RIDGE, estimate_numbers, learn_numbers
from ..kernels.regression_layout import (
    ANSWERED,
    BASE,
    DELAY,
    ERROR,
    ERRORS,
    ESTIMATE,
    IS_WILD,
    LAST,
    LEVELS,
    LINEAR,
    LOG_ERROR,
    MEAN,
    MOST_LOCAL,
    N_ANSWERED,
    N_NOTED,
    N_VOICES,
    RECENT,
    SERVED_SCORE,
    SPREAD,
    STAKE,
    SWELL,
    TRUTH,
    USUAL,
    VALUE,
    NumberFit,
    NumberWork,
)
from ..ridge.arrays import Past
from .intervals import N_RANKS, is_stale, rank_scores
from .number_weights import PRIOR, fit_weights, recency
from .stacker import N_NOTES, Stacker
from .wild import FEW, drop_jumps_after, far_out, limits, targets_of

WINDOW = 2048  # samples that the weights are fitted to, and that the intervals come from
TOP_LEVELS = 6
USUAL_RANGE = 8  # deviations from the mean
SERIES = 0.1  # the weight of the recent level, from which the target may really leap to anywhere within that range
NOTE_BYTES = 176  # about what a note takes. A stored forest must keep its number of notes, so this never grows.
LEAST_REWEIGHED = 400  # notes, from which the weights hardly flatter the ones that they were fitted to
MOST_LATENESS = 100  # times that a late label can count in the intervals
N_BLIND = 4  # the first notes, whose spreads had hardly an error to go by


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


class NumberStacker(Stacker):
    fit: NumberFit
    n_targets, target_width = 1, 4

    def __init__(self, n_bytes: int) -> None:
        super().__init__(n_bytes)
        local, recent = (np.full(MOST_LOCAL, -1), np.ones(MOST_LOCAL)), np.zeros(1, RECENT)
        self.fit = NumberFit(PRIOR.copy(), *local, recent, np.zeros(1), np.zeros((2, N_RANKS)), np.zeros(len(LEVELS)))
        self.linear, recent[["deviation", "factor"]] = Linear(np.zeros((2, 1)), np.ones(1)), (1, 1)
        n_notes = max(128, min(WINDOW, n_bytes // 2 // NOTE_BYTES))
        self.number, self.notes = np.full(n_notes, -1), np.zeros((n_notes, N_NOTED))

    def check(self) -> None:
        super().check()
        if self.fit.local.max() >= len(self.scaling.mean) or not 0 <= self.fit.recent["n_scores"][0] <= N_RANKS:
            raise ValueError("its weights are out of range")

    def adopt(self, linear: Linear) -> None:
        self.linear, self.fit = linear, self.fit._replace(last=np.zeros(linear.weights.shape[1]))

    def can_take_out(self, past: Past, slot: int) -> bool:
        is_plain = not (self.has_skewed(past, slot) or math.isnan(targets_of(self.fit.recent, past.samples, slot)))
        return is_plain and super().can_take_out(past, slot)

    def has_skewed(self, past: Past, slot: int) -> bool:
        recent, log_error = self.fit.recent[0], past.samples.target[slot, LOG_ERROR]
        distance = abs(targets_of(self.fit.recent, past.samples, slot) - recent["mean"])
        return bool(distance > USUAL_RANGE * recent["deviation"] or log_error > recent["log_error"] + 4)

    def recover(self, past: Past, first: int) -> None:
        past = self._believed(past)
        target, later = past.samples.target, past.slots[past.numbers > first]
        sizes = target[past.slots[-WINDOW:], LOG_ERROR]
        usual = 0.0 if np.isnan(sizes).all() else float(np.nanmedian(sizes))
        skewed = later[target[later, LOG_ERROR] > usual + 2]
        target[skewed, LOG_ERROR], target[skewed, ERROR] = usual, 0
        self._redo_lines(past.samples, later)
        self.fit.recent[["log_error", "surprise", "error", "late_error"]], self.fit.steer[:] = (usual, 0, 0, 0), 0
        self.forget(past.samples.number[skewed])

    def _redo_lines(self, samples: Samples, slots: np.ndarray) -> None:
        for some in np.array_split(slots, len(slots) // WINDOW + 1):
            samples.target[some, LINEAR] = self.points(samples.x, some) @ self.linear.weights[VALUE]

    def _believed(self, past: Past) -> Past:
        return past._replace(slots=past.slots[~np.isnan(targets_of(self.fit.recent, past.samples, past.slots))])

    def _review(self, past: Past, trees: Trees) -> bool:
        """While there are few errors to judge a label by as it comes, all are judged again at each step."""
        recent, samples, slots = self.fit.recent, past.samples, past.slots[-WINDOW:]
        if not len(slots) or recent["jump_at"].any() or (recent["limit"][0] and len(slots) > FEW):
            return False
        target = samples.target
        is_wild = far_out(target[slots, VALUE], lambda rows: self.points(samples.x, slots[rows]))
        was_wild = np.isnan(target[slots, LINEAR])
        is_wild |= was_wild & (recent["limit"] > 0)
        if (is_wild == was_wild).all():
            return False
        target[slots, LINEAR] = np.where(is_wild, np.nan, 0)
        if len(caught := slots[is_wild & ~was_wild]):
            skewed = slots[slots >= caught[0]]
            target[skewed, LOG_ERROR], target[skewed[~is_wild[-len(skewed) :]], ERROR] = np.nan, 0
            self.forget(samples.number[skewed])
            sizes = target[slots, LOG_ERROR][~np.isnan(target[slots, LOG_ERROR])]
            recent[["n", "log_error"]] = len(sizes), sizes.sum() / max(1, len(sizes))
            recent[["surprise", "error", "late_error", "large", "limit"]] = 0
            self.fit.steer[:] = 0
        self._solve(past, trees, 0)
        self._redo_lines(samples, slots[~is_wild])
        return True

    def _solve(self, past: Past, trees: Trees, horizon: int) -> None:
        past, recent = self._believed(past), self.fit.recent
        drop_jumps_after(recent, past.numbers.max(initial=0))  # All their samples have been forgotten.
        recent["never_negative"] = (past.samples.target[past.slots, VALUE] >= 0).all()
        super()._solve(past, trees, horizon)

    def _line_targets(self, samples: Samples, slots: np.ndarray) -> np.ndarray:
        y, recent = self._learnt(samples, slots), self.fit.recent
        if len(y):
            low, middle, high = np.quantile(y[:, VALUE], [0.02, 0.5, 0.98], method="nearest")
            recent["deviation"] = (high - low) / 4 or y[:, VALUE].std() or 1
            y[:, VALUE] = y[:, VALUE].clip(*(middle + LINE_REACH * recent["deviation"] * [-1, 1]))
            recent["mean"], recent["line_error"] = y.mean(axis=0)
        return y

    def _learnt(self, samples: Samples, slots: np.ndarray) -> np.ndarray:
        sizes = np.nan_to_num(samples.target[slots, LOG_ERROR], nan=self.fit.recent["log_error"][0])
        return np.column_stack([targets_of(self.fit.recent, samples, slots), sizes])

    def forget(self, numbers: np.ndarray) -> None:
        if self.number.max() in numbers:
            self.fit.recent[["value", "error", "late_error", "n_run"]] = self.fit.recent["mean"][0], 0, 0, 0
            self.fit.last[:] = self.fit.recent["errors"] = 0
        super().forget(numbers)

    def _work(self, trees_state: np.ndarray) -> tuple[Any, NumberWork]:
        system = np.empty((MOST_LOCAL + 5, MOST_LOCAL + 3))
        near = new_near(len(trees_state))
        return near, NumberWork(self._point(), np.empty((2, len(self.fit.last))), system, np.empty(len(near.slot)))

    def _estimate(self, arrays: tuple[Any, ...], x: np.ndarray, mates: np.ndarray) -> np.ndarray:
        answers = np.empty((len(x), N_ANSWERED))
        estimate_numbers(*arrays, x, mates, *self._work(arrays[0]), np.empty(N_NOTED), answers)
        return answers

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
        """With the value, whether the usual interval covered the sample, and whether its label is wild."""
        arrays, had_errors = (trees.state, samples, rules, self.scaling, self.linear, self.fit), self.fit.recent["n"][0]
        answers, notes, covered = np.empty(served.shape), np.empty((len(mates), N_NOTED)), np.empty(len(mates))
        learn_numbers(*arrays, start, mates, scored, served, *self._work(trees.state), answers, notes, covered)
        fair = np.flatnonzero(notes[:, STAKE] > 0)
        if not had_errors and (n := self.fit.recent["n"][0]):  # The notes of equal labels would give no width.
            self.number[:], self.notes[:], self.plan[N_NOTES], fair = -1, 0, 0, fair[-n:]
        self._note(samples.number[start + fair], notes[fair])
        return np.column_stack([answers[:, ANSWERED], covered, notes[:, IS_WILD]])

    def weigh(self) -> None:
        if self.plan[N_NOTES] <= len(self.notes):
            blind, usual_log = self.notes[: min(N_BLIND, self.plan[N_NOTES])], self.fit.recent["log_error"][0]
            blind[:, ERRORS:MEAN], blind[:, BASE], blind[:, SPREAD] = 0, usual_log, math.exp(usual_log)
        notes, fit = self._latest(), self.fit
        believed = notes[:, IS_WILD] == 0
        fit.recent["long_error"] = notes[:, BASE].mean() if len(notes) else fit.recent["log_error"]
        notes[:, SWELL] = notes[:, BASE] - fit.recent["long_error"]
        fit.weights[:] = fit_weights(notes[believed])
        if len(notes) >= LEAST_REWEIGHED:
            self._reweigh(notes)
        scores = ((notes[:, TRUTH] - notes[:, ESTIMATE]) / notes[:, SPREAD]).clip(-1e12, 1e12)
        if is_series := fit.weights[LAST:N_VOICES].sum() > SERIES:
            fit.recent["restless"] = RESTLESS
        fit.recent["plausible"] = is_series * USUAL_RANGE * fit.recent["deviation"]
        if found := limits(scores, notes[:, TRUTH]):
            fit.recent[["large", "limit"]] = found[0] * (3 if is_series else 1), found[1]
        self._set_intervals(notes[believed], scores[believed])

    def _reweigh(self, notes: np.ndarray) -> None:
        """Make them what they would have been with today's weights."""
        weights, recent = self.fit.weights, self.fit.recent[0]
        least = -recent["shift"][0] / recent["factor"][0] if recent["never_negative"] else -np.inf
        notes[:, ESTIMATE] = (notes[:, MEAN] + notes[:, :USUAL] @ weights[:USUAL]).clip(least)
        notes[:, SPREAD] = np.exp(notes[:, BASE] + notes[:, USUAL:MEAN] @ weights[USUAL:])

    def _set_intervals(self, notes: np.ndarray, scores: np.ndarray) -> None:
        """Where lateness matters, it is the answers whose labels came late that show how the next ones will do."""
        late, served, stakes = notes[:, DELAY] > 0, notes[:, SERVED_SCORE].clip(-1e12, 1e12), recency(notes)
        if late.any() and is_stale(scores[late], served[late]):
            scores, stakes = np.where(late, served, scores), stakes * (1 + notes[:, DELAY]).clip(max=MOST_LATENESS)
            self.fit.recent["restless"] = RESTLESS
        rank_scores(self.fit, scores, stakes)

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
