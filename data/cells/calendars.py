"""What a date's seconds hide: the time of day, the weekday, and its place in the month and the year."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from liveforest.optional import np

from .dates import DAY_S

WIDTH = 4
MAX_CALENDARS = 16  # of one model


class Calendar(NamedTuple):
    """Its features follow those that the model had when it came, so that older rows are only shorter."""

    column: str
    start: int
    # Until the column has learnt a time outside UTC, its hours are those of UTC, and any other time is converted.
    is_local: bool = False


def calendar_of(seconds: np.ndarray) -> np.ndarray:
    """From times on the wall clock. Monday is 0, and a missing time gives NaN throughout."""
    days, time = np.divmod(np.nan_to_num(seconds), DAY_S)
    dates = days.astype(np.int64).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    features = [time / 3600, (days + 3) % 7, (dates - months).astype(float) + 1, months.astype(float) % 12 + 1]
    return np.where(np.isnan(seconds)[:, None], np.nan, np.stack(features, axis=1))


def places_of(calendars: Sequence[Calendar], width: int) -> np.ndarray:
    """Which of a row's first features are of a calendar."""
    places = np.zeros(width, bool)
    for calendar in calendars:
        places[calendar.start : calendar.start + WIDTH] = True
    return places
