"""Fences, which keep a writer from changing a store that is no longer the one that it saw."""

from collections.abc import Mapping
from typing import NamedTuple

from liveforest.errors import Unavailable


class Fence(NamedTuple):
    """What a writer has seen and relies on. It may have been asleep through a reset or a failover since."""

    epoch: str = ""
    block: tuple[int, str] | None = None  # the number and chain of one that the log `reaches`
    blobs: Mapping[str, bytes | None] = {}  # each is there and, unless None, has this value

    def relying_on(self, blobs: Mapping[str, bytes | None], block: tuple[int, str] | None = None) -> "Fence":
        return Fence(self.epoch, block or self.block, {**self.blobs, **blobs})


NO_FENCE = Fence()


class Outdated(Unavailable):
    """A fence has refused a write."""

    def __init__(self, name: str) -> None:
        super().__init__(f"model {name!r} was changed or replaced meanwhile. Try again.")
