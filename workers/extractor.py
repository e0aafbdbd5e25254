"""Turning queued samples into blocks of features."""

import logging
import time
from functools import partial

from liveforest.backbone.recipe import Backbone, key_of
from liveforest.errors import LiveForestError
from liveforest.settings import Settings
from liveforest.stream.blocks import Features, write_block
from liveforest.stream.documents import update_document
from liveforest.stream.store import Batch, Entry, Store

from .catalog import Catalog
from .embedding import Embedded, embed_entries
from .generations import Generations
from .pacing import LEASE_MS, Every, heartbeat, worker_name

log = logging.getLogger(__name__)
VECTOR_BATCH, IMAGE_BATCH = 256, 32
ERROR = "error"  # the document that says why a model's queue does not move


class Extractor:
    """Works on image models or on all others, so that one of each keeps vectors from waiting for images."""

    def __init__(self, store: Store, catalog: Catalog, settings: Settings, images: bool) -> None:
        self._store = store
        self._catalog = catalog
        self._device = settings.device
        self._images = images
        self._count = IMAGE_BATCH if images else VECTOR_BATCH
        self._name = worker_name()
        self._models: list[str] = []
        self._unfinished: set[str] = set()  # Their older entries come before any new ones, to keep the order.
        self._failing: dict[str, Every] = {}
        self._backbones: dict[str, tuple[str, Backbone]] = {}
        self._refused: dict[str, tuple[tuple[str, list[Entry]], Embedded]] = {}
        self._discovery, self._reclaiming = Every(0.25), Every(1)

    def step(self, block_ms: int = 100) -> None:
        if self._discovery.due():
            specs = self._catalog.discover()
            self._models = [name for name, spec in specs.items() if (spec.input == "image") == self._images]
        if self._reclaiming.due():
            self._unfinished.update(self._models)
        taken = {}
        for name in list(self._unfinished):
            if name not in self._failing or self._failing[name].due():
                if entries := self._store.reclaim_samples(name, self._name, self._count, LEASE_MS):
                    taken[name] = entries
                else:
                    self._unfinished.discard(name)
        names = [name for name in self._models if name not in self._unfinished]
        taken |= self._store.take_samples(names, self._name, self._count, 0 if taken else block_ms)
        if taken:
            with heartbeat(partial(self._touch, taken)):
                for name, entries in taken.items():
                    self._extract(name, entries)

    def _touch(self, taken: dict[str, list[Entry]]) -> None:
        for name, entries in taken.items():
            self._store.touch_samples(name, self._name, [entry.position for entry in entries])

    def _extract(self, name: str, entries: list[Entry]) -> None:
        """Whatever goes wrong here that is not an entry's own fault leaves the entries queued."""
        try:
            if not self._commit(name, entries):
                self._unfinished.add(name)
                time.sleep(0.05)  # Most likely a tuner has paused the stream.
            if name in self._failing or self._store.get(name, ERROR):
                self._store.delete(name, "blobs", [ERROR])
                self._failing.pop(name, None)
        except Exception as error:
            message = str(error) or type(error).__name__
            self._unfinished.add(name)
            self._failing.setdefault(name, Every(5))
            log.error("%s: samples stay queued: %s", name, message, exc_info=not isinstance(error, LiveForestError))
            update_document(self._store, name, ERROR, lambda _: {"message": message})

    def _commit(self, name: str, entries: list[Entry]) -> bool:
        generation, block = self._store.tail(name).generation, None
        if self._backbones.get(name, (None,))[0] != generation:
            self._backbones[name] = generation, Generations(self._store, name).backbone(generation)
        trunk, head = self._backbones[name][1]
        # A pause refuses the same batch many times, and the tuner needs the CPU to end it.
        work, (refused, embedded) = (key_of(trunk), entries), self._refused.pop(name, (None, None))
        if embedded is None or refused != work:
            embedded = embed_entries(self._catalog, name, entries, trunk, self._device)
        if embedded.records:
            block = write_block(Features(generation, embedded.records, head.apply(embedded.vectors)))
        batch = Batch([entry.position for entry in entries], block, embedded.originals, embedded.dead_letters)
        if not (committed := self._store.commit(name, generation, batch)):
            self._refused[name] = work, embedded
        return committed
