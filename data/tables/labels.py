"""A table's label column under a model's task."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from liveforest.errors import InvalidInput
from liveforest.limits import MAX_TEXT_LENGTH

from ..cells.reading import Column, is_missing
from ..cells.spelling import TRUTHS
from ..samples.labels import no_class, read_number, split_labels, stands_for_none
from .table import cell_text

Problems = dict[int, str]  # by a row's place in the table
EMPTY = "the label is empty. Fill or remove the row."
TOO_LONG = f"the label has more than {MAX_TEXT_LENGTH} characters. Shorten it."
_WHOLE = re.compile(r"-?\d+[.,]0+")


def read_classes(cells: Sequence[Any], known: Collection[str]) -> tuple[list[Any], Problems]:
    labels = _classes(list(map(cell_text, cells)))
    return labels, _problems([[label] for label in labels], known)


def read_label_sets(cells: Sequence[Any], known: Collection[str]) -> tuple[list[Any], Problems]:
    """An empty cell is a sample with no label."""
    split = split_labels(_classes(["" if isinstance(cell, list) else cell_text(cell) for cell in cells]), known)
    sets = [
        sorted(set(map(str, cell))) if isinstance(cell, list) else each for cell, each in zip(cells, split, strict=True)
    ]
    return sets, _problems(sets, known)


def _problems(sets: Sequence[Sequence[str]], known: Collection[str]) -> Problems:
    found = ((i, _problem(label, known)) for i, each in enumerate(sets) for label in each)
    return {i: problem for i, problem in found if problem}


def _problem(label: str, known: Collection[str]) -> str | None:
    if not 0 < len(label) <= MAX_TEXT_LENGTH:
        return TOO_LONG if label else EMPTY
    return no_class(label) if stands_for_none(label, known) else None


def _classes(labels: list[str]) -> list[str]:
    if all(_WHOLE.fullmatch(label) for label in labels if label):  # whole numbers, saved as decimals
        return [re.split("[.,]", label)[0] for label in labels]
    first: dict[str, str] = {}
    return [first.setdefault(label.lower(), label) if label.lower() in TRUTHS else label for label in labels]


def read_numbers(column: Column, cells: Sequence[Any]) -> tuple[list[Any], Problems]:
    numbers, problems = list[float | None](), Problems()
    for i, cell in enumerate(cells):
        try:
            numbers.append(read_number(column, cell))
        except InvalidInput as error:
            numbers.append(None)
            problems[i] = EMPTY if is_missing(cell) else str(error)
    return numbers, problems
