"""Saying when data cannot work, though it can be learnt."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any

from .cells import Column, category_text, is_missing
from .labels import split_labels
from .numerals import read_numeral
from .proposals import ENOUGH_ROWS, count_numbers, distinct, is_free_text, written_as
from .spelling import lookalikes

MAX_EXAMINED = 5000  # rows, spread over the table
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


def quantity_warning(sizes: Mapping[str, int]) -> str | None:
    """From each label's count. For many different numbers, unless they are whole and recur as classes do."""
    different, n_rows = list(sizes), sum(sizes.values())
    if len(different) < ENOUGH_ROWS:
        return None
    numerals = [numeral for label in different if (numeral := read_numeral(label))]
    if len(numerals) < 0.9 * len(different):
        return None
    numbers = [numeral.with_point or numeral.with_comma or 0.0 for numeral in numerals]
    whole = all(number.is_integer() for number in numbers) and not any(numeral.unit for numeral in numerals)
    numbered = min(numbers) >= 0 and max(numbers) <= len(numbers)
    if whole and n_rows >= (2 if numbered else 20) * len(different):
        return None
    return (
        f"the label looks like a quantity: {len(different)} different numbers in {n_rows} rows, from "
        f"{min(numbers):g} to {max(numbers):g}. Each would be a class of its own, unrelated to the next."
    )


def several_warning(labels: Iterable[Any]) -> str | None:
    """For classes that are made of other classes."""
    different = list({label for label in labels if isinstance(label, str)})
    sets = split_labels(different)
    met = Counter(label for each in sets for label in each)
    joined = sorted(
        text for text, each in zip(different, sets, strict=True) if len(each) > 1 and min(met[one] for one in each) > 1
    )
    if len(joined) < 2:
        return None
    return f"labels such as {joined[0][:60]!r} are one class each. To part them, reset and give --task multilabel."


def column_warnings(
    cells: Mapping[str, Sequence[Any]], columns: Mapping[str, Column], labels: Sequence[str]
) -> list[str]:
    """At most one for each column."""
    alone = sum(column.type != "ignored" for column in columns.values()) < 2
    first = next(iter(columns), None)
    found = ((name, _trouble(name, each, cells[name], labels, alone, name == first)) for name, each in columns.items())
    return [f"column {name!r} {trouble}" for name, trouble in found if trouble][:MAX_WARNINGS]


def _trouble(
    name: str, column: Column, cells: Sequence[Any], labels: Sequence[str], alone: bool, leads: bool
) -> str | None:
    if column.type in ("ignored", "category") and is_free_text(cells):
        if column.type == "ignored":
            return "looks like names, so it is ignored. To learn from its words, give it the type text."
        return "is free text, but is learnt as categories: only a text that comes again word for word is recognised."
    if column.type in ("ignored", "text"):
        return None
    if column.type == "category":
        cells = [None if cell is None else category_text(cell) or None for cell in cells]
    if _is_ids(name, column, cells) or (leads and not column.unit and _is_row_number(cells)):
        return "looks like an id, which says nothing about a new row. If it is one, give it the type ignored."
    step = 1 + len(labels) // MAX_EXAMINED
    if not alone and _gives_away(column, cells[::step], labels[::step]):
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
    return column.type == "category" or bool(_ID_NAME.search(name))


def _is_row_number(cells: Sequence[Any]) -> bool:
    return (
        len(cells) >= ENOUGH_ROWS and cells[0] in (0, 1) and all(cell == cells[0] + i for i, cell in enumerate(cells))
    )


def _gives_away(column: Column, cells: Sequence[Any], labels: Sequence[str]) -> bool:
    """By its value, by whether it has one, or by the range that a number is in."""
    if len(labels) < ENOUGH_ROWS:
        return False
    if _tells(cells, labels) or (None in cells and _tells([cell is None for cell in cells], labels)):
        return True
    if column.type != "number" or len(labels) < 5 * ENOUGH_ROWS or not set(map(type, cells)) <= {int, float}:
        return False
    ordered = sorted(zip(cells, labels, strict=True))
    runs = [label for label, _ in groupby(label for _, label in ordered)]
    is_cut = all(a != b for (a, one), (b, other) in pairwise(ordered) if one != other)
    return is_cut and 1 < len(runs) == len(set(runs)) <= len(labels) / ENOUGH_ROWS


def _tells(cells: Sequence[Any], labels: Sequence[str]) -> bool:
    """Whether a cell that has come before nearly always tells the label, where a guess would not."""
    if len(set(cells)) > len(cells) / 4:
        return False
    most: dict[Any, int] = {}
    for (cell, _), count in Counter(zip(cells, labels, strict=True)).items():
        most[cell] = max(count, most.get(cell, 0))
    guessed_wrong = len(labels) - max(Counter(labels).values())
    return guessed_wrong >= 5 and len(labels) - sum(most.values()) <= guessed_wrong / 50
