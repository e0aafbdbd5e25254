"""From a table's rows to samples, as a request holds them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from liveforest.errors import InvalidInput

from .cells import read_features, read_labels, row_ids
from .tables import Table


class Columns(NamedTuple):
    """Those that are not features."""

    label: str = "label"
    id: str | None = None
    group: str | None = None
    metadata: Sequence[str] = ()


def column_of(table: Table, name: str, flag: str) -> int:
    if (column := table.find(name)) is None:
        shown = ", ".join(table.names if len(table.names) <= 12 else [*table.names[:6], "...", *table.names[-5:]])
        raise InvalidInput(f"{table.path} has no column {name!r}. Give {flag} one of: {shown}")
    return column


def table_samples(table: Table, columns: Columns, status: Mapping[str, Any], labelled: bool) -> list[dict[str, Any]]:
    """`status` is the model's, or empty. Its features keep their spelling, or come as lists if it learnt lists."""
    label = column_of(table, columns.label, "--label") if labelled else table.find(columns.label)
    id = None if columns.id is None else column_of(table, columns.id, "--id")
    group = None if columns.group is None else column_of(table, columns.group, "--group")
    metadata = {name: column_of(table, name, "--metadata") for name in columns.metadata}
    if columns.group and label == group:
        raise InvalidInput("--group names the label column, which would hold out whole classes. Give another column.")
    rows = read_features(table, {label, id, group, *metadata.values()}, status.get("features") or ())
    as_lists = status.get("n_features") and not status["features"]
    ids = row_ids(table.path, rows) if id is None else _read_ids(table, id)
    samples: list[dict[str, Any]] = [
        {"id": id, "features": list(row.values()) if as_lists else row} for id, row in zip(ids, rows, strict=True)
    ]
    for sample, cells in zip(samples, table.rows, strict=True):
        if group is not None:
            sample["group"] = cells[group] or None
        if metadata:
            sample["metadata"] = {name: cells[column] for name, column in metadata.items()}
    if labelled and label is not None:
        return [sample | {"label": text} for sample, text in zip(samples, read_labels(table, label), strict=True)]
    return samples


def _read_ids(table: Table, column: int) -> list[str]:
    line_of: dict[str, int] = {}
    for line, row in zip(table.lines, table.rows, strict=True):
        if not row[column] or line_of.setdefault(row[column], line) != line:
            problem = f"is also on line {line_of[row[column]]}" if row[column] else "is empty"
            raise InvalidInput(f"{table.path}, line {line}: the id {problem}. Give each row its own.")
    return list(line_of)
