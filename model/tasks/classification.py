"""One label out of several classes. An estimate is each class's probability, in the order of the forest's labels."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from liveforest.forest.engine import UNWEIGHTED
from liveforest.forest.kernels.votes import SEEN
from liveforest.forest.labelled import Labelled, LabelledForest
from liveforest.records import Record
from liveforest.replies import Prediction
from liveforest.spec import ModelSpec

from ..memory import Forecasts
from .base import Task
from .calibration import N_RANKED
from .quality import Scored

FRESH = 0.75  # of today's labels, which a model must have had for its answers to stand for today's
LONE_CLASS = 0.5  # the probability of a class that has never been told from anything


class Classification(Task):
    name = "classification"
    Forest = LabelledForest
    is_exclusive = True

    def can_answer(self, forest: Labelled) -> bool:
        return bool(forest.labels)

    def estimate(self, forest: Labelled, features: np.ndarray) -> np.ndarray:
        probabilities = forest.engine.predict_proba(features)
        if np.count_nonzero(forest.engine.scores.classes[SEEN]) == 1:
            return probabilities * LONE_CLASS
        # A blend is calibrated already. Class weights skew the votes on purpose, and calibrating would undo that.
        if forest.engine.voice or forest.engine.options.class_weight:
            return probabilities
        return self.calibration.apply(probabilities)

    def describe(self, forest: Labelled, estimates: np.ndarray, spec: ModelSpec, coverage: float) -> list[Prediction]:
        return [self._describe(forest, each, spec) for each in estimates]

    def _describe(self, forest: Labelled, estimate: np.ndarray, spec: ModelSpec) -> Prediction:
        probabilities = ranked(forest.labels, estimate)
        label = next(iter(probabilities))
        prediction: Prediction = {"label": label, "probabilities": probabilities, "generation": 0}
        if spec.abstain:
            prediction["abstained"] = probabilities[label] < spec.abstain.threshold(label)
            prediction["label"] = None if prediction["abstained"] else label
        return prediction

    @staticmethod
    def no_answer() -> Prediction:
        return {"label": None, "probabilities": {}, "generation": 0}

    def doubt(self, forest: Labelled, estimates: np.ndarray) -> np.ndarray:
        """0 where no other class has a chance, and 1 where two are level or only one is known."""
        if estimates.shape[1] < 2:
            return np.ones(len(estimates))
        second, first = np.sort(estimates, axis=1)[:, -2:].T
        return second / first

    def calibrate(self, records: Sequence[Record], forecasts: Forecasts) -> None:
        hits = [record.label == label for record, label in zip(records, forecasts.predicted, strict=True)]
        self.calibration.add(forecasts.top[:, :N_RANKED], np.array(hits, bool))

    @staticmethod
    def evidence(estimate: np.ndarray, prediction: Prediction, coverage: float, n_scored: int) -> list[float]:
        return [estimate.max(), n_scored]

    def score(self, records: Sequence[Record], forecasts: Forecasts, quiet: bool) -> None:
        """An answer that was served by a much younger model is reported, but says little of how the model does now."""
        for record, forecast, top in zip(records, *forecasts, strict=True):
            served, is_late = record.served, record.served is not None
            confidence, n_then = (record.evidence or [0, 0])[0], (record.evidence or [0, 0])[-1]
            if served != "" or not record.evidence:  # An abstention is neither right nor wrong.
                predicted, is_fresh = served or forecast, bool(served) and n_then >= FRESH * self.quality.n_scored
                outcome = Scored(record.label == predicted, record.label, predicted, record.digest, record.id)._replace(
                    confidence=round(min(1, max(0, confidence if is_fresh else float(top[0]))), 4),
                    was_right=None if is_fresh or not served else record.label == forecast,
                    is_late=is_late,
                )
                self.quality.score(outcome, record.at, not quiet, self.watched(top))

    def watched(self, top: np.ndarray) -> bool | None:
        """Class weights give up accuracy on purpose, and by more or less as the model learns. That is no drift."""
        return bool(top[UNWEIGHTED] > 0) if top[UNWEIGHTED] else None

    def members(self, forest: Labelled, label: str) -> np.ndarray:
        memory = forest.engine.memory
        return np.flatnonzero(memory.samples.label[: memory.size] == forest.labels.index(label))

    def class_sizes(self, forest: Labelled) -> dict[str, int]:
        memory = forest.engine.memory
        sizes = np.bincount(memory.samples.label[: memory.size] + 1, minlength=len(forest.labels) + 1)[1:]
        return dict(zip(forest.labels, sizes.tolist(), strict=True))

    def kinds(self, labels: Sequence[Any]) -> np.ndarray:
        return np.unique(labels, return_inverse=True)[1]


def ranked(labels: Sequence[str], estimate: np.ndarray) -> dict[str, float]:
    """The classes' probabilities, likeliest first."""
    row = estimate.round(12).tolist()
    return {labels[c]: row[c] for c in sorted(range(len(row)), key=row.__getitem__, reverse=True)}


def likeliest(probabilities: Mapping[str, float], count: int) -> dict[str, float]:
    return dict(islice(probabilities.items(), count))
