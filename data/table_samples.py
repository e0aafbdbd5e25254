"""From a table's rows to samples, as a request holds them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from liveforest.errors import InvalidInput
from liveforest.limits import MAX_FEATURES, MAX_TEXT_LENGTH
from liveforest.spec import ColumnType

from .cautions import column_warnings, quantity_warning, several_warning
from .cells import Column
from .origins import row_ids
from .schema import type_conflict
from .table_columns import Cells, choose_columns, kept_format, read_column
from .table_labels import Problems, read_labels
from .tables import Table, cell_text
from .untyped import read_untyped

Status = Mapping[str, Any]  # the model's, or empty
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


class Columns(NamedTuple):
    """What the user says of a table's columns and rows."""

    label: str = "label"
    id: str | None = None
    group: str | None = None
    metadata: Sequence[str] = ()
    types: Mapping[str, ColumnType] = {}
    skip_bad_rows: bool = False
    task: str | None = None
    has_folder: bool = True  # An upload has none, and nor has standard input.


class Batch(NamedTuple):
    """What a file holds."""

    samples: list[dict[str, Any]]
    rows: Sequence[int]  # each sample's place in the table
    origin: dict[str, Any]  # for the first sample that is sent
    skipped: Sequence[tuple[int, str]] = ()  # lines, and why
    table: Table | None = None


def column_of(table: Table, name: str, flag: str) -> int:
    if (column := table.find(name)) is None:
        shown = ", ".join(table.names if len(table.names) <= 12 else [*table.names[:6], "...", *table.names[-5:]])
        sheets = f". Or give --sheet one of: {', '.join(table.sheets[1:])}" if table.sheets[1:] else ""
        raise InvalidInput(f"{table.path} has no column {name!r}. Give {flag} one of: {shown}{sheets}")
    return column


def is_typed(status: Status) -> bool:
    return not status or status.get("formats") is not None


def is_first(status: Status) -> bool:
    """Whether the model has yet to get a sample."""
    return not (status.get("classes") or status.get("samples_learned") or status.get("lag"))


def _feature_names(table: Table, left_out: set[int | None], status: Status) -> dict[int, str]:
    """By their columns' numbers. A column takes the spelling of the model's that it matches in any case."""
    known = dict.fromkeys([*(status.get("features") or ()), *(status.get("columns") or ())])
    absent = known.keys() - table.names
    spelling = {column: name for name in absent if (column := table.find(name)) is not None}
    names = {i: name if name in known else spelling.get(i, name) for i, name in enumerate(table.names)}
    names = {column: name for column, name in names.items() if column not in left_out}
    if status.get("input") == "text" and len(names) == len(parts := status.get("parts", ())) == 1:
        return dict.fromkeys(names, parts[0])
    if not names:
        raise InvalidInput(f"{table.path} has no feature columns. Separate cells with commas, semicolons or tabs.")
    if len(names) > MAX_FEATURES:
        raise InvalidInput(f"{table.path} has {len(names)} feature columns. Give at most {MAX_FEATURES}.")
    if long := [name for name in names.values() if len(name) > MAX_TEXT_LENGTH]:
        raise InvalidInput(
            f"{table.path}: the name {long[0][:40]!r} has over {MAX_TEXT_LENGTH} characters. Shorten it."
        )
    return names


def _label_column(table: Table, name: str, status: Status, labelled: bool) -> int | None:
    """Unless another is named, the one that the model was taught from stands in for a "label" that is not there."""
    taught = status.get("label_column") or name
    if name == "label" and table.find(name) is None and table.find(taught) is not None:
        name = taught
    return column_of(table, name, "--label") if labelled else table.find(name)


def _labels(table: Table, column: int | None, columns: Columns, status: Status) -> tuple[list[Any], Problems]:
    """Each row's, and the rows whose label or number of cells is wrong."""
    cells, task = [] if column is None else [row[column] for row in table.rows], columns.task or status.get("task")
    labels, problems = read_labels(table, cells, task, status.get("classes", ()))
    return labels, problems | _ragged_rows(table)


def _ragged_rows(table: Table) -> Problems:
    return {i: table.ragged[line] for i, line in enumerate(table.lines) if line in table.ragged}


def _totals_row(table: Table) -> Problems:
    """The last row, if it begins with a word such as Total that no other has there."""
    *others, last = table.rows
    column = next((i for i, cell in enumerate(last) if cell not in ("", None)), 0)
    if others and _TOTAL.fullmatch(str(last[column])) and all(row[column] != last[column] for row in others):
        return {len(others): "this looks like a row of totals. Remove it."}
    return {}


