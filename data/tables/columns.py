"""A table's features under their columns' types. They come out in a form that has only one meaning."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from liveforest.limits import MAX_TEXT_CHARACTERS
from liveforest.spec import ColumnType

from ..cells.dates import date_text
from ..cells.reading import UNSURE, BadCell, Column, category_text, is_gap, read_cell, zone_offset_s
from ..cells.spelling import truth_in
from ..cells.values import TEXT_FLOOR
from ..schemas.columns import type_conflict
from ..schemas.proposals import agreed, propose, propose_all, written_as
from .table import Table, cell_text

CellsByColumn = Mapping[str, Sequence[Any]]  # by column
_GROUPED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}[.,]\d{3}(?![\d.,])")
_DAY_OR_MONTH = re.compile(r"\d\d?[-/.]\d\d?[-/.]")


class Formats:
    """Settles the cells of a table that have two meanings, in its features and its label alike.

    The first of these counts: the column's other cells, what the user states, the table's other columns, the model's
    format for the column, and that of its other columns.
    """

    def __init__(self, table: Table, status: Mapping[str, Any], decimal: str | None = None, first: str | None = None):
        self._table, self._decimal, self._first = table, decimal, first
        self._label = status.get("label_column") or "label"
        self._learnt: Mapping[str, Mapping[str, str]] = status.get("formats") or {}

    @cached_property
    def _proven(self) -> list[Column]:
        by_column = ([cell for cell in cells if isinstance(cell, str)] for cells in zip(*self._table.rows, strict=True))
        return [column for cells in by_column if (column := propose(cells))]

    def settled(self, name: str, column: Column, cells: Sequence[Any], is_learnt: bool) -> Column:
        """`column` has what its own cells prove."""
        learnt = Column(column.type, **self._learnt.get(name, {}))
        if is_learnt:
            column = column._replace(unit=learnt.unit, takes=learnt.takes)
        if column.takes_dates and column.type != "date":
            column = column._replace(first=written_as("date", cells).first, decimal=written_as("number", cells).decimal)
        texts = (cell for cell in cells if isinstance(cell, str))
        if column.takes_dates and not column.first and any(_DAY_OR_MONTH.match(cell_text(cell)) for cell in cells):
            column = column._replace(first=self._first or agreed(each.first for each in self._proven) or learnt.first)
        if (column.type == "number" or column.takes_dates) and not column.decimal and any(map(_GROUPED.search, texts)):
            column = column._replace(decimal=self._decimal or self._decimal_mark(cells, learnt))
        return column

    def of_label(self, cells: Sequence[Any]) -> Column:
        """How a column of labels that are numbers is written."""
        texts = [cell for cell in cells if isinstance(cell, str)]
        return self.settled(self._label, written_as("number", texts), texts, False)

    def _decimal_mark(self, cells: Sequence[Any], learnt: Column) -> str | None:
        marks = {each.decimal for each in self._proven} - {None}
        if len(marks) == 1:
            return marks.pop()
        if usual := learnt.decimal or agreed(each.get("decimal") for each in self._learnt.values()):
            return usual
        texts = [cell for cell in cells if isinstance(cell, str)]
        with_point, with_comma = (any(mark in text for text in texts) for mark in ".,")
        if self._table.delimiter == ";" and not marks:  # which is what a spreadsheet saves where commas are decimal
            return UNSURE if with_point else ","
        return UNSURE if marks or (with_point and with_comma) else None


def choose_columns(
    table: Table, cells: CellsByColumn, stated: Mapping[str, ColumnType], status: Mapping[str, Any], formats: Formats
) -> dict[str, Column]:
    """A type is the model's, or else stated, or declared by the file, or proposed."""
    known, learnt = status.get("columns") or {}, set(status.get("features") or ())
    for name, type in stated.items():
        if known.get(name, type) != type:
            raise type_conflict(status.get("name", "MODEL"), name, known[name], type)
    columns = propose_all(cells, dict(stated) | known, table.texts, table.declared)
    return {
        name: formats.settled(name, column, cells[name], name in known and name in learnt)
        for name, column in columns.items()
    }


def kept_format(column: Column) -> dict[str, str]:
    return column._replace(decimal=None if column.decimal == UNSURE else column.decimal).format()


def read_column(column: Column | None, cells: Sequence[Any]) -> tuple[list[Any], dict[int, str]]:
    """The cells as JSON will hold them, and what is wrong with those that do not fit, by their place."""
    if column is None:
        return [None] * len(cells), {}
    plain, bad, known = [], {}, dict[str, Any]()
    for i, cell in enumerate(cells):
        try:
            if not isinstance(cell, str):
                plain.append(_plain(column, cell))
            else:
                plain.append(known[cell] if cell in known else known.setdefault(cell, _plain(column, cell)))
        except BadCell as error:
            plain.append(None)
            bad[i] = str(error)
    return plain, bad


def _plain(column: Column, cell: Any) -> Any:
    if column.type == "text":
        if len(text := cell_text(cell)) > MAX_TEXT_CHARACTERS:
            raise BadCell(cell, f"has {len(text):,} characters. Shorten it to {MAX_TEXT_CHARACTERS:,}")
        return text or None
    if column.takes in ("text", "anything") and isinstance(cell, str) and is_gap(cell):
        return None
    if column.type in ("category", "ignored") and not column.takes:
        text = "" if cell is None else category_text(cell)
        return (cell if isinstance(cell, str) else text) if text else None
    if (value := read_cell(column, cell)) != value:
        return None
    if column.type == "date":
        return date_text(value, zone_offset_s(column, cell))
    if value >= TEXT_FLOOR:
        return cell
    if column.takes_dates:
        return value
    return bool(value) if isinstance(cell, bool) or (isinstance(cell, str) and truth_in(cell) is not None) else value
