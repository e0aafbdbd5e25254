"""What the rest of the model knows of a kind of target."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np

from liveforest.forest.labelled import Labelled
from liveforest.records import Record
from liveforest.replies import Prediction
from liveforest.spec import ModelSpec

from ..memory import Forecasts
from .calibration import Calibration
from .quality import Quality


class Task(ABC):
    """What a prediction says, and how predictions are scored against the labels that come for them.

    An estimate is what the model makes of a row before that is put into words: one row of numbers.
    """

    quality: Quality
    calibration: Calibration

    @abstractmethod
    def estimate(self, forest: Labelled, features: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def describe(self, forest: Labelled, estimate: np.ndarray, spec: ModelSpec, generation: int) -> Prediction: ...

    @staticmethod
    @abstractmethod
    def no_answer() -> Prediction:
        """Of a model that has learnt nothing."""

    @staticmethod
    @abstractmethod
    def doubt(estimates: np.ndarray) -> np.ndarray:
        """From 0 to 1: how much each row's label would settle."""

    @abstractmethod
    def calibrate(self, records: Sequence[Record], forecasts: Forecasts) -> None:
        """Learn how sure to be, from what was forecast for samples just before they were learnt."""

    @abstractmethod
    def score(self, records: Sequence[Record], forecasts: Forecasts, quiet: bool) -> None:
        """Count the forecasts, or the answers that were served in their place. `quiet` ones cannot show a drift."""

    @abstractmethod
    def copy(self) -> Self: ...

    @property
    def hits(self) -> list[bool]:
        """Whether each of the latest predictions was right, oldest first."""
        return [scored.hit for scored in list(self.quality.outcomes)]


def with_ids(predictions: list[Prediction], ids: Sequence[str | None]) -> list[Prediction]:
    return [each if id is None else {"id": id, **each} for each, id in zip(predictions, ids, strict=True)]
