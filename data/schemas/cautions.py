"""Saying when data cannot work, though it can be learnt."""

import shlex
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any

from ..cells.numerals import read_numeral
from ..cells.reading import Column, category_text
from ..cells.spelling import lookalikes
from .proposals import ENOUGH_ROWS, count_numbers, counts_rows, distinct, is_free_text, written_as

MAX_EXAMINED = 5000  # rows, spread over the table
MAX_WARNINGS = 20  # of each kind


def label_warnings(model: str, sizes: Mapping[str, float], among: Collection[str] | None = None) -> list[str]:
    """For classes that look alike, if one of the two is `among` these. The smaller is taken for the slip."""
    pairs = lookalikes(sorted(sizes, key=lambda label: -sizes[label]))
    return [
        f"{first!r} and {other!r} are two classes. If that is a slip, merge them: "
        f"liveforest classes merge {model} {shlex.quote(other)} {shlex.quote(first)}"
        for first, other in pairs
        if among is None or first in among or other in among
    ][:MAX_WARNINGS]


def quantity_warning(sizes: Mapping[str, int], are_all: bool = True) -> str | None:
    """From each label's count. For numbers, unless they recur as classes do.

    Unless they `are_all` that there are, small whole numbers may be the first of many numbered classes.
    """
    different, n_rows = list(sizes), sum(sizes.values())
    numerals = [numeral for label in different if (numeral := read_numeral(label))]
    if not numerals or len(numerals) < 0.9 * len(different):
        return None
    numbers = [numeral.with_point or numeral.with_comma or 0.0 for numeral in numerals]
    whole = all(number.is_integer() for number in numbers) and not any(numeral.unit for numeral in numerals)
    numbered = min(numbers) >= 0 and max(numbers) <= len(numbers) * (1 if are_all else 5)
    if len(different) < ENOUGH_ROWS:
        like_prices = min(numbers) >= 1000 and (len(numbers) >= 5 or not any(number % 100 for number in numbers))
        if n_rows >= 2 * len(different) or (whole and not like_prices):
            return None
    elif whole and ((numbered and not are_all) or n_rows >= (2 if numbered else 20) * len(different)):
        return None
    return (
        f"the label looks like a quantity: {len(different)} different numbers in {n_rows} rows, from "
        f"{min(numbers):g} to {max(numbers):g}. Each would be a class of its own, unrelated to the next."
    )


def column_warnings(
    cells: Mapping[str, Sequence[Any]], columns: Mapping[str, Column], labels: Sequence[str]
) -> list[str]:
    """At most one for each column."""
    alone = sum(column.type != "ignored" for column in columns.values()) < 2
    first = next(iter(columns), None)
    found = ((name, _trouble(each, cells[name], labels, alone, name == first)) for name, each in columns.items())
    return [f"column {name!r} {trouble}" for name, trouble in found if trouble][:MAX_WARNINGS]


def _trouble(column: Column, cells: Sequence[Any], labels: Sequence[str], alone: bool, leads: bool) -> str | None:
    if column.type in ("ignored", "category") and is_free_text(cells):
        if column.type == "ignored":
            return "looks like names, so it is ignored. To learn from its words, give it the type text."
        return "is free text, but is learnt as categories: only a text that comes again word for word is recognised."
    if column.type in ("ignored", "text"):
        return None
    if column.type == "category":
        cells = [None if cell is None else category_text(cell) or None for cell in cells]
    if leads and not alone and column.type == "number" and cells and cells[0] in (0, 1) and counts_rows(cells):
        return "counts the rows. If it is an id, and no time or measure, give it the type ignored."
    step = 1 + len(labels) // MAX_EXAMINED
    if not alone and _decides(column, cells[::step], labels[::step]):
        return "decides the label by itself. If it is not known when you predict, give it the type ignored."
    if column.type != "category":
        return None
    found = distinct(cells)
    if pairs := lookalikes(found):
        return f"has {pairs[0][0][:40]!r} and {pairs[0][1][:40]!r} as two categories."
    numerals = sum(read_numeral(text) is not None for text in found)
    if numerals > max(10, len(found) / 2) and count_numbers(found, written_as("number", found).unit) < len(found):
        return "mixes numbers with text or with several units, so it is learnt as categories, which have no order."
    return None


def _decides(column: Column, cells: Sequence[Any], labels: Sequence[str]) -> bool:
    """By its value, or by the range that a number is in. A good feature may do that too."""
    if tells(cells, labels):
        return True
    if column.type != "number" or len(labels) < 5 * ENOUGH_ROWS or not set(map(type, cells)) <= {int, float}:
        return False
    ordered = sorted(zip(cells, labels, strict=True))
    runs = [label for label, _ in groupby(label for _, label in ordered)]
    is_cut = all(a != b for (a, one), (b, other) in pairwise(ordered) if one != other)
    return is_cut and 1 < len(runs) == len(set(runs)) <= len(labels) / ENOUGH_ROWS


def tells(cells: Sequence[Any], labels: Sequence[Any]) -> bool:
    """Whether a cell that has come before nearly always tells the label, where a guess would not."""
    if len(labels) < ENOUGH_ROWS or len(set(cells)) > len(cells) / 4:
        return False
    most: dict[Any, int] = {}
    for (cell, _), count in Counter(zip(cells, labels, strict=True)).items():
        most[cell] = max(count, most.get(cell, 0))
    guessed_wrong = len(labels) - max(Counter(labels).values())
    return guessed_wrong >= 5 and len(labels) - sum(most.values()) <= guessed_wrong / 50
