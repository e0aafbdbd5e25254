"""Reading an uploaded table as the command would, for the dashboard."""

from pathlib import Path, PurePath
from typing import Any

from liveforest.data.cautions import label_warnings
from liveforest.data.table_files import parse_upload
from liveforest.data.table_samples import Columns, Status, check_task, table_samples, table_types, with_origin
from liveforest.data.tables import cell_text
from liveforest.records import classes_of

N_PREVIEWED = 5


def read_upload(
    model: str, status: Status, file: str, data: bytes, sheet: str | None, columns: Columns
) -> dict[str, Any]:
    """It has `samples` only if the table has the label column."""
    table = parse_upload(Path(PurePath(file).name), data, sheet, columns.label)
    columns = columns._replace(types={name: type for name, type in columns.types.items() if name in table.names})
    types = table_types(table, columns, status)
    reply = {
        "columns": table.names,
        "types": types,
        "preview": [list(map(cell_text, row)) for row in table.rows[:N_PREVIEWED]],
        "sheets": table.sheets,
        "model_label": status.get("label_column"),
    }
    if table.find(columns.label) is None:
        return reply
    stated = {name: type for name, type in columns.types.items() if types.get(name) == type}
    batch = table_samples(table, columns._replace(types=stated), status, labelled=True)
    check_task(table.path, [sample["label"] for sample in batch.samples], columns, status, batch.origin)
    labels = dict.fromkeys(label for sample in batch.samples for label in classes_of(sample["label"]))
    alike = label_warnings(model, dict.fromkeys(status.get("classes", ())) | labels, labels)
    return reply | {
        "samples": list(with_origin(batch.samples, batch.origin)),
        "skipped": [{"line": line, "reason": reason} for line, reason in batch.skipped],
        "warnings": [*batch.origin["warnings"], *alike],
    }
