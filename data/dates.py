"""Dates as people and spreadsheets write them, as seconds since 1970. A time without a zone is in UTC."""

import datetime
import re
from contextlib import suppress
from typing import NamedTuple

import dateutil.parser

DAY_S = 86400
SERIAL_OF_1970 = 25569  # Spreadsheets count days from 30 December 1899.
EARLIEST_S, LATEST_S = -62135596800, 253402300799  # the years 1 to 9999
MAX_LENGTH = 64
_EPOCH = datetime.datetime(1970, 1, 1)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _TIME = r"\d\d?(st|nd|rd|th|\.)?", r"(,?[ T]+\d\d?:\d\d.*)?"
_DAY_OR_MONTH = re.compile(rf"(\d\d?)([-/]|\.(?=\d\d\.|\d\.\d{{4}}))(\d\d?)\2(\d{{4}}|\d\d){_TIME}")
_CLEAR = re.compile(
    rf"(\d{{4}}([-/.])\d\d?\2\d\d?|(\w+,? )?({_DAY}[ -]{_MONTH}|{_MONTH} {_DAY}),?[ -](\d{{4}}|\d\d)){_TIME}", re.I
)


class Date(NamedTuple):
    """What a text stands for in each order, if anything. 01/02/2024 has two meanings."""

    day_first: float | None
    month_first: float | None

    @property
    def order(self) -> str | None:
        """What it proves its writer to put first."""
        return "day" if self.month_first is None else "month" if self.day_first is None else None


def _seconds(time: datetime.datetime) -> float:
    return time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp()


def _parsed(text: str, day_first: bool = False) -> float | None:
    with suppress(ValueError):  # a hundred times as fast
        return _seconds(datetime.datetime.fromisoformat(text))
    with suppress(ValueError, OverflowError):
        return _seconds(dateutil.parser.parse(text, dayfirst=day_first))
    return None


def read_date(text: str) -> Date | None:
    if len(text) > MAX_LENGTH:
        return None
    if match := _DAY_OR_MONTH.fullmatch(text):
        first, second = int(match[1]), int(match[3])
        date = Date(
            _parsed(text, day_first=True) if second <= 12 and first <= 31 else None,
            _parsed(text) if first <= 12 and (match[2] != "." or second > 12) else None,
        )
    else:
        seconds = _parsed(text) if _CLEAR.fullmatch(text) else None
        date = Date(seconds, seconds)
    return None if date == (None, None) else date


def date_of_number(number: float) -> float | None:
    """Seconds since 1970, but for a spreadsheet's count of days, and for digits such as 20240131."""
    if 0 < number < DAY_S:
        return float(round((number - SERIAL_OF_1970) * DAY_S))
    if 19000101 <= number <= 21001231 and number % 1 == 0 and number % DAY_S:
        with suppress(ValueError):
            return _seconds(datetime.datetime.fromisoformat(str(int(number))))
    return number if EARLIEST_S <= number <= LATEST_S else None


def date_text(seconds: float) -> str:
    time = _EPOCH + datetime.timedelta(seconds=min(max(seconds, EARLIEST_S), LATEST_S))
    return time.isoformat().removesuffix("T00:00:00")
