"""The order in which a table's rows are learnt. The model takes it for their order in time."""

import random
import re
from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any, TypeVar

from ..samples.targets import target_of
from ..schemas.proposals import ENOUGH_ROWS

T = TypeVar("T")
_TIME_NAME = re.compile(r"(?i)(^|[\W_])(t|ts|time|timestamp|date|hour|day|week|month|year|step|period)($|[\W_])")


def shuffled(rows: Sequence[T]) -> list[T]:
    """In the same order each time."""
    random.Random(0).shuffle(rows := list(rows))
    return rows


def is_sorted_by_label(
    samples: Sequence[Mapping[str, Any]], origin: Mapping[str, Any], status: Mapping[str, Any]
) -> bool:
    """And by no column that tells the time. A stream that drifts comes back to its classes, and so is not."""
    labels = [sample["label"] for sample in samples]
    is_number = target_of(origin.get("task"), status.get("task")).is_quantity
    ids = [sample["id"] for sample in samples if "id" in sample]
    if len(labels) < ENOUGH_ROWS or len(set(ids)) < len(ids):  # Of two samples with one id, the later counts.
        return False
    if is_number:
        is_sorted = _rises(labels) or _rises(labels[::-1])
    else:
        runs = [label for label, _ in groupby(map(str, labels))]
        is_sorted = 1 < len(runs) == len(set(runs)) < len(labels)
    if not is_sorted:
        return False
    types = {**status.get("columns", {}), **origin.get("columns", {})}
    clocks = [
        name
        for name, type in types.items()
        if type == "date" or (type == "number" and (is_number or _TIME_NAME.search(name)))
    ]
    rows = [row for sample in samples if isinstance(row := sample.get("features"), dict)]
    return not any(_rises([row[name] for row in rows if row.get(name) is not None]) for name in clocks)


def _rises(values: Sequence[Any]) -> bool:
    """Numbers, or dates as 2024-01-31."""
    if not values or not any(all(isinstance(each, kind) for each in values) for kind in (str, int | float)):
        return False
    return values[0] != values[-1] and all(a <= b for a, b in pairwise(values))
