"""Growing a candidate generation, catching it up with the log, and making it current."""

import math
import time
from contextlib import suppress
from itertools import compress

import numpy as np

from liveforest.encoders.head import widened
from liveforest.encoders.recipe import Backbone
from liveforest.model.erasure import forget_the_rest
from liveforest.model.gate import holds_its_own, is_held_out
from liveforest.model.live import Cursor, LiveModel
from liveforest.model.successor import grow_successor
from liveforest.model.updates import apply_block
from liveforest.records import COUNT, Record, generation_number, is_before
from liveforest.store.checkpoints import TRIM, Checkpoints
from liveforest.store.formats.blocks import Features, read_block, write_block
from liveforest.store.formats.generations import Generation
from liveforest.store.generations import Generations
from liveforest.store.roles import PAUSE, Store
from liveforest.tuning_options import CannotTune

from ..learning.replay import Replay
from ..processes.leases import holding
from .vectors import Vectors

CATCH_UP_BLOCKS = 32
MAX_CATCH_UPS = 100  # Then the rest is done during the pause, however long that takes.
N_TRIES = 3
SHORT_PAUSE_S = 0.5
LEAST_KEPT = 0.75  # An eviction takes an eighth of the originals. A store that lost its data takes all.


class _Overtaken(CannotTune):
    """Worth another try, as when an undo has erased originals before they were read."""


