"""A schema that an earlier release stored, in today's form."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .cells import Column
from .spelling import TRUTHS
from .values import TEXT_FLOOR, text_code

UNSEEN = Column("category", takes="anything")


def lacks_types(document: Mapping[str, Any]) -> bool:
    return "types" not in document and bool(document.get("columns") or document.get("labels"))


def upgraded(document: Mapping[str, Any], rows: Iterable[Sequence[float]] = ()) -> dict[str, Any]:
    """A schema's document in today's form. `rows` are samples that the model has learnt, as its forest got them."""
    document = dict(document)
    if "files" in document:
        document["file_sizes"] = [file["rows"] for file in document.pop("files")]
    if any(map(document.get, ("columns", "parts", "labels"))):
        document.setdefault("preprocessing", {"is_on": False})
    if not lacks_types(document):
        return dict(document)
    names = document["columns"] if document.get("named") else []
    learnt = [set[float]() for _ in names]
    for row in () if document.get("parts") else rows:  # Embeddings would lie among the columns.
        for values, value in zip(learnt, row, strict=False):
            if value == value:
                values.add(value)
    return {**document, "types": dict(zip(names, map(_column_of, learnt), strict=True))}


def _column_of(values: set[float]) -> Column:
    """Each value was read by itself. A file's truths and dates became numbers, and in JSON they stayed text."""
    codes = {value for value in values if value >= TEXT_FLOOR}
    if not codes:
        return Column("number", takes="dates") if values else UNSEEN
    if codes != values:
        return UNSEEN
    return Column("category") if codes <= set(map(text_code, TRUTHS)) else Column("category", takes="text")
