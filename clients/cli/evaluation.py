"""Scoring predictions against known labels, and writing that up."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from liveforest.data.confusion import Pairs, class_scores
from liveforest.errors import InvalidInput
from liveforest.files import file_errors, replacing
from liveforest.logs import printable

from ..exchange import Reply
from ..readers.sources import Item
from .output import safe_cell

NO_ANSWER = "(no answer)"
N_MISTAKES = 100
Rows = list[list[Any]]
_STYLE = """body{font:15px system-ui,sans-serif;margin:2rem;color:#1c2420}table{border-collapse:collapse}
td,th{padding:.3rem .6rem;border-bottom:1px solid #dde3df;text-align:right}
td:first-child,th:first-child{text-align:left}"""


def score(model: str, predictions: Iterable[tuple[Item, Reply]]) -> Reply:
    pairs, mistakes, generation = Pairs(), [], 0
    for sample, prediction in predictions:
        label, predicted = sample["label"], prediction["label"]
        generation = prediction["generation"]
        pairs[label, predicted] += 1
        if predicted not in (label, None):
            where = prediction.get("path") or f"row {prediction['row']}"
            probability = prediction["probabilities"][predicted]
            mistakes.append({"sample": where, "label": label, "predicted": predicted, "probability": probability})
    classes = class_scores(pairs)
    confusion: dict[str, dict[str, int]] = {label: {} for label in classes}
    for (label, predicted), count in pairs.items():
        confusion[label][predicted or NO_ANSWER] = count
    commonest = max(classes, key=lambda label: classes[label]["support"])
    return {
        "model": model,
        "generation": generation,
        "samples": pairs.total(),
        "accuracy": sum(pairs[label, label] for label in classes) / pairs.total(),
        "baseline": {"label": commonest, "accuracy": classes[commonest]["support"] / pairs.total()},
        "unanswered": sum(count for (_, predicted), count in pairs.items() if predicted is None),
        "classes": classes,
        "confusion": confusion,
        "mistakes": sorted(mistakes, key=lambda mistake: -mistake["probability"])[:N_MISTAKES],
    }


def headline(report: Reply) -> str:
    unanswered = f", of which {report['unanswered']} got no answer and count as wrong" if report["unanswered"] else ""
    return f"Accuracy {report['accuracy']:.1%} on {report['samples']} samples{unanswered}."


def _baseline(report: Reply) -> str:
    baseline = report["baseline"]
    return f"Always guessing the commonest class, {baseline['label']!r}, would score {baseline['accuracy']:.1%}."


def _class_rows(report: Reply) -> Rows:
    rows: Rows = [["class", "precision", "recall", "samples"]]
    for label, each in report["classes"].items():
        shares = ("-" if each[key] is None else f"{each[key]:.1%}" for key in ("precision", "recall"))
        rows.append([label, *shares, each["support"]])
    return rows


def _confusion_rows(report: Reply) -> Rows:
    columns = [*report["classes"], *([NO_ANSWER] if report["unanswered"] else [])]
    rows = [[label, *(row.get(column, 0) for column in columns)] for label, row in report["confusion"].items()]
    return [["label \\ predicted", *columns], *rows]


def as_text(report: Reply) -> str:
    rows = [[printable(cell) for cell in row] for row in _class_rows(report)]
    width = max(len(row[0]) for row in rows)
    lines = [row[0].ljust(width) + "".join(cell.rjust(11) for cell in row[1:]) for row in rows]
    return "\n".join([*lines, "", headline(report), _baseline(report)])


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


def _as_html(report: Reply) -> str:
    title = escape(f"{report['model']}, generation {report['generation']}")
    mistakes = [[m["sample"], m["label"], m["predicted"], f"{m['probability']:.1%}"] for m in report["mistakes"]]
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
        f"<h1>{title}</h1><p>{headline(report)} {escape(_baseline(report))}</p>"
        f"<h2>Classes</h2>{_table(_class_rows(report))}"
        f"<h2>Confusion matrix</h2>{_table(_confusion_rows(report), shaded=True)}"
        f"<h2>The surest mistakes</h2>{_table([['sample', 'label', 'predicted', 'probability'], *mistakes])}</html>\n"
    )


def _as_csv(report: Reply) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(safe_cell, row) for row in _confusion_rows(report))
    return text.getvalue()


WRITERS = {".html": _as_html, ".json": lambda report: json.dumps(report, indent=2) + "\n", ".csv": _as_csv}


def check_report_path(path: Path) -> None:
    if path.suffix.lower() not in WRITERS or not path.parent.is_dir():
        raise InvalidInput(
            f"cannot write a report to {path}. Give a name that ends in {', '.join(WRITERS)}, in a folder that exists."
        )


def write_report(report: Reply, path: Path) -> None:
    with file_errors(path), replacing(path) as file:
        file.write(WRITERS[path.suffix.lower()](report).encode(errors="replace"))
