"""What a client can ask of the service. Each call is written once, for `Client` and `AsyncClient`."""

import json
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from liveforest.data.samples.identity import NOTHING_KNOWN
from liveforest.data.samples.metadata import as_text
from liveforest.data.samples.names import parse_text
from liveforest.errors import InvalidInput, LiveForestError, NotFound, Unavailable
from liveforest.files import file_errors, replacing
from liveforest.limits import MAX_BATCH, MAX_EXPLAINED
from liveforest.spec import check_name

from .bodies import bodies, encode_sample
from .comparison import Tally, as_lines, needs_comparing
from .display import ShownQuality, ShownStatus, predictions_frame
from .exchange import Reply, Request, Steps, call, exchange
from .readers.sources import Found
from .samples import (
    as_samples,
    completed,
    is_labelled_file,
    needs_status,
    one_sample,
    opened_path,
    samples_to_push,
    with_random_ids,
)
from .values import as_json

log = logging.getLogger(__name__)
Metadata = Mapping[str, Any] | None
DELETED_AT_ONCE = 50_000
UNLABELLED_FIELDS = {"features", "image", "text", "id", "group", "metadata", "origin"}


def _text(value: Any) -> str:
    return as_text(json.loads(as_json(value)))


def _under(folder: str, name: Any) -> str:
    """Dots are escaped too, or ".." would lead to the model itself."""
    text = parse_text("the id or label", _text(name))
    return f"/{folder}/{quote(text, safe='').replace('.', '%2E')}"


def _filter(label: Any, metadata: Metadata) -> dict[str, Any]:
    wanted = {f"metadata.{key}": _text(value) for key, value in (metadata or {}).items()}
    return {"label": None if label is None else _text(label), **wanted}


