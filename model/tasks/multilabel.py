"""Any number of labels. An estimate is each label's own probability, in the order of the forest's labels."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import compress
from statistics import fmean
from typing import Any, cast

import numpy as np

from liveforest.data.samples.targets import LabelSet
from liveforest.data.scores import label_set_scores
from liveforest.forest.base import Forecasts
from liveforest.forest.targets.forests import LabelSetForest, Partly
from liveforest.records import Label, Record, classes_of
from liveforest.replies import Prediction, QualityReport
from liveforest.spec import ModelSpec

from ..automation.answer_log import N_PAIRS, SAID, as_pairs, by_key, key_of, keys_in, scores_in
from ..automation.claims import Claims, lacks
from ..gate import Verdict, judge_losses
from ..insight.suspects import Suspicion, suspect_label_sets
from .base import Side, Task, Trial, forecast_held_out
from .classification import ranked
from .quality import Quality, Scored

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


def _claims(thresholds: Mapping[str, float], rows: np.ndarray) -> Claims:
    """Each label that is given, in a group of its own."""
    keys, scores = keys_in(rows, SAID), scores_in(rows, SAID)
    row, _ = given = np.nonzero(scores >= by_key(keys, thresholds, np.inf))
    return Claims(row, keys[given], scores[given], lacks(rows[row], keys[given]), np.zeros(len(rows), bool))


class MultiLabel(Task):
    target, FOREST, QUALITY = LabelSet(), LabelSetForest, LabelSetQuality
    SETTINGS = frozenset({"thresholds", "min_recall"})
    forest: LabelSetForest

    def _thresholds(self, spec: ModelSpec) -> dict[str, float]:
        """The user's, or else the model's own."""
        return {label: (spec.thresholds or {}).get(label, own) for label, own in self.forest.thresholds.items()}

    def describe(self, estimates: np.ndarray, spec: ModelSpec, coverage: float) -> list[Prediction]:
        least = self._thresholds(spec)
        return [
            {
                "labels": [label for label, p in each.items() if p >= least[label]],
                "probabilities": each,
                "generation": 0,
            }
            for each in (ranked(self.forest.labels, estimate) for estimate in estimates)
        ]

    @staticmethod
    def no_answer() -> Prediction:
        return {"labels": [], "probabilities": {}, "generation": 0}

    def doubt(self, estimates: np.ndarray) -> np.ndarray:
        """That of the label which is nearest to an even chance."""
        doubts: np.ndarray = (4 * estimates * (1 - estimates)).max(axis=1, initial=0)
        return doubts

    def score(self, records: Sequence[Record], forecasts: Forecasts, quiet: bool) -> None:
        for record, forecast in zip(records, forecasts.predicted, strict=True):
            predicted = forecast if record.served in (None, "") else record.served
            outcome = Scored(record.label == predicted, record.label, predicted, record.digest, record.id)
            self.quality.score(outcome, record.at, not quiet)

    def report(self, quality: Quality, spec: ModelSpec) -> QualityReport:
        report = super().report(quality, spec)
        for label, threshold in self._thresholds(spec).items():
            report["classes"][label]["threshold"] = round(threshold, 6)
        if untried := self.forest.untried():
            for label in untried:
                report["classes"][label].update({"precision": None, "f1": None})
            scores = [f1 for each in report["classes"].values() if (f1 := each["f1"]) is not None]
            report["macro_f1"] = fmean(scores) if scores else None
        return report

    def _foreseen(self, records: Sequence[Record], forecasts: Forecasts) -> np.ndarray:
        keys, rows = np.array([*map(key_of, self.forest.labels)]), []
        for record, scores in zip(records, forecasts.details["probabilities"], strict=True):
            order = np.argsort(-scores, kind="stable")
            pairs = np.column_stack([keys[order], scores[order]]).ravel().tolist()
            rows.append(as_pairs([pairs[: 2 * N_PAIRS]]) + self._truth(record.label, pairs))
        return np.array(rows)

    def claimer(self, spec: ModelSpec) -> Callable[[np.ndarray], Claims]:
        return partial(_claims, self._thresholds(spec))

    def members(self, label: str) -> np.ndarray:
        return np.flatnonzero(self.forest.remembered_targets()[:, self.forest.labels.index(label)] == 1)

    def class_sizes(self) -> dict[str, int]:
        return dict(zip(self.forest.labels, (self.forest.remembered_targets() == 1).sum(axis=0).tolist(), strict=True))

    def suspects(self, is_trusted: np.ndarray) -> Iterator[Suspicion]:
        return suspect_label_sets(self.forest, is_trusted)

    def as_known(self, slots: Sequence[int | None], labels: Sequence[Label]) -> Sequence[Label]:
        """An evicted sample says nothing of the labels that only later ones have."""
        known, later, targets = list[Label](), set(self.forest.labels), self.forest.remembered_targets()
        for slot, classes in zip(slots, map(classes_of, labels), strict=True):
            later.difference_update(classes)
            known.append(
                Partly(classes, later if slot is None else compress(self.forest.labels, np.isnan(targets[slot])))
            )
        return known

    @staticmethod
    def kinds(labels: Sequence[Any]) -> np.ndarray:
        """By each sample's rarest label."""
        sizes = Counter(label for each in labels for label in each)
        return np.unique([min(each, key=sizes.__getitem__, default="") for each in labels], return_inverse=True)[1]

    @staticmethod
    def points(labels: Sequence[Any]) -> np.ndarray:
        column = {label: c for c, label in enumerate(sorted({label for each in labels for label in each}))}
        points = np.zeros((len(labels), len(column)), np.float32)
        for row, each in zip(points, labels, strict=True):
            row[[column[label] for label in each]] = max(1, len(each)) ** -0.5
        return points

    def judge(self, trial: Trial) -> Verdict:
        sets = [classes_of(record.label) for record in trial.among(trial.held)]

        def losses(side: Side) -> tuple[np.ndarray, float]:
            forest = LabelSetForest(trial.options)
            forest.declare(label for record in trial.records for label in classes_of(record.label))
            (predicted, details), truth = forecast_held_out(forest, trial, side), forest.targets(sets)
            rarity = 1 / (truth.mean(axis=0) + 0.01)  # so that each label has about the same weight
            f1 = label_set_scores(zip(sets, predicted, strict=True))["macro_f1"]
            return np.square(np.array(details["probabilities"].tolist()) - truth) @ rarity, f1 or 0.0

        figure = "macro F1 went from {:.3f} to {:.3f}"
        return judge_losses(losses(trial.sides[0]), losses(trial.sides[1]), trial.among(trial.held), figure)
