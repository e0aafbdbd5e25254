"""What a frame holds beside the forest and the tables, and making sense of it all."""

import json
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from liveforest.data.schemas.schema import Schema
from liveforest.forest_options import ForestOptions
from liveforest.packing import Arrays
from liveforest.records import Label

from ..live import Cursor
from ..room import Room
from ..tasks.quality import Drift, Quality
from ..tasks.registry import TASKS
from .frames import Frame
from .tables import RecordReader, read_outcomes


class Figures(NamedTuple):
    """The array "figures", as JSON."""

    cursor: Cursor
    samples_learned: int
    n_remembered: int
    nbytes: int
    n_pinned: int
    pinned_bytes: int
    originals_bytes: int
    n_scored: int
    n_outcomes: int


class About(NamedTuple):
    """The array "about", as JSON, which changes less often."""

    epoch: str
    generation: str
    labels: list[str]
    outcome_names: list[Label | None]
    drifts: list[Drift]
    task: str


def as_array(document: object) -> np.ndarray:
    return np.frombuffer(json.dumps(document).encode(), np.uint8)


@lru_cache(1024)
def _options(data: bytes) -> ForestOptions:
    return ForestOptions.parse(json.loads(data))


@lru_cache(256)
def _schema(data: bytes) -> Schema:
    return Schema.parse(json.loads(data))


class Contents:
    """Of one version of a frame. It must be read only while that is pinned."""

    def __init__(self, frame: Frame) -> None:
        self.arrays: Arrays = frame.in_use()
        self.figures, self.about = Figures(*self._document("figures")), About(*self._document("about"))
        self.task = TASKS[self.about.task].reading(frame.arrays)
        self.forest, self.task.answers.rows = self.task.forest, self.arrays["answers.rows"]  # without the spare room
        self.forest.options, self.forest.labels = _options(self.arrays["options"].tobytes()), self.about.labels
        self.numbers = self.forest.memory.samples.number  # of the samples, by slot
        self.records = RecordReader(self.arrays)
        self.room = Room(self.forest, self.figures.n_pinned, self.figures.pinned_bytes)

    @classmethod
    def of(cls, frame: Frame) -> Self:
        if (reading := frame.reading) is None or reading[0] != frame.version:
            reading = frame.reading = frame.version, cls(frame)
        contents: Self = reading[1]
        return contents

    @cached_property
    def can_answer(self) -> bool:
        return self.task.can_answer

    @cached_property
    def schema(self) -> Schema:
        return _schema(self.arrays["schema"].tobytes())

    @cached_property
    def quality(self) -> Quality:
        figures, about = self.figures, self.about
        outcomes = read_outcomes(self.arrays["outcomes"], about.outcome_names, figures.n_scored, figures.n_outcomes)
        return self.task.QUALITY.from_document(
            {"outcomes": outcomes, "drifts": about.drifts, "n_scored": figures.n_scored}
        )

    def slots(self, label: str | None = None) -> np.ndarray:
        """Of the remembered samples, or those of one class, oldest first."""
        if label is None:
            return self.forest.memory.slots()
        return self.task.members(label) if label in self.forest.labels else np.zeros(0, np.int64)

    def _document(self, name: str) -> Any:
        return json.loads(self.arrays[name].tobytes())
