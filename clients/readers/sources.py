"""The samples in whatever a path names: an image, a folder, an archive, a data file, or standard input."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from liveforest.data.cells.spelling import from_system
from liveforest.data.images.files import SUFFIXES
from liveforest.data.samples.identity import content_id, digest_of
from liveforest.data.samples.labels import split_labels
from liveforest.data.samples.metadata import with_file
from liveforest.data.samples.targets import target_of
from liveforest.data.tables.order import is_sorted_by_label, shuffled
from liveforest.data.tables.samples import ReadOptions, with_lines
from liveforest.data.tables.table import Table
from liveforest.errors import InvalidInput

from . import folders
from .archives import archive_of, unpacked
from .data_files import read_data
from .folders import TEXT_SUFFIXES, LabelledFile, SkipReport
from .inspection import part_of, regions_of

SourceItem = dict[str, Any]
NameOf = Callable[[Path], Path]  # what to call a file, which may have been unpacked elsewhere


class Source(NamedTuple):
    path: Path
    columns: ReadOptions = ReadOptions()
    labels: Path | None = None  # beside an array
    format: str | None = None  # of standard input, as a suffix
    shuffle: bool | None = False  # a table's rows, or with None if they are sorted by label; images always are
    sheet: str | None = None  # of a workbook
    part: str = "train"  # of a folder in MVTec's layout
    with_lines: bool = False  # in the metadata of a table's rows


class Found(NamedTuple):
    labels: list[Any]  # one for each sample or file, before any is skipped
    samples: Iterator[tuple[dict[str, Any], SourceItem]]  # each with its "row" or "path"
    origin: dict[str, Any]  # for the first sample of a push
    table: Table | None = None
    outlines: Sequence[SourceItem] = ()  # labelled samples as they are compared with a model: whole, or as digests
    file: str | None = None  # the name of the one file that they are all in


@contextmanager
def opened(
    source: Source, status: Callable[[], Mapping[str, Any]], labelled: bool, skip: SkipReport
) -> Iterator[Found]:
    """`status` gives the model's, or an empty one. Each sample has an id that is the same the next time."""
    path = source.path
    if str(path) == "-":
        with (
            _standard_input(source.format or "csv") as file,
            opened(source._replace(path=file, with_lines=False), status, labelled, skip) as found,
        ):
            yield found._replace(file=None)
    elif archive := archive_of(path):
        with unpacked(path, archive, skip) as (root, name_of):
            yield _files(source._replace(path=root), status(), labelled, skip, name_of)
    elif not path.exists():
        raise InvalidInput(f"there is no file or folder {path}.")
    elif path.is_dir() or path.suffix.lower() in SUFFIXES:
        yield _files(source, status(), labelled, skip, lambda file: file)
    else:
        batch = read_data(path, source.columns, status(), labelled, source.labels, source.sheet)
        for line, reason in batch.skipped:
            skip(Path(batch.table.where(line)) if batch.table else path, reason)
        samples = with_lines(batch) if source.with_lines else batch.samples
        rows = [({"row": row + 1}, sample) for row, sample in zip(batch.rows, samples, strict=True)]
        told = batch.origin | {"task": source.columns.task}
        if is_sorted_by_label(batch.samples, told, status()) if source.shuffle is None else source.shuffle:
            rows = shuffled(rows)
        labels, outlines = [sample.get("label") for sample in batch.samples], [sample for _, sample in rows]
        yield Found(labels, iter(rows), batch.origin, batch.table, outlines, from_system(path.name))


@contextmanager
def _standard_input(suffix: str) -> Iterator[Path]:
    if not suffix.replace(".", "").isalnum():
        raise InvalidInput(f"--format is {suffix!r}. Give a file's ending, such as csv, jsonl, parquet, npy or zip.")
    with tempfile.TemporaryDirectory(prefix="liveforest-") as scratch:
        path = Path(scratch, f"input.{suffix.strip('.')}")
        with path.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        try:
            yield path
        except InvalidInput as error:
            raise type(error)(str(error).replace(str(path), "standard input")) from None


def _files(source: Source, status: Mapping[str, Any], labelled: bool, skip: SkipReport, name_of: NameOf) -> Found:
    columns, target = source.columns, target_of(source.columns.task, status.get("task"))
    root = part_of(source.path, source.part if labelled else "test") if target.is_located else source.path
    for flag, given, allowed in (("--group", columns.group, "folder"), ("--id", columns.id, "name")):
        if given and given.lower() != allowed:
            raise InvalidInput(f"{flag} is {given!r}, but files in folders have no columns. Give {flag} {allowed}.")
    if columns.metadata:
        raise InvalidInput(
            f"--metadata is {columns.metadata[0]!r}, but files in folders have no columns. Give KEY=VALUE."
        )
    if columns.types:
        raise InvalidInput("--column is for a table, but files in folders have no columns. Leave it out.")
    if labelled and not root.is_dir():
        raise InvalidInput(f"{root} is one image, without a label. Give a folder of class folders.")

    def report(file: Path, reason: str) -> None:
        skip(name_of(file), reason)

    is_text = folders.holds_texts(root)
    suffixes, read = (TEXT_SUFFIXES, folders.read_text) if is_text else (SUFFIXES, folders.read_image)
    if labelled:
        files = folders.find_labelled(root, report, bool(columns.group), suffixes)
    else:
        files = [LabelledFile(path, "") for path in folders.find_images(root, report, suffixes)]
    first: dict[str, Path] = {}
    for file in files if columns.id else ():
        if (twin := first.setdefault(file.path.name, file.path)) != file.path:
            raise InvalidInput(f"{file.path} and {twin} have the same name, so it is no id. Leave out --id.")

    if labelled:
        files = folders.with_digests(files, is_text)
        files = files if columns.id else folders.without_copies(files, report, name_of, target.is_several)

    def outline(file: LabelledFile, digest: str) -> SourceItem:
        label = file.label and (split_labels([file.label])[0] if target.is_several else file.label)
        return {"id": from_system(file.path.name) if columns.id else content_id(digest), "label": label}

    def samples() -> Iterator[tuple[dict[str, Any], SourceItem]]:
        n_read = 0
        for file in files:
            if data := read(path := file.path, report):
                n_read += 1
                given = outline(file, digest_of(data)) | {"group": file.group, "metadata": with_file(None, path.name)}
                given["regions"] = regions_of(path) if labelled and target.is_located else None
                content = {"text": data.decode()} if is_text else {"image": data}
                yield {"path": str(name_of(path))}, content | {key: text for key, text in given.items() if text}
        if not n_read:
            raise InvalidInput(f"none of the files in {root} could be read.")

    outlines = [outline(file, file.digest) | {"digest": file.digest} for file in files if file.digest]
    return Found([file.label for file in files], samples(), {}, outlines=outlines)
