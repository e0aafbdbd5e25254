"""A forest together with the record of each sample that it remembers."""

import copy
import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self, cast

import numpy as np

from liveforest.forest.base import Forecasts, Forest
from liveforest.limits import EVICTED_FACTOR
from liveforest.records import Record, classes_of

from .evicted import Evicted
from .room import Room


class Remembered(NamedTuple):
    record: Record
    hit: bool  # whether it was predicted rightly just before it was learnt


class SampleMemory:
    def __init__(self, forest: Forest, remembered: Iterable[tuple[int, Remembered]] = ()) -> None:
        self.forest = forest
        self.remembered = dict(remembered)  # by the forest's sample number, oldest first
        self.overflowed, self.evicted = (
            False,
            Evicted(forest.keeps_evicted * EVICTED_FACTOR * forest.options.memory_mb * 1e6),
        )
        self.released: list[str] = []  # positions whose originals are no longer needed
        self.touched: set[int] | None = None  # the numbers whose records have changed, if anyone asks
        self.reindex()

    def positions(self) -> set[str]:
        """Of the samples whose originals it needs: the remembered ones, and the evicted ones that it keeps."""
        return {*self.number_of, *self.evicted.by_position}

    def all_records(self) -> list[Record]:
        """Of those same samples, oldest first. A class may have gone while only evicted ones had it."""
        labels, remembered = {*self.forest.labels}, ((number, kept.record) for number, kept in self.remembered.items())
        evicted = (pair for pair in self.evicted.numbered() if labels.issuperset(classes_of(pair[1].label)))
        return [record for _, record in heapq.merge(evicted, remembered, key=lambda pair: pair[0])]

    def release_evicted(self, positions: Iterable[str]) -> None:
        self.released += self.evicted.drop(positions)

    def contents(self) -> tuple[list[Record], np.ndarray]:
        """The remembered samples, oldest first, and the features that the forest has of them."""
        return self.records(), self.forest.rows(self.forest.memory.slots())

    def records(self) -> list[Record]:
        """Oldest first."""
        return [kept.record for kept in self.remembered.values()]

    def take_released(self) -> list[str]:
        released, self.released = self.released, []
        return released

    @property
    def room(self) -> Room:
        return Room(self.forest, len(self.forest.memory.pinned), self._pinned_bytes)

    def copy(self, forest: Forest) -> Self:
        """For a copy of its forest."""
        twin = copy.copy(self)
        twin.forest, twin.remembered = forest, self.remembered.copy()
        twin.number_of, twin.class_sizes, twin.released = self.number_of.copy(), self.class_sizes.copy(), []
        twin.touched, twin.evicted = None, self.evicted.copy()
        return twin

    def reindex(self) -> None:
        """Work out all that follows from `remembered`."""
        self.number_of: dict[str, int] = {}  # by position
        self.class_sizes = Counter[str]()
        self.originals_bytes = self._pinned_bytes = 0
        self.forest.memory.pinned = set()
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
            self.forest.memory.pinned ^= {number}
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

        `quiet` and `scored` are as for `Forest.learn`.
        """
        scored = np.ones(len(records), bool) if scored is None else scored
        runs, start = [Forecasts([], np.zeros(0, self.forest.DETAILS))], 0
        bytes_before = np.cumsum([0, *(record.size for record in records)])
        pauses = np.array([*(i + 1 for i, record in enumerate(records) if record.pinned), len(records)])
        while start < len(records):
            free_bytes = self.room.budget - self.originals_bytes
            past_budget = int(bytes_before.searchsorted(bytes_before[start] + free_bytes, "right"))
            past_pin = pauses[pauses.searchsorted(start, "right")]
            rows = slice(start, max(start + 1, min(past_budget, past_pin)))
            runs += self._learn_rows(records[rows], x[rows], quiet, scored[rows])
            while self.originals_bytes > self.room.budget:
                self.forest.evict(len(self.remembered))
                self._drop_evicted()
            start = rows.stop
        return Forecasts.joined(runs)

    def _learn_rows(self, records: Sequence[Record], x: np.ndarray, quiet: bool, scored: np.ndarray) -> list[Forecasts]:
        """The forest takes on a column at its first value, so that how rows were batched cannot matter."""
        forest, first, size, runs = self.forest, self.forest.memory.n_seen, self.forest.memory.size, []
        x = x[:, : self.room.usable_width(x.shape[1])]
        widths = np.max(~np.isnan(x) * np.arange(1, x.shape[1] + 1), axis=1, initial=forest.n_features)
        widths, starts = np.unique(np.maximum.accumulate(widths), return_index=True)
        for width, start, end in zip(widths, starts, [*starts[1:], len(x)], strict=True):
            given = ((record.label, record.weight, forest.evidence_of(record)) for record in records[start:end])
            labels, weights, evidence = zip(*given, strict=True)
            runs.append(
                forest.learn(x[start:end, :width], labels, np.array(weights), quiet, scored[start:end], evidence)
            )
        predicted = (label for run in runs for label in run.predicted)
        for number, (record, label) in enumerate(zip(records, predicted, strict=True), first):
            if record.pinned and not self.room.can_pin(1, record.size):
                record = record._replace(pinned=False)
            if record.check or record.patches:  # The answer log has the one, and the forest the other.
                record = record._replace(check=None, patches=None)
            self.remembered[number] = Remembered(record, label == record.label)
            self._count(number, record, 1)
        if forest.memory.size != size + len(records):
            self._drop_evicted()
        return runs

    def _drop_evicted(self) -> None:
        memory = self.forest.memory
        evicted = self.remembered.keys() - memory.samples.number[memory.slots()].tolist()
        self.overflowed |= bool(evicted)
        self.released += self.evicted.add([(number, self._drop(number)) for number in sorted(evicted)])

    def take_out(self, numbers: Sequence[int]) -> list[Record]:
        """Out of the leaves and the memory. Their originals are the caller's to release."""
        self.forest.forget(numbers)
        return [self._drop(number) for number in numbers]

    def _drop(self, number: int) -> Record:
        record = self.remembered.pop(number).record
        self._count(number, record, -1)
        return record

    def slot_of(self, number: int) -> int:
        return cast(int, self.forest.memory.slot_of(number))

    def remove_classes_if_empty(self, labels: Iterable[str]) -> None:
        for label in dict.fromkeys(labels):
            if not self.class_sizes[label] and label in self.forest.labels:
                self.forest.rename(label, None)
