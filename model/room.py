"""How much a model's memory can still take."""

import bisect
from typing import NamedTuple

from liveforest.forest.base import Forest
from liveforest.forest.rules import memory_capacity
from liveforest.forest_options import ForestOptions
from liveforest.limits import ORIGINALS_FACTOR


def usable_width(options: ForestOptions, n_pinned: int, width: int) -> int:
    """How many of so many columns leave the pins their half of the memory. Wider rows mean fewer of them."""
    if not n_pinned or memory_capacity(options, width) // 2 >= n_pinned:
        return width
    return bisect.bisect_left(range(1, width), True, key=lambda n: memory_capacity(options, n) // 2 < n_pinned)


class Room(NamedTuple):
    forest: Forest
    n_pinned: int
    pinned_bytes: int

    @property
    def budget(self) -> float:
        """For the originals, in bytes."""
        return ORIGINALS_FACTOR * self.forest.options.memory_mb * 1e6

    def can_pin(self, count: int, size: int) -> bool:
        """Pins may take half of the memory, so that the model can still follow a change."""
        return self.n_pinned + count <= self.forest.capacity // 2 and self.pinned_bytes + size <= self.budget / 2

    def usable_width(self, width: int) -> int:
        if width <= self.forest.n_features:
            return width
        return max(self.forest.n_features, usable_width(self.forest.options, self.n_pinned, width))
