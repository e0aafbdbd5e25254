"""From a file's bytes to a table, in any format that holds one."""

import gzip
import io
import json
import zlib
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from liveforest.errors import InvalidInput, TooLarge
from liveforest.limits import MAX_CELLS, MAX_UNZIPPED_BYTES, MAX_UPLOADED_CELLS
from liveforest.optional import require
from liveforest.spec import ColumnType

from ..samples.items import FIELDS
from .fasttext import is_fasttext, read_fasttext
from .table import DELIMITERS, Table, as_cell, as_text, check_names, check_size, parse_table
from .workbooks import read_workbook

MAX_UPLOADED_BYTES = 2**27  # once unzipped


class Records(NamedTuple):
    """Objects that are either a table's rows, or whole samples."""

    path: Path
    records: dict[int, dict[str, Any]]  # by line, or by row
    counted: str = "line"
    declared: dict[str, ColumnType] | None = None
    texts: tuple[str, ...] = ()

    @property
    def are_samples(self) -> bool:
        """Where they are not, a `text` is a column like any other."""
        first = next(iter(self.records.values()))
        if "text" in first and first.keys() <= set(FIELDS):
            return True
        return any(isinstance(each.get("features"), list | dict) for each in self.records.values()) or "image" in first

    def label_lists(self) -> list[str]:
        """The names whose lists could be labels: they hold text, or differ in length, as no embedding does."""
        lengths, texts = defaultdict[str, set[int]](set), set[str]()
        for name, value in (pair for each in self.records.values() for pair in each.items()):
            if isinstance(value, list):
                lengths[name].add(len(value))
                texts.update([name] if value and isinstance(value[0], str) else [])
        return [name for name in lengths if name in texts or len(lengths[name]) > 1]

    def as_table(self, most_cells: int = MAX_CELLS, labels: Collection[str] = ("label",)) -> Table:
        """Only the columns of `labels` may hold lists."""
        whole = {name.casefold() for name in labels}
        flat = [
            {k: v for name, value in each.items() for k, v in _flattened(name, value, whole).items()}
            for each in self.records.values()
        ]
        names = list(dict.fromkeys(name for row in flat for name in row))
        check_size(self.path, len(names) * len(flat), most_cells)
        rows = [[cell if isinstance(cell := row.get(name), list) else as_cell(cell) for name in names] for row in flat]
        table = Table(self.path, names, list(self.records), rows, counted=self.counted)
        return table._replace(declared=self.declared or {}, texts=self.texts)


