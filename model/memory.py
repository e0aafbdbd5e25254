"""A forest together with the record of each sample that it remembers."""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from liveforest.forest.labelled import LabelledForest
from liveforest.optional import require
from liveforest.records import Label, Record, classes_of

from .room import Room
from .tasks.calibration import N_RANKED


class Remembered(NamedTuple):
    record: Record
    hit: bool  # whether it was predicted rightly just before it was learnt


class Forecasts(NamedTuple):
    """What the forest said of each sample just before it learnt it."""

    predicted: list[Label | None]
    top: np.ndarray  # the largest probabilities, and one more column; see `Engine.learn`


class SampleMemory:
    def __init__(self, forest: LabelledForest) -> None:
        self.forest = forest
        self.remembered: dict[int, Remembered] = {}  # by the forest's sample number, oldest first
        self.overflowed = False
        self.released: list[str] = []  # positions whose originals are no longer needed
        self.touched: set[int] | None = None  # the numbers whose records have changed, if anyone asks
        self.reindex()

    def positions(self) -> set[str]:
        """Of the remembered samples."""
        return set(self.number_of)

    def contents(self) -> tuple[list[Record], np.ndarray]:
        """The remembered samples, oldest first, and the features that the forest has of them."""
        return self.records(), self.rows(self.forest.engine.memory.slots())

    def records(self) -> list[Record]:
        """Oldest first."""
        return [kept.record for kept in self.remembered.values()]

    def rows(self, slots: np.ndarray) -> np.ndarray:
        engine = self.forest.engine
        return engine.memory.samples.x[slots, : engine.n_features]

    def take_released(self) -> list[str]:
        released, self.released = self.released, []
        return released

    @property
    def room(self) -> Room:
        engine = self.forest.engine
        return Room(engine, len(engine.memory.pinned), self._pinned_bytes)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.forest, twin.remembered = copy.deepcopy(self.forest), self.remembered.copy()
        twin.number_of, twin.class_sizes, twin.released = self.number_of.copy(), self.class_sizes.copy(), []
        twin.touched = None
        return twin

    def reindex(self) -> None:
        """Work out all that follows from `remembered`."""
        self.number_of: dict[str, int] = {}  # by position
        self.class_sizes = Counter[str]()
        self.originals_bytes = self._pinned_bytes = 0
        self.forest.engine.memory.pinned = set()
        for number, (record, _) in self.remembered.items():
            self._count(number, record, 1)

    def _count(self, number: int, record: Record, sign: int) -> None:
        if self.touched is not None:
            self.touched.add(number)
        for label in classes_of(record.label):
            self.class_sizes[label] += sign
        self.originals_bytes += sign * record.size
        if record.pinned:
            self._pinned_bytes += sign * record.size
            self.forest.engine.memory.pinned ^= {number}
        if sign > 0:
            self.number_of[record.position] = number
        else:
            del self.number_of[record.position]

    def rewrite(self, number: int, record: Record) -> None:
        """Change what is recorded of a sample, but not the forest. A pin that has no room is left out."""
        old = self.remembered[number]
        self._count(number, old.record, -1)
        record = record._replace(pinned=record.pinned and (old.record.pinned or self.room.can_pin(1, record.size)))
        self.remembered[number] = old._replace(record=record)
        self._count(number, record, 1)

    def learn(
        self, records: Sequence[Record], x: np.ndarray, quiet: bool = False, scored: np.ndarray | None = None
    ) -> Forecasts:
        """It pauses at each pin, and where the originals pass their budget, so that batches cannot matter.

        `quiet` and `scored` are as for `Engine.learn`.
        """
        scored = np.ones(len(records), bool) if scored is None else scored
        forecasts, start = Forecasts([], np.zeros((len(records), N_RANKED + 1), np.float32)), 0
        bytes_before = np.cumsum([0, *(record.size for record in records)])
        pauses = np.array([*(i + 1 for i, record in enumerate(records) if record.pinned), len(records)])
        while start < len(records):
            free_bytes = self.room.budget - self.originals_bytes
            past_budget = int(bytes_before.searchsorted(bytes_before[start] + free_bytes, "right"))
            past_pin = pauses[pauses.searchsorted(start, "right")]
            rows = slice(start, max(start + 1, min(past_budget, past_pin)))
            forecasts.predicted.extend(
                self._learn_rows(records[rows], x[rows], quiet, scored[rows], forecasts.top[rows])
            )
            while self.originals_bytes > self.room.budget:
                self.forest.engine.evict(len(self.remembered))
                self._drop_evicted()
            start = rows.stop
        return forecasts

    def grow_on(self, device: str, records: Sequence[Record], x: np.ndarray) -> None:
        """Learn the first samples as one batch, with torch. None of them is scored."""
        require("torch", "LIVEFOREST_FOREST_DEVICE")
        import torch

        from liveforest.devices import pick_device
        from liveforest.forest.tensor.engine import TensorEngine

        twin, class_of = TensorEngine(self.forest.engine, pick_device(device)), self.forest.class_of
        arrays = x, np.array([class_of[str(record.label)] for record in records]), np.array([r.weight for r in records])
        twin.learn(*(torch.tensor(array, device=twin.device) for array in arrays))
        self.forest.adopt(list(self.forest.labels), twin.to_engine())
        self.remembered = {number: Remembered(record, False) for number, record in enumerate(records)}
        self.reindex()

    def _learn_rows(
        self, records: Sequence[Record], x: np.ndarray, quiet: bool, scored: np.ndarray, top: np.ndarray
    ) -> list[Label | None]:
        memory = self.forest.engine.memory
        first, size = memory.n_seen, memory.size
        labels = [self.forest.with_evidence(record.label, record.evidence) for record in records]
        weights = np.array([record.weight for record in records])
        predicted = self.forest.learn_widening(
            x[:, : self.room.usable_width(x.shape[1])], labels, weights, quiet, scored, top
        )
        for number, (record, label) in enumerate(zip(records, predicted, strict=True), first):
            if record.pinned and not self.room.can_pin(1, record.size):
                record = record._replace(pinned=False)
            self.remembered[number] = Remembered(record, label == record.label)
            self._count(number, record, 1)
        if memory.size != size + len(records):
            self._drop_evicted()
        return predicted

    def _drop_evicted(self) -> None:
        memory = self.forest.engine.memory
        evicted = self.remembered.keys() - memory.samples.number[memory.slots()].tolist()
        self.overflowed |= bool(evicted)
        self.released += [self._drop(number).position for number in sorted(evicted)]

    def take_out(self, numbers: Sequence[int]) -> list[Record]:
        """Out of the leaves and the memory. Their originals are the caller's to release."""
        if len(numbers) == 1:
            self.forest.engine.forget(numbers[0])
        elif numbers:
            self.forest.engine.forget_many(numbers)
        return [self._drop(number) for number in numbers]

    def _drop(self, number: int) -> Record:
        record = self.remembered.pop(number).record
        self._count(number, record, -1)
        return record

    def row(self, number: int) -> np.ndarray:
        return self.rows(np.array([self.forest.engine.memory.slot_of(number)]))

    def remove_classes_if_empty(self, labels: Iterable[str]) -> None:
        for label in dict.fromkeys(labels):
            if not self.class_sizes[label] and label in self.forest.labels:
                self.forest.remove(label)
