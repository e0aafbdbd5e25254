"""An evaluation as text, and as a file."""

import csv
import io
import json
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

from liveforest.errors import InvalidInput
from liveforest.files import file_errors, replacing
from liveforest.logs import printable

from .output import safe_cell

ReportRows = list[list[Any]]  # with a header
CONFUSION = "Confusion matrix"
_STYLE = """body{font:15px system-ui,sans-serif;margin:2rem;color:#1c2420}table{border-collapse:collapse}
td,th{padding:.3rem .6rem;border-bottom:1px solid #dde3df;text-align:right}
td:first-child,th:first-child{text-align:left}"""


class Evaluation(NamedTuple):
    figures: dict[str, Any]
    sentences: list[str]
    tables: dict[str, ReportRows]  # by heading. The first is printed.
    main: str  # the one that a CSV file has

    def as_text(self) -> str:
        rows = [[printable(cell) for cell in row] for row in next(iter(self.tables.values()))]
        width = max(len(row[0]) for row in rows)
        lines = [row[0].ljust(width) + "".join(cell.rjust(11) for cell in row[1:]) for row in rows]
        return "\n".join([*lines, "", *self.sentences])


def _table(rows: Sequence[Sequence[Any]], shaded: bool = False) -> str:
    lines = ["".join(f"<th>{escape(str(cell))}</th>" for cell in rows[0])]
    for r, (first, *cells) in enumerate(rows[1:]):
        line = f"<td>{escape(str(first))}</td>"
        for c, cell in enumerate(cells):
            shade = (
                f' style="background:rgb({"47 158 99" if r == c else "214 90 60"}/{0.1 + 0.5 * cell / sum(cells):.2f})"'
                if shaded and cell
                else ""
            )
            line += f"<td{shade}>{escape(str(cell))}</td>"
        lines.append(line)
    return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"


def _as_html(report: Evaluation) -> str:
    title = escape(f"{report.figures['model']}, generation {report.figures['generation']}")
    tables = "".join(f"<h2>{name}</h2>{_table(rows, name == CONFUSION)}" for name, rows in report.tables.items())
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
        f"<h1>{title}</h1><p>{escape(' '.join(report.sentences))}</p>{tables}</html>\n"
    )


def _as_csv(report: Evaluation) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(safe_cell, row) for row in report.tables[report.main])
    return text.getvalue()


WRITERS = {".html": _as_html, ".json": lambda report: json.dumps(report.figures, indent=2) + "\n", ".csv": _as_csv}


def check_report_path(path: Path) -> None:
    if path.suffix.lower() not in WRITERS or not path.parent.is_dir():
        raise InvalidInput(
            f"cannot write a report to {path}. Give a name that ends in {', '.join(WRITERS)}, in a folder that exists."
        )


def write_report(report: Evaluation, path: Path) -> None:
    with file_errors(path), replacing(path) as file:
        file.write(WRITERS[path.suffix.lower()](report).encode(errors="replace"))
