"""From a table's rows to samples, as a request holds them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from liveforest.errors import InvalidInput
from liveforest.limits import MAX_FEATURES, MAX_TEXT_LENGTH
from liveforest.spec import ColumnType

from ..cells.numerals import read_numeral
from ..cells.reading import TWO_DATES, TWO_NUMBERS, Column
from ..cells.spelling import check_spelling
from ..samples.identity import row_ids
from ..samples.labels import NUMBER
from ..samples.metadata import with_line
from ..samples.parts import TEXT
from ..samples.targets import target_of
from ..schemas.cautions import column_warnings
from ..schemas.columns import type_conflict
from ..schemas.questions import check_leaks, task_question
from .columns import CellsByColumn, Formats, choose_columns, kept_format, read_column
from .labels import Problems
from .table import Table, cell_text
from .texts import is_few_words, match_texts, said_of, with_texts_joined

StatusFields = Mapping[str, Any]  # the model's, or empty
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_TO_STATE = {
    TWO_NUMBERS: "Or say which mark is the decimal one, with --decimal point or --decimal comma.",
    TWO_DATES: "Or say which comes first, with --first day or --first month.",
}
IN_A_LIST = Column("number", takes="dates")


class ReadOptions(NamedTuple):
    """What the user says of a table's columns and rows."""

    label: str = "label"
    id: str | None = None
    group: str | None = None
    metadata: Sequence[str] = ()
    types: Mapping[str, ColumnType] = {}
    skip_bad_rows: bool = False
    task: str | None = None
    decimal: str | None = None  # as in a `Column`, for cells that have two meanings
    first: str | None = None


class Reading(NamedTuple):
    """A table as it is understood, before anything is refused."""

    names: dict[int, str]  # of the features, by their columns' numbers
    types: dict[str, Column]
    rows: list[dict[str, Any]]
    bad_cells: dict[str, Problems]  # by feature
    warnings: list[str]
    stated: Collection[str]
    label: int | None  # its column's number
    label_format: dict[str, str]
    labels: list[Any]
    bad_labels: Problems
    bad_rows: Problems


class FileSamples(NamedTuple):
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


def is_typed(status: StatusFields) -> bool:
    return not status or status.get("formats") is not None


def is_first(status: StatusFields) -> bool:
    """Whether the model has yet to get a sample."""
    learnt = set(status.get("classes") or ()) - set(status.get("descriptions") or ())
    return not (learnt or status.get("samples_learned") or status.get("lag"))


def _feature_names(table: Table, left_out: set[int | None], status: StatusFields) -> dict[int, str]:
    """By their columns' numbers. A column takes the spelling of the model's that it matches in any case."""
    known = dict.fromkeys([*(status.get("features") or ()), *(status.get("columns") or ())])
    absent = known.keys() - table.names
    spelling = {column: name for name in absent if (column := table.find(name)) is not None}
    names = {i: name if name in known else spelling.get(i, name) for i, name in enumerate(table.names)}
    names = {column: name for column, name in names.items() if column not in left_out}
    if not names:
        raise InvalidInput(f"{table.path} has no feature columns. Separate cells with commas, semicolons or tabs.")
    if len(names) > MAX_FEATURES:
        raise InvalidInput(f"{table.path} has {len(names)} feature columns. Give at most {MAX_FEATURES}.")
    if long := [name for name in names.values() if len(name) > MAX_TEXT_LENGTH]:
        raise InvalidInput(
            f"{table.path}: the name {long[0][:40]!r} has over {MAX_TEXT_LENGTH} characters. Shorten it."
        )
    return names


def _label_column(table: Table, name: str, status: StatusFields, labelled: bool) -> int | None:
    """Unless another is named, the one that the model was taught from stands in for a "label" that is not there."""
    taught = status.get("label_column") or name
    if name == "label" and table.find(name) is None and table.find(taught) is not None:
        name = taught
    return column_of(table, name, "--label") if labelled else table.find(name)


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


def read_cells(
    table: Table, columns: ReadOptions, status: StatusFields, labelled: bool, left_out: Iterable[int | None] = ()
) -> Reading:
    """Rows that cannot be learnt have no say in the types."""
    label = _label_column(table, columns.label, status, labelled)
    names = _feature_names(table, {label, *left_out}, status)
    formats = Formats(table, status, columns.decimal, columns.first)
    target = target_of(columns.task, status.get("task"))
    cells = [] if label is None else [row[label] for row in table.rows]
    written = formats.of_label(cells) if target.is_quantity else NUMBER
    labels, bad_labels = target.read_column(cells, status.get("classes", ()), written)
    bad_rows, stated = _ragged_rows(table) | _totals_row(table), _stated(table, names, columns.types)
    without = bad_rows | {i: problem for i, problem in bad_labels.items() if labelled and not _to_state(problem)}
    types = _types(table, _cells(table, names, without), stated, status, formats)
    features = _read_typed(table, names, types, status, labelled)
    return Reading(*features, stated, label, kept_format(written), labels, bad_labels, bad_rows)


