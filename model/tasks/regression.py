"""A number. An estimate begins with a value and its spread."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

import numpy as np

from liveforest.data.errors_of_numbers import number_scores
from liveforest.forest.kernels.number_layout import ERROR, N_ANSWERED
from liveforest.forest.labelled import Labelled
from liveforest.forest.targets.intervals import intervals
from liveforest.forest.targets.labelled import COVERED, WILD, NumberForest
from liveforest.forest.targets.number import NumberSay
from liveforest.records import Label, Record
from liveforest.replies import DriftEvent, Prediction, QualityReport
from liveforest.spec import ModelSpec

from ..memory import Forecasts, SampleMemory
from .base import Task
from .quality import Quality, Scored

N_RANGES = 8  # of the target, that a round treats as classes
N_PAIRS = 300
USUAL_SPAN = 2000  # samples


def _errors(outcomes: Sequence[Scored]) -> np.ndarray:
    pairs = np.array([each[1:3] for each in outcomes], float).reshape(-1, 2)
    return np.abs(pairs[:, 0] - pairs[:, 1])


class NumberQuality(Quality):
    """A hit is a true value within its interval. A drift is errors that are larger than usual.

    An outcome's confidence is 1, or 0 if its hit is not known: it had no interval, or its label has been corrected.
    It is -1 for a wild label, which would otherwise settle the errors alone.
    """

    usual = 0.0  # the mean logarithm of the errors

    def score(self, outcome: Scored, at: int | None, watch: bool, watched: bool | None = None) -> None:
        if outcome.predicted is not None:
            super().score(outcome, at, watch)

    def _believed(self) -> list[Scored]:
        return [each for each in self.outcomes if each.confidence >= 0]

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
        return outcome._replace(label=label, confidence=0)

    def report(self, class_sizes: Mapping[str, int]) -> QualityReport:
        believed = self._believed()
        pairs = [cast(list[float], list(each[1:3])) for each in believed]
        hits = [each.hit for each in believed if each.confidence]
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
        rows = [row if len(row) > 5 else Scored(*row)._replace(confidence=1) for row in document["outcomes"]]
        quality = super().from_document(document | {"outcomes": rows})  # Up to version 6 none has a confidence.
        quality.usual = float(document.get("usual", 0))
        return quality


class Regression(Task):
    name = "regression"
    Forest = NumberForest
    Scores = NumberQuality

    def describe(self, forest: Labelled, estimates: np.ndarray, spec: ModelSpec, coverage: float) -> list[Prediction]:
        values = estimates[:, 0].tolist()
        ends = intervals(cast(NumberSay, forest.engine.say).fit, estimates, coverage)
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

    def doubt(self, forest: Labelled, estimates: np.ndarray) -> np.ndarray:
        """The widest intervals first."""
        return (estimates[:, 1] / estimates[:, 1].max()) ** 2

    @staticmethod
    def evidence(estimate: np.ndarray, prediction: Prediction, coverage: float, n_scored: int) -> list[float]:
        return [*estimate.tolist(), *(prediction.get("interval") or ())]

    def score(self, records: Sequence[Record], forecasts: Forecasts, quiet: bool) -> None:
        for record, forecast, top in zip(records, *forecasts, strict=True):
            covered, label = top[COVERED], cast(float, record.label)
            if record.evidence:
                ends = record.evidence[N_ANSWERED:]
                covered = ends[0] <= label <= ends[1] if len(ends) == 2 else -1
            predicted = forecast if record.served in (None, "") else record.served
            confidence = -1.0 if top[WILD] else float(covered >= 0)
            outcome = Scored(bool(covered), label, predicted, record.digest, record.id, confidence)
            self.quality.score(outcome, record.at, not quiet)

    def members(self, forest: Labelled, label: str) -> np.ndarray:
        return np.zeros(0, np.int64)

    def merits(self, memory: SampleMemory) -> dict[str, float]:
        remembered = memory.forest.engine.memory
        errors = np.abs(remembered.samples.target[remembered.slots(), ERROR]).tolist()
        return {record.position: -error for record, error in zip(memory.records(), errors, strict=True)}

    def kinds(self, labels: Sequence[Any]) -> np.ndarray:
        edges = np.quantile(labels, np.arange(1, N_RANGES) / N_RANGES)
        return np.unique(edges.searchsorted(labels) + edges.searchsorted(labels, "right"), return_inverse=True)[1]

    def points(self, labels: Sequence[Any]) -> np.ndarray:
        return np.array(labels, float)[:, None]
