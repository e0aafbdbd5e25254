"""What a cell means in a column of a given type. Every way into a model ends in `read_cell`."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import Any, NamedTuple

from liveforest.errors import InvalidInput
from liveforest.spec import ColumnType

from .dates import DAY_S, date_of_number, read_date, without_zone
from .numerals import CURRENCY, read_numeral
from .spelling import TRUTHS, truth_in
from .values import MAX_NUMBER, text_code

SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
NO_CATEGORY = {"", "n/a", "null"} | SPREADSHEET_ERRORS
NO_NUMBER = NO_CATEGORY | {"?", "-", "--", "\u2013", "\u2014", "na", "nan", "none"}  # As text, these may be codes.
UNSURE = "?"  # as a decimal mark: not even 1.200 is clear
MAX_CACHED_LENGTH = 100
TWO_NUMBERS, TWO_DATES = "a decimal mark or a thousands separator", "the day or the month first"
_CODE = re.compile(r"(?=.*[^\W\d_])(?=.*\d)[\w/.-]{1,32}|[A-Z]{1,5}")  # such as 12B, a-7 or XL
# A zoned time of Python's, as the client sends it. Any other comes as seconds, which a column of numbers takes.
_PYTHON_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}[-+]\d\d:\d\d")
_WHOLE = re.compile(r"-?(0|[1-9]\d*)\.0")


class Column(NamedTuple):
    """A type, and how the column's first data was written, which settles a cell that has two meanings.

    `takes` is for a column that must go on meaning what it has learnt, and yet read more than its type does:
    "codes" or "dates" beside numbers, "anything" beside numbers, or "text" exactly as it is spelt.
    """

    type: ColumnType
    unit: str | None = None
    decimal: str | None = None  # "." or ","
    first: str | None = None  # in a date: "day" or "month"
    takes: str | None = None

    def filled_from(self, other: "Column") -> "Column":
        return self._replace(**other.format() | self.format())  # type: ignore[arg-type]

    @property
    def takes_dates(self) -> bool:
        return self.type == "date" or self.takes in ("dates", "anything")

    def format(self) -> dict[str, str]:
        return {key: value for key, value in self._asdict().items() if value and key != "type"}


class BadCell(InvalidInput):
    """Whoever catches it knows where the cell stands."""

    def __init__(self, cell: Any, problem: str) -> None:
        super().__init__(f"{cell[:40] if isinstance(cell, str) else cell!r} {problem}.")


def read_cell(column: Column, cell: Any) -> float:
    """From text, a number, a truth or None. A date gives seconds since 1970, and a missing value NaN."""
    if cell is None or cell != cell or column.type == "ignored":
        return math.nan
    if column.type == "text":  # An encoder reads it. This only tells one text from another.
        return text_code(str(cell))
    if isinstance(cell, str):
        return (_read_short_text if len(cell) <= MAX_CACHED_LENGTH else _read_text)(column, cell)
    if column.type == "category" and column.takes != "anything":
        return _read_short_text(column, category_text(cell))
    if not abs(cell) <= MAX_NUMBER:
        raise BadCell(cell, "is infinite or beyond float32. Scale the column, or leave the cell empty")
    if column.type != "date":
        return float(cell)
    if isinstance(cell, bool) or (seconds := date_of_number(float(cell))) is None:
        raise BadCell(cell, "is not a date. Write dates as 2024-01-31")
    return seconds


def zone_offset_s(column: Column, cell: Any) -> int:
    """How far the zone of a cell in a column of dates is ahead of UTC. 0 if it names none, or cannot be read."""
    if not isinstance(cell, str) or (local := without_zone(cell := cell.strip())) == cell:
        return 0
    try:
        offset = read_cell(column, local) - read_cell(column, cell)
    except BadCell:
        return 0
    return round(offset) if abs(offset) < DAY_S else 0


def category_text(cell: Any) -> str:
    """7, 7.0 and "7" are one category, and so are all spellings of a truth. "007" is another. "" is none."""
    text = unicodedata.normalize("NFC", str(cell).strip())
    if (lower := text.lower()) in TRUTHS:
        return lower
    if lower in NO_CATEGORY or text in ("nan", "NaN"):
        return ""
    return text[:-2] if _WHOLE.fullmatch(text) else text


def is_missing(cell: Any) -> bool:
    """In any column but one of categories."""
    return cell is None or cell != cell or (isinstance(cell, str) and cell.strip().lower() in NO_NUMBER)


def _read_text(column: Column, cell: str) -> float:
    if column.type == "category" and not column.takes:
        return text_code(text) if (text := category_text(cell)) else math.nan
    if column.takes and _is_code(column, cell.strip()):
        return text_code(cell)
    if is_missing(cell):
        return math.nan
    is_date = column.type == "date" or _PYTHON_TIME.fullmatch(cell) or (column.takes_dates and read_date(cell.strip()))
    return _read_date(column, cell.strip()) if is_date else _read_number(column, cell.strip())


def is_gap(text: str) -> bool:
    """In a column that may hold numbers and categories alike."""
    return is_missing(text) and text.lower() != "none"


def _is_code(column: Column, text: str) -> bool:
    if column.takes == "text":
        return True
    if is_gap(text) or text.lower() in TRUTHS or read_date(text):
        return False
    numeral = read_numeral(text)
    if column.takes == "anything":
        return numeral is None or not _fits_unit(column, numeral.unit)
    return column.takes == "codes" and numeral is None and bool(_CODE.fullmatch(text))


def _fits_unit(column: Column, unit: str) -> bool:
    return unit in ("", column.unit) or bool(not column.unit and CURRENCY.fullmatch(unit))


_read_short_text = lru_cache(2**14)(_read_text)


def _read_number(column: Column, text: str) -> float:
    if (truth := truth_in(text)) is not None:
        return float(truth)
    if (numeral := read_numeral(text)) is None:
        raise BadCell(text, "is text in a column of numbers. Correct it, or leave the cell empty")
    point, comma, unit = numeral
    if not _fits_unit(column, unit):
        usual = f"is in {column.unit}" if column.unit else "has plain numbers"
        raise BadCell(text, f"is in {unit}, but the column {usual}. Convert it")
    if point is not None and comma is not None and point != comma:
        if column.decimal == UNSURE or (column.decimal is None and ("," in text or CURRENCY.fullmatch(unit))):
            raise BadCell(text, f"could have {TWO_NUMBERS}. {_both(point, comma)}")
        point = comma if column.decimal == "," else point
    return read_cell(column, comma if point is None else point)


def _both(*numbers: float) -> str:
    small, large = sorted(numbers, key=abs)
    return f"Write it as {large:.0f}, or as {small:.4f}"


def _read_date(column: Column, text: str) -> float:
    if (date := read_date(text)) is None:
        if (numeral := read_numeral(text)) is None or numeral.unit:
            raise BadCell(text, "is not a date. Write dates as 2024-01-31")
        return read_cell(column, numeral.with_comma if numeral.with_point is None else numeral.with_point)
    if zone := date.unclear_zone:
        raise BadCell(text, f"is in the time zone {zone}, which is unknown or has several meanings. Write it as +01:00")
    first = date.order or column.first
    if first is None and date.day_first != date.month_first:
        raise BadCell(text, f"could have {TWO_DATES}. Write dates as 2024-01-31")
    seconds = date.day_first if first == "day" else date.month_first
    assert seconds is not None
    return seconds
