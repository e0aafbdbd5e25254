"""Pushing and predicting what a path names, with progress and notes on the terminal."""

import time
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from liveforest.errors import NotFound, Unavailable
from liveforest.limits import MAX_BATCH, MAX_EXPLAINED

from ..bodies import BATCH_IMAGES
from ..client import Client
from ..exchange import Reply
from ..readers.sources import Item, Source, opened
from .terminal import progress_bar, report_skipped, say, tracked

STALL_S = 60


def _look(text: str) -> str:
    """The same for spellings that may be slips for each other. A single letter's case is taken as meant."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".") if len(text) > 1 else text


def _point_out_lookalikes(labels: Iterable[Any]) -> None:
    first: dict[str, str] = {}
    for label in sorted(set(map(str, labels))):
        if (other := first.setdefault(_look(label), label)) != label:
            say(f"Note: {other!r} and {label!r} are two classes. If that is a slip, correct it and push again.")


def _pointing_out_categories(samples: Iterable[Item]) -> Iterator[Item]:
    """Passes the samples on, and names the first two lookalikes of each column."""
    first, noted = dict[tuple[str, str], str](), set[str]()
    for sample in samples:
        row = sample.get("features")
        texts = [pair for pair in row.items() if isinstance(pair[1], str)] if isinstance(row, dict) else []
        for name, text in texts:
            if name not in noted and (other := first.setdefault((name, _look(text)), text)) != text:
                noted.add(name)
                say(f"Note: {other!r} and {text!r} are two categories of {name!r}.")
        yield sample


def push_source(client: Client, model: str, source: Source, metadata: dict[str, str], pinned: bool) -> int:
    def status() -> Reply:
        try:
            return client.status(model)
        except NotFound:
            return {}

    with opened(source, status, True, report_skipped) as found:
        _point_out_lookalikes(found.labels)
        samples = (sample for _, sample in tracked(found.samples, "Pushing", len(found.labels)))
        return client.push(model, _pointing_out_categories(samples), metadata=metadata, pinned=pinned)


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


def predict_source(
    client: Client, model: str, source: Source, labelled: bool = False, keep: bool = False, **options: Any
) -> Iterator[tuple[Item, Reply]]:
    """Each sample, and its prediction with its "row" or "path"."""
    status = client.status(model)
    size = MAX_EXPLAINED if options.get("reasons") else MAX_BATCH if status["input"] == "features" else BATCH_IMAGES
    with opened(source, lambda: status, labelled, report_skipped) as found:
        rest, first = tracked(found.samples, "Predicting", len(found.labels)), True
        while batch := list(islice(rest, size)):
            if first and isinstance(row := batch[0][1].get("features"), dict):
                _point_out_absent(source, [name for name in status["features"] or () if name not in row])
            samples, first = [sample for _, sample in batch], False
            asked = samples if keep or source.columns.id else [sample | {"id": None} for sample in samples]
            for (where, sample), prediction in zip(
                batch, client.predict_many(model, asked, keep=keep, **options), strict=True
            ):
                yield sample, where | prediction


def _point_out_absent(source: Source, names: list[str]) -> None:
    if names:
        say(f"{source.path} lacks {len(names)} of the model's features, such as {names[0]!r}. They count as missing.")
