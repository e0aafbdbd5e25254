"""Reading a model that another thread may be teaching."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from liveforest.forest.analysis.neighbours import say_in_answer, shared_leaves
from liveforest.records import Record, generation_number
from liveforest.replies import Prediction, QualityReport
from liveforest.spec import ModelSpec

from .live import Cursor, LiveModel


class Rows(NamedTuple):
    """Some remembered samples, as the forest has them."""

    records: list[Record]
    x: np.ndarray


def spread_over(rows: np.ndarray, most: int) -> np.ndarray:
    """Evenly spaced ones, with the last among them."""
    return rows[np.linspace(len(rows) - 1, 0, min(most, len(rows))).astype(int)]


class ModelView:
    """One generation of a model, with no method that changes it. What it returns is the caller's own.

    Whoever teaches the model holds the lock meanwhile. Each method here takes it briefly, so that learning goes on.
    """

    def __init__(self, model: LiveModel, lock: "threading.RLock | None" = None) -> None:
        self._model, self._lock = model, lock or threading.RLock()
        self.generation, self.trunk, self.head = model.generation, model.trunk, model.head
        self.doubt = model.task.doubt

    @contextmanager
    def unchanging(self, patience_s: float = -1) -> Iterator[bool]:
        """Hold learning off, so that several reads agree. Yields False if it was not to be had in that time."""
        held = self._lock.acquire(timeout=patience_s)
        try:
            yield held
        finally:
            if held:
                self._lock.release()

    def snapshot(self) -> LiveModel:
        """A copy, for work that takes long."""
        with self._lock:
            return self._model.copy()

    # Figures

    @property
    def cursor(self) -> Cursor:
        return self._model.cursor

    @property
    def has_learnt(self) -> bool:
        return bool(self._model.forest.labels)

    @property
    def samples_learned(self) -> int:
        return self._model.samples_learned

    @property
    def n_remembered(self) -> int:
        return len(self._model.memory.remembered)

    @property
    def n_seen(self) -> int:
        """By this generation's forest, corrections included."""
        return self._model.forest.engine.memory.n_seen

    @property
    def n_features(self) -> int:
        return self._model.forest.engine.n_features

    @property
    def nbytes(self) -> int:
        return self._model.nbytes

    @property
    def hits(self) -> list[bool]:
        return self._model.task.hits

    @property
    def n_discards(self) -> int:
        return int(self._model.forest.engine.trees.state["discards"].sum())

    def class_sizes(self) -> dict[str, int]:
        """How many samples are remembered of each class."""
        with self._lock:
            return {label: self._model.memory.class_sizes[label] for label in self._model.forest.labels}

    def quality(self) -> QualityReport:
        with self._lock:
            quality, sizes = self._model.task.quality.copy(), self.class_sizes()
        return quality.report(sizes)

    def has_discarded_since(self, number: int) -> bool:
        """Whether a tree has been given up since the sample with this number came."""
        with self._lock:
            state = self._model.forest.engine.trees.state
            return bool(((state["discards"] > 0) & (self.n_seen - state["age"] >= number)).any())

    # Predicting, from the head's inputs

    def features(self, vectors: np.ndarray) -> np.ndarray:
        return self._model.features(vectors)

    def estimates(self, vectors: np.ndarray) -> tuple[list[str], np.ndarray]:
        """With the label of each column."""
        with self._lock:
            labels = list(self._model.forest.labels)
            return labels, self._model.predict(vectors) if labels else np.zeros((len(vectors), 0))

    def predictions(self, vectors: np.ndarray, spec: ModelSpec) -> list[Prediction]:
        model, generation = self._model, generation_number(self.generation)
        with self._lock:
            if not self.has_learnt:
                return [model.task.no_answer() for _ in vectors]
            return [model.task.describe(model.forest, each, spec, generation) for each in model.predict(vectors)]

    # Remembered samples

    def find(self, handle: str) -> Record | None:
        with self._lock:
            number = self._model.find(handle)
            return None if number is None else self._model.memory.remembered[number].record

    def knows(self, handle: str) -> bool:
        """Whether it has learnt this sample, which it may since have evicted."""
        with self._lock:
            return self._model.knows(handle)

    def records(self) -> list[tuple[int, Record]]:
        """With their sample numbers, oldest first."""
        with self._lock:
            remembered = list(self._model.memory.remembered.items())
        return [(number, record) for number, (record, _) in remembered]

    def can_pin(self, handles: Sequence[str | None]) -> bool:
        """A sample that is not learnt yet is taken to be of the usual size."""
        with self._lock:
            usual = self._model.memory.originals_bytes // max(1, self.n_remembered)
            found = [self.find(handle) if handle else None for handle in handles]
            sizes = [record.size if record else usual for record in found if not (record and record.pinned)]
            return not sizes or self._model.memory.can_pin(len(sizes), sum(sizes))

    def usable_width(self, width: int) -> int:
        return self._model.memory.usable_width(width)

    def spread_rows(self, most: int, label: str | None = None) -> Rows:
        """Evenly spaced from the newest back, of one class or of all."""
        with self._lock:
            slots = self._model.forest.engine.memory.slots() if label is None else self._model.memory.slots_of(label)
            return self._rows(spread_over(slots, most))

    def random_rows(self, most: int) -> Rows:
        with self._lock:
            return self._rows(np.random.default_rng(0).permutation(self._model.forest.engine.memory.slots())[:most])

    def behind(self, features: np.ndarray, most: int) -> tuple[Rows, np.ndarray, np.ndarray]:
        """The samples with most say in the answer for one row of features: their say, and their share of its leaves."""
        with self._lock:
            shares = shared_leaves(self._model.forest.engine, features)
            say = say_in_answer(self._model.forest.engine, features, shares)
            slots = np.argsort(-say, kind="stable")[: min(most, np.count_nonzero(say))]
            return self._rows(slots), say[slots], shares[slots]

    def _rows(self, slots: np.ndarray) -> Rows:
        return Rows(self._model.memory.records_at(slots), self._model.memory.rows(slots))