def _read_typed(
    table: Table, names: dict[int, str], types: dict[str, Column], status: StatusFields, labelled: bool
) -> tuple[dict[int, str], dict[str, Column], list[dict[str, Any]], dict[str, Problems], list[str]]:
    """The first fields of a `Reading`, with its texts under the model's names."""
    read = {name: read_column(types.get(name), cells) for name, cells in _cells(table, names, {}).items()}
    rows = [dict(zip(read, row, strict=True)) for row in zip(*(plain for plain, _ in read.values()), strict=True)]
    matches, bad_cells = match_texts(table, types, status, labelled), defaultdict[str, Problems](dict)
    for name, (_, bad) in read.items():
        bad_cells[matches.get(name, name)] |= bad
    return (
        {column: matches.get(name, name) for column, name in names.items()},
        {matches.get(name, name): column for name, column in types.items()},
        [with_texts_joined(row, matches) for row in rows] if matches else rows,
        bad_cells,
        said_of(matches),
    )


def _first_bad_cells(bad_cells: Mapping[str, Problems], status: StatusFields, labelled: bool) -> Problems:
    """Of each row. A prediction reads only the columns that the model has."""
    used = {*(status.get("features") or ()), *status.get("parts", ())}
    checked = [name for name in bad_cells if labelled or name in used or not is_typed(status)]
    return {i: f"column {name!r}: {problem}" for name in checked[::-1] for i, problem in bad_cells[name].items()}


def _types(
    table: Table, cells: CellsByColumn, stated: Mapping[str, ColumnType], status: StatusFields, formats: Formats
) -> dict[str, Column]:
    """A model of text takes a table's only column that is not ignored for that, unless a few values fill it."""
    if not is_typed(status):
        for name, type in stated.items():
            raise type_conflict(status.get("name", "MODEL"), name, None, type)
        return {name: formats.settled(name, IN_A_LIST, each, False) for name, each in cells.items()}
    types = choose_columns(table, cells, stated, status, formats)
    learnt = [name for name in cells if len(cells) == 1 or name not in types or types[name].type != "ignored"]
    if status.get("input") != TEXT or len(learnt) != 1:
        return types
    is_own = learnt[0] in (TEXT, *status.get("parts", ()))
    return types | {learnt[0]: Column("text")} if is_own or not is_few_words(cells[learnt[0]]) else types


def _empty_rows(rows: Sequence[Mapping[str, Any]], types: Mapping[str, Column]) -> Problems:
    learnt = [name for name in rows[0] if name not in types or types[name].type != "ignored"]
    problem = "all of its features are empty. Fill or remove the row."
    return {i: problem for i, row in enumerate(rows) if learnt and all(row[name] is None for name in learnt)}


def _to_state(problem: str) -> str | None:
    """For a cell that has two meanings, how to settle it. Its row is not bad, and so is never skipped."""
    return next((remedy for doubt, remedy in _TO_STATE.items() if doubt in problem), None)


def _refusal(table: Table, problems: Problems, status: StatusFields) -> InvalidInput:
    problem, n = problems[first := min(problems)], len(problems)
    is_cell = problem.startswith("column ")
    message = f"{table.where(table.lines[first])}{',' if is_cell else ':'} {problem}"
    if remedy := _to_state(problem):
        return InvalidInput(f"{message} {remedy}")
    if is_cell and is_typed(status):
        how = f"`liveforest create {status['name']} --column NAME=TYPE`" if "name" in status else "--column NAME=TYPE"
        message += f" If the column's type is wrong, state it with {how}."
    if n < len(table.rows):
        message += f" --skip-bad-rows leaves out {'this row' if n == 1 else f'all {n} such rows'}."
    return InvalidInput(message)


def table_samples(table: Table, columns: ReadOptions, status: StatusFields, labelled: bool) -> FileSamples:
    """The model's features keep their spelling and their types, or come as lists if it learnt lists."""
    id = None if columns.id is None else column_of(table, columns.id, "--id")
    group = None if columns.group is None else column_of(table, columns.group, "--group")
    metadata = {name: column_of(table, name, "--metadata") for name in columns.metadata}
    read = read_cells(table, columns, status, labelled, [id, group, *metadata.values()])
    label, labels, rows = read.label, read.labels, read.rows
    if columns.group and label == group:
        raise InvalidInput("--group names the label column, which would hold out whole classes. Give another column.")
    problems = _empty_rows(rows, read.types) if labelled else {}
    problems |= _first_bad_cells(read.bad_cells, status, labelled) | (read.bad_labels if labelled else {})
    problems |= read.bad_rows | ({} if id is None else _bad_ids(table, id))
    kept = [i for i in range(len(rows)) if i not in problems]
    if unsettled := {i: problem for i, problem in problems.items() if _to_state(problem)}:
        raise _refusal(table, unsettled, status)
    if problems and not (columns.skip_bad_rows and kept):
        raise _refusal(table, problems, status)

    ids = row_ids(rows, _ignored_cells(table, read)) if id is None else []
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
    types = read.types if is_typed(status) else {}
    origin = origin_of(table.path, samples if labelled else [], types, status, read.stated, columns.task)
    origin |= {"label_column": None if label is None else table.names[label][:MAX_TEXT_LENGTH]}
    origin["warnings"] += read.warnings
    if read.label_format:
        origin["formats"][origin["label_column"]] = read.label_format
    return FileSamples(samples, kept, origin, [(table.lines[i], problems[i]) for i in sorted(problems)], table)


