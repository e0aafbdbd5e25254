"""What a model has learnt about its inputs themselves. It is part of the schema, so that all processes agree."""

from collections.abc import Iterable
from typing import Self

from pydantic import Field, field_validator

from liveforest.options import Options

from .calendars import MAX_CALENDARS, WIDTH, Calendar
from .footers import MAX_FOOTERS, FooterChanges
from .windows import Window, Windows


def untagged(maker: str) -> str:
    """The trunk's key in what `Preprocessing.tagged` gave."""
    return maker.partition("@")[0]


class Preprocessing(Options):
    is_on: bool = True
    """A model that began without it goes on with the features that it had."""
    calendars: tuple[Calendar, ...] = Field((), max_length=MAX_CALENDARS)
    windows: dict[str, Window] = Field({})
    footers: frozenset[str] = Field(frozenset(), max_length=MAX_FOOTERS)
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

    def as_document(self) -> dict[str, object]:
        return self.model_dump() | {"footers": sorted(self.footers)}

    def tagged(self, trunk: str) -> str:
        """What names the maker of a stored vector, given the trunk's key."""
        return f"{trunk}@{self.revision}" if self.revision else trunk

    def with_calendars(self, dates: Iterable[str], width: int, local: Iterable[str] = ()) -> Self:
        """One for each of these columns. New ones go after so many features."""
        known, local = {each.column for each in self.calendars}, set(local)
        new = [name for name in dates if self.is_on and name not in known][: MAX_CALENDARS - len(known)]
        calendars = [*self.calendars, *(Calendar(name, width + WIDTH * i) for i, name in enumerate(new))]
        calendars = [each._replace(is_local=True) if each.column in local else each for each in calendars]
        return self.model_copy(update={"calendars": tuple(calendars)})

    def revised(self, windows: Windows, footers: FooterChanges) -> Self:
        """A depth's first window changes no vector, since no such image has been learnt without one."""
        keys = (self.footers | footers.added) - footers.dropped
        keys = keys if len(keys) <= MAX_FOOTERS else self.footers  # Another extractor has taken the room.
        has_moved = any(self.windows.get(depth, window) != window for depth, window in windows.items())
        revision = self.revision + (has_moved or keys != self.footers)
        return self.model_copy(update={"windows": self.windows | dict(windows), "footers": keys, "revision": revision})
