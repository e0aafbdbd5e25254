"""Pushing and predicting a file or a folder."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from liveforest.errors import InvalidInput, NotFound, Unavailable
from liveforest.images import SUFFIXES
from liveforest.limits import MAX_BATCH

from .cells import read_features, read_labels, row_ids
from .client import Client, Reply
from .encoding import BATCH_IMAGES
from .folders import find_images, find_labelled, read_image, read_samples
from .tables import Table, read_table
from .terminal import progress_bar, report_skipped, say, tracked

STALL_S = 60


def _holds_images(path: Path) -> bool:
    if not path.exists():
        raise InvalidInput(f"there is no file or folder {path}.")
    return path.is_dir() or path.suffix.lower() in SUFFIXES


def _as_the_model_takes(rows: list[dict[str, Any]], status: Reply) -> list[Any]:
    positional = status.get("n_features") and not status["features"]
    return [list(row.values()) for row in rows] if positional else rows


def _point_out_lookalikes(labels: Iterable[str]) -> None:
    first: dict[str, str] = {}
    for label in sorted(set(labels)):
        if len(label) > 1 and (other := first.setdefault(label.casefold().rstrip("."), label)) != label:
            say(f"Note: {other!r} and {label!r} are two classes. If that is a slip, correct it and push again.")


def _column(table: Table, name: str, flag: str) -> int:
    if (column := table.find(name)) is None:
        shown = ", ".join(table.names if len(table.names) <= 12 else [*table.names[:6], "...", *table.names[-5:]])
        raise InvalidInput(f"{table.path} has no column {name!r}. Give {flag} one of: {shown}")
    return column


def _table_samples(table: Table, label: str, group: str | None, status: Reply) -> list[dict[str, Any]]:
    column, group_column = _column(table, label, "--label"), None if group is None else _column(table, group, "--group")
    if column == group_column:
        raise InvalidInput("--group names the label column, which would hold out whole classes. Give another column.")
    rows = read_features(table, {column, group_column}, status.get("features") or ())
    labels = read_labels(table, column)
    _point_out_lookalikes(labels)
    parts = zip(row_ids(table, rows), _as_the_model_takes(rows, status), labels, strict=True)
    samples = [{"id": id, "features": features, "label": label} for id, features, label in parts]
    if group_column is None:
        return samples
    return [sample | {"group": row[group_column] or None} for sample, row in zip(samples, table.rows, strict=True)]


def push_path(client: Client, model: str, path: Path, label: str, group: str | None) -> int:
    if _holds_images(path):
        if not path.is_dir():
            raise InvalidInput(f"{path} is one image, without a label. Give a folder of class folders.")
        if group and group.lower() != "folder":
            raise InvalidInput(f"--group is {group!r}, but images have no columns. Give --group folder.")
        files = find_labelled(path, report_skipped, grouped=bool(group))
        if not (n_pushed := client.push(model, read_samples(tracked(files, "Pushing"), report_skipped))):
            raise InvalidInput(f"none of the images in {path} could be read.")
        return n_pushed
    table = read_table(path)
    try:
        status = client.status(model)
    except NotFound:
        status = {}
    return client.push(model, tracked(_table_samples(table, label, group, status), "Pushing"))


def wait_until_learnt(client: Client, model: str) -> Reply:
    """Until the lag is gone or, with other producers at work, as many have been learnt as were waiting."""
    status = first = client.status(model)
    moved_at, done = time.monotonic(), 0
    with progress_bar() as progress:
        task = progress.add_task("Learning", total=first["lag"])
        while status["lag"] and done < first["lag"]:
            if status["error"]:
                raise Unavailable(f"the samples are stored, but not being learnt: {status['error']}")
            time.sleep(0.2)
            lag, status = status["lag"], client.status(model)
            done = status["samples_learned"] - first["samples_learned"]
            progress.update(task, completed=max(done, first["lag"] - status["lag"]))
            if status["lag"] != lag:
                moved_at = time.monotonic()
            elif time.monotonic() - moved_at > STALL_S:
                say("Still waiting. A backbone may be downloading, or no extractor is running.")
                moved_at = float("inf")
    return status


def predict_path(client: Client, model: str, path: Path, label: str) -> Iterator[Reply]:
    if _holds_images(path):
        yield from _predict_images(client, model, path)
        return
    table, status = read_table(path), client.status(model)
    known = status["features"] or ()
    rows = read_features(table, {table.find(label)}, known)
    if absent := [name for name in known if name not in rows[0]]:
        say(f"{path} lacks {len(absent)} of the model's features, such as {absent[0]!r}. They count as missing.")
    samples = [{"features": features} for features in _as_the_model_takes(rows, status)]
    for start in tracked(range(0, len(samples), MAX_BATCH), "Predicting"):
        for row, prediction in enumerate(client.predict_many(model, samples[start : start + MAX_BATCH]), start + 1):
            yield {"row": row, **prediction}


def _predict_images(client: Client, model: str, path: Path) -> Iterator[Reply]:
    files, n_read = find_images(path, report_skipped), 0
    for start in tracked(range(0, len(files), BATCH_IMAGES), "Predicting"):
        images = {
            file: data for file in files[start : start + BATCH_IMAGES] if (data := read_image(file, report_skipped))
        }
        predictions = client.predict_many(model, [{"image": data} for data in images.values()])
        yield from ({"path": str(file), **prediction} for file, prediction in zip(images, predictions, strict=True))
        n_read += len(images)
    if not n_read:
        raise InvalidInput(f"no image in {path} could be read.")
