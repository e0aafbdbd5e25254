"""Queueing samples, if there is room for them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

from liveforest.data.samples.inputs import Sample, each_sample
from liveforest.data.schemas.cautions import label_warnings
from liveforest.encoders.samples import check_parts
from liveforest.errors import Busy, Conflict, NotFound
from liveforest.optional import require
from liveforest.records import classes_of
from liveforest.settings import Settings
from liveforest.spec import ModelSpec
from liveforest.store.catalog import Catalog, ModelInfo
from liveforest.store.documents import SCHEMA
from liveforest.store.formats.entries import write_entries
from liveforest.store.roles import Registry
from liveforest.workers.ingest.unlabelled import NO_ROOM, check_unlabelled

from .progress import Progress

UNLEARNT_RECORD_BYTES = 200
VECTOR_BYTES, MOST_KEPT_BYTES = 1800, 32_000  # about what a waiting sample takes, beside its content and for that


class Queued(NamedTuple):
    position: str  # of the last sample
    warnings: list[str]


class Pushes:
    def __init__(self, registry: Registry, catalog: Catalog, settings: Settings, progress: Progress) -> None:
        self._registry, self._catalog, self._settings, self._progress = registry, catalog, settings, progress

    def push(self, name: str, samples: Sequence[Sample], items: Sequence[Mapping[str, Any]]) -> Queued:
        """Store all of the samples or none. `items` are what they were parsed from."""
        info = None
        with suppress(NotFound):
            info = self._catalog.look(name, SCHEMA)
        self.check_room(name, info)
        if info and (pinned := [sample.id for sample in samples if sample.pinned]):
            self.check_pins(info, pinned)
        if any(sample.parts for sample in samples):
            require("torch", "a model of images or text")
        each_sample(samples, check_parts)
        known = info.schema.labels.known if info else {}
        info = self._catalog.admit(info or self._catalog.create_for(name, samples), samples)
        if info.target.is_quantity:  # The queue cannot tell a typed 1.200 from the number.
            samples = [replace(sample, label=info.schema.label_of(sample.label)) for sample in samples]
        position, labels = info.store.queue.add(name, write_entries(samples, items))[-1], info.schema.labels.known
        if len(labels) == len(known):
            return Queued(position, [])
        sizes = Counter(dict.fromkeys(labels, 0))
        sizes.update(replica.view.class_sizes() if (replica := self._progress.replica_of(info)) else {})
        sizes.update(label for sample in samples for label in classes_of(sample.label) if label in labels)
        return Queued(position, label_warnings(name, sizes, labels.keys() - known))

    def push_unlabelled(
        self, name: str, samples: Sequence[Sample], items: Sequence[Mapping[str, Any]], digests: Sequence[str] = ()
    ) -> str:
        """As `push`. Returns the last one's position. Former samples come with `digests`, and always fit."""
        try:
            info = self._catalog.look(name, SCHEMA)
        except NotFound:
            info = self._catalog.put(name, ModelSpec(), revive=False)
        self.check_room(name, info)
        entries = write_entries([replace(s, whole_digest=d) for s, d in zip_longest(samples, digests)], items)
        n_coming = info.tail.n_queued + len(samples)
        n_bytes = info.store.queue.size_bytes(name) + sum(len(value) for entry in entries for value in entry.values())
        n_bytes = min(n_bytes, n_coming * MOST_KEPT_BYTES) + n_coming * VECTOR_BYTES
        if not digests and info.store.waiting.pile_bytes(name) + n_bytes > self._settings.max_unlabelled_mb * 1e6:
            raise Conflict(NO_ROOM)
        if any(sample.parts for sample in samples):
            require("torch", "a model of images or text")
        each_sample(samples, check_parts)
        info = self._catalog.admit_unlabelled(info, samples)
        each_sample(samples, partial(check_unlabelled, info, info.schema))
        return info.store.queue.add(name, entries)[-1]

    def check_room(self, name: str, info: ModelInfo | None) -> None:
        """Samples that are embedded, but that this process has yet to learn, count as queued."""
        queued_bytes = info.store.queue.size_bytes(name) if info and info.tail.n_queued else 0
        reserve_bytes = 0
        if info and (replica := self._progress.replica_of(info)):
            n_unlearnt = max(0, info.tail.n_embedded - replica.view.cursor.n_embedded)
            queued_bytes += n_unlearnt * (UNLEARNT_RECORD_BYTES + 8 * replica.view.n_features)
            reserve_bytes = replica.view.nbytes
        if queued_bytes > self._settings.max_queue_mb * 1e6:
            raise Busy(f"the queue of model {name!r} is full. Wait for its lag to fall, and push again.")
        if self._registry.is_nearly_full(name, reserve_bytes):
            fix = "raise Redis's maxmemory" if self._settings.redis else "free some disk space"
            raise Busy(f"the store is nearly full. Wait for the lag to fall, or {fix}.")

    def check_pins(self, info: ModelInfo, ids: Sequence[str | None]) -> None:
        if (replica := self._progress.replica_of(info)) and not replica.view.can_pin(ids):
            raise Conflict(f"pinned samples may take half the memory of model {info.name!r}. Unpin some first.")
