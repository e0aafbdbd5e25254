"""The bounded set of samples that the trees are grown on."""

import numpy as np

from .components import Component
from .kernels.layout import NONE, Samples, resized
from .kernels.removal import move_rows
from .kernels.stuck import LATELY, N_VARIED, NEVER, Stuck, find_copies, first_varied

NO_COPIES = np.zeros(0, bool)


def row_width(n_features: int) -> int:
    """Columns to allocate: up to a quarter spare, so that new features rarely move the memory.

    Wide rows span an odd number of cache lines, or one feature's values would all share a few cache sets.
    """
    width = 8
    while width < n_features:
        width = width + 8 if width < 40 else (width * 5 // 32 | 1) * 8 if width > 64 else width + 16
    return width


def survivors(
    labels: np.ndarray, numbers: np.ndarray, pinned: set[int], n_kept: int, is_spare: np.ndarray | bool = False
) -> np.ndarray:
    """The slots to keep: the pinned, the newest, and last the spare ones.

    A quarter goes equally to the classes, for their newest.
    """
    slots = np.flatnonzero(labels != NONE)[::-1]
    is_spare, labels = np.broadcast_to(is_spare, len(labels))[slots], labels[slots]
    by_class = np.lexsort((is_spare, labels))
    rank = np.empty(len(slots), np.int64)
    rank[by_class] = np.arange(len(slots)) - np.searchsorted(labels[by_class], labels[by_class])
    reserve = max(1, n_kept // 4 // max(1, len(np.unique(labels))))
    priority = np.where(np.isin(numbers[slots], list(pinned)), -1, (rank >= reserve) * (1 + is_spare))
    return np.sort(slots[np.argsort(priority, kind="stable")[:n_kept]])


class Memory(Component):
    """Samples in order of arrival. The first `size` slots are in use."""

    samples: Samples
    size: int
    n_seen: int
    _is_copy, _n_checked, _varied_since = NO_COPIES, 0, NEVER  # worked out on demand, from the rows alone

    def __init__(self) -> None:
        by_slot = (np.zeros(0, dtype) for dtype in (np.int32, np.float32, np.int64))
        self.samples = Samples._make([np.zeros((0, row_width(0))), *by_slot, np.zeros((0, 0))])
        self.size = 0
        self.n_seen = 0
        self.pinned: set[int] = set()  # sample numbers; whoever sets them saves them

    def __getstate__(self) -> dict[str, object]:
        """A copy leaves the spare slots behind."""
        return vars(self) | {"samples": Samples(*(array[: self.size] for array in self.samples))}

    def reshape(self, n_slots: int, width: int) -> None:
        x, *by_slot, target = self.samples
        by_slot = [resized(array, (n_slots,)) for array in by_slot]
        x, target = self._moved(x, n_slots, width), self._moved(target, n_slots, target.shape[1])
        self.samples = Samples._make([x, *by_slot, target])

    def widen_targets(self, width: int) -> None:
        self.samples = self.samples._replace(target=self._moved(self.samples.target, len(self.samples.x), width))

    def _moved(self, old: np.ndarray, n_slots: int, width: int) -> np.ndarray:
        rows = np.zeros((n_slots, width))  # Pages that nothing has touched cost nothing.
        rows[: self.size, : old.shape[1]], rows[: self.size, old.shape[1] :] = old[: self.size], np.nan
        return rows

    def append(self, x: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        rows = slice(self.size, self.size + len(x))
        self.samples.x[rows, : x.shape[1]], self.samples.x[rows, x.shape[1] :] = x, np.nan
        self.samples.label[rows] = labels
        self.samples.weight[rows] = weights
        self.samples.number[rows] = np.arange(self.n_seen, self.n_seen + len(x))
        self.size += len(x)
        self.n_seen += len(x)

    def wipe(self, slots: np.ndarray) -> None:
        """The rows and targets of forgotten samples."""
        self.samples.x[slots] = self.samples.target[slots] = np.nan
        find_copies(
            self.samples.x, int(slots.min()), min(int(slots.max()) + LATELY + 1, self._n_checked), self._is_copy
        )
        self._varied_since = NEVER

    def stuck(self) -> Stuck:
        x = self.samples.x
        if self._n_checked < self.size:
            if len(self._is_copy) < self.size:
                self._is_copy = resized(self._is_copy, (len(x),))
            find_copies(x, self._n_checked, self.size, self._is_copy)
            self._n_checked = self.size
        if self._varied_since == NEVER:
            self._varied_since = first_varied(x, self.size, np.empty(N_VARIED, np.int64))
        return Stuck(self._is_copy, self._varied_since)

    def are_stuck(self, end: int) -> np.ndarray:
        """For each slot before this one, as far as could be told then."""
        is_copy, since = self.stuck()
        return is_copy[:end] & (end > since)

    def slots(self) -> np.ndarray:
        """The slots that have not been forgotten."""
        return np.flatnonzero(self.samples.label[: self.size] != NONE)

    @property
    def is_empty(self) -> bool:
        return not (self.size and (self.samples.label[self.size - 1] != NONE or len(self.slots())))

    def slot_of(self, number: int) -> int | None:
        slot = int(np.searchsorted(self.samples.number[: self.size], number))
        found = slot < self.size and self.samples.number[slot] == number and self.samples.label[slot] != NONE
        return slot if found else None

    def evict(self, n_kept: int) -> np.ndarray:
        """Keep the `survivors`, and return each old slot's new one, or NONE."""
        labels = self.samples.label[: self.size]
        kept = survivors(labels, self.samples.number, self.pinned, n_kept, self.are_stuck(self.size))
        new_slot = np.full(self.size, NONE, np.int32)
        new_slot[kept] = np.arange(len(kept))
        move_rows(self.samples.x, kept)
        for array in self.samples[1:]:
            array[: len(kept)] = array[kept]
        self.size, self._n_checked, self._varied_since = len(kept), 0, NEVER
        return new_slot
