"""One label out of several classes. An estimate is each class's probability, in the order of the forest's labels."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Self

import numpy as np

from liveforest.forest.labelled import Labelled
from liveforest.records import Record
from liveforest.replies import Prediction
from liveforest.spec import ModelSpec

from ..memory import Forecasts
from .base import Task
from .calibration import Calibration
from .quality import Quality, Scored


class Classification(Task):
    def __init__(self, quality: Quality | None = None, calibration: Calibration | None = None) -> None:
        self.quality = quality or Quality()
        self.calibration = calibration or Calibration()

    def estimate(self, forest: Labelled, features: np.ndarray) -> np.ndarray:
        probabilities = forest.engine.predict_proba(features)
        # A blend is calibrated already. Class weights skew the votes on purpose, and calibrating would undo that.
        if forest.engine.voice or forest.engine.options.class_weight:
            return probabilities
        return self.calibration.apply(probabilities)

    def describe(self, forest: Labelled, estimate: np.ndarray, spec: ModelSpec, generation: int) -> Prediction:
        probabilities = ranked(forest.labels, estimate)
        label = next(iter(probabilities))
        prediction: Prediction = {"label": label, "probabilities": probabilities, "generation": generation}
        if spec.abstain:
            prediction["abstained"] = probabilities[label] < spec.abstain.threshold(label)
            prediction["label"] = None if prediction["abstained"] else label
        return prediction

    @staticmethod
    def no_answer() -> Prediction:
        return {"label": None, "probabilities": {}, "generation": 0}

    @staticmethod
    def doubt(estimates: np.ndarray) -> np.ndarray:
        """0 where no other class has a chance, and 1 where two are level or only one is known."""
        if estimates.shape[1] < 2:
            return np.ones(len(estimates))
        second, first = np.sort(estimates, axis=1)[:, -2:].T
        return second / first

    def calibrate(self, records: Sequence[Record], forecasts: Forecasts) -> None:
        hits = [record.label == label for record, label in zip(records, forecasts.predicted, strict=True)]
        self.calibration.add(forecasts.top, np.array(hits, bool))

    def score(self, records: Sequence[Record], forecasts: Forecasts, quiet: bool) -> None:
        for record, forecast in zip(records, forecasts.predicted, strict=True):
            if record.served != "":  # An abstention is neither right nor wrong.
                predicted = record.served or forecast
                scored = Scored(record.label == predicted, record.label, predicted, record.digest, record.id)
                self.quality.score(scored, record.at, watch=not quiet)

    def copy(self) -> Self:
        return type(self)(self.quality.copy(), Calibration(self.calibration.count, self.calibration.losses))


def ranked(labels: Sequence[str], estimate: np.ndarray) -> dict[str, float]:
    """The classes' probabilities, likeliest first."""
    row = estimate.round(12).tolist()
    return {labels[c]: row[c] for c in sorted(range(len(row)), key=row.__getitem__, reverse=True)}


def likeliest(probabilities: Mapping[str, float], count: int) -> dict[str, float]:
    return dict(islice(probabilities.items(), count))
