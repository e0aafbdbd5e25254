"""Turning queued samples into blocks of features."""

import logging
import time
from contextlib import nullcontext
from dataclasses import dataclass, field

from liveforest.backbone.recipe import Backbone, key_of
from liveforest.errors import LiveForestError, NotFound, Unavailable
from liveforest.logs import about
from liveforest.settings import Settings
from liveforest.stream.blocks import Features, write_block
from liveforest.stream.documents import update_document
from liveforest.stream.entries import REASON, dead_letter
from liveforest.stream.store import FIRST_GENERATION, Batch, Entry, Outdated, Store

from . import strikes
from .catalog import SCHEMA, Card, Catalog, Lost
from .directory import Directory
from .embedding import Embedded, check_trunk, embed_entries
from .generations import Generations
from .pacing import LEASE_MS, Every, worker_name

log = logging.getLogger(__name__)
VECTOR_BATCH, IMAGE_BATCH = 256, 32
LINGER_S = 0.008  # between small batches, since every block costs every follower something
ERROR = "error"  # the document that says why a model's queue does not move


@dataclass
class _Work:
    """What an extractor knows of a model."""

    epoch: str
    unfinished: bool = False  # Its older entries come before any new ones, to keep the order.
    retry: Every | None = None  # while it is failing
    own: set[str] = field(default_factory=set)  # positions that no other extractor has had
    backbone: tuple[str, Backbone] = (FIRST_GENERATION, Backbone.first())
    refused: tuple[tuple[str, list[Entry]], Embedded] | None = None


class Extractor:
    """Works on image models or on all others, so that one of each keeps vectors from waiting for images."""

    def __init__(self, store: Store, catalog: Catalog, directory: Directory, settings: Settings, images: bool) -> None:
        self._store = store
        self._catalog = catalog
        self._directory = directory
        self._device = settings.device
        self._images = images
        self._count = IMAGE_BATCH if images else VECTOR_BATCH
        self._name = worker_name()
        self._cards: dict[str, Card] = {}
        self._work: dict[str, _Work] = {}
        self._in_hand: dict[str, list[Entry]] = {}
        self._reclaiming = Every(1)

    def step(self, block_ms: int = 100) -> None:
        self._match(self._directory.cards)
        taken = {}
        for name, work in self._work.items():
            if work.unfinished and (work.retry is None or work.retry.due()):
                taken[name] = self._store.reclaim_samples(name, self._name, self._count, LEASE_MS)
                work.unfinished = bool(taken[name])
        taken = {name: entries for name, entries in taken.items() if entries}
        names = [name for name, work in self._work.items() if not work.unfinished]
        for name, entries in self._store.take_samples(
            names, self._name, self._count, int(bool(taken)) or block_ms
        ).items():
            taken[name], self._work[name].own = entries, {entry.position for entry in entries}
        started, self._in_hand = time.monotonic(), taken
        try:
            for name, entries in taken.items():
                self._extract(name, entries)
        except Unavailable:
            for name in taken:
                self._work[name].unfinished = True
            raise
        finally:
            self._in_hand = {}
        if taken and all(len(entries) < self._count for entries in taken.values()):
            time.sleep(max(0, started + LINGER_S - time.monotonic()))

    def touch(self) -> None:
        """Call it from another thread each second, or slow work counts as left."""
        for name, entries in self._in_hand.items():
            self._store.touch_samples(name, self._name, [entry.position for entry in entries])

    def _match(self, cards: dict[str, Card]) -> None:
        if cards is not self._cards:
            self._cards, reclaiming = cards, self._reclaiming.due()
            mine = [card for card in cards.values() if (card.spec.input == "image") == self._images]
            self._work = {card.name: self._work.get(card.name) or _Work(card.tail.epoch) for card in mine}
            for card in mine:
                self._work[card.name].unfinished |= reclaiming and card.tail.n_queued > 0

    def _extract(self, name: str, entries: list[Entry]) -> None:
        """Whatever goes wrong here that is not an entry's own fault leaves the entries queued."""
        work = self._work[name]
        try:
            card = self._catalog.look(name, SCHEMA, ERROR)
        except (NotFound, Lost):
            return
        if card.tail.epoch != work.epoch:  # These may be from before a reset. Those that are not will be read again.
            self._work[name] = _Work(card.tail.epoch, unfinished=True)
            return
        try:
            if work.backbone[0] != card.tail.generation:
                work.backbone = card.tail.generation, Generations(self._store, name).backbone(card.tail.generation)
            own = work.own.issuperset(entry.position for entry in entries)
            if not (self._commit(card, work, entries, False) if own else self._commit_inherited(card, work, entries)):
                work.unfinished = True
                time.sleep(0.05)  # Most likely a tuner has paused the stream.
            if ERROR in card.blobs:
                card.store.delete(name, "blobs", [ERROR])
            work.retry = None
        except Outdated:
            work.unfinished = True
        except Exception as error:
            message, ours = str(error) or type(error).__name__, isinstance(error, LiveForestError)
            work.unfinished, work.retry, work.own = True, work.retry or Every(5), work.own if ours else set()
            log.error("samples stay queued: %s", message, exc_info=not ours, extra=about(name))
            update_document(card.store, name, ERROR, lambda _: {"message": message})

    def _commit_inherited(self, card: Card, work: _Work, entries: list[Entry]) -> bool:
        """Whoever had these before may have crashed on one."""
        check_trunk(card.spec, work.backbone[1].trunk, self._device)  # If that is what fails, no entry is to blame.
        counts = strikes.read_strikes(card)
        if not any(entry.position in counts for entry in entries):
            return self._commit(card, work, entries, on_trial=True)
        for entry in entries:
            if counts.get(entry.position, 0) < strikes.MAX_STRIKES:
                done = self._commit(card, work, [entry], on_trial=True)
            else:
                letter = dead_letter(entry, strikes.REASON)
                done = self._store_batch(card, card.store, Batch([entry.position], None, {}, [letter]))
            if not done:
                return False
        return True

    def _commit(self, card: Card, work: _Work, entries: list[Entry], on_trial: bool) -> bool:
        generation, (trunk, head) = work.backbone
        # A pause refuses the same batch many times, and the tuner needs the CPU to end it.
        task, refused, work.refused = (key_of(trunk), entries), work.refused, None
        with strikes.on_trial(card, entries) if on_trial else nullcontext():
            again = refused and refused[0] == task and refused[1]
            embedded = again or embed_entries(self._catalog, card, entries, trunk, self._device)
            features = Features(generation, embedded.records, head.apply(embedded.vectors))
        block = write_block(features) if embedded.records else None
        batch = Batch([entry.position for entry in entries], block, embedded.originals, embedded.dead_letters)
        # A failover may have taken back the columns that these rows are laid out in.
        store = card.store.relying_on({SCHEMA: embedded.schema} if embedded.schema else {})
        if not (committed := self._store_batch(card, store, batch)):
            work.refused = task, embedded
        return committed

    def _store_batch(self, card: Card, store: Store, batch: Batch) -> bool:
        if (committed := store.commit(card.name, card.tail.generation, batch)) and batch.dead_letters:
            reason, n = batch.dead_letters[-1][REASON].decode(), len(batch.dead_letters)
            log.warning("dead letter: %s", reason, extra=about(card.name, dead_letters=n))
        return committed
