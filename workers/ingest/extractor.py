"""Turning queued samples into blocks of features."""

import logging
import time
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass, field

from liveforest.data.samples.inputs import FILE_TYPES
from liveforest.encoders.recipe import Backbone, key_of
from liveforest.encoders.samples import Encoder, batch_size, encoders_for
from liveforest.errors import LiveForestError, NotFound, Unavailable
from liveforest.logs import about
from liveforest.records import FIRST_GENERATION
from liveforest.settings import Settings
from liveforest.store.catalog import Catalog, Lost, ModelInfo
from liveforest.store.documents import SCHEMA, update_document
from liveforest.store.fences import Fence, Outdated
from liveforest.store.formats.blocks import Features, write_block
from liveforest.store.formats.entries import REASON, dead_letter
from liveforest.store.generations import Generations
from liveforest.store.roles import Queue
from liveforest.store.streams import Batch, Entry
from liveforest.timers import Every

from ..directory import Directory
from ..processes.leases import LEASE_MS, worker_name
from . import strikes
from .extraction import Embedded, OtherInput, embed_entries, input_of
from .preparation import Preparation
from .survey import Survey

log = logging.getLogger(__name__)
LINGER_S = 0.012  # between small batches, since every block costs the learner and each reader something
MOST_ENTRIES, MOST_BYTES = 256, 32 * 2**20  # to which a batch grows
QUICK_S = 0.25  # A full batch that took less is followed by a larger one.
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
    survey: Survey = field(default_factory=Survey)
    ahead: Preparation | None = None  # the next entries, which are its own too

    def go_back(self) -> None:
        """What it has taken is still pending, and is read again in order."""
        if self.ahead:
            self.ahead.abandon()
        self.unfinished, self.ahead = True, None


