"""One label out of several classes. An estimate is each class's probability, in the order of the forest's labels."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Self

import numpy as np

from liveforest.data.samples.targets import OneClass
from liveforest.errors import DamagedFile
from liveforest.forest.analysis.neighbours import weights_in_answer
from liveforest.forest.base import Forecasts
from liveforest.forest.classes import ClassForest
from liveforest.forest.components import DeclaredArrays
from liveforest.forest.graft import can_grow_at_once
from liveforest.forest_options import ForestOptions
from liveforest.optional import require
from liveforest.packing import Arrays, prefixed, under
from liveforest.records import Record, Spans
from liveforest.replies import Prediction
from liveforest.spec import ModelSpec

from ..gate import Verdict, calibrated, judge
from ..insight.suspects import Suspicion, suspect_classes
from .base import Task, Trial
from .calibration import Calibration
from .quality import Scored

FRESH = 0.75  # of today's labels, which a model must have had for its answers to stand for today's
LONE_CLASS = 0.5  # the probability of a class that has never been told from anything
DOUBTFUL = 0.5


class Classification(Task):
    target, FOREST, SETTINGS = OneClass(), ClassForest, frozenset({"abstain.below", "abstain.classes"})
    forest: ClassForest
    calibration: Calibration

    def __init__(self, options: ForestOptions) -> None:
        super().__init__(options)
        self.calibration = Calibration()

    def arrays(self) -> DeclaredArrays:
        return super().arrays() | prefixed("calibration", self.calibration.arrays())

    def restore(self, labels: list[str], arrays: Arrays) -> None:
        super().restore(labels, arrays)
        if own := under("calibration", arrays):
            self.calibration.fill(own)
            self.calibration.count = int(own["count"][0])
        if not 0 <= self.calibration.count < 2**53:
            raise DamagedFile("the saved calibration is out of range.")

    def succeed(self, old: Self, is_tuned: bool) -> None:
        super().succeed(old, is_tuned)
        self.forest.class_weights[:] = old.forest.class_weights  # which a renamed class has kept
        if is_tuned:
            self.forest.keep_ridge()

    def learn_at_once(self, device: str, old: Self, records: Sequence[Record], x: np.ndarray) -> int:
        """None after a drift, which only their order shows."""
        forest = self.forest
        if forest.spans or not can_grow_at_once(old.forest.options) or old.forest.horizons.any():
            return 0
        require("torch", "LIVEFOREST_FOREST_DEVICE")
        from liveforest.forest.tensor.trees import grown_on

        records = records[: forest.capacity]
        classes = [forest.class_of[str(record.label)] for record in records]
        self.forest = grown_on(device, forest, x[: len(records)], classes, [record.weight for record in records])
        return len(records)

    # Predicting

    @property
    def can_answer(self) -> bool:
        return bool(self.forest.labels)

    def estimate(self, features: np.ndarray) -> np.ndarray:
        probabilities = self.forest.estimate(features)
        if self.forest.n_classes_seen == 1:
            return probabilities * LONE_CLASS
        # A blend is calibrated already. Class weights skew the votes on purpose, and calibrating would undo that.
        if self.forest.ridge or self.forest.options.class_weight:
            return probabilities
        return self.calibration.apply(probabilities)

    def describe(self, estimates: np.ndarray, spec: ModelSpec, coverage: float) -> list[Prediction]:
        return [self._describe(each, spec) for each in estimates]

    def _describe(self, estimate: np.ndarray, spec: ModelSpec) -> Prediction:
        probabilities = ranked(self.forest.labels, estimate)
        label = next(iter(probabilities))
        prediction: Prediction = {"label": label, "probabilities": probabilities, "generation": 0}
        if spec.abstain:
            prediction["abstained"] = probabilities[label] < spec.abstain.threshold(label)
            prediction["label"] = None if prediction["abstained"] else label
        return prediction

    @staticmethod
    def no_answer() -> Prediction:
        return {"label": None, "probabilities": {}, "generation": 0}

    def doubt(self, estimates: np.ndarray) -> np.ndarray:
        """0 where no other class has a chance, and 1 where two are level or only one is known."""
        if estimates.shape[1] < 2:
            return np.ones(len(estimates))
        second, first = np.sort(estimates, axis=1)[:, -2:].T
        return second / first

    def is_hard(self, features: np.ndarray) -> bool:
        return self.forest.n_classes > 1 and bool(self.doubt(self.forest.votes(features[None]))[0] > DOUBTFUL)

    def behind(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        _, shares = super().behind(features)
        return weights_in_answer(self.forest, features, shares), shares

    # Scoring

    def calibrate(self, records: Sequence[Record], forecasts: Forecasts) -> None:
        hits = [record.label == label for record, label in zip(records, forecasts.predicted, strict=True)]
        self.calibration.add(forecasts.details["top"], np.array(hits, bool))

    @staticmethod
    def evidence(estimate: np.ndarray, prediction: Prediction, n_scored: int) -> list[float]:
        return [estimate.max(), n_scored]

    def score(self, records: Sequence[Record], forecasts: Forecasts, quiet: bool) -> None:
        """An answer that was served by a much younger model is reported, but says little of how the model does now.

        Class weights give up accuracy on purpose, and by more or less as the model learns. That is no drift.
        """
        is_weighted = bool(self.forest.options.class_weight)
        for record, forecast, (top, is_right) in zip(records, *forecasts, strict=True):
            served, is_late = record.served, record.served is not None
            confidence, *_, n_then = record.evidence or (0, 0)
            if served != "" or not record.evidence:  # An abstention is neither right nor wrong.
                predicted, is_fresh = served or forecast, bool(served) and n_then >= FRESH * self.quality.n_scored
                outcome = Scored(record.label == predicted, record.label, predicted, record.digest, record.id)._replace(
                    confidence=round(min(1, max(0, confidence if is_fresh else float(top[0]))), 4),
                    was_right=None if is_fresh or not served else record.label == forecast,
                    is_late=is_late,
                )
                self.quality.score(outcome, record.at, not quiet, bool(is_right) if is_weighted else None)

    # Remembered samples

    def _classes(self) -> np.ndarray:
        return self.forest.memory.samples.label[: self.forest.memory.size]

    def members(self, label: str) -> np.ndarray:
        return np.flatnonzero(self._classes() == self.forest.labels.index(label))

    def class_sizes(self) -> dict[str, int]:
        sizes = np.bincount(self._classes() + 1, minlength=len(self.forest.labels) + 1)[1:]
        return dict(zip(self.forest.labels, sizes.tolist(), strict=True))

    def groups(self, slots: np.ndarray) -> list[str]:
        return [self.forest.labels[c] for c in self._classes()[slots].tolist()]

    def suspects(self, is_trusted: np.ndarray) -> Iterator[Suspicion]:
        return suspect_classes(self.forest, is_trusted)

    # Tuning

    @staticmethod
    def kinds(labels: Sequence[Any]) -> np.ndarray:
        return np.unique(labels, return_inverse=True)[1]

    def judge(self, trial: Trial) -> Verdict:
        labels, held = self.kinds([record.label for record in trial.records]), trial.held

        def probabilities(features: np.ndarray, spans: Spans) -> np.ndarray:
            forest = ClassForest.blank(trial.options, features.shape[1], labels.max() + 1, spans)
            forest.keep_ridge()
            forest.learn(features[~held], labels[~held].tolist(), trial.weights[~held])
            trial.rest()
            answers = forest.estimate(features[held])
            # A blend that has calibrated itself on the samples that a head was trained on is too sure.
            return calibrated(answers, labels[held]) if forest.ridge else answers

        serving, candidate = (probabilities(*side) for side in trial.sides)
        return judge(serving, candidate, labels[held], trial.among(held), trial.class_floor)


def ranked(labels: Sequence[str], estimate: np.ndarray) -> dict[str, float]:
    """The classes' probabilities, likeliest first."""
    row = estimate.round(12).tolist()
    return {labels[c]: row[c] for c in sorted(range(len(row)), key=row.__getitem__, reverse=True)}


def likeliest(probabilities: Mapping[str, float], count: int) -> dict[str, float]:
    return dict(islice(probabilities.items(), count))
