"""What the tasks share whose samples have one class each."""

from abc import ABC
from collections.abc import Sequence
from typing import Any

import numpy as np

from .base import Task


class OfOneClass(Task, ABC):
    def _classes(self) -> np.ndarray:
        return self.forest.memory.samples.label[: self.forest.memory.size]

    def members(self, label: str) -> np.ndarray:
        return np.flatnonzero(self._classes() == self.forest.labels.index(label))

    def class_sizes(self) -> dict[str, int]:
        sizes = np.bincount(self._classes() + 1, minlength=len(self.forest.labels) + 1)[1:]
        return dict(zip(self.forest.labels, sizes.tolist(), strict=True))

    def groups(self, slots: np.ndarray) -> list[str]:
        return [self.forest.labels[c] for c in self._classes()[slots].tolist()]

    @staticmethod
    def kinds(labels: Sequence[Any]) -> np.ndarray:
        return np.unique(labels, return_inverse=True)[1]
