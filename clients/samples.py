"""From whatever a caller gives to samples: lists, arrays, DataFrames and paths."""

import itertools
import logging
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from PIL import Image

from liveforest.data.table_samples import Columns
from liveforest.errors import InvalidInput

from .readers.sources import Source, opened

log = logging.getLogger(__name__)


def _is_image(given: Any) -> bool:
    return isinstance(given, str | os.PathLike | bytes | Image.Image) or getattr(given, "ndim", 0) > 1


def as_samples(
    given: Any, labels: Any = None, labelled: bool = False, status: Mapping[str, Any] | None = None
) -> Iterator[Mapping[str, Any]]:
    """See `Client` for what may be given. `labels` is one for each sample, or the name of a table's column."""
    if isinstance(given, str | os.PathLike):
        if labels is None or isinstance(labels, str):
            yield from _in_path(Path(given), labels, labelled, status or {})
            return
        given = list(_in_path(Path(given), None, False, status or {}))
    if hasattr(given, "columns") and hasattr(given, "to_dict"):
        column = labels if isinstance(labels, str) else "label"
        if labels is None or isinstance(labels, str):
            if labelled and column not in given.columns:
                raise InvalidInput(f"the DataFrame has no column {column!r}. Give its label column's name, or labels.")
            labels, given = given.get(column), given.drop(columns=column, errors="ignore")
        given = [{"features": row} for row in given.to_dict("records")]
    if labels is not None and hasattr(given, "__len__") and (isinstance(labels, str) or len(labels) != len(given)):
        raise InvalidInput(f"there are {len(given)} samples, and not as many labels. Give a list with one for each.")
    samples = (
        each if isinstance(each, Mapping) else {"image" if _is_image(each) else "features": each}
        for each in ([given] if isinstance(given, Mapping) else given)
    )
    yield from samples if labels is None else ({**s, "label": y} for s, y in zip(samples, labels, strict=True))


def _in_path(path: Path, column: str | None, labelled: bool, status: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    source = Source(path, Columns(column or "label"))
    with opened(
        source, lambda: dict(status), labelled, lambda file, why: log.warning("Skipped %s: %s", file, why)
    ) as found:
        yield from (sample if labelled else sample | {"id": None} for _, sample in found.samples)


def completed(
    samples: Iterable[Mapping[str, Any]], metadata: Mapping[str, Any] | None, pinned: bool = False
) -> Iterator[Mapping[str, Any]]:
    for sample in samples:
        common = {"metadata": {**metadata, **(sample.get("metadata") or {})}} if metadata else {}
        yield {**sample, **common, **({"pinned": True} if pinned else {})}


def with_random_ids(samples: Iterable[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    """So that sending a batch twice doubles nothing."""
    ids = (f"{token}-{n}" for token in [secrets.token_hex(8)] for n in itertools.count())
    return (sample if sample.get("id") is not None else {**sample, "id": next(ids)} for sample in samples)
