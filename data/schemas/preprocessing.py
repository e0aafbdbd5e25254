"""What a model has learnt about its inputs themselves. It is part of the schema, so that all processes agree."""

from typing import Self

from pydantic import Field, field_serializer, field_validator

from liveforest.options import Options

from ..images.windows import Window, Windows
from .footers import MAX_FOOTERS, FooterChanges


def untagged(maker: str) -> str:
    """The trunk's key in what `Preprocessing.tagged` gave."""
    return maker.partition("@")[0]


class Preprocessing(Options):
    is_on: bool = True
    """A model that began without it goes on with the features that it had."""
    windows: dict[str, Window] = Field({})
    footers: frozenset[str] = Field(frozenset(), max_length=MAX_FOOTERS)
    is_turned: bool = False
    """Under inspection: whether parts come at any angle, and so are turned to one before they are seen."""
    revision: int = 0
    """It rises with each change that gives an input another vector."""
    rebuilt: int = 0
    """The revision for which the remembered samples have been ordered to be embedded again."""

    @field_validator("windows")
    @classmethod
    def _check_windows(cls, windows: Windows) -> Windows:
        if any(low >= high for low, high in windows.values()):
            raise ValueError("a window must end above its start")
        return windows

    @field_serializer("footers")
    def _in_order(self, footers: frozenset[str]) -> list[str]:
        return sorted(footers)

    def tagged(self, trunk: str) -> str:
        """What names the maker of a stored vector, given the trunk's key."""
        return f"{trunk}@{self.revision}" if self.revision else trunk

    def revised(self, windows: Windows, footers: FooterChanges, is_turned: bool = False) -> Self:
        """A depth's first window changes no vector, since no such image has been learnt without one."""
        keys = (self.footers | footers.added) - footers.dropped
        keys = keys if len(keys) <= MAX_FOOTERS else self.footers  # Another extractor has taken the room.
        has_moved = any(self.windows.get(depth, window) != window for depth, window in windows.items())
        revision = self.revision + (has_moved or keys != self.footers or is_turned > self.is_turned)
        found = {"windows": self.windows | dict(windows), "footers": keys, "is_turned": is_turned or self.is_turned}
        return self.model_copy(update=found | {"revision": revision})
