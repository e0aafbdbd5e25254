"""The bounded set of samples that the trees are grown on."""

import numpy as np

from .layout import NONE, Samples, resized


def row_width(n_features: int) -> int:
    """Columns to allocate: up to a quarter spare, so that new features rarely move the memory.

    Wide rows span an odd number of cache lines, or one feature's values would all share a few cache sets.
    """
    width = 8
    while width < n_features:
        width = width + 8 if width < 40 else (width * 5 // 32 | 1) * 8 if width > 64 else width + 16
    return width


class Memory:
    """Samples in order of arrival. The first `size` slots are in use."""

    def __init__(self) -> None:
        self.samples = Samples(
            np.zeros((0, row_width(0))), np.zeros(0, np.int32), np.zeros(0, np.float32), np.zeros(0, np.int64)
        )
        self.size = 0
        self.n_seen = 0

    def reshape(self, n_slots: int, width: int) -> None:
        x, label, weight, number = self.samples
        self.samples = Samples(
            resized(x, (n_slots, width), np.nan),
            resized(label, (n_slots,)),
            resized(weight, (n_slots,)),
            resized(number, (n_slots,)),
        )

    def append(self, x: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        rows = slice(self.size, self.size + len(x))
        self.samples.x[rows, : x.shape[1]] = x
        self.samples.label[rows] = labels
        self.samples.weight[rows] = weights
        self.samples.number[rows] = np.arange(self.n_seen, self.n_seen + len(x))
        self.size += len(x)
        self.n_seen += len(x)

    def slots(self) -> np.ndarray:
        """The slots that have not been forgotten."""
        return np.flatnonzero(self.samples.label[: self.size] != NONE)

    def slot_of(self, number: int) -> int | None:
        slot = int(np.searchsorted(self.samples.number[: self.size], number))
        found = slot < self.size and self.samples.number[slot] == number and self.samples.label[slot] != NONE
        return slot if found else None

    def evict(self, n_kept: int) -> np.ndarray:
        """Drop the oldest samples beyond `n_kept`, and return each old slot's new one, or NONE.

        A quarter of what is kept is shared equally among the classes, for their newest samples.
        """
        slots = self.slots()[::-1]
        labels = self.samples.label[slots]
        by_class = np.argsort(labels, kind="stable")
        rank = np.empty(len(slots), np.int64)
        rank[by_class] = np.arange(len(slots)) - np.searchsorted(labels[by_class], labels[by_class])
        reserve = max(1, n_kept // 4 // max(1, len(np.unique(labels))))
        kept = np.sort(slots[np.argsort(rank >= reserve, kind="stable")[:n_kept]])

        new_slot = np.full(self.size, NONE, np.int32)
        new_slot[kept] = np.arange(len(kept))
        for start in range(0, len(kept), 1024):  # in pieces, so that the memory is never held twice
            piece = kept[start : start + 1024]
            for array in self.samples:
                array[start : start + len(piece)] = array[piece]
        self.samples.x[len(kept) : self.size] = np.nan
        self.size = len(kept)
        return new_slot
