"""What a frame holds beside the forest and the tables, and making sense of it all."""

import json
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from liveforest.data.schema import Schema
from liveforest.forest.sharing import SharedForest
from liveforest.forest_options import ForestOptions
from liveforest.packing import Arrays
from liveforest.records import Label

from ..live import Cursor
from ..room import Room
from ..tasks.calibration import N_BUCKETS, Calibration
from ..tasks.kinds import TASKS
from ..tasks.quality import Drift, Quality
from .frames import Frame
from .tables import Records, latest


class Figures(NamedTuple):
    """The array "figures", as JSON."""

    cursor: Cursor
    samples_learned: int
    n_remembered: int
    n_seen: int
    nbytes: int
    n_pinned: int
    pinned_bytes: int
    originals_bytes: int
    n_scored: int
    n_outcomes: int
    n_calibrated: int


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
    return ForestOptions.from_stored(json.loads(data))


@lru_cache(256)
def _schema(data: bytes) -> Schema:
    return Schema.from_stored(json.loads(data))


class Contents:
    """Of one version of a frame. It must be read only while that is pinned."""

    def __init__(self, frame: Frame) -> None:
        self.arrays: Arrays = frame.in_use()
        self.figures, self.about = Figures(*self._document("figures")), About(*self._document("about"))
        self.labels = self.about.labels
        self.engine = SharedForest(_options(self.arrays["options"].tobytes()), frame.arrays, len(self.arrays["label"]))
        losses = self.arrays["calibration"].reshape(N_BUCKETS, -1)
        self.task = TASKS[self.about.task](None, Calibration(self.figures.n_calibrated, losses))
        self.records = Records(self.arrays)
        self.room = Room(self.engine, self.figures.n_pinned, self.figures.pinned_bytes)

    @classmethod
    def of(cls, frame: Frame) -> Self:
        if (reading := frame.reading) is None or reading[0] != frame.version:
            reading = frame.reading = frame.version, cls(frame)
        contents: Self = reading[1]
        return contents

    @cached_property
    def can_answer(self) -> bool:
        return self.task.can_answer(self)

    @cached_property
    def schema(self) -> Schema:
        return _schema(self.arrays["schema"].tobytes())

    @cached_property
    def quality(self) -> Quality:
        figures, about = self.figures, self.about
        rows, names = latest(self.arrays["outcomes"], figures.n_scored, figures.n_outcomes), about.outcome_names
        outcomes = [
            (
                bool(hit),
                *(names[int(each)] if names else each for each in pair),
                "",
                None,
                sure,
                bool(right),
                bool(late),
            )
            for hit, *pair, sure, right, late in rows.tolist()
        ]
        return self.task.Scores.from_document(
            {"outcomes": outcomes, "drifts": about.drifts, "n_scored": figures.n_scored}
        )

    def slots(self, label: str | None = None) -> np.ndarray:
        """Of the remembered samples, or those of one class, oldest first."""
        if label is None:
            return self.engine.memory.slots()
        return self.task.members(self, label) if label in self.labels else np.zeros(0, np.int64)

    def _document(self, name: str) -> Any:
        return json.loads(self.arrays[name].tobytes())
