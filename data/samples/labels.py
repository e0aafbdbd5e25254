"""Reading a label as a class, as several, or as a number."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

import pydantic_core

from liveforest.errors import InvalidInput
from liveforest.limits import MAX_LABELS, MAX_TEXT_LENGTH
from liveforest.records import Label

from ..cells.numerals import PLAIN
from ..cells.reading import SPREADSHEET_ERRORS, BadCell, Column, is_missing, read_cell
from ..cells.spelling import TRUTHS, spelt_as
from .names import parse_text

SEPARATORS = "|;,"
NO_LABEL = {"N/A", "n/a", "NaN", "nan", "NULL", "<NA>"}
NUMBER = Column("number")


class Cell(str):
    """From a table, a form or a stream, which have only text. So it may hold several labels."""


class Number(str):
    """It came as a number, so a point in it is a decimal point."""


def parse_label(given: Any, field: str = "label") -> Label:
    """Before the task is known. A number is its text."""
    if isinstance(given, int | float):
        return Number(parse_text(field, given))
    if not isinstance(given, list):
        return (
            given
            if isinstance(given, Cell) and len(given) <= MAX_LABELS * MAX_TEXT_LENGTH
            else parse_text(field, given)
        )
    if len(given) > MAX_LABELS:
        raise InvalidInput(f"{field} lists {len(given)} labels. Send at most {MAX_LABELS}.")
    return sorted({parse_text(f"{field}[{i}]", each) for i, each in enumerate(given)})


def as_number(label: Any) -> Any:
    """A number that has travelled as text is one again. All else stays as it is."""
    return float(label) if isinstance(label, Number | Cell) and PLAIN.fullmatch(label) else label


def stands_for_none(label: str, known: Collection[str]) -> bool:
    """Whether it is what a program writes where it has no value."""
    return label not in known and (label.strip().lower() in SPREADSHEET_ERRORS or label in NO_LABEL)


def no_class(label: str) -> str:
    return f"the label {label!r} stands for a missing value. Fill it in or, if it is a class, give it another name."


def read_class(label: str, known: Collection[str]) -> str:
    if stands_for_none(label, known):
        raise InvalidInput(no_class(label))
    return spelt_as(label, known)


def listed_in(cell: str) -> list[Any]:
    """If it is a list in JSON."""
    with suppress(ValueError):
        if isinstance(found := pydantic_core.from_json(cell), list):
            return found
    return []


def read_number(column: Column, label: Any) -> float:
    if isinstance(label, list | bool) or is_missing(label) or str(label).lower() in TRUTHS:
        raise wrong_kind(label, "regression", "a number")
    try:
        return read_cell(column, label)
    except BadCell as bad:
        if "is text in" in str(bad):
            raise wrong_kind(label, "regression", "a number") from None
        raise InvalidInput(f"the label {bad}") from None


def wrong_kind(label: Any, task: str, wanted: str) -> InvalidInput:
    return InvalidInput(f"label is {repr(label)[:60]}, but the model's task is {task}. Send {wanted}.")


def split_labels(cells: Iterable[str], known: Collection[str] = ()) -> list[list[str]]:
    """By the strongest separator that any cell has. A weaker one parts only labels that are also met without it."""
    cells = list(cells)
    whole = [cell for cell in cells if cell not in known]
    strongest, *weaker = [mark for mark in SEPARATORS if any(mark in cell for cell in whole)] or ["|"]
    found = {cell: [cell] if cell in known else _parts(cell, strongest) for cell in set(cells)}
    met = {*known, *(label for labels in found.values() for label in labels)}
    for mark in weaker:
        finer = {label: parts for label in met if label not in known and met.issuperset(parts := _parts(label, mark))}
        found = {
            cell: [part for label in labels for part in finer.get(label, [label])] for cell, labels in found.items()
        }
    return [sorted(set(found[cell])) for cell in cells]


def _parts(text: str, mark: str) -> list[str]:
    """A list as Python or JSON prints it is taken for one, since that is how a DataFrame saves it."""
    if is_list := text.startswith("[") and text.endswith("]"):
        text, mark = text[1:-1], ","
    parts = (part.strip().strip("'\"") if is_list else part.strip() for part in text.split(mark))
    return [part for part in parts if part]
