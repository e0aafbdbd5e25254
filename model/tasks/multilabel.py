"""Any number of labels. An estimate is each label's own probability, in the order of the forest's labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress
from statistics import fmean
from typing import Any, cast

import numpy as np

from liveforest.data.confusion import label_set_scores
from liveforest.forest.kernels.label_sets import OLDER, WITHOUT
from liveforest.forest.labelled import Labelled
from liveforest.forest.targets.label_set import LabelSetSay
from liveforest.forest.targets.labelled import LabelSetForest, Partly
from liveforest.records import Label, Record, classes_of
from liveforest.replies import Prediction, QualityReport
from liveforest.spec import ModelSpec

from ..memory import Forecasts, SampleMemory
from .base import Task
from .classification import ranked
from .quality import Quality, Scored

LEAST_WITHOUT = 20  # samples that lack a new label, without which it has had no chance to be given wrongly
UNSCORED = {"precision": None, "recall": None, "f1": None, "support": 0}


class LabelSetQuality(Quality):
    """A hit has all labels right."""

    def report(self, class_sizes: Mapping[str, int]) -> QualityReport:
        scores = label_set_scores((classes_of(each.label), classes_of(each.predicted)) for each in self.outcomes)
        classes = {
            label: scores["classes"].get(label, UNSCORED) | {"remembered": n}
            for label, n in sorted(class_sizes.items())
        }
        note = "A confusion matrix does not apply to the task multilabel. Each label has its own figures."
        return cast(QualityReport, self._overall() | scores | {"classes": classes, "confusion": None, "note": note})


def thresholds_of(forest: Labelled, spec: ModelSpec | None = None) -> dict[str, float]:
    """The user's, or else the model's own."""
    own, given = cast(LabelSetSay, forest.engine.say).fit.threshold.tolist(), spec.thresholds or {} if spec else {}
    return {label: given.get(label, threshold) for label, threshold in zip(forest.labels, own, strict=True)}


def _untried(forest: Labelled) -> list[str]:
    """The new labels that too few samples have lacked since."""
    counts = cast(LabelSetSay, forest.engine.say).fit.counts
    return list(compress(forest.labels, counts[:, WITHOUT] < np.minimum(LEAST_WITHOUT, counts[:, OLDER])))


class MultiLabel(Task):
    name = "multilabel"
    Forest = LabelSetForest
    Scores = LabelSetQuality

    def describe(self, forest: Labelled, estimates: np.ndarray, spec: ModelSpec, coverage: float) -> list[Prediction]:
        least = thresholds_of(forest, spec)
        return [
            {
                "labels": [label for label, p in each.items() if p >= least[label]],
                "probabilities": each,
                "generation": 0,
            }
            for each in (ranked(forest.labels, estimate) for estimate in estimates)
        ]

    @staticmethod
    def no_answer() -> Prediction:
        return {"labels": [], "probabilities": {}, "generation": 0}

    def doubt(self, forest: Labelled, estimates: np.ndarray) -> np.ndarray:
        """That of the label which is nearest to an even chance."""
        doubts: np.ndarray = (4 * estimates * (1 - estimates)).max(axis=1, initial=0)
        return doubts

    def score(self, records: Sequence[Record], forecasts: Forecasts, quiet: bool) -> None:
        for record, forecast in zip(records, forecasts.predicted, strict=True):
            predicted = forecast if record.served in (None, "") else record.served
            outcome = Scored(record.label == predicted, record.label, predicted, record.digest, record.id)
            self.quality.score(outcome, record.at, not quiet)

    def report(self, forest: Labelled, quality: Quality, sizes: Mapping[str, int], spec: ModelSpec) -> QualityReport:
        report = quality.report(sizes)
        for label, threshold in thresholds_of(forest, spec).items():
            report["classes"][label]["threshold"] = round(threshold, 6)
        if untried := _untried(forest):
            for label in untried:
                report["classes"][label].update({"precision": None, "f1": None})
            scores = [f1 for each in report["classes"].values() if (f1 := each["f1"]) is not None]
            report["macro_f1"] = fmean(scores) if scores else None
        return report

    def members(self, forest: Labelled, label: str) -> np.ndarray:
        memory = forest.engine.memory
        return np.flatnonzero(memory.samples.target[: memory.size, forest.labels.index(label)] == 1)

    def class_sizes(self, forest: Labelled) -> dict[str, int]:
        memory = forest.engine.memory
        sizes = (memory.samples.target[: memory.size] == 1).sum(axis=0)
        return dict(zip(forest.labels, sizes.tolist(), strict=False))

    def as_known(self, memory: SampleMemory, number: int, label: Label) -> Label:
        forest = cast(LabelSetForest, memory.forest)
        return Partly(classes_of(label), forest.unknown_of(cast(int, forest.engine.memory.slot_of(number))))

    def kinds(self, labels: Sequence[Any]) -> np.ndarray:
        """By each sample's rarest label."""
        sizes = Counter(label for each in labels for label in each)
        return np.unique([min(each, key=sizes.__getitem__, default="") for each in labels], return_inverse=True)[1]

    def points(self, labels: Sequence[Any]) -> np.ndarray:
        column = {label: c for c, label in enumerate(sorted({label for each in labels for label in each}))}
        points = np.zeros((len(labels), len(column)), np.float32)
        for row, each in zip(points, labels, strict=True):
            row[[column[label] for label in each]] = max(1, len(each)) ** -0.5
        return points
