"""A table's label column under a model's task."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from liveforest.errors import InvalidInput
from liveforest.limits import MAX_TEXT_LENGTH

from .cells import Column, is_missing
from .labels import no_class, read_number, split_labels, stands_for_none
from .proposals import written_as
from .spelling import TRUTHS
from .table_columns import Formats
from .tables import cell_text

Problems = dict[int, str]  # by a row's place in the table
EMPTY = "the label is empty. Fill or remove the row."
TOO_LONG = f"the label has more than {MAX_TEXT_LENGTH} characters. Shorten it."
_WHOLE = re.compile(r"-?\d+[.,]0+")


def read_classes(cells: Sequence[Any], task: str | None, known: Collection[str]) -> tuple[list[Any], Problems]:
    """One for each cell or, for the task "multilabel", a list. In that, an empty cell is a sample with no label."""
    known = set(known)
    if task == "multilabel" or any(isinstance(cell, list) for cell in cells):
        sets = labels = _sets(cells, known)
    else:
        labels = _classes(list(map(cell_text, cells)))
        sets = [[label] for label in labels]
    found = ((i, _problem(label, known)) for i, each in enumerate(sets) for label in each)
    return labels, {i: problem for i, problem in found if problem}


def _problem(label: str, known: Collection[str]) -> str | None:
    if not 0 < len(label) <= MAX_TEXT_LENGTH:
        return TOO_LONG if label else EMPTY
    return no_class(label) if stands_for_none(label, known) else None


def _classes(labels: list[str]) -> list[str]:
    if all(_WHOLE.fullmatch(label) for label in labels if label):  # whole numbers, saved as decimals
        return [re.split("[.,]", label)[0] for label in labels]
    first: dict[str, str] = {}
    return [first.setdefault(label.lower(), label) if label.lower() in TRUTHS else label for label in labels]


def label_format(cells: Sequence[Any], formats: Formats, status: Mapping[str, Any]) -> Column:
    """How a column of labels that are numbers is written."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    return formats.settled(status.get("label_column") or "label", written_as("number", texts), texts, False)


def read_numbers(column: Column, cells: Sequence[Any]) -> tuple[list[Any], Problems]:
    numbers, problems = list[float | None](), Problems()
    for i, cell in enumerate(cells):
        try:
            numbers.append(read_number(column, cell))
        except InvalidInput as error:
            numbers.append(None)
            problems[i] = EMPTY if is_missing(cell) else str(error)
    return numbers, problems


def _sets(cells: Sequence[Any], known: Collection[str]) -> list[Any]:
    split = split_labels(_classes(["" if isinstance(cell, list) else cell_text(cell) for cell in cells]), known)
    return [
        sorted(set(map(str, cell))) if isinstance(cell, list) else each for cell, each in zip(cells, split, strict=True)
    ]
