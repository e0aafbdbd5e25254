"""A table's label column under a model's task."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from liveforest.errors import InvalidInput
from liveforest.limits import MAX_TEXT_LENGTH

from .cells import is_missing
from .labels import read_number, split_labels
from .spelling import TRUTHS
from .table_columns import choose_columns
from .tables import Table, cell_text

Problems = dict[int, str]  # by a row's place in the table
EMPTY = "the label is empty. Fill or remove the row."
TOO_LONG = f"the label has more than {MAX_TEXT_LENGTH} characters. Shorten it."
_WHOLE = re.compile(r"-?\d+[.,]0+")


def read_labels(
    table: Table, cells: Sequence[Any], task: str | None, known: Collection[str]
) -> tuple[list[Any], Problems]:
    if task == "regression":
        return _numbers(table, cells)
    if task == "multilabel" or any(isinstance(cell, list) for cell in cells):
        return _sets(cells, known)
    labels = _classes(list(map(cell_text, cells)))
    return labels, {
        i: TOO_LONG if label else EMPTY for i, label in enumerate(labels) if not 0 < len(label) <= MAX_TEXT_LENGTH
    }


def _classes(labels: list[str]) -> list[str]:
    if all(_WHOLE.fullmatch(label) for label in labels if label):  # whole numbers, saved as decimals
        return [re.split("[.,]", label)[0] for label in labels]
    first: dict[str, str] = {}
    return [first.setdefault(label.lower(), label) if label.lower() in TRUTHS else label for label in labels]


def _numbers(table: Table, cells: Sequence[Any]) -> tuple[list[Any], Problems]:
    texts = [str(cell) if isinstance(cell, list) else cell for cell in cells]
    column = choose_columns(table, {"label": texts}, {"label": "number"}, {})["label"]
    numbers, problems = list[float | None](), Problems()
    for i, cell in enumerate(cells):
        try:
            numbers.append(read_number(column, cell))
        except InvalidInput as error:
            numbers.append(None)
            problems[i] = EMPTY if is_missing(cell) else str(error)
    return numbers, problems


def _sets(cells: Sequence[Any], known: Collection[str]) -> tuple[list[Any], Problems]:
    """An empty cell is a sample with no label."""
    split = split_labels(_classes(["" if isinstance(cell, list) else cell_text(cell) for cell in cells]), known)
    sets = [
        sorted(set(map(str, cell))) if isinstance(cell, list) else each for cell, each in zip(cells, split, strict=True)
    ]
    return sets, {i: TOO_LONG for i, each in enumerate(sets) if any(len(label) > MAX_TEXT_LENGTH for label in each)}
