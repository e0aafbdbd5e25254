"""A schema that a release stored, in today's form.

Version 1 has no types, and nothing that comes from an `Origin`. Version 2 has no parts, no type "text" and no task.
Version 3 has hashes of `files`, no `label_format`, `are_classes`, `renamed` or `preprocessing`, and nothing that a
column `takes`. Up to version 4 the document is flat.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..cells.reading import Column
from ..cells.spelling import TRUTHS
from ..cells.values import TEXT_FLOOR, text_code
from .schema import Schema

UNSEEN = Column("category", takes="anything")


def lacks_types(document: Mapping[str, Any]) -> bool:
    return _is_flat(document) and "types" not in document and bool(document.get("columns") or document.get("labels"))


def _is_flat(document: Mapping[str, Any]) -> bool:
    return not isinstance(document.get("columns", {}), dict)


def stored_schema(document: Mapping[str, Any], rows: Iterable[Sequence[float]] = ()) -> Schema:
    """`rows` are samples that the model has learnt, as its forest got them."""
    if not _is_flat(document):
        return Schema.parse(document)
    old: dict[str, Any] = {
        "named": False,
        "labels": [],
        "parts": [],
        "warnings": [],
        "renamed": {},
        "types": {},
    } | dict(document)
    preprocessing = dict(old.get("preprocessing", {"is_on": not (old["columns"] or old["parts"] or old["labels"])}))
    columns = {
        "names": old["columns"],
        "listed": old.get("listed") or old["columns"],
        "named": old["named"],
        "types": _learnt_types(old, rows) if lacks_types(document) else old["types"],
        "calendars": preprocessing.pop("calendars", ()),
        "label": old.get("label_column"),
        "label_format": old.get("label_format", ["number"]),
    }
    task = old.get("task") or ("classification" if old.get("are_classes") else None)
    labels = {"task": task, "classes": old["labels"], "renamed": old["renamed"]}
    sizes = old.get("file_sizes", [file["rows"] for file in old.get("files", ())])
    return Schema.parse(
        old | {"columns": columns, "labels": labels, "preprocessing": preprocessing, "file_sizes": sizes}
    )


def _learnt_types(document: Mapping[str, Any], rows: Iterable[Sequence[float]]) -> dict[str, Column]:
    names = document["columns"] if document["named"] else []
    learnt = [set[float]() for _ in names]
    for row in () if document["parts"] else rows:  # Embeddings would lie among the columns.
        for values, value in zip(learnt, row, strict=False):
            if value == value:
                values.add(value)
    return dict(zip(names, map(_column_of, learnt), strict=True))


def _column_of(values: set[float]) -> Column:
    """Each value was read by itself. A file's truths and dates became numbers, and in JSON they stayed text."""
    codes = {value for value in values if value >= TEXT_FLOOR}
    if not codes:
        return Column("number", takes="dates") if values else UNSEEN
    if codes != values:
        return UNSEEN
    return Column("category") if codes <= set(map(text_code, TRUTHS)) else Column("category", takes="text")
