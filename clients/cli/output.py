"""Results on standard output, as JSON lines or as CSV that is safe to open in a spreadsheet."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

_FORMULA = re.compile(r"(?![-+]?\d+(\.\d+)?\Z)'*(\s*[-=+@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")


def safe_cell(value: Any) -> Any:
    """An apostrophe in front keeps text from being taken for a formula."""
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value
    return f"'{text}" if isinstance(text, str) and _FORMULA.match(text) else text


def as_typed(cell: str) -> str:
    """The reverse of `safe_cell`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _flat(row: Mapping[str, Any]) -> dict[str, Any]:
    """Probabilities get a column for the label's or else the first, since rows differ in their classes."""
    flat = dict(row)
    if isinstance(shares := flat.get("probabilities"), dict):
        flat["probability"] = shares.get(flat.get("label"), next(iter(shares.values()), None))
    return flat


def beside_input(cells: Iterable[tuple[str, Any]] | None, prediction: Mapping[str, Any]) -> dict[str, Any]:
    """A table's row, or else the number or path of what was asked, with its prediction in plain columns."""
    row = dict(cells) if cells else {key: prediction[key] for key in ("row", "path") if key in prediction}
    if "value" in prediction:
        low, high = prediction["interval"] or (None, None)
        added = {"predicted_value": prediction["value"], "interval_low": low, "interval_high": high}
    elif "labels" in prediction:
        added = {"predicted_labels": "|".join(prediction["labels"])}
    else:
        added = {"predicted_label": prediction["label"], "probability": _flat(prediction)["probability"]}
    names = {"id": "prediction_id", "score": "score", "novelty": "novelty", "audit": "audit"}
    added |= {name: prediction[key] for key, name in names.items() if key in prediction}
    for name, value in added.items():
        while name in row:  # The input keeps its own.
            name += "_"
        row[name] = value
    return row


def print_rows(rows: Iterable[Mapping[str, Any]], as_csv: bool) -> None:
    writer = None
    for row in rows:
        if not as_csv:
            print(json.dumps(row))
            continue
        if writer is None:
            writer = csv.DictWriter(sys.stdout, list(_flat(row)), extrasaction="ignore", quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow({name: safe_cell(name) for name in writer.fieldnames})
        writer.writerow({name: safe_cell(value) for name, value in _flat(row).items()})