def _cells(table: Table, names: Mapping[int, str], without: Problems) -> dict[str, Sequence[Any]]:
    by_column = list(zip(*(row for i, row in enumerate(table.rows) if i not in without), strict=True))
    return {name: by_column[column] if by_column else () for column, name in names.items()}


def _stated(table: Table, names: Mapping[int, str], types: Mapping[str, ColumnType]) -> dict[str, ColumnType]:
    columns = {column_of(table, name, "--column"): type for name, type in types.items()}
    return {names[column]: type for column, type in columns.items() if column in names}


def table_types(table: Table, columns: Columns, status: Status) -> dict[str, ColumnType]:
    """Of all columns but the label's, if it has one. No cell is refused."""
    if not is_typed(status):
        return {}
    label = _label_column(table, columns.label, status, labelled=False)
    names = _feature_names(table, {label}, status)
    stated, known = _stated(table, names, columns.types), status.get("columns", {})
    stated = {name: type for name, type in stated.items() if name not in known}
    bad = _labels(table, label, columns, status)[1] | _totals_row(table)
    return {name: each.type for name, each in _types(table, _cells(table, names, bad), stated, status).items()}


def _read_typed(
    table: Table, names: Mapping[int, str], types: Mapping[str, Column], checked: Sequence[str]
) -> tuple[list[dict[str, Any]], Problems]:
    """Every row's features, and the first cell of each that does not fit one of the `checked` columns."""
    by_column, problems = [], Problems()
    for name, cells in _cells(table, names, {}).items():
        plain, bad = read_column(types.get(name), cells)
        by_column.append(plain)
        if name in checked:
            problems = {i: f"column {name!r}: {problem}" for i, problem in bad.items()} | problems
    return [dict(zip(names.values(), row, strict=True)) for row in zip(*by_column, strict=True)], problems


def _checked(types: Mapping[str, Column], status: Status, labelled: bool) -> list[str]:
    return list(types) if labelled else [*(status.get("features") or ()), *status.get("parts", ())]


def _types(table: Table, cells: Cells, stated: Mapping[str, ColumnType], status: Status) -> dict[str, Column]:
    """A model of text takes a table's only column for that, whatever it is called."""
    if status.get("input") == "text" and len(cells) == 1:
        stated = dict.fromkeys(cells, "text")
    return choose_columns(table, cells, stated, status)


def _refusal(table: Table, problems: Problems, status: Status) -> InvalidInput:
    problem, n = problems[first := min(problems)], len(problems)
    is_cell = problem.startswith("column ")
    message = f"{table.where(table.lines[first])}{',' if is_cell else ':'} {problem}"
    if is_cell:
        message += " If the column's type is wrong, "
        message += "reset the model and " if status.get("features") else ""
        message += "state it with --column NAME=TYPE."
    if n < len(table.rows):
        message += f" --skip-bad-rows leaves out {'this row' if n == 1 else f'all {n} such rows'}."
    return InvalidInput(message)


def table_samples(table: Table, columns: Columns, status: Status, labelled: bool) -> Batch:
    """The model's features keep their spelling and their types, or come as lists if it learnt lists."""
    label = _label_column(table, columns.label, status, labelled)
    id = None if columns.id is None else column_of(table, columns.id, "--id")
    group = None if columns.group is None else column_of(table, columns.group, "--group")
    metadata = {name: column_of(table, name, "--metadata") for name in columns.metadata}
    if columns.group and label == group:
        raise InvalidInput("--group names the label column, which would hold out whole classes. Give another column.")
    names = _feature_names(table, {label, id, group, *metadata.values()}, status)
    labels, bad_rows = _labels(table, label, columns, status)
    problems = (bad_rows if labelled else _ragged_rows(table)) | ({} if id is None else _bad_ids(table, id))
    types: dict[str, Column] = {}
    if is_typed(status):
        problems |= _totals_row(table)
        types = _types(table, _cells(table, names, problems), _stated(table, names, columns.types), status)
        rows, bad_cells = _read_typed(table, names, types, _checked(types, status, labelled))
        problems = bad_cells | problems
    else:
        rows = _read_without_types(table, names, columns, status, problems)
    kept = [i for i in range(len(rows)) if i not in problems]
    if problems and not (columns.skip_bad_rows and kept):
        raise _refusal(table, problems, status)

    # Skipped rows count towards the ids, so that filling in a label later leaves the other rows' as they are.
    ids, file = row_ids(table.path, rows, labels, status, columns.has_folder) if id is None else ([], None)
    as_lists = status.get("n_features") and not status["features"]
    samples = []
    for i in kept:
        cells = table.rows[i]
        sample: dict[str, Any] = {"id": ids[i] if id is None else cell_text(cells[id])}
        sample["features"] = list(rows[i].values()) if as_lists else rows[i]
        if group is not None:
            sample["group"] = cell_text(cells[group]) or None
        if metadata:
            sample["metadata"] = {name: cell_text(cells[column]) for name, column in metadata.items()}
        samples.append(sample | {"label": labels[i]} if labelled else sample)
    origin = origin_of(samples if labelled else [], types, status)
    origin |= {"file": file, "label_column": None if label is None else table.names[label][:MAX_TEXT_LENGTH]}
    return Batch(samples, kept, origin, [(table.lines[i], problems[i]) for i in sorted(problems)], table)


