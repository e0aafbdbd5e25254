"""Searching and sorting remembered samples by their values, for the dashboard."""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from pydantic import Field

from liveforest.data.samples.inputs import FILE_TYPES
from liveforest.data.samples.metadata import FILE, FILE_LINE, as_text
from liveforest.encoders.samples import Encoder
from liveforest.limits import MAX_BATCH, MAX_TEXT_LENGTH
from liveforest.options import Options
from liveforest.records import Record, classes_of, handle_of
from liveforest.store.originals import read_originals
from liveforest.workers.reading.replica import Replica

from .samples import shown, text_of

Row = dict[str, Any]
SIGNS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}


class Search(Options):
    label: str | None = None
    metadata: dict[str, str] = Field({})
    pinned: bool | None = None
    words: str = Field("", max_length=MAX_TEXT_LENGTH)
    """Terms with commas between. Each is words, or a column, a sign and a value."""
    sort: str | None = None
    """ "label", "file", or ":" and a column. By default the newest come first."""
    descending: bool = False
    shown: list[str] = Field([])
    """Ids to pass over. Unlike a place in the list, they stay right while samples come and go."""
    limit: int = Field(50, ge=1, le=MAX_BATCH)


def cells_of(row: Row) -> dict[str, Any]:
    """Columns without names are numbered from 1."""
    features = row.get("features") or {}
    return features if isinstance(features, dict) else {str(i): cell for i, cell in enumerate(features, 1)}


def rows_of(replica: Replica, records: Sequence[Record], device: str) -> Iterator[Row]:
    """As `shown`, with their texts and values."""
    schema, encoder = replica.view.schema, Encoder(replica.spec, replica.view.trunk, device)
    if schema.input in FILE_TYPES:
        yield from map(dict, map(shown, records))
        return
    for record, original in zip(records, read_originals(replica.store.originals, replica.name, records), strict=True):
        row: Row = dict(shown(record))
        if original and (original.cells or not encoder.lone):
            row["features"] = encoder.features_in(schema, original.vector, original.cells)
        if original and (original.cells or original.parts) and (text := text_of(schema, original.as_input())):
            row["text"] = text
        yield row


def _comparable(cell: Any) -> tuple[bool, float, str]:
    """Numbers come before texts."""
    try:
        return False, float(cell), ""
    except (TypeError, ValueError):
        return True, 0, as_text(cell).casefold()


def _test_of(term: str, columns: Sequence[str]) -> Callable[[Row], bool]:
    for column in sorted(columns, key=len, reverse=True):
        if found := re.fullmatch(rf"{re.escape(column)}\s*({'|'.join(SIGNS)})\s*(.*)", term, re.IGNORECASE):
            return partial(_compares, column, found[1], found[2])
    return lambda row: all(map(_all_text(row).__contains__, term.casefold().split()))


def _compares(column: str, sign: str, value: str, row: Row) -> bool:
    cell = cells_of(row).get(column)
    ours, theirs = _comparable("" if cell is None else cell), _comparable(value)
    return (ours[0] == theirs[0] or sign == "!=") and SIGNS[sign](ours, theirs)


def _all_text(row: Row) -> str:
    values = [*classes_of(row["label"]), row.get("text"), *cells_of(row).values(), *row["metadata"].values()]
    id = "" if row["id"].startswith("auto-") else row["id"]  # A hash would match any few digits.
    return " ".join(as_text(each) for each in (id, *values) if each is not None).casefold()


def _sorted_by(row: Row, sort: str) -> list[tuple[bool, float, str]]:
    """Empty where it has no value."""
    own = {"label": [row["label"]], "file": [row["metadata"].get(key) for key in (FILE, FILE_LINE)]}
    return [_comparable(each) for each in own.get(sort) or [cells_of(row).get(sort[1:])] if each is not None]


def matching(replica: Replica, search: Search, device: str) -> list[Record]:
    with replica.view.unchanging() as view:
        records = list(view.records(view.select(search.label, search.metadata, search.pinned)[::-1]))
    columns = replica.view.schema.columns
    names = [*columns.types, *columns.names] if columns.named else re.findall(r"\d+(?=\s*[<>=!])", search.words)
    tests = [_test_of(term.strip(), names) for term in search.words.split(",") if term.strip()]
    if not (tests or search.sort):
        return records
    pairs = zip(records, rows_of(replica, records, device), strict=True)
    found = [(record, _sorted_by(row, search.sort or "")) for record, row in pairs if all(test(row) for test in tests)]
    valued = sorted((each for each in found if each[1]), key=lambda each: each[1], reverse=search.descending)
    return [record for record, _ in valued] + [record for record, value in found if not value]


def browse(replica: Replica, search: Search, device: str) -> dict[str, Any]:
    found, passed = matching(replica, search, device), set(search.shown)
    left = [record for record in found if handle_of(record) not in passed]
    rows = list(rows_of(replica, left[: search.limit], device))
    return {"samples": rows, "total": len(found), "more": len(left) > search.limit}


def by_ids(replica: Replica, ids: Sequence[str], device: str) -> list[Row]:
    """Those that it still remembers."""
    return list(rows_of(replica, [record for id in ids[:MAX_BATCH] if (record := replica.view.find(id))], device))