class Extractor:
    """Works on the models of one kind of input, so that a quick kind never waits for a slow one."""

    def __init__(self, queue: Queue, catalog: Catalog, directory: Directory, settings: Settings, input: str) -> None:
        self._queue = queue
        self._catalog = catalog
        self._directory = directory
        self._device, self._pile_room = settings.device, int(settings.max_unlabelled_mb * 1e6)
        self._input, self._count = input, batch_size(input)
        self._looks_ahead = any(each.type in FILE_TYPES for each in encoders_for(input))
        self._name = worker_name()
        self._infos: dict[str, ModelInfo] = {}
        self._work: dict[str, _Work] = {}
        self._in_hand: dict[str, list[Entry]] = {}
        self._reclaiming = Every(1)

    def step(self, block_ms: int = 100) -> None:
        self._match(self._directory.infos)
        taken = {}
        for name, work in self._work.items():
            if work.ahead:
                taken[name] = list(work.ahead.entries)
            elif work.unfinished and (work.retry is None or work.retry.due()):
                taken[name] = self._queue.reclaim(name, self._name, self._count, LEASE_MS)
                work.unfinished = bool(taken[name])
        taken = {name: entries for name, entries in taken.items() if entries}
        names = [name for name, work in self._work.items() if not (work.unfinished or work.ahead)]
        for name, entries in self._queue.take(names, self._name, self._count, 1 if taken else block_ms).items():
            taken[name], self._work[name].own = entries, {entry.position for entry in entries}
        started, self._in_hand = time.monotonic(), dict(taken)
        try:
            for name, entries in taken.items():
                self._extract(name, entries)
        except Unavailable:
            for name in taken.keys() & self._work:
                self._work[name].go_back()
            raise
        finally:
            self._in_hand = {name: list(work.ahead.entries) for name, work in self._work.items() if work.ahead}
        is_behind = bool(self._in_hand) or any(len(entries) >= self._count for entries in taken.values())
        self._resize(taken.values(), is_behind, time.monotonic() - started)
        if taken and not is_behind:
            time.sleep(max(0, started + LINGER_S - time.monotonic()))

    def _resize(self, batches: Collection[list[Entry]], is_behind: bool, seconds: float) -> None:
        """A fast device needs large batches to be kept busy, and on a slow one they would only delay the first."""
        if self._looks_ahead and batches:
            n_bytes = max(sum(len(each) for entry in entries for each in entry.fields.values()) for entries in batches)
            if is_behind and seconds < QUICK_S and 2 * n_bytes < MOST_BYTES:
                self._count = min(MOST_ENTRIES, 2 * self._count)
            elif seconds > 4 * QUICK_S or n_bytes > MOST_BYTES:
                self._count = max(batch_size(self._input), self._count // 2)

    @property
    def has_work(self) -> bool:
        """Until the directory's next look."""
        return bool(self._work) or self._directory.infos is not self._infos

    def touch(self) -> None:
        """Call it from another thread each second, or slow work counts as left."""
        for name, entries in self._in_hand.items():
            self._queue.touch(name, self._name, [entry.position for entry in entries])

    def _match(self, infos: dict[str, ModelInfo]) -> None:
        if infos is not self._infos:
            self._infos, reclaiming = infos, self._reclaiming.due()
            mine = [info for info in infos.values() if input_of(info) == self._input]
            for name in self._work.keys() & infos.keys() - {info.name for info in mine}:
                if ahead := self._work[name].ahead:  # for the extractor of the kind that it has now
                    self._queue.release(name, [entry.position for entry in ahead.entries])
            self._work = {
                info.name: self._work.get(info.name) or _Work(info.tail.epoch, unfinished=info.tail.n_queued > 0)
                for info in mine
            }
            for info in mine:
                self._work[info.name].unfinished |= reclaiming and info.tail.n_queued > 0

    def _extract(self, name: str, entries: list[Entry]) -> None:
        """Whatever goes wrong here that is not an entry's own fault leaves the entries queued."""
        work = self._work[name]
        ahead, work.ahead = work.ahead, None
        try:
            info = self._catalog.look(name, SCHEMA, ERROR)
        except (NotFound, Lost):
            return
        if info.tail.epoch != work.epoch:  # These may be from before a reset. Those that are not will be read again.
            self._work[name] = _Work(info.tail.epoch, unfinished=True)
            return
        try:
            if input_of(info) != self._input:
                raise OtherInput
            if work.backbone[0] != info.tail.generation:
                work.backbone = info.tail.generation, Generations(info.store.blobs, name).backbone(info.tail.generation)
            own = work.own.issuperset(entry.position for entry in entries)
            if not (
                self._commit_own(info, work, entries, ahead) if own else self._commit_inherited(info, work, entries)
            ):
                work.go_back()
                time.sleep(0.05)  # Most likely a tuner has paused the log.
            if ERROR in info.blobs:
                info.store.blobs.delete(name, [ERROR])
            work.retry = None
        except OtherInput:  # Loading its backbone here would hold up every model of this kind.
            del self._work[name]
            held = self._in_hand[name]
            self._in_hand = {each: others for each, others in self._in_hand.items() if each != name}
            self._queue.release(name, [entry.position for entry in held])
            self._catalog.announce(name)
        except Outdated:
            work.go_back()
        except Exception as error:
            message, ours = str(error) or type(error).__name__, isinstance(error, LiveForestError)
            work.go_back()
            work.retry = work.retry or Every(5)
            if not ours:  # An entry may be the cause, so they go on trial.
                work.own = set()
            log.error("samples stay queued: %s", message, exc_info=not ours, extra=about(name))
            update_document(info.store.blobs, name, ERROR, lambda _: {"message": message})

    def _commit_own(self, info: ModelInfo, work: _Work, entries: list[Entry], ahead: Preparation | None) -> bool:
        """While it is behind, the next batch is decoded during this one's embedding."""
        trunk = work.backbone[1].trunk
        preparation = ahead if ahead and ahead.trunk == key_of(trunk) else None
        if self._looks_ahead and not work.unfinished and info.tail.n_queued > len(entries):
            preparation = preparation or Preparation(info, entries, trunk, self._device)
            if more := self._queue.take([info.name], self._name, self._count, 0).get(info.name):
                self._in_hand = self._in_hand | {info.name: entries + more}
                work.own = {entry.position for entry in entries + more}
                work.ahead = Preparation(info, more, trunk, self._device)
        return self._commit(info, work, entries, False, preparation)

    def _commit_inherited(self, info: ModelInfo, work: _Work, entries: list[Entry]) -> bool:
        """Whoever had these before may have crashed on one. If the trunk itself fails, no entry is to blame."""
        Encoder(info.spec, work.backbone[1].trunk, self._device).probe(info.schema)
        counts = strikes.read_strikes(info)
        if not any(entry.position in counts for entry in entries):
            return self._commit(info, work, entries, on_trial=True)
        for entry in entries:
            if counts.get(entry.position, 0) < strikes.MAX_STRIKES:
                done = self._commit(info, work, [entry], on_trial=True)
            else:
                letter = dead_letter(entry, strikes.EXPLANATION)
                done = self._store_batch(info, info.store.fence, Batch([entry.position], None, {}, [letter]))
            if not done:
                return False
        return True

    def _commit(
        self, info: ModelInfo, work: _Work, entries: list[Entry], on_trial: bool, preparation: Preparation | None = None
    ) -> bool:
        generation, (trunk, head) = work.backbone
        # A pause refuses the same batch many times, and the tuner needs the CPU to end it.
        task, refused, work.refused = (key_of(trunk), entries), work.refused, None
        with strikes.on_trial(info, entries) if on_trial else nullcontext():
            if refused and refused[0] == task:
                embedded = refused[1]
            else:
                preparation = preparation or Preparation(info, entries, trunk, self._device)
                embedded = embed_entries(
                    self._catalog, info, preparation, trunk, self._device, self._input, work.survey, self._pile_room
                )
            x, spans = head.apply(embedded.vectors), head.moved(embedded.spans)
            features = Features(generation, embedded.records, x, spans=spans, task=embedded.task)
        if embedded.waiting:  # before the commit, after which a crash would lose them
            info.store.waiting.keep_in_pile(info.name, embedded.waiting)
        block = write_block(features) if embedded.records else None
        n_unlabelled = len(entries) - len(embedded.records) - len(embedded.dead_letters)
        batch = Batch(
            [entry.position for entry in entries], block, embedded.originals, embedded.dead_letters, n_unlabelled
        )
        # A failover may have taken back the columns that these rows are laid out in.
        fence = info.store.fence.relying_on({SCHEMA: embedded.schema} if embedded.schema else {})
        if not (committed := self._store_batch(info, fence, batch)):
            work.refused = task, embedded
        return committed

    def _store_batch(self, info: ModelInfo, fence: Fence, batch: Batch) -> bool:
        committed = info.store.log.fenced(fence).commit(info.name, info.tail.generation, batch)
        if committed and batch.dead_letters:
            reason, n = batch.dead_letters[-1][REASON].decode(), len(batch.dead_letters)
            log.warning("dead letter: %s", reason, extra=about(info.name, dead_letters=n))
        return committed
