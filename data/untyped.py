"""Reading a table for a model whose columns have no types: one that learnt lists, or that version 0.1 made.

Such a model has learnt what these rules make of a file, and knows its rows by it. So they must never change.
"""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from liveforest.errors import InvalidInput
from liveforest.optional import require

from .tables import Table, cell_text
from .values import MAX_NUMBER

MISSING = {"", "?", "-", "na", "n/a", "nan", "null", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?"}
WORDS = {"true": 1.0, "false": 0.0}
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?inf(inity)?", re.IGNORECASE)
_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_THOUSANDS_POINT = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_DRESSED = re.compile(r"[-+(]?[$€£¥]? ?[-+]?\d[\d.,'\u2019\s]*[%$€£¥)-]?")  # as a spreadsheet displays numbers
_DAY_OR_MONTH = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(\d{4}|\d\d)\b.*")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"\d{{4}}([-/.])\d\d?\1\d\d?(\D.*)?|(\w+,? )?(\d\d?[ -]{_MONTH}|{_MONTH}\.? \d\d?),?[ -]\d{{2,4}}\b.*",
    re.I,
)


class _BadCell(Exception):
    def __init__(self, cell: str, problem: str) -> None:
        self.cell, self.problem = cell, problem


def _dates(cells: list[str]) -> dict[str, Any]:
    """As seconds since 1970, taking a time without a zone as UTC."""
    require("pandas", "this table")
    import pandas as pd

    numeric = [match for cell in cells if (match := _DAY_OR_MONTH.fullmatch(cell))]
    day_first = any(int(match[1]) > 12 or match[2] == "." for match in numeric)
    if numeric and day_first == any(int(match[3]) > 12 for match in numeric):
        raise _BadCell(numeric[0][0], "could have the day or the month first. Write dates as 2024-01-31")
    times = pd.to_datetime(cells, format="mixed", dayfirst=day_first, utc=True, errors="coerce")
    if times.hasnans:
        raise _BadCell(cells[times.isna().argmax()], "is not a date. Write dates as 2024-01-31")
    return {cell: time.timestamp() for cell, time in zip(cells, times, strict=True)}


def _meanings(cells: list[str], delimiter: str, decimal_commas: bool) -> dict[str, Any]:
    """What each distinct cell of a column stands for."""
    if cells and all(_DATE.fullmatch(cell) or _DAY_OR_MONTH.fullmatch(cell) for cell in cells):
        return _dates(cells)
    with_comma = [cell for cell in cells if _COMMA.fullmatch(cell)]
    points = [cell for cell in cells if "." in cell and _PLAIN.fullmatch(cell)]
    if with_comma and (points or (delimiter != ";" and all(map(_THOUSANDS.fullmatch, with_comma)))):
        raise _BadCell(with_comma[0], "could have a decimal comma or a thousands separator. Write it as 1234.5")
    if decimal_commas and points and all(map(_THOUSANDS_POINT.fullmatch, points)):
        raise _BadCell(points[0], "could have a decimal point or a thousands separator. Write it as 1234,5")
    meanings: dict[str, Any] = {}
    for cell in cells:
        text = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
        if _PLAIN.fullmatch(text) or _COMMA.fullmatch(text):
            meanings[cell] = float(text.replace(",", "."))
            if abs(meanings[cell]) > MAX_NUMBER:
                raise _BadCell(cell, "is infinite or beyond float32. Scale the column, or leave the cell empty")
        elif _DRESSED.fullmatch(text) and text.count(".") < 3:  # Three dots make an address, not a number.
            raise _BadCell(cell, "is a formatted number. Save it without units or thousands separators")
        else:
            meanings[cell] = WORDS.get(cell.lower(), cell)
    texts = [cell for cell, meaning in meanings.items() if isinstance(meaning, str)]
    if texts and len(texts) <= len(cells) / 10:
        raise _BadCell(texts[0], "is text in a column of numbers. Correct it, or leave the cell empty")
    return meanings


def _read_column(table: Table, column: int, decimal_commas: bool) -> list[Any]:
    cells = [row[column] for row in table.rows]
    distinct = [cell for cell in dict.fromkeys(cells) if cell.lower() not in MISSING]
    try:
        meanings = _meanings(distinct, table.delimiter, decimal_commas)
    except _BadCell as bad:
        where = f"{table.where(table.lines[cells.index(bad.cell)])}, column {table.names[column]!r}"
        raise InvalidInput(f"{where}: {bad.cell!r} {bad.problem}.") from None
    return [meanings.get(cell) for cell in cells]


def read_untyped(table: Table, names: Mapping[int, str]) -> list[dict[str, Any]]:
    """Each row's features. `names` has their columns' numbers."""
    table, columns = table._replace(rows=[list(map(cell_text, row)) for row in table.rows]), list(names)
    with_commas = (row[column] for row in table.rows for column in columns if "," in row[column])
    decimal_commas = table.delimiter != "," and any(map(_COMMA.fullmatch, with_commas))
    rows = zip(*(_read_column(table, column, decimal_commas) for column in columns), strict=True)
    return [dict(zip(names.values(), row, strict=True)) for row in rows]