class Calls:
    _is_async = False
    _url: str
    _retries: int

    # Learning and predicting

    @call
    def create(self, model: str, **settings: Any) -> Steps[Reply]:
        """Create a model with `input`, `task`, `backbone`, `crop` and `forest`, or change its other settings."""
        return self._ask("PUT", model, content=as_json(settings))

    @call
    def push(
        self,
        model: str,
        samples: Any,
        labels: Any = None,
        *,
        metadata: Metadata = None,
        pinned: bool = False,
        replace: bool = False,
        wait: bool = False,
    ) -> Steps[int]:
        """Send samples in batches, slowing down while the queue is full, and return how many.

        `labels` is one for each sample, or the name of a table's label column. `metadata` and `pinned` go to all.
        With `wait`, return only once they are learnt. If one is refused, the batches before its own have
        been stored: give samples ids, and the whole push can safely be repeated. A file's rows are known by their
        content, and with `replace` those that are no longer in it are deleted.
        """
        status = yield from self._status_for(model, samples)
        if is_labelled_file(samples, labels):
            with opened_path(Path(samples), labels, True, status) as found:
                return (yield from self._send_file(model, found, status, metadata, pinned, replace, wait)).n_pushed
        if replace:
            raise InvalidInput("replace is for a file. Give its path, or leave replace out.")
        return (yield from self._send_samples(model, as_samples(samples, labels, True, status), metadata, pinned, wait))

    def _send_file(
        self, model: str, found: Found, status: Reply, metadata: Metadata, pinned: bool, replace: bool, wait: bool
    ) -> Steps[Tally]:
        comparison, file = NOTHING_KNOWN, found.file and (metadata or {}).get("file", found.file)
        if needs_comparing(found, status, replace):
            with as_lines(found) as lines:
                comparison = yield from self._ask("POST", model, "/compare", lines, True, file=file, replace=replace)
        n = yield from self._send_samples(model, samples_to_push(found, comparison, file), metadata, pinned, wait)
        n_deleted = 0
        for start in range(0, len(comparison["absent"]), DELETED_AT_ONCE):
            ids = as_json({"ids": comparison["absent"][start : start + DELETED_AT_ONCE]})
            n_deleted += (yield from self._ask("POST", model, "/delete-samples", ids, True))["deleted"]
        return Tally(n, comparison["changed"], comparison["known"], n_deleted)

    _push_file = call(_send_file)  # for the command, which opens the file itself

    def _send_samples(
        self, model: str, given: Iterable[Mapping[str, Any]], metadata: Metadata, pinned: bool, wait: bool
    ) -> Steps[int]:
        return self._send_all(model, "/samples", with_random_ids(completed(given, metadata, pinned)), wait)

    def _send_all(self, model: str, action: str, samples: Iterable[Mapping[str, Any]], wait: bool) -> Steps[int]:
        n_stored = 0
        for body, last in bodies(samples):
            try:
                reply = yield from self._ask("POST", model, action, body, repeatable=True, wait=wait and last)
            except LiveForestError as error:
                if n_stored:
                    raise type(error)(f"after {n_stored} samples were stored: {error}") from None
                raise
            n_stored += reply["accepted"]
            for warning in reply.get("warnings", ()):
                log.warning(warning)
            if wait and last and not reply["learned"]:
                raise Unavailable(f"all {n_stored} samples are stored, but not yet learnt. See the model's status.")
        return n_stored

    @call
    def predict(
        self,
        model: str,
        features: Any = None,
        *,
        image: Any = None,
        text: str | None = None,
        id: str | None = None,
        metadata: Metadata = None,
        top_k: int | None = None,
        reasons: bool | None = None,
        novelty: bool | None = None,
        map: bool | None = None,
        keep: bool | None = None,
        coverage: float | None = None,
    ) -> Steps[Reply]:
        """The `label`, `value` or `labels` of one sample, by the task. With an `id`, it waits for a label."""
        (sample,) = completed([one_sample(features, image, text) | {"id": id}], metadata)
        options = {"top_k": top_k, "reasons": reasons, "novelty": novelty, "keep": keep, "coverage": coverage}
        options["map"] = map
        return self._ask("POST", model, "/predict", encode_sample(sample), True, **options)

    @call
    def predict_many(
        self,
        model: str,
        samples: Any,
        *,
        metadata: Metadata = None,
        top_k: int | None = None,
        reasons: bool | None = None,
        novelty: bool | None = None,
        map: bool | None = None,
        keep: bool | None = None,
        coverage: float | None = None,
        as_frame: bool = False,
    ) -> Steps[Any]:
        """A list with a prediction for each sample. Their labels, if they have any, are ignored.

        With `as_frame` it is a DataFrame, which has the index of one that was given. An interval is then in the columns
        `low` and `high`, and a class's probability in `p(CLASS)`.
        """
        predictions: list[Reply] = []
        options = {"top_k": top_k, "reasons": reasons, "novelty": novelty, "keep": keep, "coverage": coverage}
        options["map"] = map
        given = as_samples(samples, status=(yield from self._status_for(model, samples)))
        for body, _ in bodies(completed(given, metadata), MAX_EXPLAINED if reasons else MAX_BATCH):
            predictions += (yield from self._ask("POST", model, "/predict", body, True, **options))["predictions"]
        if not as_frame:
            return predictions
        return predictions_frame(predictions, samples.index if hasattr(samples, "iloc") else None)

    @call
    def status(self, model: str | None = None) -> Steps[Reply]:
        """A model's status, or `{"models": [...]}` with that of each."""
        return ShownStatus((yield from self._ask("GET", model)))

    # Labels, samples and classes

    @call
    def label(self, model: str, id: Any, label: Any, *, regions: Any = None, wait: bool = True) -> Steps[Reply]:
        """Label an earlier prediction, or correct a sample. With `wait`, return once it is learnt.

        `regions` are boxes around a defect, each with left, top, right and bottom as shares of the image.
        """
        item = {"id": id, "label": label} | ({} if regions is None else {"regions": regions})
        return self._ask("POST", model, "/labels", as_json(item), True, wait=wait)

    @call
    def label_many(self, model: str, labels: Mapping[Any, Any], *, wait: bool = True) -> Steps[int]:
        """As `label`, for each id and its label. Returns how many."""
        items = [{"id": id, "label": label} for id, label in labels.items()]
        for start in range(0, len(items), MAX_BATCH):
            body, last = as_json({"labels": items[start : start + MAX_BATCH]}), start + MAX_BATCH >= len(items)
            yield from self._ask("POST", model, "/labels", body, True, wait=wait and last)
        return len(items)

    @call
    def change_labels(self, model: str, id: Any, *, add: Any = None, remove: Any = None) -> Steps[Reply]:
        """Of a sample's several labels, add or remove one or a list, and leave the rest as they are."""
        return self._ask("PATCH", model, _under("samples", id), as_json({"add": add, "remove": remove}), True)

    @call
    def samples(
        self, model: str, *, label: Any = None, metadata: Metadata = None, pinned: bool | None = None, limit: int = 100
    ) -> Steps[list[Reply]]:
        """The newest remembered samples that match."""
        return self._pages(model, "/samples", "samples", limit, pinned=pinned, **_filter(label, metadata))

    @call
    def sample(self, model: str, id: Any) -> Steps[Reply]:
        """One remembered sample, with its features."""
        return self._ask("GET", model, _under("samples", id))

    @call
    def pin(self, model: str, id: Any, pinned: bool = True) -> Steps[Reply]:
        """Keep a sample from ever being evicted, or stop that."""
        return self._ask("PATCH", model, _under("samples", id), as_json({"pinned": pinned}), True)

    @call
    def delete_sample(self, model: str, id: Any) -> Steps[Reply]:
        """Take a sample out of the leaves, and erase its original."""
        return self._ask("DELETE", model, _under("samples", id))

    @call
    def delete_samples(
        self, model: str, *, label: Any = None, metadata: Metadata = None, wait: bool = True
    ) -> Steps[Reply]:
        """Undo a batch: delete all that match. With `wait`, wait for the rebuild too, if it needs one."""
        return self._ask("DELETE", model, "/samples", wait=wait, **_filter(label, metadata))

    @call
    def erase(self, model: str, ids: Any = (), *, metadata: Metadata = None) -> Steps[Reply]:
        """Erase the samples with these ids or this metadata, and every trace of them. `erased` says if that is so."""
        ids = [ids] if isinstance(ids, str | int) else ids
        return self._ask("POST", model, "/erase", as_json({"ids": list(map(_text, ids)), "metadata": metadata or {}}))

    @call
    def rename_class(self, model: str, label: Any, new: Any, *, merge: bool = False) -> Steps[Reply]:
        """With `merge`, the new name may be another class's, and the two become one."""
        return self._ask("PATCH", model, _under("classes", label), as_json({"label": new, "merge": merge}))

    @call
    def remove_class(self, model: str, label: Any, *, wait: bool = True) -> Steps[Reply]:
        """Remove a class, and delete its samples. One of several labels is only taken off them."""
        return self._ask("DELETE", model, _under("classes", label), wait=wait)

    # Unlabelled samples

    @call
    def push_unlabelled(self, model: str, samples: Any, *, metadata: Metadata = None, wait: bool = False) -> Steps[int]:
        """Send samples to wait for a label, and return how many. Labels are left out, and a repeat is kept once."""
        status = yield from self._status_for(model, samples)
        return (yield from self._send_unlabelled(model, as_samples(samples, status=status), metadata, wait))

    def _send_unlabelled(
        self, model: str, given: Iterable[Mapping[str, Any]], metadata: Metadata, wait: bool
    ) -> Steps[int]:
        samples = ({key: each[key] for key in each.keys() & UNLABELLED_FIELDS} for each in completed(given, metadata))
        return self._send_all(model, "/unlabelled", samples, wait)

    _push_unlabelled = call(_send_unlabelled)  # for the command, which opens the file itself

    @call
    def unlabelled(
        self, model: str, *, words: str | None = None, about: str | None = None, like: Any = None, limit: int = 100
    ) -> Steps[list[Reply]]:
        """What waits for a label, oldest first, with what the model now says of each.

        Only those with all the `words`, and nearest first to the text `about` or to the one with the id `like`.
        """
        return self._pages(model, "/unlabelled", "samples", limit, words=words, about=about, like=like and _text(like))

    @call
    def groups(self, model: str, *, limit: int = 20, typical: int = 5) -> Steps[list[Reply]]:
        """What waits for a label, in groups: those that look like a new class first, and then the largest."""
        return list((yield from self._ask("GET", model, "/groups", limit=limit, typical=typical))["groups"])

    @call
    def unlabel(self, model: str, ids: Sequence[Any]) -> Steps[int]:
        """Take back the labels that were given to waiting samples, which then wait again. Returns how many."""
        for start in range(0, len(ids), MAX_BATCH):
            yield from self._ask(
                "POST", model, "/unlabel", as_json({"ids": list(map(_text, ids[start : start + MAX_BATCH]))})
            )
        return len(ids)

    # Review

    @call
    def review(self, model: str, *, limit: int = 20) -> Steps[list[Reply]]:
        """The waiting predictions most worth labelling, best first."""
        return list((yield from self._ask("GET", model, "/review", limit=limit))["predictions"])

    @call
    def dismiss(self, model: str, id: Any) -> Steps[Reply]:
        """Drop a waiting prediction without labelling it."""
        return self._ask("DELETE", model, _under("review", id))

    @call
    def suspects(self, model: str, *, limit: int = 20) -> Steps[list[Reply]]:
        """The remembered samples whose labels look wrong, worst first."""
        return list((yield from self._ask("GET", model, "/suspects", limit=limit))["suspects"])

    @call
    def quality(self, model: str) -> Steps[Reply]:
        """Rolling accuracy, each class's precision and recall, the confusion matrix, and drifts."""
        return ShownQuality((yield from self._ask("GET", model, "/quality")))

    # Generations

    @call
    def tune(self, model: str, *, wait: bool = True, **options: Any) -> Steps[Reply]:
        """Run a tuning round, with options for this one only. With `wait`, the reply is its outcome."""
        return self._ask("POST", model, "/tune", as_json(options), wait=wait)

    @call
    def rounds(self, model: str) -> Steps[Reply]:
        """The `running` round, and the last `rounds` with their figures, newest first."""
        return self._ask("GET", model, "/rounds")

    @call
    def generations(self, model: str) -> Steps[Reply]:
        """`{"generations": [...]}`, newest first."""
        return self._ask("GET", model, "/generations")

    @call
    def rollback(self, model: str, generation: int | None = None, *, wait: bool = True) -> Steps[Reply]:
        """Go back to an earlier generation's backbone, keeping today's samples."""
        return self._ask("POST", model, "/rollback", as_json({"generation": generation}), wait=wait)

    @call
    def rebuild(self, model: str, *, wait: bool = True) -> Steps[Reply]:
        """Grow the forest again on the remembered samples, so that no split owes anything to a deleted one."""
        return self._ask("POST", model, "/rebuild", wait=wait)

    @call
    def approve(self, model: str, *, wait: bool = True) -> Steps[Reply]:
        """Promote the candidate that waits for approval."""
        return self._ask("POST", model, "/approve", wait=wait)

    @call
    def reject(self, model: str) -> Steps[Reply]:
        """Drop the candidate that waits for approval."""
        return self._ask("POST", model, "/reject")

    # Whole models

    @call
    def reset(self, model: str) -> Steps[Reply]:
        """Make a model forget all that it has learnt. Its settings and dead letters stay."""
        return self._ask("POST", model, "/reset")

    @call
    def delete(self, model: str) -> Steps[None]:
        """Remove a model. The name stays deleted until `create` or `import_model`."""
        yield from self._ask("DELETE", model)

    @call
    def export_model(self, model: str, path: str | os.PathLike[str], *, wait: bool = True) -> Steps[None]:
        """Write a model to one file, with `wait` once it has learnt all that was pushed."""
        with file_errors(path), replacing(Path(path)) as file:
            request = Request("GET", f"/v1/models/{check_name(model)}/export", {"wait": wait}, sink=file)
            yield from exchange(self._url, request, False, self._retries)

    @call
    def import_model(self, model: str, path: str | os.PathLike[str]) -> Steps[Reply]:
        """Make a model of an exported file, under a name that is free. Returns its status."""
        with file_errors(path), Path(path).open("rb") as file:
            return (yield from self._ask("POST", model, "/import", file))

    # Dead letters

    @call
    def dead_letters(self, model: str, *, limit: int = 100) -> Steps[list[Reply]]:
        """The newest stream entries that were refused, each with its `id` and `reason`."""
        return self._pages(model, "/dead-letters", "dead_letters", limit)

    @call
    def dead_letter(self, model: str, id: str) -> Steps[Reply]:
        """One in full: its text in `fields`, and anything else in `base64`."""
        return self._ask("GET", model, _under("dead-letters", id))

    @call
    def replay_dead_letters(self, model: str, ids: Sequence[str] | None = None) -> Steps[int]:
        """Queue these again, or all, and return how many."""
        return int((yield from self._ask("POST", model, "/dead-letters/replay", as_json({"ids": ids})))["replayed"])

    @call
    def discard_dead_letters(self, model: str, ids: Sequence[str] | None = None) -> Steps[int]:
        """Remove these for good, or all, and return how many."""
        return int((yield from self._ask("POST", model, "/dead-letters/discard", as_json({"ids": ids})))["discarded"])

    def _ask(
        self,
        method: str,
        model: str | None,
        action: str = "",
        content: bytes | BinaryIO | None = None,
        repeatable: bool = False,
        **query: Any,
    ) -> Steps[Reply]:
        path = "/v1/models" if model is None else f"/v1/models/{check_name(model)}{action}"
        request = Request(method, path, {name: value for name, value in query.items() if value is not None}, content)
        return exchange(self._url, request, repeatable or method in ("GET", "PUT"), self._retries)

    def _status_for(self, model: str, samples: Any) -> Steps[Reply]:
        if needs_status(samples):
            with suppress(NotFound):
                return (yield from self._ask("GET", model))
        return {}

    def _pages(self, model: str, action: str, field: str, limit: int, **query: Any) -> Steps[list[Reply]]:
        found: list[Reply] = []
        page: Reply = {"next": None}
        while len(found) < limit and (page["next"] is not None or field not in page):
            size = min(MAX_BATCH, limit - len(found))
            page = yield from self._ask("GET", model, action, limit=size, start=page["next"], **query)
            found += page[field]
        return found
