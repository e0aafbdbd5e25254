"""Saying when data cannot work, though it can be learnt."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from .cells import Column, category_text, is_missing
from .numerals import read_numeral
from .proposals import ENOUGH_ROWS, count_numbers, distinct, is_free_text, written_as
from .spelling import lookalikes

MAX_WARNINGS = 20  # of each kind
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index|row|rownames|key))$|[a-z]I[dD]$|^Unnamed: 0$")


def label_warnings(model: str, labels: Iterable[str], among: Collection[str] | None = None) -> list[str]:
    """For labels that look alike, if one of the two is `among` these."""
    pairs = [pair for pair in lookalikes(labels) if among is None or pair[0] in among or pair[1] in among]
    return [
        f"{first!r} and {other!r} are two classes. If that is a slip, merge them: "
        f"liveforest classes merge {model} {shlex.quote(other)} {shlex.quote(first)}"
        for first, other in pairs[:MAX_WARNINGS]
    ]


def quantity_warning(labels: Sequence[str]) -> str | None:
    """For many different numbers, unless they are whole and numbered in a row, as classes are."""
    different = set(labels)
    if len(different) < ENOUGH_ROWS:
        return None
    numerals = [numeral for label in different if (numeral := read_numeral(label))]
    if len(numerals) < 0.9 * len(different):
        return None
    numbers = [numeral.with_point or numeral.with_comma or 0.0 for numeral in numerals]
    whole = all(number.is_integer() for number in numbers) and not any(numeral.unit for numeral in numerals)
    in_a_row = max(numbers) - min(numbers) < len(numbers)
    if whole and len(labels) >= (2 if in_a_row else 20) * len(different):
        return None
    return (
        f"the label looks like a quantity: {len(different)} different numbers in {len(labels)} rows, from "
        f"{min(numbers):g} to {max(numbers):g}. Each would be a class of its own, unrelated to the next."
    )


def column_warnings(
    cells: Mapping[str, Sequence[Any]], columns: Mapping[str, Column], labels: Sequence[str]
) -> list[str]:
    """At most one for each column."""
    alone = sum(column.type != "ignored" for column in columns.values()) < 2
    found = ((name, _trouble(name, column, cells[name], labels, alone)) for name, column in columns.items())
    return [f"column {name!r} {trouble}" for name, trouble in found if trouble][:MAX_WARNINGS]


def _trouble(name: str, column: Column, cells: Sequence[Any], labels: Sequence[str], alone: bool) -> str | None:
    if column.type in ("ignored", "category") and is_free_text(cells):
        if column.type == "ignored":
            return "is free text, which cannot be learnt yet, so it is ignored."
        return "is free text, but is learnt as categories: only a text that comes again word for word is recognised."
    if column.type == "ignored":
        return None
    if column.type == "category":
        cells = [None if cell is None else category_text(cell) or None for cell in cells]
    if _is_ids(name, column, cells):
        return "looks like an id, which says nothing about a new row. If it is one, give it the type ignored."
    if not alone and _gives_away(cells, labels):
        return "gives the label away. If it is not known when you predict, give it the type ignored."
    if column.type != "category":
        return None
    found = distinct(cells)
    if pairs := lookalikes(found):
        return f"has {pairs[0][0][:40]!r} and {pairs[0][1][:40]!r} as two categories."
    numerals = sum(read_numeral(text) is not None for text in found)
    if numerals > max(10, len(found) / 2) and count_numbers(found, written_as("number", found).unit) < len(found):
        return "mixes numbers with text or with several units, so it is learnt as categories, which have no order."
    return None


def _is_ids(name: str, column: Column, cells: Sequence[Any]) -> bool:
    given = [cell for cell in cells if not is_missing(cell)]
    if len(given) < ENOUGH_ROWS or len(set(given)) < 0.95 * len(given) or column.type == "date":
        return False
    if column.type == "category" or _ID_NAME.search(name):
        return True
    return given[0] in (0, 1) and all(cell == given[0] + i for i, cell in enumerate(given))  # a row number


def _gives_away(cells: Sequence[Any], labels: Sequence[str]) -> bool:
    """Whether a cell that has come before nearly always tells the label, where a guess would not."""
    by_cell: dict[Any, Counter[str]] = defaultdict(Counter)
    if len(labels) < ENOUGH_ROWS or len(set(cells)) > len(cells) / 4:
        return False
    for cell, label in zip(cells, labels, strict=True):
        by_cell[cell][label] += 1
    wrong = len(labels) - sum(max(counts.values()) for counts in by_cell.values())
    guessed_wrong = len(labels) - max(Counter(labels).values())
    return guessed_wrong >= 5 and wrong <= guessed_wrong / 50
