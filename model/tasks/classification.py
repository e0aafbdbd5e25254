"""One label out of several classes. An estimate is each class's probability, in the order of the forest's labels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Self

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
from liveforest.spec import Abstain, ModelSpec

from ..automation.answer_log import (
    N_PAIRS,
    SAID,
    STATE,
    TRUE,
    WIDTH,
    State,
    by_key,
    key_of,
    keys_in,
    scores_in,
    state_of,
)
from ..automation.claims import Claims, lacks, one_each
from ..gate import Verdict, judge
from ..insight.suspects import Suspicion, suspect_classes
from .base import OnlyInOrder, Trial
from .calibration import Calibration
from .classes import OfOneClass
from .quality import Scored

FRESH = 0.75  # of today's labels, which a model must have had for its answers to stand for today's
LONE_CLASS = 0.5  # the probability of a class that has never been told from anything
DOUBTFUL = 0.5


class Classification(OfOneClass):
    target, FOREST = OneClass(), ClassForest
    SETTINGS = frozenset({"abstain.below", "abstain.classes", "classes", "thresholds", "min_recall"})
    forest: ClassForest
    calibration: Calibration

    def __init__(self, options: ForestOptions) -> None:
        super().__init__(options)
        self.calibration, self.forest.is_detailed = Calibration(), True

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
        forest = self.forest
        if forest.spans:
            raise OnlyInOrder("it takes text or several parts")
        if not can_grow_at_once(old.forest.options):
            raise OnlyInOrder("of its options")
        if old.forest.horizons.any():
            raise OnlyInOrder("it has seen a drift, which only the order of its samples shows")
        require("torch", "LIVEFOREST_FOREST_DEVICE")
        from liveforest.forest.tensor.trees import grown_on

        records = records[: forest.capacity]
        classes = [forest.class_of[str(record.label)] for record in records]
        self.forest = grown_on(device, forest, x[: len(records)], classes, [record.weight for record in records])
        self.forest.is_detailed = True
        return len(records)

    # Predicting

    @property
    def can_answer(self) -> bool:
        return bool(self.forest.labels)

    def estimate(self, features: np.ndarray) -> np.ndarray:
        probabilities = self.forest.estimate(features)
        if self.forest.n_classes_seen == 1:
            return probabilities * LONE_CLASS
        return self.calibration.apply(probabilities) if self._calibrates else probabilities

    @property
    def _calibrates(self) -> bool:
        """A blend is calibrated already. Class weights skew the votes on purpose, and calibrating would undo that."""
        return not (self.forest.ridge or self.forest.options.class_weight)

    def describe(self, estimates: np.ndarray, spec: ModelSpec, coverage: float) -> list[Prediction]:
        return [self.describe_among(self.forest.labels, each, spec) for each in estimates]

    @staticmethod
    def describe_among(labels: Sequence[str], estimate: np.ndarray, spec: ModelSpec) -> Prediction:
        probabilities = ranked(labels, estimate)
        label = next(iter(probabilities))
        if spec.thresholds:
            least = np.array([spec.thresholds.get(each, np.nan) for each in probabilities])
            label = list(probabilities)[_precedence(np.array([*probabilities.values()]), least).argmax()]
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
        tops, rights = (forecasts.details[name].tolist() for name in ("top", "is_right_unweighted"))
        for record, forecast, top, is_right in zip(records, forecasts.predicted, tops, rights, strict=True):
            served, is_late = record.served, record.served is not None
            confidence, *_, n_then = record.evidence or (0, 0)
            # An abstention is neither right nor wrong. But a model that passes all on would have no scores.
            if served != "" or not record.evidence or state_of(record.check) is State.PASSED:
                predicted, is_fresh = served or forecast, bool(served) and n_then >= FRESH * self.quality.n_scored
                outcome = Scored(record.label == predicted, record.label, predicted, record.digest, record.id)._replace(
                    confidence=round(min(1, max(0, confidence if is_fresh else float(top[0]))), 4),
                    was_right=None if is_fresh or not served else record.label == forecast,
                    is_late=is_late,
                )
                self.quality.score(outcome, record.at, not quiet, bool(is_right) if is_weighted else None)

    # Deciding alone

    def _foreseen(self, records: Sequence[Record], forecasts: Forecasts) -> np.ndarray:
        rows, details = np.zeros((len(records), WIDTH)), forecasts.details
        keys = np.array([*map(key_of, self.forest.labels)])
        scores_in(rows, SAID)[:] = top = details["top"][:, :N_PAIRS]
        keys_in(rows, SAID)[:] = keys[details["classes"][:, :N_PAIRS]] * (top > 0)
        keys_in(rows, TRUE)[:, 0] = [key_of(str(record.label)) for record in records]
        scores_in(rows, TRUE)[:, 0] = details["own"]
        return rows[:, SAID.start :]

    def as_served(self, rows: np.ndarray) -> np.ndarray:
        if self._calibrates:
            pushed, power = rows[:, STATE] == State.PUSHED, self.calibration.power
            total = (scores_in(rows, SAID)[pushed] ** power).sum(axis=1, keepdims=True).clip(1e-300)
            for scores in (scores_in(rows, SAID), scores_in(rows, TRUE)):
                scores[pushed] = scores[pushed] ** power / total
        return rows

    def claimer(self, spec: ModelSpec) -> Callable[[np.ndarray], Claims]:
        return partial(_claims, spec)

    # Remembered samples

    def suspects(self, is_trusted: np.ndarray) -> Iterator[Suspicion]:
        return suspect_classes(self.forest, is_trusted)

    # Tuning

    def judge(self, trial: Trial) -> Verdict:
        labels, held = self.kinds([record.label for record in trial.records]), trial.held

        def probabilities(features: np.ndarray, spans: Spans) -> np.ndarray:
            forest = ClassForest.blank(trial.options, features.shape[1], labels.max() + 1, spans)
            forest.keep_ridge()
            forest.learn(features[~held], labels[~held].tolist(), trial.weights[~held])
            trial.rest()
            return forest.estimate(features[held])

        serving, candidate = (probabilities(*side) for side in trial.sides)
        return judge(serving, candidate, labels[held], trial.among(held), trial.class_floor)


def _precedence(scores: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Classes that reach their thresholds come first, and those that miss them last. NaN is for none."""
    return np.where(np.isnan(least), scores, np.where(scores >= least, 2 + scores - least, scores - 2))


def _claims(spec: ModelSpec, rows: np.ndarray) -> Claims:
    keys, scores, abstain = keys_in(rows, SAID), scores_in(rows, SAID), spec.abstain or Abstain()
    places = np.where(keys > 0, _precedence(scores, by_key(keys, spec.thresholds or {}, np.nan)), -3).argmax(axis=1)
    said, confidence = (each[np.arange(len(rows)), places] for each in (keys, scores))
    return one_each(confidence, lacks(rows, said), confidence < by_key(said, abstain.classes, abstain.below))


def ranked(labels: Sequence[str], estimate: np.ndarray) -> dict[str, float]:
    """The classes' probabilities, likeliest first."""
    row = estimate.round(12).tolist()
    return {labels[c]: row[c] for c in sorted(range(len(row)), key=row.__getitem__, reverse=True)}


def likeliest(probabilities: Mapping[str, float], count: int) -> dict[str, float]:
    return dict(islice(probabilities.items(), count))
