"""One generation of a model: a backbone, the forest grown on its features, and what it knows of its samples.

`updates.py` changes it, and `published/` passes it on to readers. The same blocks always give the same model.
"""

import copy
from typing import NamedTuple, Self

import numpy as np

from liveforest.encoders.head import widened
from liveforest.encoders.recipe import Backbone
from liveforest.forest.base import Forest
from liveforest.forest_options import ForestOptions
from liveforest.records import FIRST_GENERATION

from .ledger import Ledger
from .memory import SampleMemory
from .standing_edits import StandingEdits
from .tasks.registry import task_named

ROW_BYTES = 100  # about what a record, or an entry of the ledger, takes in a checkpoint


class Cursor(NamedTuple):
    """How far along the log a model is."""

    number: int = 0
    chain: str = ""
    n_embedded: int = 0


class LiveModel:
    def __init__(
        self,
        options: ForestOptions,
        generation: str = FIRST_GENERATION,
        backbone: Backbone | None = None,
        task: str | None = None,
    ) -> None:
        self.generation = generation
        self.trunk, self.head = backbone or Backbone.first()
        self.task = task_named(task)(options)
        self.memory = SampleMemory(self.task.forest)
        self.ledger = Ledger()
        self.standing = StandingEdits()
        self.cursor = Cursor()
        self.samples_learned = 0
        self.erased_after = -1  # A checkpoint up to this block holds a sample that has been deleted since.

    @property
    def forest(self) -> Forest:
        return self.task.forest

    @property
    def nbytes(self) -> int:
        """About what its checkpoint takes."""
        n_rows = len(self.memory.remembered) + len(self.memory.evicted) + len(self.ledger.pushed)
        return self.forest.nbytes + self.task.answers.rows.nbytes + ROW_BYTES * n_rows

    def find(self, handle: str) -> int | None:
        """A remembered sample's number."""
        if known := self.ledger.get(handle):
            return self.memory.number_of.get(known.original)
        return self.memory.number_of.get(handle[1:]) if handle.startswith("@") else None

    def knows(self, handle: str) -> bool:
        """Whether it has learnt this sample, which it may since have evicted."""
        return self.ledger.knows(handle) or self.find(handle) is not None

    def features(self, vectors: np.ndarray) -> np.ndarray:
        return self.head.apply(widened(vectors, self.forest.n_features))

    def predict(self, vectors: np.ndarray) -> np.ndarray:
        """The task's estimates for the head's inputs."""
        return self.task.estimate(self.features(vectors))

    def merits(self) -> dict[str, float]:
        """By position: how well each remembered sample was predicted just before it was learnt."""
        records, hits = self.memory.records(), [hit for _, hit in self.memory.remembered.values()]
        return dict(zip((record.position for record in records), self.task.merits(hits).tolist(), strict=True))

    def for_task(self, task: str) -> Self:
        """Itself, or a twin with the task of its first sample."""
        if task == self.task.target.task or self.forest.memory.n_seen:
            return self
        twin = copy.copy(self)
        twin.task = task_named(task)(self.forest.options)
        twin.memory = SampleMemory(twin.forest)
        return twin

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.task, twin.ledger = self.task.copy(), self.ledger.copy()
        twin.memory = self.memory.copy(twin.forest)
        twin.standing = StandingEdits(self.standing.all())
        return twin