def _ignored_cells(table: Table, read: Reading) -> dict[str, list[str]]:
    """As they are written, by column. One that only counts the rows says nothing about which row is which."""
    ignored = {
        column: name for column, name in read.names.items() if name in read.types and read.types[name].type == "ignored"
    }
    cells = {name: [cell_text(row[column]) for row in table.rows] for column, name in ignored.items()}
    counts = [set(map(str, range(first, first + len(table.rows)))) for first in (0, 1) if cells]
    return {name: [] if set(each) in counts or not any(each) else each for name, each in cells.items()}


def typed_features(
    table: Table, status: StatusFields, labelled: bool
) -> tuple[list[dict[str, Any]], dict[str, Column], list[str]]:
    """For a table that has nothing but features: each row's, the columns' types, and warnings."""
    names = _feature_names(table, set(), status)
    types = _types(table, _cells(table, names, {}), {}, status, Formats(table, status))
    _, types, rows, bad_cells, warnings = _read_typed(table, names, types, status, labelled)
    problems = (_empty_rows(rows, types) if labelled else {}) | _first_bad_cells(bad_cells, status, labelled)
    if problems:
        problem = problems[min(problems)]
        remedy = " Or state `formats` when you create the model." if _to_state(problem) else ""
        raise InvalidInput(f"{table.where(table.lines[min(problems)])}, {problem}{remedy}")
    return rows, types, warnings


def origin_of(
    path: Path,
    samples: Sequence[Mapping[str, Any]],
    types: Mapping[str, Column],
    status: StatusFields,
    stated: Collection[str] = (),
    task: str | None = None,
) -> dict[str, Any]:
    """The types, and warnings about the columns that the model has yet to learn. One that would spoil it is refused."""
    known = {*(status.get("features") or ()), *(status.get("columns", ()) if status.get("features") else ())}
    new = {name: column for name, column in types.items() if name not in known}
    cells = {name: [sample["features"].get(name) for sample in samples] for name in new}
    labels, stated = [str(sample.get("label")) for sample in samples], {*stated, *status.get("columns", ())}
    try:
        if is_first(status):
            check_leaks(cells, new, labels, stated, target_of(task, status.get("task")))
        elif samples:
            check_spelling(types, [*(status.get("features") or ()), *status.get("parts", ())], stated)
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None
    return {
        "columns": {name: column.type for name, column in new.items()},
        "formats": {name: format for name, column in new.items() if (format := kept_format(column))},
        "warnings": column_warnings(cells, new, labels),
    }


def check_task(
    path: Path, labels: Sequence[Any], columns: ReadOptions, status: StatusFields, origin: dict[str, Any]
) -> None:
    """Put a stated task into the origin. Without one, stop a first push whose labels do not look like classes."""
    if columns.task and columns.task != (was := target_of(status.get("task")).task) and not is_first(status):
        raise InvalidInput(
            f"--task is {columns.task}, but the model has learnt with the task {was}. Reset it, or leave --task out."
        )
    if columns.task and not target_of(columns.task).is_located:  # which a model must be created with
        origin["task"] = columns.task
    if columns.task or status.get("task") or not is_first(status):
        return
    is_folder = not origin  # Class folders that are named by numbers are classes.
    if (found := task_question(labels)) and not (is_folder and found[1] == "regression"):
        raise InvalidInput(
            f"{path}: {found[0]} Give --task {found[1]}, to `push` or to `create`. "
            "If classes are meant, give --task classification. Or name another column with --label."
        )
    if any(map(read_numeral, {str(label) for label in labels})):
        origin["task"] = "classification"  # The service sees only a batch, which may look otherwise.


def _bad_ids(table: Table, column: int) -> Problems:
    line_of, problems = dict[str, int](), {}
    for i, (line, row) in enumerate(zip(table.lines, table.rows, strict=True)):
        if not (id := cell_text(row[column])) or line_of.setdefault(id, line) != line:
            problem = f"is also on {table.counted} {line_of[id]}" if id else "is empty"
            problems[i] = f"the id {problem}. Give each row its own."
    return problems


def with_lines(batch: FileSamples) -> list[dict[str, Any]]:
    """Its samples, each with its line in the file."""
    if batch.table is None:
        return batch.samples
    return [with_line(sample, batch.table.lines[row]) for row, sample in zip(batch.rows, batch.samples, strict=True)]


def with_origin(samples: Iterable[dict[str, Any]], origin: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for i, sample in enumerate(samples):
        yield sample | {"origin": origin} if origin and i == 0 else sample
