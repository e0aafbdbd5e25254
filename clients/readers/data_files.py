"""Reading samples from a table in text, from Parquet, from JSON lines, or from a numpy array."""

import datetime
import gzip
import hashlib
import io
import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from liveforest.data.cells import row_ids
from liveforest.data.table_samples import Columns, table_samples
from liveforest.data.tables import Table, as_text, parse_table
from liveforest.errors import InvalidInput, TooLarge
from liveforest.files import file_errors

from ..values import plain

MAX_UNZIPPED_BYTES = 2**30
Samples = list[dict[str, Any]]
Records = dict[int, dict[str, Any]]  # by line, or by row


def read_bytes(path: Path) -> bytes:
    with file_errors(path):
        if path.suffix.lower() != ".gz":
            return path.read_bytes()
        try:
            with gzip.open(path) as file:
                data = file.read(MAX_UNZIPPED_BYTES + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InvalidInput(f"cannot read {path}: {error}.") from None
    if len(data) > MAX_UNZIPPED_BYTES:
        raise TooLarge(f"{path} unzips to more than {MAX_UNZIPPED_BYTES // 2**30} GB. Split it.")
    return data


def read_table(path: Path) -> Table:
    return parse_table(path, read_bytes(path))


def read_data(path: Path, columns: Columns, status: Mapping[str, Any], labelled: bool, labels: Path | None) -> Samples:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".npy":
        return _array_samples(path, labelled, labels)
    if labels:
        raise InvalidInput(f"--labels is for a .npy array, but {path} has its own. Name their column with --label.")
    if suffix not in (".parquet", ".pq", ".jsonl", ".ndjson", ".json"):
        return table_samples(read_table(path), columns, status, labelled)
    records = _read_parquet(path) if suffix in (".parquet", ".pq") else _read_lines(path)
    if not records:
        raise InvalidInput(f"{path} has no rows.")
    first = next(iter(records.values()))
    if isinstance(first.get("features"), list | dict) or "image" in first:
        return _whole_samples(path, records, columns, labelled)
    return table_samples(_as_table(path, records), columns, status, labelled)


def _read_parquet(path: Path) -> Records:
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.read_table(pyarrow.BufferReader(read_bytes(path)))
        index = (table.schema.pandas_metadata or {}).get("index_columns", [])
        unnamed = [name for name in index if isinstance(name, str) and name.startswith("__index_level_")]
        return dict(enumerate(table.drop_columns(unnamed).to_pylist(), 1))
    except (pyarrow.ArrowException, OSError) as error:
        raise InvalidInput(f"{path} is not a whole Parquet file: {error}") from None


def _read_lines(path: Path) -> Records:
    records = {}
    for number, line in enumerate(io.StringIO(as_text(path, read_bytes(path)), newline=None), 1):
        if line.strip():
            try:
                records[number] = json.loads(line)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "too deep or too long")
                raise InvalidInput(f"{path}, line {number}: not JSON ({cause}). Put one object on each line.") from None
            if not isinstance(records[number], dict):
                raise InvalidInput(f"{path}, line {number}: not a JSON object. Put one on each line.")
    return records


def _cell(value: Any) -> str:
    if value is None or value != value:
        return ""
    return value.isoformat() if isinstance(value, datetime.date) else str(value).strip()


def _flattened(name: str, value: Any) -> dict[str, Any]:
    """A list or an object, such as an embedding, gives a column for each of its values."""
    parts = dict(enumerate(value)) if isinstance(value, list) else value
    return {f"{name}.{key}": each for key, each in parts.items()} if isinstance(parts, dict) else {name: value}


def _as_table(path: Path, records: Records) -> Table:
    """As text, so that the same table gives the same model in any format."""
    flat = [{k: v for pair in record.items() for k, v in _flattened(*pair).items()} for record in records.values()]
    names = list(dict.fromkeys(name for row in flat for name in row))
    return Table(path, ",", names, list(records), [[_cell(row.get(name)) for name in names] for row in flat])


def _whole_samples(path: Path, records: Records, columns: Columns, labelled: bool) -> Samples:
    """Records that have the fields of the API's samples. An image is bytes, or a path from the file's folder."""
    samples, roles = [], {"label": columns.label, "id": columns.id or "id", "group": columns.group or "group"}
    for line, record in records.items():
        sample = {key: record.get(roles.get(key, key)) for key in (*roles, "features", "image", "weight", "pinned")}
        sample["metadata"] = record.get("metadata") or {name: record.get(name) for name in columns.metadata}
        if isinstance(image := sample["image"], dict):  # as Hugging Face's data sets hold one
            image = image.get("bytes") or image.get("path")
        sample["image"] = path.parent / image if isinstance(image, str) else image
        if isinstance(image, str) and not os.path.isfile(path.parent / image):
            raise InvalidInput(
                f"{path}, line {line}: there is no file {image[:200]!r}. Give its path from this file's folder."
            )
        if labelled and sample["label"] is None:
            raise InvalidInput(f"{path}, line {line}: there is no {columns.label!r}. Fill it in, or give --label.")
        samples.append({key: value for key, value in sample.items() if value is not None})
    contents = [json.dumps([each.get("features"), _image_key(each.get("image"))], default=plain) for each in samples]
    return [{"id": id} | sample for id, sample in zip(row_ids(path, contents), samples, strict=True)]


def _image_key(image: Any) -> str:
    """Of its content, since two folders' lists may well name the same files."""
    data = read_bytes(image) if isinstance(image, Path) else image
    return hashlib.blake2b(data).hexdigest() if isinstance(data, bytes) else ""


def _load_array(path: Path) -> np.ndarray:
    try:
        return np.lib.format.read_array(io.BytesIO(read_bytes(path)), allow_pickle=False)
    except (ValueError, MemoryError) as error:
        raise InvalidInput(f"{path} is not a whole .npy array of numbers or text: {error}") from None


def _array_samples(path: Path, labelled: bool, labels_path: Path | None) -> Samples:
    x = _load_array(path)
    if not (x.size and x.dtype.kind in "biuf" and (x.ndim in (1, 2) or x.dtype == np.uint8)):
        raise InvalidInput(f"{path} holds {x.dtype} of shape {x.shape}. Give rows of numbers, or uint8 images.")
    x = np.atleast_2d(x)
    ids = row_ids(path, [hashlib.blake2b(row.tobytes()).hexdigest() for row in x])
    samples = [{"id": id, "features" if x.ndim == 2 else "image": row} for id, row in zip(ids, x, strict=True)]
    if not labelled:
        return samples
    if labels_path is None:
        raise InvalidInput(
            f"{path} has no labels. Give --labels with a .npy array, or a text file with one on each line."
        )
    if labels_path.suffix.lower() == ".npy":
        labels = _load_array(labels_path).ravel().tolist()
    else:
        labels = [line.strip() for line in as_text(labels_path, read_bytes(labels_path)).splitlines() if line.strip()]
    if len(labels) != len(x):
        raise InvalidInput(f"{path} has {len(x)} rows, but {labels_path} has {len(labels)} labels. Give one for each.")
    return [sample | {"label": label} for sample, label in zip(samples, labels, strict=True)]
