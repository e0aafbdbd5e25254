"""From whatever a caller gives to samples: lists, arrays, DataFrames and paths."""

import datetime
import itertools
import logging
import os
import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from liveforest.data.images.files import SUFFIXES
from liveforest.data.samples.identity import NOTHING_KNOWN, reconciled
from liveforest.data.samples.metadata import with_file
from liveforest.data.tables.samples import ReadOptions, check_task, with_origin
from liveforest.errors import InvalidInput
from liveforest.optional import class_if_loaded

from .frames import frame_samples
from .readers.sources import Found, Source, opened

log = logging.getLogger(__name__)


def one_sample(features: Any, image: Any, text: str | None) -> dict[str, Any]:
    """A string in place of the features is the text."""
    if isinstance(features, str) and text is None:
        features, text = None, features
    return {"features": features, "image": image} | ({} if text is None else {"text": text})


def _field_of(given: Any, status: Mapping[str, Any]) -> str:
    """A string is an image's path if it names a file or looks as if it should, and else a text."""
    if isinstance(given, str):
        is_path = os.path.splitext(given)[1].lower() in SUFFIXES or os.path.isfile(given)
        return "image" if status.get("input") == "image" or (is_path and status.get("input") != "text") else "text"
    is_file = isinstance(given, (os.PathLike, bytes, class_if_loaded("PIL.Image", "Image")))
    return "image" if is_file or getattr(given, "ndim", 0) > 1 else "features"


def as_samples(
    given: Any, labels: Any = None, labelled: bool = False, status: Mapping[str, Any] | None = None
) -> Iterator[Mapping[str, Any]]:
    """See `Client` for what may be given. `labels` is one for each sample, or the name of a table's column."""
    if isinstance(given, str | os.PathLike):
        if is_labelled_file(given, labels):
            yield from _in_path(Path(given), labels, labelled, status or {})
            return
        given = list(_in_path(Path(given), None, False, status or {}))
    if is_frame(given):
        yield from frame_samples(given, labels, labelled, status or {})
        return
    if labels is not None and hasattr(given, "__len__") and (isinstance(labels, str) or len(labels) != len(given)):
        raise InvalidInput(f"there are {len(given)} samples, and not as many labels. Give a list with one for each.")
    samples = (
        each if isinstance(each, Mapping) else {_field_of(each, status or {}): each}
        for each in ([given] if isinstance(given, Mapping) else given)
    )
    for sample in samples if labels is None else ({**s, "label": y} for s, y in zip(samples, labels, strict=True)):
        yield _declaring_dates(sample) if labelled else sample


def is_frame(given: Any) -> bool:
    return hasattr(given, "columns") and hasattr(given, "to_dict")


def needs_status(given: Any) -> bool:
    """A table's columns are matched to the model's, and read by its types. A string may be a text or a path."""
    has_strings = isinstance(given, Collection) and isinstance(next(iter(given), None), str)
    return not isinstance(given, Mapping) and (isinstance(given, os.PathLike) or has_strings or is_frame(given))


def _declaring_dates(sample: Mapping[str, Any]) -> Mapping[str, Any]:
    """Python's dates are sent as seconds, which every model reads. A new column must be told what they are."""
    if not isinstance(features := sample.get("features"), dict) or "origin" in sample:
        return sample
    kinds = datetime.date, class_if_loaded("numpy", "datetime64")
    if not any(issubclass(kind, kinds) for kind in set(map(type, features.values()))):
        return sample
    dates = {str(name): "date" for name, cell in features.items() if isinstance(cell, kinds)}
    return {**sample, "origin": {"columns": dates}}


def is_labelled_file(given: Any, labels: Any) -> bool:
    return isinstance(given, str | os.PathLike) and (labels is None or isinstance(labels, str))


@contextmanager
def opened_path(path: Path, column: str | None, labelled: bool, status: Mapping[str, Any]) -> Iterator[Found]:
    source = Source(path, ReadOptions(column or "label"), shuffle=None if labelled else False)
    with opened(
        source, lambda: dict(status), labelled, lambda file, why: log.warning("Skipped %s: %s", file, why)
    ) as found:
        if labelled:
            check_task(path, found.labels, source.columns, status, found.origin)
        yield found


def samples_to_push(found: Found, comparison: Mapping[str, Any], file: Any) -> Iterator[Mapping[str, Any]]:
    return with_origin((reconciled(sample, comparison, file) for _, sample in found.samples), found.origin)


def _in_path(path: Path, column: str | None, labelled: bool, status: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    with opened_path(path, column, labelled, status) as found:
        if labelled:
            yield from samples_to_push(found, NOTHING_KNOWN, found.file)
        else:
            yield from (sample | {"id": None} for _, sample in found.samples)


def completed(
    samples: Iterable[Mapping[str, Any]], metadata: Mapping[str, Any] | None, pinned: bool = False
) -> Iterator[Mapping[str, Any]]:
    for sample in samples:
        if isinstance(image := sample.get("image"), str | os.PathLike):
            sample = {**sample, "metadata": with_file(sample.get("metadata"), Path(image).name)}
        if metadata and "file" in metadata and sample.get("image") is not None:  # The caller's own, over the name.
            sample = {**sample, "metadata": {**(sample.get("metadata") or {}), "file": metadata["file"]}}
        common = {"metadata": {**metadata, **(sample.get("metadata") or {})}} if metadata else {}
        yield {**sample, **common, **({"pinned": True} if pinned else {})}


def with_random_ids(samples: Iterable[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    """So that sending a batch twice doubles nothing."""
    ids = (f"{token}-{n}" for token in [secrets.token_hex(8)] for n in itertools.count())
    return (sample if sample.get("id") is not None else {**sample, "id": next(ids)} for sample in samples)
