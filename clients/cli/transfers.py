"""Pushing and predicting what a path names, with progress and notes on the terminal."""

import time
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from typing import Any, get_args

from liveforest.data.samples.identity import NOTHING_KNOWN, reconciled
from liveforest.data.samples.labels import parse_label
from liveforest.data.samples.targets import target_of
from liveforest.data.tables.samples import check_task, is_first, with_origin
from liveforest.errors import InvalidInput, NotFound, Unavailable
from liveforest.limits import MAX_BATCH, MAX_EXPLAINED
from liveforest.records import under_new_names
from liveforest.spec import ColumnType

from ..bodies import BATCH_IMAGES
from ..client import Client
from ..comparison import Tally
from ..exchange import Reply
from ..readers.sources import Found, Source, SourceItem, opened
from .terminal import progress_bar, report_skipped, say, saying_warnings, tracked

STALL_S = 60
N_NAMED = 12
HEADINGS = {"number": "Numbers", "category": "Categories", "date": "Dates", "text": "Text", "ignored": "Ignored"}


def _summarise(found: Found, status: Reply) -> None:
    """On a first push: the columns by their types, and the classes."""
    types = {**status.get("columns", {}), **found.origin.get("columns", {})}
    for type in get_args(ColumnType):
        if names := [name for name in types if types[name] == type]:
            say(f"{HEADINGS[type]}: {_some(names)}")
    if target_of(found.origin.get("task"), status.get("task")).is_quantity:
        say(f"The label is a number{f', from {min(found.labels):g} to {max(found.labels):g}' if found.table else ''}.")
        return
    counts = Counter(str(label) for each in found.labels for label in (each if isinstance(each, list) else [each]))
    say(f"Classes: {_some([f'{label} ({count})' for label, count in counts.most_common()])}")


def learnt(status: Reply) -> str:
    kinds = {"regression": "", "multilabel": f" with {len(status['classes'])} labels"}
    return f"{status['samples_learned']} samples" + kinds.get(status["task"], f" of {len(status['classes'])} classes")


def _some(texts: list[str]) -> str:
    return ", ".join(texts[:N_NAMED]) + (f", and {len(texts) - N_NAMED} more" if len(texts) > N_NAMED else "")


def _note_sheet(source: Source, found: Found) -> None:
    if found.table and source.sheet is None and (others := found.table.sheets[1:]):
        say(f"Reading the sheet {found.table.sheets[0]!r}. For another, give --sheet one of: {', '.join(others)}")


def _status_if_any(client: Client, model: str) -> Reply:
    try:
        return client.status(model)
    except NotFound:
        return {}


def push_source(
    client: Client, model: str, source: Source, metadata: dict[str, str], pinned: bool, replace: bool
) -> Tally:
    status = cache(partial(_status_if_any, client, model))
    if target_of(task := source.columns.task).is_located and source.path.exists() and status().get("task") != task:
        client.create(model, task=task)
        status.cache_clear()
    with opened(source._replace(with_lines=True), status, True, report_skipped) as found:
        _note_sheet(source, found)
        is_table = bool(found.origin)
        check_task(source.path, found.labels, source.columns, status(), found.origin)
        if is_table and is_first(status()):
            _summarise(found, status())
        for warning in found.origin.get("warnings", ()):
            say(f"Warning: {warning}")
        found = found._replace(samples=tracked(found.samples, "Pushing", len(found.labels)))
        with saying_warnings():
            return client._push_file(model, found, status(), metadata, pinned, replace, False)


def push_unlabelled(client: Client, model: str, source: Source, metadata: dict[str, str], wait: bool) -> int:
    status, source = cache(partial(_status_if_any, client, model)), source._replace(shuffle=False, with_lines=True)
    with opened(source, status, False, report_skipped) as found:
        _note_sheet(source, found)
        rows = tracked(found.samples, "Pushing", len(found.labels))
        samples = with_origin((reconciled(each, NOTHING_KNOWN, found.file) for _, each in rows), found.origin)
        n_before, n_pushed = status().get("dead_letters", 0), client._push_unlabelled(model, samples, metadata, wait)
    if wait and (n_dead := (now := client.status(model))["dead_letters"] - n_before):
        raise InvalidInput(f"{n_dead} of {n_pushed} samples became dead letters: {now['last_dead_letter']}")
    return n_pushed


def wait_until_learnt(client: Client, model: str, stall_s: float = STALL_S) -> Reply:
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
            elif time.monotonic() - moved_at > stall_s:
                say("Still waiting. Unless the service's log says that it compiles or downloads, no extractor runs.")
                moved_at = float("inf")
    return status


def predict_source(
    client: Client, model: str, source: Source, labelled: bool = False, keep: bool = False, **options: Any
) -> Iterator[tuple[SourceItem, Reply]]:
    """Each sample, and its prediction with its "row" or "path". A table's sample gains its row's "cells"."""
    status = client.status(model)
    has_images = "image" in (status["input"], *status["parts"])
    keep = keep or (not labelled and "max_error" in (status["abstain"] or ()))  # or nothing could be audited
    size = MAX_EXPLAINED if options.get("reasons") else BATCH_IMAGES if has_images else MAX_BATCH
    with opened(source, lambda: status, labelled, report_skipped) as found:
        _note_sheet(source, found)
        rest, first = tracked(found.samples, "Predicting", len(found.labels)), True
        while batch := list(islice(rest, size)):
            if first and isinstance(row := batch[0][1].get("features"), dict):
                _point_out_absent(source, [name for name in status["features"] or () if name not in row])
            samples, first = [sample for _, sample in batch], False
            asked = samples if keep or source.columns.id else [sample | {"id": None} for sample in samples]
            predictions = client.predict_many(model, asked, keep=keep, **options)
            for (where, sample), prediction in zip(batch, predictions, strict=True):
                if found.table:
                    sample = sample | {"cells": zip(found.table.names, found.table.rows[where["row"] - 1], strict=True)}
                if labelled:
                    label = target_of(status["task"]).read(parse_label(sample["label"]), status["classes"])
                    sample = sample | {"label": under_new_names(label, status["renamed"])}
                yield sample, where | prediction


def _point_out_absent(source: Source, names: list[str]) -> None:
    if names:
        say(f"{source.path} lacks {len(names)} of the model's features, such as {names[0]!r}. They count as missing.")
