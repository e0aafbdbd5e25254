"""Pushing samples straight to Redis, with no service in between."""

import json
import time
from collections.abc import Mapping
from typing import Any, Self

from liveforest.errors import Busy, InvalidInput, NotFound, Unavailable
from liveforest.names import check_name
from liveforest.settings import Settings
from liveforest.stream.items import parse_samples
from liveforest.stream.store import Fields

from .encoding import as_samples, bodies, completed, with_ids
from .exchange import BUSY_PATIENCE_S, FIRST_PAUSE_S


class RedisProducer:
    """`url` is any that `liveforest serve --redis` takes, and defaults to LIVEFOREST_REDIS.

    It checks each sample by itself, and waits while the queue is above LIVEFOREST_MAX_QUEUE_MB. A sample that
    does not fit the model becomes a dead letter.
    """

    def __init__(self, url: str | None = None, *, retries: int = 3) -> None:
        from liveforest.stream.connect import connect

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
        n_stored = 0
        for body, _ in bodies(with_ids(completed(as_samples(samples, labels, labelled=True), metadata, pinned))):
            _, entries = parse_samples(json.loads(body)["samples"])
            self._add(check_name(model), entries)
            n_stored += len(entries)
        return n_stored

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _add(self, model: str, entries: list[Fields]) -> None:
        deadline, n_failures = time.monotonic() + BUSY_PATIENCE_S, 0
        while True:
            try:
                self._check_room(model)
                self._store.add_samples(model, entries)
                return
            except Unavailable as error:
                n_failures += not isinstance(error, Busy)
                if n_failures > self._retries or time.monotonic() > deadline:
                    raise
                time.sleep(FIRST_PAUSE_S * 2**n_failures)

    def _check_room(self, model: str) -> None:
        if (tail := self._store.tail(model)).deleted:
            raise NotFound(f"model {model!r} was deleted. Create it again first.")
        full = tail.n_queued and self._store.queue_bytes(model) > self._settings.max_queue_mb * 1e6
        if full or self._store.is_nearly_full(model):
            raise Busy(f"the queue of model {model!r}, or Redis, is full. Check that its workers are running.")
