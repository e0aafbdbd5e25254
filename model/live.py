"""One generation of a model: a backbone, the forest grown on its features, and what it knows of its samples.

`updates.py` changes it, and `published/` passes it on to readers. The same blocks always give the same model.
"""

import copy
from typing import NamedTuple, Self

import numpy as np

from liveforest.encoders.head import widened
from liveforest.encoders.recipe import Backbone
from liveforest.forest.labelled import LabelledForest
from liveforest.forest_options import ForestOptions
from liveforest.records import FIRST_GENERATION

from .ledger import Ledger
from .memory import SampleMemory
from .standing_edits import StandingEdits
from .tasks.classification import Classification
from .tasks.kinds import TASKS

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
        task: str = Classification.name,
    ) -> None:
        self.generation = generation
        self.trunk, self.head = backbone or Backbone.first()
        self.task = TASKS[task]()
        self.memory = SampleMemory(self.task.Forest(options))
        self.ledger = Ledger()
        self.standing = StandingEdits()
        self.cursor = Cursor()
        self.samples_learned = 0
        self.erased_after = -1  # A checkpoint up to this block holds a sample that has been deleted since.

    @property
    def forest(self) -> LabelledForest:
        return self.memory.forest

    @property
    def nbytes(self) -> int:
        """About what its checkpoint takes."""
        return self.forest.engine.nbytes + ROW_BYTES * (len(self.memory.remembered) + len(self.ledger.pushed))

    def find(self, handle: str) -> int | None:
        """A remembered sample's number."""
        if known := self.ledger.get(handle):
            return self.memory.number_of.get(known.original)
        return self.memory.number_of.get(handle[1:]) if handle.startswith("@") else None

    def knows(self, handle: str) -> bool:
        """Whether it has learnt this sample, which it may since have evicted."""
        return self.ledger.knows(handle) or self.find(handle) is not None

    def features(self, vectors: np.ndarray) -> np.ndarray:
        return self.head.apply(widened(vectors, self.forest.engine.n_features))

    def predict(self, vectors: np.ndarray) -> np.ndarray:
        """The task's estimates for the head's inputs."""
        return self.task.estimate(self.forest, self.features(vectors))

    def for_task(self, task: str) -> Self:
        """Itself, or a twin with the task of its first sample."""
        if task == self.task.name or self.forest.engine.memory.n_seen:
            return self
        twin = copy.copy(self)
        twin.task = TASKS[task]()
        twin.memory = SampleMemory(twin.task.Forest(self.forest.engine.options))
        return twin

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.memory, twin.ledger, twin.task = self.memory.copy(), self.ledger.copy(), self.task.copy()
        twin.standing = StandingEdits(self.standing.all())
        return twin
