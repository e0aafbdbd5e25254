"""Pushing samples straight to Redis, with no service in between."""

import json
import time
from collections.abc import Mapping
from typing import Any, Self

from liveforest.data.samples.items import parse_samples
from liveforest.errors import Busy, InvalidInput, NotFound, Unavailable
from liveforest.settings import Settings
from liveforest.spec import check_name
from liveforest.store.documents import SPEC, read_document
from liveforest.store.formats.entries import with_origin, write_entries
from liveforest.store.room import is_full
from liveforest.store.schemas import read_schema
from liveforest.store.streams import Fields

from .bodies import bodies
from .exchange import BUSY_PATIENCE_S, FIRST_PAUSE_S
from .samples import as_samples, completed, needs_status, with_random_ids

ORIGIN_EVERY = 100  # entries, so that each extractor's first batch of a table tells it the types


class RedisProducer:
    """Pushes samples straight to Redis, with no service in between.

    It checks each sample by itself, and waits while the queue is above LIVEFOREST_MAX_QUEUE_MB. A sample that
    does not fit the model becomes a dead letter.

    Parameters
    ----------
    url
        Any that `liveforest serve --redis` takes. By default LIVEFOREST_REDIS.
    retries
        How often a batch is sent again while Redis does not answer.

    Examples
    --------
    >>> with RedisProducer() as producer:
    ...     producer.push("parts", [[0.1, 0.2], [0.9, 0.7]], ["good", "bad"])
    2
    """

    def __init__(self, url: str | None = None, *, retries: int = 3) -> None:
        from liveforest.store.connect import connect

        self._settings, self._retries = Settings.load(redis=url), retries
        if not self._settings.redis:
            raise InvalidInput("there is no Redis URL. Give one, or set LIVEFOREST_REDIS.")
        self._store = connect(self._settings)

    def push(
        self,
        model: str,
        samples: Any,
        labels: Any = None,
        *,
        metadata: Mapping[str, Any] | None = None,
        pinned: bool = False,
    ) -> int:
        """As `Client.push`."""
        given = as_samples(samples, labels, True, self._status(check_name(model)) if needs_status(samples) else {})
        n_stored, origin = 0, None
        for body, _ in bodies(with_random_ids(completed(given, metadata, pinned))):
            items = json.loads(body)["samples"]
            entries = write_entries(parsed := parse_samples(items), items)
            for i, sample in enumerate(parsed):
                origin = sample.origin or origin
                if origin and (sample.origin or i % ORIGIN_EVERY == 0):
                    entries[i] = with_origin(entries[i], origin)
            self._add(check_name(model), entries)
            n_stored += len(entries)
        return n_stored

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _status(self, model: str) -> dict[str, Any]:
        """As much of it as reading a table needs."""
        schema = read_schema(self._store, model)
        spec = read_document(self._store.blobs, model, SPEC).get("spec", {})
        own = {"name": model, "classes": list(schema.labels.classes), "samples_learned": schema.has_samples}
        return {"task": spec.get("task"), "input": spec.get("input")} | schema.described() | own

    def _add(self, model: str, entries: list[Fields]) -> None:
        deadline, n_failures = time.monotonic() + BUSY_PATIENCE_S, 0
        while True:
            try:
                self._check_room(model)
                self._store.queue.add(model, entries)
                return
            except Unavailable as error:
                n_failures += not isinstance(error, Busy)
                if n_failures > self._retries or time.monotonic() > deadline:
                    raise
                time.sleep(FIRST_PAUSE_S * 2**n_failures)

    def _check_room(self, model: str) -> None:
        if self._store.registry.tail(model).deleted:
            raise NotFound(f"model {model!r} was deleted. Create it again first.")
        if is_full(self._store, model, self._settings):
            raise Busy(f"the queue of model {model!r}, or Redis, is full. Check that its workers are running.")
