"""A number. An estimate begins with a value and its spread."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self, cast

import numpy as np

from liveforest.data.samples.targets import Quantity
from liveforest.data.scores import number_scores
from liveforest.errors import InvalidInput
from liveforest.forest.base import Forecasts
from liveforest.forest.kernels.regression_layout import N_ANSWERED
from liveforest.forest.targets.forests import NumberForest
from liveforest.records import Label, Record
from liveforest.replies import DriftEvent, Prediction, QualityReport
from liveforest.spec import ModelSpec

from ..automation.answer_log import SAID, STATE, TRUE, WIDTH, State, as_pairs, scores_in
from ..automation.claims import Claims, one_each
from ..gate import Verdict, judge_losses
from ..insight.suspects import Suspicion, suspect_numbers
from .base import Side, Task, Trial, forecast_held_out
from .quality import Quality, Scored

N_RANGES = 8  # of the target, that a round treats as classes
N_PAIRS = 300
USUAL_SPAN = 2000  # samples
ENDLESS = 1e99


def _errors(outcomes: Sequence[Scored]) -> np.ndarray:
    pairs = np.array([each[1:3] for each in outcomes], float).reshape(-1, 2)
    return np.abs(pairs[:, 0] - pairs[:, 1])


class NumberQuality(Quality):
    """A hit is a true value within its interval. A drift is errors that are larger than usual."""

    usual = 0.0  # the mean logarithm of the errors

    def score(self, outcome: Scored, at: int | None, watch: bool, watched: bool | None = None) -> None:
        if outcome.predicted is not None:
            super().score(outcome, at, watch)

    def _believed(self) -> list[Scored]:
        return [each for each in self.outcomes if not each.is_wild]

    def _is_good(self, outcome: Scored) -> bool:
        error = abs(cast(float, outcome.label) - cast(float, outcome.predicted))
        if error:
            self.usual += (math.log(error) - self.usual) / min(self.n_scored if self.usual else 1, USUAL_SPAN)
        return error <= 2 * math.exp(self.usual)

    def _drift_figures(self, n_after: int, before: float, after: float) -> tuple[float, float]:
        errors = _errors(self._believed())
        n_after = min(n_after, len(errors) - 1)
        return (float(errors[:-n_after].mean()), float(errors[-n_after:].mean())) if n_after > 0 else (0, 0)

    def _amended(self, outcome: Scored, label: Label) -> Scored:
        return outcome._replace(label=label, is_wild=False, is_judged=False)

    def report(self, class_sizes: Mapping[str, int]) -> QualityReport:
        believed = self._believed()
        pairs = [cast(list[float], list(each[1:3])) for each in believed]
        hits = [each.hit for each in believed if each.is_judged]
        report: Any = {
            "samples": len(pairs),
            "wild_labels": len(self.outcomes) - len(believed),
            "accuracy": None,
            "classes": {},
            "confusion": None,
            "note": "Classes, accuracy and a confusion matrix do not apply to the task regression.",
            **number_scores(pairs),
            "coverage": sum(hits) / len(hits) if hits else None,
            "baseline_rmse": float(np.std([label for label, _ in pairs])) if pairs else None,
            "pairs": pairs[-N_PAIRS:],
            "history": self._history(_errors(believed), "error"),
            "drifts": [
                DriftEvent(sample=n, at=at, error_before=a, error_after=b) for n, at, a, b in reversed(self.drifts)
            ],
        }
        return cast(QualityReport, report)

    def as_document(self) -> dict[str, Any]:
        return super().as_document() | {"usual": self.usual}

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        quality = super().from_document(document)
        quality.usual = float(document.get("usual", 0))
        return quality


def _claims(tolerance: float | None, rows: np.ndarray) -> Claims:
    """That the value is within the tolerance. The confidence is what it would be for errors with Laplace's law."""
    if not tolerance:
        return Claims(np.zeros(0, int), np.zeros(0), np.zeros(0), np.zeros(0, bool), np.zeros(len(rows), bool))
    (value, spread, width, *_), truth = scores_in(rows, SAID).T, scores_in(rows, TRUE)[:, 0]
    return one_each(-np.expm1(-tolerance / spread.clip(1e-300)), abs(value - truth) > tolerance, width > tolerance)