def _flattened(name: str, value: Any, whole: Collection[str]) -> dict[str, Any]:
    """A list or an object, such as an embedding, gives a column for each of its values."""
    if isinstance(value, list) and name.casefold() in whole:
        return {name: value}
    parts = dict(enumerate(value)) if isinstance(value, list) else value
    return {f"{name}.{key}": as_cell(each) for key, each in parts.items()} if isinstance(parts, dict) else {name: value}


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def unzipped(path: Path, data: bytes, most_bytes: int = MAX_UNZIPPED_BYTES) -> bytes:
    if path.suffix.lower() != ".gz":
        return data
    try:
        with gzip.open(io.BytesIO(data)) as file:
            data = file.read(most_bytes + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidInput(f"cannot read {path}: {error}.") from None
    if len(data) > most_bytes:
        raise TooLarge(f"{path} unzips to more than {most_bytes // 2**20:,} MB. Split it.")
    return data


def parse_file(path: Path, data: bytes, sheet: str | None = None, most_cells: int = MAX_CELLS) -> Table | Records:
    """By its name's ending. `data` is already unzipped."""
    suffix = suffix_of(path)
    if suffix in (".xlsx", ".xlsm"):
        return read_workbook(path, data, sheet, most_cells)
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InvalidInput(f"{path} is a kind of workbook that is not read. Save it as .xlsx, or as CSV UTF-8.")
    if sheet is not None:
        raise InvalidInput(f"--sheet is for an .xlsx workbook, but {path} is none. Leave it out.")
    if suffix not in (".parquet", ".pq", ".jsonl", ".ndjson", ".json"):
        text = as_text(path, data)
        return read_fasttext(path, text) if is_fasttext(text) else parse_table(path, text)
    found = _read_parquet(path, data, most_cells) if suffix in (".parquet", ".pq") else _read_json(path, data)
    if not found.records:
        raise InvalidInput(f"{path} has no rows.")
    return found


def parse_upload(path: Path, data: bytes, sheet: str | None) -> Table | Records:
    """Within the service's limits."""
    data = unzipped(path, data, MAX_UPLOADED_BYTES)
    if suffix_of(path) not in (".xlsx", ".xlsm", ".parquet", ".pq"):
        check_size(path, sum(data.count(mark.encode()) for mark in f"{DELIMITERS}\n\r"), MAX_UPLOADED_CELLS)
    found = parse_file(path, data, sheet, MAX_UPLOADED_CELLS)
    records = found.records.values() if isinstance(found, Records) and found.are_samples else ()
    if any(each.keys() & {"features", "image"} for each in records):
        raise InvalidInput(f"{path} holds whole samples, and not a table. Send it with `liveforest push`.")
    return found


def _read_parquet(path: Path, data: bytes, most_cells: int) -> Records:
    require("pyarrow", "a Parquet file")
    import pyarrow.parquet
    from pyarrow import types

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(path, sum(each.column(i).num_values for each in groups for i in range(each.num_columns)), most_cells)
        check_names(str(path), file.schema_arrow.names)
        table = file.read()
        pandas = table.schema.pandas_metadata or {}
        index = pandas.get("index_columns", [])
        table = table.drop_columns([name for name in index if str(name).startswith("__index_level_")])
        records = dict(enumerate(table.to_pylist(), 1))
    except InvalidInput:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InvalidInput(f"{path} is not a whole Parquet file: {error}") from None
    # Only pandas' own notes say that a column of numbers holds categories.
    categories = {each["name"] for each in pandas.get("columns", []) if each.get("pandas_type") == "categorical"}
    declared: dict[str, ColumnType] = {}
    for field in table.schema:
        if field.name in categories or types.is_dictionary(field.type):
            declared[field.name] = "category"
        elif types.is_date(field.type) or types.is_timestamp(field.type):
            declared[field.name] = "date"
        elif types.is_integer(field.type) or types.is_floating(field.type) or types.is_decimal(field.type):
            declared[field.name] = "number"
    texts = tuple(each.name for each in table.schema if types.is_string(each.type) or types.is_large_string(each.type))
    return Records(path, records, "row", declared, texts)


def _read_json(path: Path, data: bytes) -> Records:
    """An object on each line, or a list of objects, which may stand in a request's body."""
    text = as_text(path, data)
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", "") != "Extra data" and text.strip():
            raise _not_json(path, getattr(error, "lineno", 1), error) from None
        return _objects(Records(path, _read_lines(path, text)))
    if isinstance(whole, dict) and whole.keys() == {"samples"}:
        whole = whole["samples"]
    return _objects(Records(path, dict(enumerate(whole if isinstance(whole, list) else [whole], 1)), "item"))


def _read_lines(path: Path, text: str) -> dict[int, Any]:
    records = {}
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            if line.strip():
                records[number] = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise _not_json(path, number, error) from None
    return records


def _not_json(path: Path, line: int, error: Exception) -> InvalidInput:
    cause = getattr(error, "msg", "too deep or too long")
    return InvalidInput(f"{path}, line {line}: not JSON ({cause}). Give a list of objects, or one on each line.")


def _objects(found: Records) -> Records:
    if stray := next((number for number, each in found.records.items() if not isinstance(each, dict)), None):
        raise InvalidInput(f"{found.path}, {found.counted} {stray}: not a JSON object. Give one for each row.")
    return found