class Promotion:
    def __init__(
        self,
        store: Store,
        replay: Replay,
        owner: str,
        backbone: Backbone,
        vectors: Vectors,
        device: str | None = None,
        erases: bool = False,
    ) -> None:
        """If it `erases`, the candidate learns only what is remembered, however little, and forgets all the rest."""
        self._store, self._replay, self._name, self._owner = store, replay, replay.name, owner
        self._backbone, self._vectors, self._device = backbone, vectors, device
        self._erases, self._lacks_rows = erases, False
        self.settled = ""  # If it erases: a position, before which the candidate has learnt all that was queued.

    def run(self, generation: Generation, compare: bool) -> None:
        """It refuses a candidate that lacks many of the remembered samples."""
        for _ in range(N_TRIES - 1):
            with suppress(_Overtaken):
                return self._try(generation, compare)
        self._try(generation, compare)

    def _try(self, generation: Generation, compare: bool) -> None:
        if self._store.registry.is_nearly_full(self._name, self._replay.catch_up().nbytes):
            raise CannotTune("the store is nearly full, which leaves no room for another generation")
        with holding(self._store.leases, self._name, TRIM, self._owner, patience_s=10):
            live = self._settle() if self._erases else self._replay.catch_up()
            # Seeds are collected by number, so a candidate numbered before another promotion would lose its own.
            is_next = generation_number(generation.id) > generation_number(live.generation)
            if live.generation != generation.previous or not is_next:
                raise CannotTune("another generation was promoted meanwhile")
            records = live.memory.records() if self._erases else live.memory.all_records()
            vectors, there = self._vectors.of(records)
            self._lacks_rows = not there.all()
            kept = there[[record.position in live.memory.number_of for record in records]]
            if len(kept) and (not kept.any() or (not self._erases and kept.mean() < LEAST_KEPT)):
                raise CannotTune(
                    f"only {kept.sum()} of the {len(kept)} remembered samples still have their originals, "
                    "and a new generation would know only those"
                )
            candidate = grow_successor(
                live,
                self._replay.spec.forest,
                generation.id,
                self._backbone,
                self._vectors.with_patches(list(compress(records, there))),
                vectors,
                self._device,
                self._backbone.head.moved(self._vectors.spans),
            )
            if self._erases:
                forget_the_rest(candidate, self.settled)
            if compare and live.memory.overflowed and there.sum() < live.samples_learned:
                _compare_on_recent_samples(live, candidate, max(0, -(generation.gain or 0)))
            generation = generation._replace(created_at=time.time())
            fence = Generations(self._store.blobs, self._name).save(generation, self._backbone)
            self._vectors.save(generation.id, candidate.memory.positions())
            self._catch_up(candidate, live.generation)
            fence = Checkpoints(self._store.blobs.fenced(fence), self._name).save_seed(candidate)
            with holding(self._store.leases, self._name, PAUSE, self._owner, patience_s=10):
                features, cursor = self._missed(candidate, live.generation, 2**30)
                if not self._store.log.fenced(fence).promote(
                    self._name, cursor.chain, generation.id, write_block(features)
                ):
                    raise CannotTune("the stream moved on during the swap")

    def _settle(self) -> LiveModel:
        """A failover would put entries back into the queue. After this look, it makes the swap fail."""
        now, tail = self._store.queue.new_position(self._name), self._store.registry.tail(self._name)
        self.settled = tail.oldest_queued if tail.oldest_queued and is_before(tail.oldest_queued, now) else now
        live = self._replay.catch_up()
        if live.cursor.number < tail.number or not self._store.log.reaches(self._name, tail.number, tail.chain):
            raise _Overtaken("the store went back meanwhile")
        return live

    def _catch_up(self, candidate: LiveModel, old: str) -> None:
        """Until what is left would make a short pause, or the log grows as fast as it is caught up."""
        last_s = math.inf
        for _ in range(MAX_CATCH_UPS):
            started, before = time.monotonic(), candidate.cursor.number
            features, candidate.cursor = self._missed(candidate, old, CATCH_UP_BLOCKS)
            apply_block(candidate, features.records, features.x, features.edits, features.spans)
            took_s = time.monotonic() - started
            if candidate.cursor.number - before < CATCH_UP_BLOCKS and not SHORT_PAUSE_S < took_s < last_s:
                return
            last_s = took_s

    def _missed(self, candidate: LiveModel, old: str, count: int) -> tuple[Features, Cursor]:
        """The blocks after the candidate's cursor, embedded again as one, and the cursor after them."""
        records, edits, cursor = list[Record](), [], candidate.cursor
        for block in self._store.log.read({self._name: cursor.number}, count, 0).get(self._name, ()):
            features = read_block(block.data)
            if block.previous != cursor.chain or features.generation != old:
                raise CannotTune("the stream changed under the candidate")
            edits += [(len(records) + before, edit) for before, edit in features.edits]
            records += features.records
            cursor = Cursor(block.number, block.chain, cursor.n_embedded + len(features.records))
        vectors, there = self._vectors.of(records)
        self._lacks_rows |= not there.all()
        if self._lacks_rows and any(edit.op == "delete_all" for _, edit in edits):
            raise _Overtaken("a batch was undone meanwhile")
        rows = widened(candidate.head.apply(vectors), candidate.forest.n_features)
        x = np.full((len(records), rows.shape[1]), np.nan)
        x[there] = rows
        # An original that is gone was a repeat, or is already replaced or evicted. It must still be counted.
        records = [record if found else record._replace(op=COUNT) for record, found in zip(records, there, strict=True)]
        spans, task = candidate.head.moved(self._vectors.spans), candidate.task.target.task
        return Features(candidate.generation, self._vectors.with_patches(records), x, edits, spans, task), cursor


def _compare_on_recent_samples(live: LiveModel, candidate: LiveModel, forced_loss: float) -> None:
    """The live forest knows samples whose originals are gone. A backbone that was forced may lose what the gate saw."""
    merits, newest = [model.merits() for model in (live, candidate)], len(candidate.memory.remembered) // 3
    recent = [each for each in candidate.memory.records()[-newest:] if is_held_out(each) and each.position in merits[0]]
    before, after = (np.array([each[record.position] for record in recent], float) for each in merits)
    errors = (before.sum() >= 0) - before  # Merits are hits, or a number's negated errors.
    if not holds_its_own(before - forced_loss * errors, after, recent):
        figures = f"it got {before.sum():.0f} right, and the candidate {after.sum():.0f}"
        raise CannotTune(
            f"the live forest knows more than the store holds: of {len(recent)} recent held-out samples "
            + (
                figures
                if before.sum() >= 0
                else f"its mean error was {-before.mean():.4g}, and the candidate's {-after.mean():.4g}"
            )
        )
