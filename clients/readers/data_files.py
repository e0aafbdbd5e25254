"""Reading samples from a file that holds a table, whole samples, or a numpy array."""

from __future__ import annotations

import hashlib
import io
import json
import os
from pathlib import Path
from typing import Any

from liveforest.data.cells.reading import Column
from liveforest.data.samples.identity import content_id, digest_of, numbered
from liveforest.data.samples.inputs import make_input
from liveforest.data.samples.metadata import with_file
from liveforest.data.samples.targets import target_of
from liveforest.data.schemas.proposals import propose_all
from liveforest.data.tables.fasttext import is_fasttext, lines_table, read_fasttext
from liveforest.data.tables.files import Records, parse_file, suffix_of, unzipped
from liveforest.data.tables.labels import read_label_sets
from liveforest.data.tables.samples import FileSamples, ReadOptions, StatusFields, is_typed, origin_of, table_samples
from liveforest.data.tables.table import Table, as_cell, as_text
from liveforest.errors import InvalidInput
from liveforest.files import file_errors
from liveforest.optional import np

from ..values import plain

SampleList = list[dict[str, Any]]


def read_bytes(path: Path) -> bytes:
    with file_errors(path):
        return unzipped(path, path.read_bytes())


def read_table(path: Path, sheet: str | None = None) -> Table:
    found = parse_file(path, read_bytes(path), sheet)
    return found if isinstance(found, Table) else found.as_table()


def read_data(
    path: Path, columns: ReadOptions, status: StatusFields, labelled: bool, labels: Path | None, sheet: str | None
) -> FileSamples:
    if suffix_of(path) == ".npy":
        return _with_ids(*_array_samples(path, labelled, labels))
    if labels:
        raise InvalidInput(f"--labels is for a .npy array, but {path} has its own. Name their column with --label.")
    data = read_bytes(path)
    if suffix_of(path) == ".txt" and status.get("input") == "text" and not labelled:
        text = as_text(path, data)
        return table_samples((read_fasttext if is_fasttext(text) else lines_table)(path, text), columns, status, False)
    found = parse_file(path, data, sheet)
    if isinstance(found, Table) or not found.are_samples:
        named = [columns.label, *filter(None, [status.get("label_column")])]
        return table_samples(
            found if isinstance(found, Table) else found.as_table(labels=named), columns, status, labelled
        )
    samples, contents = _whole_samples(found, columns, labelled)
    if target_of(columns.task, status.get("task")).is_several and labelled:
        cells = [each["label"] for each in samples]
        sets, _ = read_label_sets(cells, status.get("classes", ()))
        samples = [sample | {"label": label} for sample, label in zip(samples, sets, strict=True)]
    batch = _with_ids(samples, contents)
    return batch._replace(origin=batch.origin | _types_in(path, batch.samples if labelled else [], columns, status))


def _with_ids(samples: SampleList, contents: list[str]) -> FileSamples:
    ids = numbered(content_id(digest_of(content.encode())) for content in contents)
    samples = [{"id": id} | sample for id, sample in zip(ids, samples, strict=True)]
    return FileSamples(samples, range(len(samples)), {"columns": {}})


def _types_in(path: Path, samples: SampleList, columns: ReadOptions, status: StatusFields) -> dict[str, Any]:
    """Whole samples are sent as they are, but all of them have a say in the types."""
    named = [sample for sample in samples if isinstance(sample.get("features"), dict)]
    rows = [sample | {"features": {k: as_cell(v) for k, v in sample["features"].items()}} for sample in named]
    names = dict.fromkeys(name for row in rows for name in row["features"])
    cells = {name: [row["features"].get(name) for row in rows] for name in names}
    stated = dict(columns.types) | status.get("columns", {})
    said = Column("number", decimal=columns.decimal, first=columns.first)
    types = {name: column.filled_from(said) for name, column in propose_all(cells, stated).items()}
    return origin_of(path, rows, types, status, stated, columns.task) if is_typed(status) else {}


def _whole_samples(found: Records, columns: ReadOptions, labelled: bool) -> tuple[SampleList, list[str]]:
    """Records that have the fields of the API's samples. An image is bytes, or a path from the file's folder."""
    path, samples = found.path, []
    roles = {"label": columns.label, "id": columns.id or "id", "group": columns.group or "group"}
    for line, record in found.records.items():
        where = f"{path}, {found.counted} {line}"
        sample = {
            key: record.get(roles.get(key, key)) for key in (*roles, "features", "image", "text", "weight", "pinned")
        }
        sample["metadata"] = record.get("metadata") or {name: record.get(name) for name in columns.metadata}
        if isinstance(image := sample["image"], dict):  # as Hugging Face's data sets hold one
            image = image.get("bytes") or image.get("path")
        sample["image"] = path.parent / image if isinstance(image, str) else image
        if isinstance(image, str) and not os.path.isfile(path.parent / image):
            raise InvalidInput(f"{where}: there is no file {image[:200]!r}. Give its path from this file's folder.")
        if isinstance(image, str):
            sample["metadata"] = with_file(sample["metadata"], Path(image).name)
        if sample["features"] is None and sample["image"] is None:
            try:
                make_input(None, sample)
            except InvalidInput as error:
                raise type(error)(f"{where}: {error}") from None
        if labelled and sample["label"] is None:
            raise InvalidInput(f"{where}: there is no {columns.label!r}. Fill it in, or give --label.")
        samples.append({key: value for key, value in sample.items() if value is not None})
    parts = (
        [each.get("features"), _image_key(each.get("image")), *filter(None, [each.get("text")])] for each in samples
    )
    return samples, [json.dumps(each, default=plain, sort_keys=True) for each in parts]


def _image_key(image: Any) -> str:
    """Of its content, since two folders' lists may well name the same files."""
    data = read_bytes(image) if isinstance(image, Path) else image
    return hashlib.blake2b(data).hexdigest() if isinstance(data, bytes) else ""


def _load_array(path: Path) -> np.ndarray:
    try:
        return np.lib.format.read_array(io.BytesIO(read_bytes(path)), allow_pickle=False)
    except (ValueError, MemoryError) as error:
        raise InvalidInput(f"{path} is not a whole .npy array of numbers or text: {error}") from None


def _array_samples(path: Path, labelled: bool, labels_path: Path | None) -> tuple[SampleList, list[str]]:
    x = _load_array(path)
    if not (x.size and x.dtype.kind in "biuf" and (x.ndim in (1, 2) or x.dtype == np.uint8)):
        raise InvalidInput(f"{path} holds {x.dtype} of shape {x.shape}. Give rows of numbers, or uint8 images.")
    x = np.atleast_2d(x)
    contents = [hashlib.blake2b(row.tobytes()).hexdigest() for row in x]
    samples = [{"features" if x.ndim == 2 else "image": row} for row in x]
    if not labelled:
        return samples, contents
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
    return [sample | {"label": label} for sample, label in zip(samples, labels, strict=True)], contents
