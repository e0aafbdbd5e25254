"""A table's features under their columns' types. They come out in a form that has only one meaning."""

from collections.abc import Mapping, Sequence
from typing import Any

from liveforest.limits import MAX_TEXT_CHARACTERS
from liveforest.spec import ColumnType

from .cells import UNSURE, BadCell, Column, category_text, read_cell
from .dates import date_text
from .proposals import propose_all
from .schema import type_conflict
from .spelling import TRUTHS
from .tables import Table, cell_text

Cells = Mapping[str, Sequence[Any]]  # by column


def choose_columns(
    table: Table, cells: Cells, stated: Mapping[str, ColumnType], status: Mapping[str, Any]
) -> dict[str, Column]:
    """A type is the model's, or else stated, or declared by the file, or proposed."""
    known, formats = status.get("columns") or {}, status.get("formats") or {}
    for name, type in stated.items():
        if known.get(name, type) != type:
            raise type_conflict(status.get("name", "MODEL"), name, known[name], type)
    declared = {name: type for name, type in table.declared.items() if name in cells}
    columns = propose_all(cells, declared | dict(stated) | known, table.texts)
    marks = {column.decimal for column in columns.values()} - {None}
    for name, column in columns.items():
        learnt = Column(column.type, **formats.get(name, {}))
        if name in known and name in (status.get("features") or ()):
            column = column._replace(unit=learnt.unit, first=column.first or learnt.first)
        if column.type == "number" and column.decimal is None:
            column = column._replace(decimal=_decimal_mark(table, cells[name], marks, learnt.decimal))
        columns[name] = column
    return columns


def _decimal_mark(table: Table, cells: Sequence[Any], marks: set[str | None], learnt: str | None) -> str | None:
    """For a column that does not prove its own. `marks` are those that the file's other columns prove."""
    texts = [cell for cell in set(cells) if isinstance(cell, str)]
    with_point, with_comma = ([text for text in texts if mark in text] for mark in ".,")
    if bool(with_point) == bool(with_comma):  # It needs no mark, or none fits.
        return None
    if marks == {"."} or (learnt and marks <= {learnt}):
        return "." if marks == {"."} else learnt
    if with_point:
        return UNSURE if "," in marks else None
    return "," if marks == {","} or (with_comma and table.delimiter == ";") else None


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
    if column.type in ("category", "ignored"):
        text = "" if cell is None else category_text(cell)
        return (cell if isinstance(cell, str) else text) if text else None
    if (value := read_cell(column, cell)) != value:
        return None
    if column.type == "date":
        return date_text(value)
    return bool(value) if isinstance(cell, bool) or (isinstance(cell, str) and cell.lower() in TRUTHS) else value
