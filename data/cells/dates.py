"""Dates as people and spreadsheets write them, as seconds since 1970. A time without a zone is in UTC."""

import datetime
import re
from contextlib import suppress
from typing import NamedTuple

import dateutil.parser
import dateutil.tz

DAY_S = 86400
SERIAL_OF_1970 = 25569  # Spreadsheets count days from 30 December 1899.
EARLIEST_S, LATEST_S = -62135596800, 253402300799  # the years 1 to 9999
MAX_LENGTH = 80
_EPOCH = datetime.datetime(1970, 1, 1)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _TIME = r"\d\d?(st|nd|rd|th|\.)?", r"(,?[ T]+\d\d?:\d\d.*)?"
_DAY_OR_MONTH = re.compile(rf"(\d\d?)([-/]|\.(?=\d\d\.|\d\.\d{{4}}))(\d\d?)\2(\d{{4}}|\d\d){_TIME}")
_CLEAR = re.compile(
    rf"(\d{{4}}([-/.])\d\d?\2\d\d?|(\w+,? )?({_DAY}[ -]{_MONTH}|{_MONTH} {_DAY}),?[ -](\d{{4}}|\d\d)){_TIME}", re.I
)

# Hours ahead of UTC. CST, IST, BST and AST are left out, since each names several zones.
ZONES = {
    **{"Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3},
    **{"MEZ": 1, "MESZ": 2, "SAST": 2, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "BRT": -3, "HST": -10},
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8},
    **{"AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}
_ZONED = re.compile(
    r"(?P<time>.*?\d:\d\d(?:[:.,]\d+)*(?: ?[ap]\.?m\.?)?)(?![\d:]) *"
    r"(?P<name>[a-z]+(?:/[a-z_-]+)+|[a-z]{1,5})? ?(?P<offset>[-+]\d\d?(?::?\d\d)?)?(?P<note> \(.*\)| [a-z]{3,5})?",
    re.I,
)


class Date(NamedTuple):
    """What a text stands for in each order, if anything. 01/02/2024 has two meanings."""

    day_first: float | None
    month_first: float | None
    unclear_zone: str | None = None  # The times then leave it out.

    @property
    def order(self) -> str | None:
        """What it proves its writer to put first."""
        return "day" if self.month_first is None else "month" if self.day_first is None else None


def _seconds(time: datetime.datetime, zone: datetime.tzinfo | None = None) -> float:
    return time.replace(tzinfo=time.tzinfo or zone or datetime.UTC).timestamp()


def _parsed(text: str, zone: datetime.tzinfo | None, day_first: bool = False) -> float | None:
    with suppress(ValueError):  # a hundred times as fast
        return _seconds(datetime.datetime.fromisoformat(text), zone)
    with suppress(ValueError, OverflowError):
        return _seconds(dateutil.parser.parse(text, dayfirst=day_first), zone)
    return None


def _split_zone(text: str) -> tuple[str, datetime.tzinfo | None, str | None]:
    """The text with at most an offset, the zone that it names if it has none, and the name if that is unclear.

    dateutil would drop a name that it does not know, and reads GMT+3 as POSIX does: three hours behind.
    """
    if not (match := _ZONED.fullmatch(text)):
        return text, None, None
    time, name = match["time"], match["name"] or (match["note"] or "").strip(" ()")
    if match["offset"] or not name:
        return time + (match["offset"] or ""), None, None
    if name.upper() in ZONES:
        return time, datetime.timezone(datetime.timedelta(hours=ZONES[name.upper()])), None
    zone = dateutil.tz.gettz(name) if "/" in name else None
    return time, zone, None if zone else name


def read_date(text: str) -> Date | None:
    if len(text) > MAX_LENGTH:
        return None
    text, zone, unclear = _split_zone(text) if ":" in text else (text, None, None)
    if match := _DAY_OR_MONTH.fullmatch(text):
        first, second = int(match[1]), int(match[3])
        date = Date(
            _parsed(text, zone, day_first=True) if second <= 12 and first <= 31 else None,
            _parsed(text, zone) if first <= 12 and (match[2] != "." or second > 12) else None,
        )
    else:
        seconds = _parsed(text, zone) if _CLEAR.fullmatch(text) else None
        date = Date(seconds, seconds)
    return None if date == Date(None, None) else date._replace(unclear_zone=unclear)


def without_zone(text: str) -> str:
    """The time on its writer's clock."""
    match = _ZONED.fullmatch(text) if ":" in text and len(text) <= MAX_LENGTH else None
    return match["time"] if match else text


def date_of_number(number: float) -> float | None:
    """Seconds since 1970, but for a spreadsheet's count of days, and for digits such as 20240131."""
    if 0 < number < DAY_S:
        return float(round((number - SERIAL_OF_1970) * DAY_S))
    if 19000101 <= number <= 21001231 and number % 1 == 0 and number % DAY_S:
        with suppress(ValueError):
            return _seconds(datetime.datetime.fromisoformat(str(int(number))))
    return number if EARLIEST_S <= number <= LATEST_S else None


def date_text(seconds: float, offset_s: int = 0) -> str:
    """In the zone that is so far ahead of UTC."""
    offset_s = 0 if offset_s % 60 else offset_s  # as that of a town's own time, before there were zones
    time = _EPOCH + datetime.timedelta(seconds=min(max(seconds + offset_s, EARLIEST_S), LATEST_S))
    if offset_s:
        return time.replace(tzinfo=datetime.timezone(datetime.timedelta(seconds=offset_s))).isoformat()
    return time.isoformat().removesuffix("T00:00:00")