class Regression(Task):
    target, FOREST, QUALITY = Quantity(), NumberForest, NumberQuality
    SETTINGS = frozenset({"abstain.tolerance"})
    forest: NumberForest

    @classmethod
    def check_settings(cls, spec: ModelSpec) -> None:
        super().check_settings(spec)
        if spec.abstain and spec.abstain.max_error and not spec.abstain.tolerance:
            raise InvalidInput("for a number, abstain.max_error needs abstain.tolerance, which says what is wrong.")

    def describe(self, estimates: np.ndarray, spec: ModelSpec, coverage: float) -> list[Prediction]:
        values = estimates[:, 0].tolist()
        ends = self.forest.intervals(estimates, coverage)
        if np.isinf(ends).any():
            return [{**self.no_answer(coverage), "value": value} for value in values]
        return [
            {"value": value, "interval": pair, "generation": 0}
            for value, pair in zip(values, ends.tolist(), strict=True)
        ]

    @staticmethod
    def no_answer(coverage: float | None = None) -> Prediction:
        needs = "" if coverage is None else f" of {coverage:.4g}, which takes {math.ceil(round(1 / (1 - coverage), 6))}"
        return {
            "value": None,
            "interval": None,
            "note": f"too few samples to promise a coverage{needs}.",
            "generation": 0,
        }

    def doubt(self, estimates: np.ndarray) -> np.ndarray:
        """The widest intervals first."""
        return (estimates[:, 1] / estimates[:, 1].max()) ** 2

    @staticmethod
    def evidence(estimate: np.ndarray, prediction: Prediction, n_scored: int) -> list[float]:
        return [*estimate.tolist(), *(prediction.get("interval") or ())]

    def score(self, records: Sequence[Record], forecasts: Forecasts, quiet: bool) -> None:
        for record, forecast, (has_interval, is_covered, is_wild) in zip(records, *forecasts, strict=True):
            if record.evidence:
                ends = record.evidence[N_ANSWERED:]
                has_interval = len(ends) == 2
                is_covered = not has_interval or ends[0] <= cast(float, record.label) <= ends[1]
            predicted = forecast if record.served in (None, "") else record.served
            outcome = Scored(bool(is_covered), record.label, predicted, record.digest, record.id)
            self.quality.score(
                outcome._replace(is_wild=bool(is_wild), is_judged=bool(has_interval)), record.at, not quiet
            )

    @staticmethod
    def said(estimate: np.ndarray, prediction: Prediction) -> list[float]:
        """The value, its spread, and the width of its interval."""
        low, high = prediction["interval"] or (0, ENDLESS)
        return as_pairs((0, each) for each in (estimate[0], estimate[1], high - low))

    def _truth(self, label: Label, said: list[float]) -> list[float]:
        return as_pairs([(0, cast(float, label))])

    def _foreseen(self, records: Sequence[Record], forecasts: Forecasts) -> np.ndarray:
        return np.zeros((len(records), WIDTH - SAID.start))

    def _losses(self, records: Sequence[Record], forecasts: Forecasts) -> np.ndarray:
        errors = np.array([record.label for record in records], float) - np.array(forecasts.predicted, float)
        return np.where(forecasts.details["is_wild"], np.nan, np.abs(errors).clip(max=ENDLESS))

    def as_served(self, rows: np.ndarray) -> np.ndarray:
        """A pushed sample has had no interval."""
        return np.asarray(rows[rows[:, STATE] != State.PUSHED])

    def claimer(self, spec: ModelSpec) -> Callable[[np.ndarray], Claims]:
        return partial(_claims, spec.abstain.tolerance if spec.abstain else None)

    def suspects(self, is_trusted: np.ndarray) -> Iterator[Suspicion]:
        return suspect_numbers(self.forest, is_trusted)

    def merits(self, hits: Sequence[bool]) -> np.ndarray:
        return -self.forest.errors()

    @staticmethod
    def kinds(labels: Sequence[Any]) -> np.ndarray:
        edges = np.quantile(labels, np.arange(1, N_RANGES) / N_RANGES)
        return np.unique(edges.searchsorted(labels) + edges.searchsorted(labels, "right"), return_inverse=True)[1]

    @staticmethod
    def points(labels: Sequence[Any]) -> np.ndarray:
        return np.array(labels, float)[:, None]

    def judge(self, trial: Trial) -> Verdict:
        judged = trial.among(trial.held)

        def losses(side: Side) -> tuple[np.ndarray, float]:
            predicted = forecast_held_out(NumberForest(trial.options), trial, side).predicted
            pairs = np.column_stack([[record.label for record in judged], predicted]).astype(float)
            return np.square(pairs[:, 0] - pairs[:, 1]), number_scores(pairs.tolist())["r2"] or 0.0

        return judge_losses(losses(trial.sides[0]), losses(trial.sides[1]), judged, "R² went from {:.3f} to {:.3f}")
