"""Good or not, and where. It needs only good samples, and a kind of defect is a class."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from liveforest.data.samples.targets import GoodOrDefect
from liveforest.forest.base import Forecasts
from liveforest.forest.patches.forest import STEEPNESS, InspectionForest, chance_of_good
from liveforest.limits import FALSE_ALARMS, PATCH_SIDE, RESOLUTION
from liveforest.records import DEFECT, GOOD, Label, Patches, Record, handle_of
from liveforest.replies import Prediction, QualityReport
from liveforest.spec import FOR_INSPECTION, ModelSpec

from ..automation.answer_log import SAID, as_pairs, key_of, keys_in, scores_in
from ..automation.claims import Claims, lacks, one_each
from ..insight.regions import Located
from ..insight.suspects import Suspicion
from .base import Looked
from .classes import OfOneClass
from .classification import ranked
from .quality import Quality, Scored


def _verdict(label: Label | None) -> str:
    return GOOD if label == GOOD else DEFECT


def _as_scored(predicted: Label | None, label: Label) -> Label | None:
    """To call a defect a defect is right, whatever its kind."""
    return label if predicted == DEFECT == _verdict(label) else predicted


def _pairs(good: float) -> list[float]:
    return as_pairs(sorted([(key_of(GOOD), good), (key_of(DEFECT), 1 - good)], key=lambda pair: -pair[1]))


def _claims(rows: np.ndarray) -> Claims:
    return one_each(scores_in(rows, SAID)[:, 0], lacks(rows, keys_in(rows, SAID)[:, 0]), np.zeros(len(rows), bool))


class InspectionQuality(Quality):
    def _amended(self, outcome: Scored, label: Label) -> Scored:
        return super()._amended(outcome._replace(predicted=_as_scored(outcome.predicted, label)), label)


class Inspection(OfOneClass):
    """The answer log and `max_error` know only whether a part is good."""

    target, FOREST, QUALITY = GoodOrDefect(), InspectionForest, InspectionQuality
    SETTINGS, can_be_tuned = frozenset(FOR_INSPECTION), False
    forest: InspectionForest

    @property
    def can_answer(self) -> bool:
        return self.forest.can_answer

    def _threshold(self, spec: ModelSpec) -> float:
        return self.forest.scorer.threshold(spec.false_alarms or FALSE_ALARMS)

    def look(self, patches: Sequence[Patches], spec: ModelSpec, record_of: Callable[[int], Record]) -> Looked:
        rows, located, n_across = [], [], round((spec.resolution or RESOLUTION) / PATCH_SIDE)
        for finding in map(self.forest.look, patches):
            around = finding.covers[np.argsort(-finding.scores, kind="stable")[:n_across]]
            nearest = handle_of(record_of(int(np.bincount(around).argmax()))) if len(around) else None
            rows.append(finding.row())
            located.append(Located(finding.patches.places, finding.scores / self._threshold(spec), n_across, nearest))
        return Looked(np.array(rows), located)

    def describe(self, estimates: np.ndarray, spec: ModelSpec, coverage: float) -> list[Prediction]:
        labels, predictions = self.forest.labels, list[Prediction]()
        is_good, scale = np.array(labels) == GOOD, self.forest.scorer.threshold(FALSE_ALARMS) / self._threshold(spec)
        for estimate in estimates:
            usual = estimate[is_good].item()  # as it would be for the usual share of false alarms
            good = chance_of_good(score := scale * (1 / usual - 1) ** (1 / STEEPNESS))
            estimate = np.where(is_good, good, estimate * (1 - good) / max(1 - usual, 1e-300))
            shares = dict(zip(labels, estimate, strict=True))
            shares[DEFECT] = shares.get(DEFECT, 0) + max(0, 1 - estimate.sum())
            predictions.append(
                {
                    "label": self.forest.verdict(estimate),
                    "score": round(score, 6),
                    "regions": [],
                    "probabilities": ranked(list(shares), np.array([*shares.values()])),
                    "generation": 0,
                }
            )
        for each in predictions if (note := self._note(spec)) else ():
            each["note"] = str(note)
        return predictions

    def _note(self, spec: ModelSpec) -> str | None:
        share, n = spec.false_alarms or FALSE_ALARMS, len(self.forest.scorer.of_good_images[0])
        if n < (needed := math.ceil(1 / share - 1)):
            return f"it needs {needed} good images to promise {100 * share:g}% false alarms, and has {n}."
        return None

    @staticmethod
    def no_answer() -> Prediction:
        return {"label": None, "score": None, "regions": [], "probabilities": {}, "generation": 0}

    def doubt(self, estimates: np.ndarray) -> np.ndarray:
        """An alarm is worth a look however sure it is, since it is either a defect or a good thing to learn."""
        return np.minimum(1, 2 * (1 - estimates[:, self.forest.labels.index(GOOD)]))

    def score(self, records: Sequence[Record], forecasts: Forecasts, quiet: bool) -> None:
        for record, forecast, (good,) in zip(records, forecasts.predicted, forecasts.details.tolist(), strict=True):
            if predicted := _as_scored(record.served or forecast, record.label):
                outcome = Scored(record.label == predicted, record.label, predicted, record.digest, record.id)
                outcome = outcome._replace(confidence=round(max(good, 1 - good), 4), is_late=record.served is not None)
                self.quality.score(outcome, record.at, not quiet)

    def report(self, quality: Quality, spec: ModelSpec) -> QualityReport:
        report = super().report(quality, spec)
        if note := self._note(spec):
            report["note"] = note
        return report

    @staticmethod
    def said(estimate: np.ndarray, prediction: Prediction) -> list[float]:
        return _pairs(prediction["probabilities"][GOOD])

    def _truth(self, label: Label, said: list[float]) -> list[float]:
        return super()._truth(_verdict(label), said)

    def _foreseen(self, records: Sequence[Record], forecasts: Forecasts) -> np.ndarray:
        said = map(_pairs, forecasts.details["good"].tolist())
        return np.array([each + self._truth(record.label, each) for record, each in zip(records, said, strict=True)])

    def _losses(self, records: Sequence[Record], forecasts: Forecasts) -> np.ndarray:
        pairs = zip(records, forecasts.predicted, strict=True)
        return np.array([_verdict(record.label) != _verdict(record.served or said) for record, said in pairs], float)

    def claimer(self, spec: ModelSpec) -> Callable[[np.ndarray], Claims]:
        return _claims

    def suspects(self, is_trusted: np.ndarray) -> Iterator[Suspicion]:
        """Defects among the good, by how far each is beyond what is usual. The threshold would rise with them."""
        numbers, scores = self.forest.scorer.of_good_images
        for row in np.argsort(-scores, kind="stable").tolist() if len(scores) > 2 else ():
            slot, others = self.forest.memory.slot_of(numbers[row]), np.delete(scores, row)
            if slot is not None and not is_trusted[slot]:
                good = float(chance_of_good(scores[row] / max(1e-9, np.quantile(others, 0.9))))
                yield Suspicion(slot, good, DEFECT, 1 - good)
