"""What the rest of the model knows of a kind of target."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self, cast

import numpy as np

from liveforest.forest.labelled import Labelled, LabelledForest
from liveforest.records import Label, Record
from liveforest.replies import Prediction, QualityReport
from liveforest.spec import ModelSpec

from ..memory import Forecasts, SampleMemory
from .calibration import Calibration
from .quality import Quality, Scored


class Task(ABC):
    """What a label is, what a prediction says, and how predictions are scored against the labels that come for them.

    An estimate is what the model makes of a row before that is put into words: one row of numbers.
    """

    name: ClassVar[str]
    Forest: ClassVar[type[LabelledForest]]
    Scores: ClassVar[type[Quality]] = Quality
    is_exclusive: ClassVar[bool] = False  # whether each sample is of exactly one class

    def __init__(self, quality: Quality | None = None, calibration: Calibration | None = None) -> None:
        self.quality, self.calibration = quality or self.Scores(), calibration or Calibration()

    def copy(self) -> Self:
        return type(self)(self.quality.copy(), Calibration(self.calibration.count, self.calibration.losses))

    # Predicting

    def can_answer(self, forest: Labelled) -> bool:
        memory = forest.engine.memory
        return bool(memory.size and (memory.samples.label[memory.size - 1] >= 0 or len(memory.slots())))

    def estimate(self, forest: Labelled, features: np.ndarray) -> np.ndarray:
        return forest.engine.estimate(features)

    @abstractmethod
    def describe(self, forest: Labelled, estimates: np.ndarray, spec: ModelSpec, coverage: float) -> list[Prediction]:
        """With generation 0."""

    @staticmethod
    @abstractmethod
    def no_answer() -> Prediction:
        """Of a model that has learnt nothing."""

    @abstractmethod
    def doubt(self, forest: Labelled, estimates: np.ndarray) -> np.ndarray:
        """From 0 to 1: how much each row's label would settle."""

    # Scoring

    @staticmethod
    def evidence(estimate: np.ndarray, prediction: Prediction, coverage: float, n_scored: int) -> list[float]:
        """Up to 64 finite numbers about a served answer. They wait with it, and come back in its label's record."""
        return []

    def calibrate(self, records: Sequence[Record], forecasts: Forecasts) -> None:  # noqa: B027
        """Learn how sure to be, from what was forecast just before, unless the forest does that itself."""

    def is_hit(self, label: Label, predicted: Label | None, top: np.ndarray) -> bool:
        return label == predicted

    def watched(self, top: np.ndarray) -> bool | None:
        """What the drift detector is to see in place of the hit, if anything."""
        return None

    def score(self, records: Sequence[Record], forecasts: Forecasts, quiet: bool) -> None:
        """Count the forecasts, or the answers that were served in their place. `quiet` ones cannot show a drift."""
        for record, forecast, top in zip(records, *forecasts, strict=True):
            if record.served != "":  # An abstention is neither right nor wrong.
                predicted = forecast if record.served is None else record.served
                hit = self.is_hit(record.label, predicted, top)
                outcome = Scored(hit, record.label, predicted, record.digest, record.id)
                self.quality.score(outcome, record.at, not quiet, self.watched(top))

    @property
    def hits(self) -> list[bool]:
        """Whether each of the latest predictions was right, oldest first."""
        return [scored.hit for scored in list(self.quality.outcomes)]

    def report(self, forest: Labelled, quality: Quality, sizes: Mapping[str, int], spec: ModelSpec) -> QualityReport:
        return quality.report(sizes)

    # Remembered samples

    @abstractmethod
    def members(self, forest: Labelled, label: str) -> np.ndarray:
        """The slots of a class that the forest has."""

    def class_sizes(self, forest: Labelled) -> dict[str, int]:
        return {label: len(self.members(forest, label)) for label in forest.labels}

    def merits(self, memory: SampleMemory) -> dict[str, float]:
        """By position: how well each sample was predicted just before it was learnt."""
        return {kept.record.position: kept.hit for kept in memory.remembered.values()}

    def as_known(self, memory: SampleMemory, number: int, label: Label) -> Label:
        """For learning a remembered sample again, with this label in place of its own."""
        return label

    # Tuning

    @abstractmethod
    def kinds(self, labels: Sequence[Any]) -> np.ndarray:
        """A number for each label, from 0, which those share that a round is to bring together."""

    def points(self, labels: Sequence[Any]) -> np.ndarray | None:
        """Where labels differ by degrees: a row for each, which lie apart as the labels do."""
        return None


def label_in(prediction: Prediction) -> Label | None:
    """What it answers, as a sample would have it."""
    if "labels" in prediction:
        return None if prediction.get("abstained") or not prediction["probabilities"] else sorted(prediction["labels"])
    return prediction.get("label", prediction.get("value"))


def abstain(prediction: Prediction) -> None:
    blank: dict[str, Any] = {"label": None, "value": None, "interval": None, "labels": []}
    cast(dict[str, Any], prediction).update(
        {field: blank[field] for field in blank if field in prediction}, abstained=True
    )


def with_ids(predictions: list[Prediction], ids: Sequence[str | None]) -> list[Prediction]:
    return [each if id is None else {"id": id, **each} for each, id in zip(predictions, ids, strict=True)]
