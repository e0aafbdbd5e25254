"""What the rest of the model knows of a task."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, islice
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np

from liveforest.data.samples.targets import Target
from liveforest.errors import InvalidInput
from liveforest.forest.analysis.neighbours import shared_leaves
from liveforest.forest.base import Forecasts, Forest
from liveforest.forest.components import Component, DeclaredArrays
from liveforest.forest_options import ForestOptions
from liveforest.packing import Arrays, prefixed, under
from liveforest.records import Label, Patches, Record, Spans, classes_of
from liveforest.replies import Prediction, QualityReport
from liveforest.spec import ModelSpec

from ..automation.answer_log import (
    CHANCE,
    CHECK,
    N_PAIRS,
    SAID,
    SAMPLE,
    SERVED_AT,
    TIME,
    TRUE,
    WIDTH,
    AnswerLog,
    as_pairs,
    key_of,
    sample_keys,
)
from ..automation.claims import Claims
from ..gate import Verdict
from ..insight.regions import Located
from ..insight.suspects import Suspicion
from .quality import Quality

Side = tuple[np.ndarray, Spans]  # each record's features, and their parts


class OnlyInOrder(Exception):
    """Why a model cannot learn its samples as one batch."""


class Trial(NamedTuple):
    """A tuned candidate against the serving generation, whose forest has learnt the held-out samples too."""

    options: ForestOptions
    records: Sequence[Record]
    held: np.ndarray  # which of them are held out
    sides: tuple[Side, Side]  # the serving one first
    class_floor: float
    rest: Callable[[], None]  # to call after each piece of heavy work

    @property
    def weights(self) -> np.ndarray:
        return np.array([record.weight for record in self.records])

    def among(self, chosen: np.ndarray) -> list[Record]:
        return list(compress(self.records, chosen))


class Looked(NamedTuple):
    """At the patches of some images."""

    vectors: np.ndarray  # which stand for them from then on
    located: list[Located]


class Task(Component, ABC):
    """It owns the model that learns its kind of label, puts that model's estimates into words, and scores them.

    An estimate is what the model makes of a row: one row of numbers. Slots are the forest's.
    """

    target: ClassVar[Target]
    FOREST: ClassVar[type[Forest]]
    QUALITY: ClassVar[type[Quality]] = Quality
    SETTINGS: ClassVar[frozenset[str]] = frozenset()  # of `ModelSpec.for_some_tasks`, those that it takes
    can_be_tuned: ClassVar[bool] = True
    forest: Forest
    answers: AnswerLog

    def __init__(self, options: ForestOptions) -> None:
        self.forest, self.quality, self.answers = self.FOREST(options), self.QUALITY(), AnswerLog()

    def arrays(self) -> DeclaredArrays:
        return prefixed("forest", self.forest.arrays()) | prefixed("answers", self.answers.arrays())

    def restore(self, labels: list[str], arrays: Arrays) -> None:
        self.forest.restore(labels, under("forest", arrays))
        if answers := under("answers", arrays):
            self.answers.restore(answers)

    def copy(self) -> Self:
        return cast(Self, copy.deepcopy(self, {id(self.quality): self.quality.copy()}))

    def succeed(self, old: Self, is_tuned: bool) -> None:
        """Before it learns the old one's samples again, under another backbone."""
        self.forest.declare(old.forest.labels)
        self.quality, self.answers = old.quality.copy(), copy.deepcopy(old.answers)
        self.answers.generation_at = old.quality.n_scored

    def learn_at_once(self, device: str, old: Self, records: Sequence[Record], x: np.ndarray) -> int:
        """Learn as many of these first samples as it can on a torch device, as one batch. Returns how many."""
        raise OnlyInOrder(f"its task is {self.target.task}")

    # Predicting

    @property
    def can_answer(self) -> bool:
        return not self.forest.memory.is_empty

    def look(self, patches: Sequence[Patches], spec: ModelSpec, record_of: Callable[[int], Record]) -> Looked:
        """Only a task whose encoder gives patches is asked. `record_of` takes a sample's number."""
        raise NotImplementedError

    def estimate(self, features: np.ndarray) -> np.ndarray:
        return self.forest.estimate(features)

    @classmethod
    def check_settings(cls, spec: ModelSpec) -> None:
        if foreign := [name for name in spec.for_some_tasks() if name not in cls.SETTINGS]:
            own = ", ".join(sorted({*cls.SETTINGS, "abstain.max_error", "abstain.novelty"}))
            raise InvalidInput(f"{foreign[0]} does not apply to the task {cls.target.task}. That takes {own}.")

    @abstractmethod
    def describe(self, estimates: np.ndarray, spec: ModelSpec, coverage: float) -> list[Prediction]:
        """With generation 0."""

    @staticmethod
    @abstractmethod
    def no_answer() -> Prediction:
        """Of a model that has learnt nothing."""

    @abstractmethod
    def doubt(self, estimates: np.ndarray) -> np.ndarray:
        """From 0 to 1: how much each row's label would settle."""

    def is_hard(self, features: np.ndarray) -> bool:
        """Whether a late label for this row was most likely picked for that, and so is no sign of drift."""
        return False

    def behind(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each slot: its weight in this row's answer, and the share of the trees that put the two together."""
        return (shares := shared_leaves(self.forest, features)), shares

    # Scoring

    @staticmethod
    def evidence(estimate: np.ndarray, prediction: Prediction, n_scored: int) -> list[float]:
        """Up to 64 finite numbers about a served answer. They wait with it, and come back in its label's record."""
        return []

    def calibrate(self, records: Sequence[Record], forecasts: Forecasts) -> None:
        """Learn how sure to be, from what was forecast just before, unless the forest does that itself."""

    @abstractmethod
    def score(self, records: Sequence[Record], forecasts: Forecasts, quiet: bool) -> None:
        """Count the forecasts, or the answers that were served in their place. `quiet` ones cannot show a drift."""

    def report(self, quality: Quality, spec: ModelSpec) -> QualityReport:
        return quality.report(self.class_sizes())

    def amend(self, old: Record, label: Label) -> None:
        """Score a sample by its corrected label."""
        self.quality.amend(old, label)
        if (place := self.answers.place_of(old)) is not None:
            self.answers.rows[place, TRUE] = self._truth(label, self.answers.rows[place, SAID].tolist())

    def withdraw(self, records: Sequence[Record]) -> None:
        self.quality.withdraw(records)
        self.answers.withdraw(records)

    def rename(self, old: str, new: str | None) -> None:
        for each in (self.forest, self.quality, self.answers):
            each.rename(old, new)

    # Deciding alone

    @staticmethod
    def said(estimate: np.ndarray, prediction: Prediction) -> list[float]:
        """The pairs of a served answer, for the answer log."""
        scores = prediction["probabilities"]
        labels = dict.fromkeys([*classes_of(label_in(prediction)), *islice(scores, N_PAIRS)])
        return as_pairs((key_of(label), scores[label]) for label in labels)

    def _truth(self, label: Label, said: list[float]) -> list[float]:
        """The pairs of a label. Of more classes than fit, those that were said stay."""
        scores = dict(zip(said[::2], said[1::2], strict=True))
        return as_pairs(
            sorted(((key, scores.get(key, 0)) for key in map(key_of, classes_of(label))), key=lambda pair: -pair[1])
        )

    @abstractmethod
    def _foreseen(self, records: Sequence[Record], forecasts: Forecasts) -> np.ndarray:
        """For each sample, the pairs that it would have been served, and then those of its label."""

    def _losses(self, records: Sequence[Record], forecasts: Forecasts) -> np.ndarray:
        pairs = zip(records, forecasts.predicted, strict=True)
        return np.array([record.label != (record.served or forecast) for record, forecast in pairs], float)

    def log(self, records: Sequence[Record], forecasts: Forecasts) -> None:
        """Once they have been scored."""
        rows = np.zeros((len(records), WIDTH))
        rows[:, SAMPLE], rows[:, CHANCE] = sample_keys(records), 1
        rows[:, SERVED_AT] = np.arange(-len(records), 0) + self.quality.n_scored
        rows[:, SAID.start :] = self._foreseen(records, forecasts)
        for i, record in enumerate(records):
            if record.check and any(record.check[SAID.start - CHECK.start :]):  # Else it had learnt nothing then.
                row = rows[i]
                row[CHECK] = record.check
                row[TIME] = max(0, (record.at or 0) - row[TIME])
                row[TRUE] = self._truth(record.label, row[SAID].tolist())
        used = np.array([each is not None for each in forecasts.predicted], bool)
        self.answers.add(rows[used], self._losses(records, forecasts)[used])

    def as_served(self, rows: np.ndarray) -> np.ndarray:
        """Rows of the answer log, with those of pushed samples made like the others, or else left out."""
        return rows

    @abstractmethod
    def claimer(self, spec: ModelSpec) -> Callable[[np.ndarray], Claims]:
        """What rows of the answer log would claim under these settings. It must hold nothing of the forest."""

    # Remembered samples

    def members(self, label: str) -> np.ndarray:
        """The slots of a class that the forest has."""
        raise KeyError(label)

    def class_sizes(self) -> dict[str, int]:
        return {}

    def groups(self, slots: np.ndarray) -> list[str]:
        """The class of each, or "" unless each has one."""
        return [""] * len(slots)

    @abstractmethod
    def suspects(self, is_trusted: np.ndarray) -> Iterator[Suspicion]:
        """Of the remembered samples that are not trusted, those whose labels have the least support first."""

    def merits(self, hits: Sequence[bool]) -> np.ndarray:
        """How well each remembered sample was predicted just before it was learnt, given whether rightly."""
        return np.array(hits, float)

    def as_known(self, slots: Sequence[int | None], labels: Sequence[Label]) -> Sequence[Label]:
        """For learning samples again with these labels, oldest first. An evicted one has no slot."""
        return labels

    # Tuning

    @staticmethod
    @abstractmethod
    def kinds(labels: Sequence[Any]) -> np.ndarray:
        """A number for each label, from 0, which those share that a round is to bring together."""

    @staticmethod
    def points(labels: Sequence[Any]) -> np.ndarray | None:
        """Where labels differ by degrees: a row for each, which lie apart as the labels do."""
        return None

    def judge(self, trial: Trial) -> Verdict:
        """By growing a new forest for each side. Only one that `can_be_tuned` is asked."""
        raise NotImplementedError


def forecast_held_out(forest: Forest, trial: Trial, side: Side) -> Forecasts:
    """Each held-out sample is estimated and then learnt, so that the forest weighs its estimates on those alone."""
    (features, forest.spans), weights, held = side, trial.weights, trial.held
    trained, judged = ([record.label for record in trial.among(chosen)] for chosen in (~held, held))
    forest.learn(features[~held], trained, weights[~held], scored=np.zeros(len(trained), bool))
    trial.rest()
    return forest.learn(features[held], judged, weights[held])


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
