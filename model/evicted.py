"""Samples that have left a model's memory, but whose originals stay in the store for its next generation."""

import heapq
from collections.abc import Iterable

from liveforest.limits import MAX_EVICTED_KEPT
from liveforest.records import Record


class Evicted:
    """It has the newest that fit, however they were batched. A record's size counts against `budget`, in bytes."""

    def __init__(self, budget: float, kept: Iterable[tuple[int, Record]] = (), lost_through: int = -1) -> None:
        self.budget, self.lost_through = budget, lost_through  # the number of the newest that did not fit
        self.by_position = {record.position: (number, record) for number, record in kept}
        self.nbytes = sum(record.size for _, record in self.by_position.values())

    def __len__(self) -> int:
        return len(self.by_position)

    def numbered(self) -> list[tuple[int, Record]]:
        """Oldest first."""
        return sorted(self.by_position.values(), key=lambda pair: pair[0])

    def copy(self) -> "Evicted":
        return Evicted(self.budget, self.by_position.values(), self.lost_through)

    def add(self, evicted: Iterable[tuple[int, Record]]) -> list[str]:
        """Returns the positions that it has no room for."""
        lost = []
        for number, record in evicted:
            if number > self.lost_through:
                self.put(number, record)
            else:
                lost.append(record.position)
        if self._is_too_large:
            heapq.heapify(oldest := [(number, position) for position, (number, _) in self.by_position.items()])
            while self._is_too_large:
                self.lost_through, position = heapq.heappop(oldest)
                lost += self.drop([position])
        return lost

    @property
    def _is_too_large(self) -> bool:
        return self.nbytes > self.budget or len(self) > MAX_EVICTED_KEPT

    def put(self, number: int, record: Record) -> None:
        self.drop([record.position])
        self.by_position[record.position] = number, record
        self.nbytes += record.size

    def drop(self, positions: Iterable[str]) -> list[str]:
        """Returns those that it had."""
        found = [position for position in positions if position in self.by_position]
        self.nbytes -= sum(self.by_position.pop(position)[1].size for position in found)
        return found