def typed_features(table: Table, status: Status, labelled: bool) -> tuple[list[dict[str, Any]], dict[str, Column]]:
    """For a table that has nothing but features: each row's, and the columns' types."""
    names = _feature_names(table, set(), status)
    types = _types(table, _cells(table, names, {}), {}, status)
    rows, problems = _read_typed(table, names, types, _checked(types, status, labelled))
    if problems:
        raise InvalidInput(f"{table.where(table.lines[min(problems)])}, {problems[min(problems)]}")
    return rows, types


def _read_without_types(
    table: Table, names: Mapping[int, str], columns: Columns, status: Status, problems: Problems
) -> list[dict[str, Any]]:
    """Rows that have problems already are left empty."""
    if columns.types:
        name, type = next(iter(columns.types.items()))
        raise type_conflict(status.get("name", "MODEL"), name, None, type)
    good = [i for i in range(len(table.rows)) if i not in problems]
    some = table._replace(rows=[table.rows[i] for i in good], lines=[table.lines[i] for i in good])
    rows = dict(zip(good, read_untyped(some, names), strict=True))
    return [rows.get(i, {}) for i in range(len(table.rows))]


def origin_of(samples: Sequence[Mapping[str, Any]], types: Mapping[str, Column], status: Status) -> dict[str, Any]:
    """The types, and warnings about the columns that the model has yet to learn."""
    known = {*(status.get("features") or ()), *(status.get("columns", ()) if status.get("features") else ())}
    new = {name: column for name, column in types.items() if name not in known}
    cells = {name: [sample["features"].get(name) for sample in samples] for name in new}
    return {
        "columns": {name: column.type for name, column in new.items()},
        "formats": {name: format for name, column in new.items() if (format := kept_format(column))},
        "warnings": column_warnings(cells, new, [str(sample.get("label")) for sample in samples]),
    }


def check_task(path: Path, labels: Sequence[Any], columns: Columns, status: Status, origin: dict[str, Any]) -> None:
    """Put a stated task into the origin. Stop a first push of what looks like a quantity, and warn of lists."""
    if columns.task and columns.task != (was := status.get("task") or "classification") and not is_first(status):
        raise InvalidInput(
            f"--task is {columns.task}, but the model has learnt with the task {was}. Reset it, or leave --task out."
        )
    if columns.task in ("regression", "multilabel"):
        origin["task"] = columns.task
    if columns.task or status.get("task") or not is_first(status):
        return
    if warning := quantity_warning(Counter(map(str, labels))):
        raise InvalidInput(
            f"{path}: {warning} To predict a number, give --task regression, to `push` or to `create`. "
            "If classes are meant, give --task classification. Or name another column with --label."
        )
    if warning := several_warning(labels):
        origin["warnings"] = [*origin.get("warnings", ()), warning]


def _bad_ids(table: Table, column: int) -> Problems:
    line_of, problems = dict[str, int](), {}
    for i, (line, row) in enumerate(zip(table.lines, table.rows, strict=True)):
        if not (id := cell_text(row[column])) or line_of.setdefault(id, line) != line:
            problem = f"is also on {table.counted} {line_of[id]}" if id else "is empty"
            problems[i] = f"the id {problem}. Give each row its own."
    return problems


def with_origin(samples: Iterable[dict[str, Any]], origin: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for i, sample in enumerate(samples):
        yield sample | {"origin": origin} if origin and i == 0 else sample
