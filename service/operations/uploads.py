"""Reading an uploaded table as the command would, for the dashboard."""

from collections import Counter
from pathlib import Path
from typing import Any

from liveforest.data.cells.reading import TWO_DATES, TWO_NUMBERS
from liveforest.data.schemas.cautions import label_warnings
from liveforest.data.tables.files import Records, parse_upload
from liveforest.data.tables.order import is_sorted_by_label, shuffled
from liveforest.data.tables.samples import (
    FileSamples,
    ReadOptions,
    StatusFields,
    check_task,
    is_typed,
    read_cells,
    table_samples,
    with_lines,
    with_origin,
)
from liveforest.data.tables.table import Table, cell_text
from liveforest.limits import MAX_UPLOADED_CELLS
from liveforest.records import classes_of

N_PREVIEWED, N_JUDGED = 5, 1000  # rows


def read_upload(
    model: str,
    status: StatusFields,
    file: str,
    data: bytes,
    sheet: str | None,
    columns: ReadOptions,
    preview_only: bool,
    unlabelled: bool,
) -> dict[str, Any]:
    """It has `samples` only if the table has the label column, or is `unlabelled`."""
    table, choices = _table(parse_upload(Path(file), data, sheet), columns.label)
    fixed = {name.casefold() for name in status.get("columns", ())}
    stated = {
        name: type for name, type in columns.types.items() if name in table.names and name.casefold() not in fixed
    }
    columns = columns._replace(types=stated if is_typed(status) else {})
    reply = _preview(table, columns, status)
    reply["label_choices"] = choices
    reply["label_guesses"] = [name for name in choices if _could_be_label(table, name, reply["types"].get(name))]
    if unlabelled and not preview_only:
        batch = table_samples(table, columns, status, labelled=False)
        samples = list(with_origin(with_lines(batch), batch.origin))
        return reply | {"samples": samples, "skipped": _skipped(batch), "warnings": batch.origin["warnings"]}
    if preview_only or table.find(columns.label) is None:
        return reply
    batch = table_samples(table, columns, status, labelled=True)
    check_task(table.path, [sample["label"] for sample in batch.samples], columns, status, batch.origin)
    is_sorted = is_sorted_by_label(batch.samples, batch.origin, status)
    sizes = Counter(label for sample in batch.samples for label in classes_of(sample["label"]))
    # The model's own spelling is kept, unless the table is larger than the model.
    known = Counter(dict.fromkeys(status.get("classes", ()), status.get("samples_learned", 0)))
    return reply | {
        "samples": list(with_origin(shuffled(with_lines(batch)) if is_sorted else with_lines(batch), batch.origin)),
        "shuffled": is_sorted,
        "skipped": _skipped(batch),
        "warnings": [*batch.origin["warnings"], *label_warnings(model, known + sizes, sizes)],
    }


def _skipped(batch: FileSamples) -> list[dict[str, Any]]:
    return [{"line": line, "reason": reason} for line, reason in batch.skipped]


def _could_be_label(table: Table, name: str, type: str | None) -> bool:
    """One that is mostly empty is not, nor is one of sentences that hardly repeat."""
    rows = table.rows[:: len(table.rows) // N_JUDGED + 1]
    cells = list(filter(None, (cell_text(_as_written(row[table.names.index(name)])).strip() for row in rows)))
    is_prose = len(set(cells)) > len(cells) / 2 and sum(cell.count(" ") for cell in cells) >= 2 * len(cells)
    return 4 * len(cells) > len(rows) and not is_prose and type not in ("ignored", "date")


def _table(found: Table | Records, label: str) -> tuple[Table, list[str]]:
    """And the columns that could be its label. Until one is chosen, a list that could be labels is one cell."""
    if isinstance(found, Table):
        return found, found.names
    outline = found.as_table(MAX_UPLOADED_CELLS, [label, *found.label_lists()])
    if outline.find(label) is not None:
        return found.as_table(MAX_UPLOADED_CELLS, [label]), outline.names
    return outline._replace(rows=[list(map(_as_written, row)) for row in outline.rows]), outline.names


def _as_written(cell: Any) -> Any:
    return "|".join(map(str, cell)) if isinstance(cell, list) else cell


def _preview(table: Table, columns: ReadOptions, status: StatusFields) -> dict[str, Any]:
    """The first rows as they are written and as they are understood, and what is open in any row."""
    read = read_cells(table, columns, status, labelled=table.find(columns.label) is not None)
    shown = table.rows[:N_PREVIEWED]
    values = {column: [row[name] for row in read.rows[:N_PREVIEWED]] for column, name in read.names.items()}
    problems = {column: read.bad_cells[name] for column, name in read.names.items()}
    types = read.types | {table.names[i]: read.types[name] for i, name in read.names.items() if name in read.types}
    if read.label is not None:
        values[read.label], problems[read.label] = read.labels, read.bad_labels
    return {
        "columns": table.names,
        "types": {name: column.type for name, column in types.items() if is_typed(status)},
        "preview": [[cell_text(_as_written(cell)) for cell in row] for row in shown],
        "understood": [
            [{"problem": problems[j][i]} if i in problems[j] else values[j][i] for j in range(len(table.names))]
            for i in range(len(shown))
        ],
        "ambiguous": {
            table.names[column]: mark
            for column, bad in problems.items()
            for mark, doubt in (("decimal", TWO_NUMBERS), ("first", TWO_DATES))
            if any(doubt in problem for problem in bad.values())
        },
        "sheets": table.sheets,
    }
