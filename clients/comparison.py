"""Pushing a file so that each of its rows is one sample, whatever the model has had of it before."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple, cast

from liveforest.data.samples.identity import digest_of
from liveforest.data.tables.samples import is_first
from liveforest.errors import InvalidInput
from liveforest.limits import MAX_COMPARED

from .bodies import encode_sample, image_file
from .readers.sources import Found


class Tally(NamedTuple):
    """What a push of a file did."""

    n_pushed: int
    n_changed: int
    n_known: int
    n_deleted: int

    def __str__(self) -> str:
        counts = f"{self.n_pushed - self.n_changed - self.n_known} new, {self.n_changed} changed, {self.n_known} known"
        return f"{counts}, {self.n_deleted} deleted" if self.n_deleted else counts


def needs_comparing(found: Found, status: Mapping[str, Any], replace: bool) -> bool:
    """Of a longer file, the model itself still knows the rows that it has. It cannot tell which were edited."""
    if replace and not (found.file and len(found.outlines) <= MAX_COMPARED):
        raise InvalidInput(f"only a named file of up to {MAX_COMPARED:,} rows can replace its old self.")
    return not is_first(status) and 0 < len(found.outlines) <= MAX_COMPARED


@contextmanager
def as_lines(found: Found) -> Iterator[BinaryIO]:
    with tempfile.TemporaryFile() as lines:
        for sample in found.outlines:
            outline: dict[str, Any] = {
                key: sample[key] for key in ("id", "label", "digest", "features", "text", "image") if key in sample
            }
            if outline.keys() == {"id", "label", "image"}:
                outline["digest"] = digest_of(image_file(outline.pop("image")))
            lines.write(encode_sample(outline) + b"\n")
        yield cast(BinaryIO, lines)
