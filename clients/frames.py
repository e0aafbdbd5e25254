"""A pandas DataFrame as a table, with the types that it declares."""

from __future__ import annotations

import datetime
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from liveforest.data.samples.targets import target_of
from liveforest.data.tables.labels import read_label_sets
from liveforest.data.tables.order import is_sorted_by_label, shuffled
from liveforest.data.tables.samples import is_typed, origin_of, typed_features, with_origin
from liveforest.data.tables.table import Table, as_cell, check_names
from liveforest.errors import InvalidInput
from liveforest.optional import np
from liveforest.spec import ColumnType

NAME = "the DataFrame"


def _declared(dtype: Any) -> ColumnType | None:
    if dtype.name == "category":
        return "category"
    return "date" if dtype.kind == "M" else "number" if dtype.kind in "biuf" else None


def _cells(name: Any, values: list[Any]) -> list[Any]:
    for kind in set(map(type, values)):
        if issubclass(kind, list | tuple | set | dict | np.ndarray | datetime.timedelta):
            raise InvalidInput(f"{NAME}'s column {name!r} holds a {kind.__name__}. Give numbers, text or dates.")
    return list(map(as_cell, values))


def _as_table(frame: Any) -> Table:
    names = list(map(str, frame.columns))
    columns = [_cells(name, series.tolist()) for name, series in frame.items()]
    declared = {name: kind for name, dtype in zip(names, frame.dtypes, strict=True) if (kind := _declared(dtype))}
    texts = [name for name, cells in zip(names, columns, strict=True) if set(map(type, cells)) <= {str, type(None)}]
    rows = list(map(list, zip(*columns, strict=True)))
    return Table(Path(NAME), names, list(range(len(rows))), rows, declared=declared, texts=texts, counted="position")


def frame_samples(frame: Any, labels: Any, labelled: bool, status: Mapping[str, Any]) -> list[dict[str, Any]]:
    """`labels` is one for each row, or a column's name."""
    check_names(NAME, map(str, frame.columns))
    column = None
    if labels is None or isinstance(labels, str):
        column = labels or "label"
        if not labelled and column not in frame.columns:  # A kept prediction must not bring its label as a feature.
            column = status.get("label_column") or column
        if labelled and column not in frame.columns:
            raise InvalidInput(f"{NAME} has no column {column!r}. Give its label column's name, or labels.")
        labels, frame = frame.get(column), frame.drop(columns=column, errors="ignore")
    elif hasattr(labels, "__len__") and len(labels) != len(frame):
        raise InvalidInput(f"there are {len(frame)} samples, and not as many labels. Give a list with one for each.")
    if is_typed(status) and not frame.empty:
        rows, types, warnings = typed_features(_as_table(frame), status, labelled)
    else:
        rows, types, warnings = frame.to_dict("records"), {}, []
    samples = [{"features": row} for row in rows]
    if labels is not None and target_of(status.get("task")).is_several:
        cells = [list(each) if isinstance(each, list | tuple | set | np.ndarray) else as_cell(each) for each in labels]
        labels = read_label_sets(cells, status.get("classes", ()))[0]
    if labels is not None:
        samples = [sample | {"label": label} for sample, label in zip(samples, labels, strict=True)]
    if not (labelled and types):
        return samples
    origin = origin_of(Path(NAME), samples, types, status)
    origin |= {"label_column": column, "warnings": origin["warnings"] + warnings}
    return list(with_origin(shuffled(samples) if is_sorted_by_label(samples, origin, status) else samples, origin))
