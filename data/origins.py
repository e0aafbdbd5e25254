"""What a reader tells a model about the table that samples come from, and the ids of that table's rows."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from liveforest.limits import MAX_FEATURES
from liveforest.options import Options
from liveforest.spec import ColumnType, Name, TaskName

Hash = Annotated[str, Field(max_length=32)]


class Marks(Options):
    """What a user may state of a column, for its cells that have two meanings."""

    decimal: Literal[".", ","] | None = None
    first: Literal["day", "month"] | None = None


class Format(Marks):
    unit: Name | None = None
    takes: Literal["codes", "dates", "anything", "text"] | None = None


class PushedFile(Options):
    """Enough to know a file again, wherever it then lies."""

    place: Hash  # of its name and folder
    rows: int = Field(ge=1)
    features: Hash  # of its name and all rows' features
    labels: Hash
    salt: Hash  # of its rows' ids


class Origin(Options):
    """A reader has seen the whole table, and the service sees only a batch. So the first sample brings this along."""

    columns: dict[Name, ColumnType] = Field({}, max_length=2 * MAX_FEATURES)
    formats: dict[Name, Format] = Field({}, max_length=MAX_FEATURES + 1)  # with the label column's
    label_column: Name | None = None
    task: TaskName | None = None
    warnings: list[Annotated[str, Field(max_length=2000)]] = Field([], max_length=100)
    file: PushedFile | None = None


def _hash(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=6).hexdigest()


def _chain(name: str, features: Sequence[Any]) -> list[str]:
    running, hashes = hashlib.blake2b(os.fsencode(name), digest_size=12), []
    for row in features:
        running.update(json.dumps(row, sort_keys=True).encode())
        hashes.append(running.hexdigest())
    return hashes


def row_ids(
    path: Path, features: Sequence[Any], labels: Sequence[Any], status: Mapping[str, Any], has_folder: bool
) -> tuple[list[str], dict[str, Any] | None]:
    """The ids, and the `PushedFile` for the model to keep.

    Each id is a hash of the file's name and the features of all rows up to it. So pushing a table again, even with
    new rows at its end, doubles nothing and corrects edited labels. A salt keeps apart two files of one name: it comes
    from the folder, unless the file begins with all of one that the model knows, and so is that one, moved or grown.
    """
    chain = _chain(path.name, features)
    if status.get("files", []) is None:  # It has learnt rows under ids without a salt.
        return chain, None

    def hash_labels(n: int) -> str:
        return _hash(json.dumps(labels[:n], default=str).encode())

    def is_continued(file: Mapping[str, Any]) -> bool:
        """Without a folder to tell by, other labels are taken for corrections."""
        alike = file["rows"] <= len(chain) and chain[file["rows"] - 1] == file["features"]
        return alike and (not has_folder or hash_labels(file["rows"]) == file["labels"])

    place, known = _hash(os.fsencode(path.resolve() if has_folder else path.name)), status.get("files", [])[::-1]
    here = [file for file in known if file["place"] == place]
    if same := (here if has_folder else []) or list(filter(is_continued, known)):
        salt = same[0]["salt"]
    else:
        salt = _hash(chain[-1].encode()) if here else place
    file = {"place": place, "rows": len(chain), "features": chain[-1], "labels": hash_labels(len(chain)), "salt": salt}
    return [hashlib.blake2b(f"{salt}{each}".encode(), digest_size=12).hexdigest() for each in chain], file
