"""What stops a first push until the user has said what is meant, because a wrong guess would spoil the model."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from liveforest.errors import InvalidInput

from ..cells.reading import Column, category_text, is_missing
from ..samples.labels import split_labels
from ..samples.targets import Target
from .cautions import MAX_EXAMINED, quantity_warning, tells
from .proposals import ENOUGH_ROWS


def task_question(labels: Sequence[Any], are_all: bool = True) -> tuple[str, str] | None:
    """Why these labels do not look like classes, and the task that they look like."""
    sizes = Counter(str(label) for label in labels if not isinstance(label, list))
    if quantity := quantity_warning(sizes, are_all):
        return quantity, "regression"
    sets = dict(zip(sizes, split_labels(sizes), strict=True))
    met = Counter(label for each in sets.values() for label in each)
    joined = [text for text, each in sets.items() if len(each) > 1]
    # Names have commas too, so those count only between labels that come again.
    marked = [text for text in joined if ";" in text or "|" in text]
    recurring = [text for text in joined if min(met[one] for one in sets[text]) > 1]
    found = marked or (recurring if len(recurring) > 1 else [])
    return (_several(found[0]), "multilabel") if found else None


def _several(label: str) -> str:
    return f"the label {label[:60]!r} looks like several labels, but would be one class."


def check_classes(model: str, labels: Sequence[Any], known: Collection[str]) -> None:
    """For a model that has not been told its task. Once it has classes, only a label that joins some is in doubt."""
    if known:
        new = (label for label in labels if isinstance(label, str) and label not in known)
        joined = (
            label for label in new if len(parts := split_labels([label])[0]) > 1 and all(p in known for p in parts)
        )
        found = next(((_several(label), "multilabel") for label in joined), None)
    else:
        found = task_question(labels, are_all=False)
    if found:
        reset = f"`liveforest reset {model}` and then " if known else ""
        raise InvalidInput(
            f'{found[0]} State the task: {reset}`liveforest create {model} --task {found[1]}`, or PUT {{"task": '
            f'"{found[1]}"}}. If classes are meant, state the task classification.'
        )


def check_leaks(
    cells: Mapping[str, Sequence[Any]],
    columns: Mapping[str, Column],
    labels: Sequence[Any],
    stated: Collection[str],
    target: Target,
) -> None:
    """Refuse a column that is the label in other words, unless its type is stated or no other column varies."""
    if len(labels) < ENOUGH_ROWS:
        return
    step = 1 + len(labels) // MAX_EXAMINED
    texts = [category_text(label) or str(label) for label in labels[::step]]
    learnt = [name for name, column in columns.items() if column.type != "ignored" and len(set(cells[name])) > 1]
    leaks = [name for name in learnt if _gives_away(columns[name], cells[name][::step], texts, target)]
    if len(leaks) < len(learnt) and (name := next((name for name in leaks if name not in stated), None)):
        raise InvalidInput(
            f"column {name!r} gives the label away, so the model would learn nothing else. If it is not known when "
            f"you predict, state --column {name}=ignored. If it is, state --column {name}={columns[name].type}. "
            "Without the command, state it under `columns` when you create the model."
        )


def _gives_away(column: Column, cells: Sequence[Any], labels: Sequence[str], target: Target) -> bool:
    """It is a copy of the label, has one value for each class, or is filled in for one class only."""
    gaps = [is_missing(cell) and (column.type != "category" or not (cell and category_text(cell))) for cell in cells]
    values = [None if gap else cell for cell, gap in zip(cells, gaps, strict=True)]
    if all(category_text(cell) == label for cell, label in zip(values, labels, strict=True)):
        return len(set(labels)) > 1
    if target.is_quantity:
        return False
    return (tells(values, labels) and tells(labels, values)) or (any(gaps) and tells(gaps, labels))
