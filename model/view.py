"""Reading a model, while changes to it go on arriving."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from liveforest.data.samples.metadata import matches
from liveforest.data.schemas.schema import Schema
from liveforest.encoders.head import widened
from liveforest.encoders.names import Namer
from liveforest.encoders.recipe import Backbone
from liveforest.forest.kernels.layout import spans_in
from liveforest.limits import COVERAGE
from liveforest.records import GOOD, Patches, Record, Spans, generation_number
from liveforest.replies import Prediction, QualityReport
from liveforest.spec import ModelSpec

from .guessing import GUESSED, Guessing
from .insight.suspects import Suspicion
from .live import Cursor, LiveModel
from .published.contents import Contents, Figures
from .published.frames import Frames, Mirror
from .published.publisher import Publisher
from .published.tables import DESCRIBED, PINNED, has_id, has_ids
from .tasks.base import Looked, Task
from .tasks.classification import Classification
from .tasks.registry import task_named


class Rows(NamedTuple):
    """Some remembered samples, as the forest has them."""

    labels: list[str]  # all "" unless each has one class
    x: np.ndarray
    numbers: np.ndarray


class Answers(NamedTuple):
    """Predictions, with what they were made from."""

    predictions: list[Prediction]
    estimates: np.ndarray | None = None  # None if the model had learnt nothing
    task: type[Task] = Task  # type: ignore[type-abstract]
    n_scored: int = 0  # labels, so far
    checks: list[list[float]] | None = None  # for the answer log, if they are being kept
    looked: Looked | None = None  # if they were made from patches

    def add_maps(self) -> None:
        for prediction, located in zip(self.predictions, self.looked.located if self.looked else (), strict=False):
            prediction["map"] = located.map()

    def evidence(self, row: int) -> list[float] | None:
        if self.estimates is None:
            return None
        evidence = self.task.evidence(self.estimates[row], self.predictions[row], self.n_scored)
        return list(map(float, evidence))


def spread_over(rows: np.ndarray, most: int) -> np.ndarray:
    """Evenly spaced ones, with the last among them."""
    return rows[np.linspace(len(rows) - 1, 0, min(most, len(rows))).astype(int)]


def _rows(contents: Contents, slots: np.ndarray) -> Rows:
    return Rows(contents.task.groups(slots), contents.forest.rows(slots), contents.numbers[slots])


class ModelView:
    """One generation of a model, with no method that changes it. What it returns is the caller's own.

    Each call reads the newest frame that there is. It never waits for a change, and no change waits long for it.
    """

    def __init__(self, frames: Frames, generation: str, backbone: Backbone, guessing: Guessing | None = None) -> None:
        self._frames, self.generation, (self.trunk, self.head) = frames, generation, backbone
        self._guessing = guessing or Guessing()

    @classmethod
    def of(cls, model: LiveModel) -> Self:
        """As it is now, for a model that has no other publisher."""
        mirror = Mirror([Publisher(model, Schema()).whole()])
        return cls(mirror, model.generation, Backbone(model.trunk, model.head))

    @contextmanager
    def unchanging(self) -> Iterator["ModelView"]:
        """A view of this moment, so that several reads agree."""
        with self._frames.pin() as frame:
            yield ModelView(frame, self.generation, Backbone(self.trunk, self.head), self._guessing)

    @contextmanager
    def contents(self) -> Iterator[Contents]:
        with self._frames.pin() as frame:
            yield Contents.of(frame)

    # Figures

    @property
    def _figures(self) -> Figures:
        with self._frames.pin() as frame:
            return Contents.of(frame).figures

    @property
    def cursor(self) -> Cursor:
        return Cursor(*self._figures.cursor)

    @property
    def has_learnt(self) -> bool:
        with self._frames.pin() as frame:
            return Contents.of(frame).can_answer

    @property
    def task(self) -> type[Task]:
        with self._frames.pin() as frame:
            return type(Contents.of(frame).task)

    @property
    def schema(self) -> Schema:
        """Its columns are the forest's. Its classes may be out of date."""
        with self._frames.pin() as frame:
            return Contents.of(frame).schema

    @property
    def samples_learned(self) -> int:
        return self._figures.samples_learned

    @property
    def n_scored(self) -> int:
        return self._figures.n_scored

    @property
    def n_remembered(self) -> int:
        return self._figures.n_remembered

    @property
    def n_evicted(self) -> int:
        figures = self._figures
        return figures.samples_learned - figures.n_remembered

    @property
    def n_seen(self) -> int:
        """By this generation's forest, corrections included."""
        with self.contents() as contents:
            return contents.forest.memory.n_seen

    @property
    def nbytes(self) -> int:
        return self._figures.nbytes

    @property
    def n_features(self) -> int:
        with self.contents() as contents:
            return contents.forest.n_features

    @property
    def n_discards(self) -> int:
        with self.contents() as contents:
            return contents.forest.n_discards

    def class_sizes(self) -> dict[str, int]:
        """How many samples are remembered of each class."""
        with self.contents() as contents:
            return contents.task.class_sizes()

    def quality(self, spec: ModelSpec) -> QualityReport:
        with self.contents() as contents:
            return contents.task.report(contents.quality, spec)

    def has_discarded_since(self, number: int) -> bool:
        """Whether a tree has been given up since the sample with this number came."""
        with self.contents() as contents:
            return bool(contents.forest.discarded_since(number).any())

    # Predicting, from the head's inputs

    def features(self, vectors: np.ndarray) -> np.ndarray:
        with self.contents() as contents:
            return self._features(contents, vectors)

    def estimates(self, vectors: np.ndarray, namer: Namer | None = None) -> tuple[list[str], np.ndarray]:
        """With the label of each column."""
        with self.contents() as contents:
            return self._estimates(contents, vectors, namer)

    def _estimates(self, contents: Contents, vectors: np.ndarray, namer: Namer | None) -> tuple[list[str], np.ndarray]:
        labels, estimates, features = list[str](), np.zeros((len(vectors), 0)), self._features(contents, vectors)
        if contents.can_answer:
            labels, estimates = list(contents.forest.labels), contents.task.estimate(features)
        if guesser := self._guessing.guesser(contents, namer, self.head.apply):
            return list(guesser.names.labels), guesser(features, labels, estimates)
        return labels, estimates

    def doubt(self, estimates: np.ndarray) -> np.ndarray:
        with self.contents() as contents:
            return contents.task.doubt(estimates)

    def answers(
        self,
        vectors: np.ndarray,
        spec: ModelSpec,
        coverage: float = COVERAGE,
        patches: Sequence[Patches] | None = None,
        namer: Namer | None = None,
    ) -> Answers:
        """Without regard to novelty."""
        with self._frames.pin() as frame:
            contents, generation = Contents.of(frame), generation_number(self.generation)
            if not (contents.can_answer or namer):
                return Answers([task_named(spec.task, contents.about.task).no_answer() for _ in vectors])
            looked = contents.task.look(patches, spec, contents.records.one) if patches else None
            labels, estimates = self._estimates(contents, looked.vectors if looked else vectors, namer)
            if labels == contents.forest.labels:
                predictions = contents.task.describe(estimates, spec, coverage)
            else:
                predictions = [Classification.describe_among(labels, each, spec) for each in estimates]
                for each in predictions:
                    if next(iter(each["probabilities"])) not in contents.forest.labels:
                        each["note"] = GUESSED
        for each in predictions:
            each["generation"] = generation
        for each, located in zip(predictions, looked.located if looked else (), strict=False):
            each["regions"] = [] if each["label"] == GOOD else located.regions()
        return Answers(predictions, estimates, type(contents.task), contents.figures.n_scored, looked=looked)

    @property
    def spans(self) -> Spans:
        with self.contents() as contents:
            return spans_in(contents.forest.rules)

    def _features(self, contents: Contents, vectors: np.ndarray) -> np.ndarray:
        return self.head.apply(widened(vectors, contents.forest.n_features))

    # Remembered samples

    def find(self, handle: str) -> Record | None:
        with self.contents() as contents:
            found = contents.records.find("id", handle)
            return found or (contents.records.find("position", handle[1:]) if handle.startswith("@") else None)

    def knows(self, handle: str) -> bool:
        """Whether it has learnt this sample, which it may since have evicted."""
        with self.contents() as contents:
            known = has_id(contents.arrays, handle)
        return known or self.find(handle) is not None

    def which_known(self, ids: Sequence[str]) -> list[bool]:
        """As `knows`, for many that were pushed with these ids."""
        with self.contents() as contents:
            return has_ids(contents.arrays, ids)

    def nearest(self, vector: np.ndarray, most: int) -> np.ndarray:
        """The numbers of the samples whose features differ least from this input's, newest first among equals."""
        with self.contents() as contents:
            slots, row = contents.slots()[::-1], self._features(contents, vector[None])[0, : contents.forest.n_features]
            gaps = np.empty(len(slots))
            for start in range(0, len(slots), step := max(1, 2**20 // max(1, len(row)))):
                x = contents.forest.rows(slots[start : start + step])
                gaps[start : start + step] = np.where(np.isnan(x) & np.isnan(row), 0, np.fmin(abs(x - row), 1)).sum(1)
            numbers: np.ndarray = contents.numbers[slots[np.argsort(gaps, kind="stable")[:most]]]
            return numbers

    def select(
        self, label: str | None = None, metadata: dict[str, str] | None = None, pinned: bool | None = None
    ) -> np.ndarray:
        """The numbers of the samples that have all of these, oldest first."""
        with self.contents() as contents:
            numbers, records = contents.numbers[contents.slots(label)], contents.records
            if pinned is not None:
                numbers = numbers[records.have(PINNED, numbers) == pinned]
            if metadata:
                numbers = numbers[records.have(DESCRIBED, numbers)]
                numbers = numbers[np.array([matches(each.metadata, metadata) for each in records.of(numbers)], bool)]
            return numbers

    def records(self, numbers: np.ndarray) -> Iterator[Record]:
        """Of an `unchanging` view, from which the numbers came."""
        with self.contents() as contents:
            yield from contents.records.of(numbers)

    def can_pin(self, handles: Sequence[str | None]) -> bool:
        """A sample that is not learnt yet is taken to be of the usual size."""
        found = [self.find(handle) if handle else None for handle in handles]
        with self.contents() as contents:
            usual = contents.figures.originals_bytes // max(1, contents.figures.n_remembered)
            sizes = [record.size if record else usual for record in found if not (record and record.pinned)]
            return not sizes or contents.room.can_pin(len(sizes), sum(sizes))

    def usable_width(self, width: int) -> int:
        with self.contents() as contents:
            return contents.room.usable_width(width)

    def spread_rows(self, most: int, label: str | None = None) -> Rows:
        """Evenly spaced from the newest back, of one class or of all."""
        with self.contents() as contents:
            return _rows(contents, spread_over(contents.slots(label), most))

    def random_rows(self, most: int) -> Rows:
        with self.contents() as contents:
            return _rows(contents, np.random.default_rng(0).permutation(contents.slots())[:most])

    def behind(self, features: np.ndarray, most: int) -> tuple[Rows, np.ndarray, np.ndarray]:
        """The samples that count most in one row's answer, with how much, and with their share of its leaves."""
        with self.contents() as contents:
            weights, shares = contents.task.behind(features)
            slots = np.argsort(-weights, kind="stable")[: min(most, np.count_nonzero(weights))]
            return _rows(contents, slots), weights[slots], shares[slots]

    def suspects(self, most: int) -> list[tuple[Record, Suspicion]]:
        """Of all but the pinned samples, which are trusted, those whose labels have the least support."""
        with self.contents() as contents:
            slots, is_pinned = contents.slots(), np.zeros(contents.forest.memory.size, bool)
            is_pinned[slots] = contents.records.have(PINNED, contents.numbers[slots])
            found = list(islice(contents.task.suspects(is_pinned), most))
            return list(zip(contents.records.of(contents.numbers[[each.slot for each in found]]), found, strict=True))
