"""One model that this process has claimed: learning its log, and publishing the result."""

from contextlib import suppress

from liveforest.data.schemas.schema import Schema
from liveforest.errors import InvalidInput
from liveforest.store.catalog import ModelInfo
from liveforest.store.fences import Fence
from liveforest.store.jobs import STATE, parse_state
from liveforest.store.learners import CLAIM, REPORT, Report
from liveforest.store.roles import Store
from liveforest.store.schemas import change_schema, read_schema
from liveforest.store.snapshots import SNAPSHOT
from liveforest.timers import Every

from .publication import Publication
from .replay import Replay

REPORT_S = 1


class ClaimedModel:
    def __init__(self, info: ModelInfo, claim: bytes, n_threads: int) -> None:
        self.name, self.replay = info.name, Replay(info, n_threads)
        self.publication = Publication(self.replay)
        self.error: str | None = None  # why it is not learning, until a reload succeeds
        self.is_refused = False  # A fence has refused a write, and it waits to find out why.
        self._claimed = Fence(info.tail.epoch, blobs={CLAIM: claim})
        self._floor = 0  # Readers may have seen the model up to this block, and must not be taken back.
        self._erased_after = -1
        self._classes_kept: object = None  # what was so when the schema last had them all
        self._reported: Report | None = None
        self._reporting = Every(REPORT_S)

    @property
    def is_going(self) -> bool:
        return self.replay.is_loaded and not (self.error or self.is_refused)

    def store(self) -> Store:
        """For writes. After a failover, this model may have learnt blocks that the store no longer has."""
        cursor = self.replay.model.cursor
        return self.replay.store.fenced(self._claimed.relying_on({}, (cursor.number, cursor.chain)))

    def take_turn(self) -> None:
        replay = self.replay
        if replay.backlog:
            replay.take_turn()
        if replay.model.cursor.number >= max(1, self._floor) and not self.publication.is_current:
            store = self.store()
            if replay.model.erased_after != self._erased_after:  # so that it is done when the deletion is answered
                store.originals.delete(self.name, list(replay.released))
                replay.released, self._erased_after = set(), replay.model.erased_after
            self.publication.publish(store)

    def check(self, info: ModelInfo) -> None:
        """Load the model, or see whether it still fits the store. `info` may be a little old."""
        replay = self.replay
        looks_right = (info.tail.chain, info.tail.published) == (replay.model.cursor.chain, self.publication.mark)
        if self.is_going and looks_right and (SNAPSHOT in info.blobs or not info.tail.number):
            return self._keep_classes(info)
        tail = replay.store.registry.tail(self.name)
        if tail.epoch != replay.epoch:
            return
        if self.error or not (replay.is_loaded and replay.is_on_the_log()):
            replay.reload()
            self._floor, self._classes_kept = tail.number, None
        if self.is_refused:
            self.publication.start_again()
        self.publication.check(tail)
        self._floor, self.error, self.is_refused = min(self._floor, tail.number), None, False

    def _keep_classes(self, info: ModelInfo) -> None:
        """An erasure clears the schema of classes that the model lacks, even of one that is on its way to it."""
        labels = self.replay.model.forest.labels
        if labels and self._classes_kept != (now := (parse_state(info.blobs.get(STATE)).n_jobs, tuple(labels))):

            def with_all(schema: Schema) -> Schema:
                lost = (each for each in labels if each not in schema.labels.renamed)
                return schema.with_classes([*schema.labels.classes, *lost])

            with suppress(InvalidInput):  # Others have taken their room.
                if with_all(schema := read_schema(self.replay.store, self.name)).labels != schema.labels:
                    change_schema(self.store(), self.name, with_all)
            self._classes_kept = now

    def report(self, info: ModelInfo) -> None:
        model = self.replay.model
        now = Report(model.generation, model.cursor.n_embedded, len(model.memory.remembered), error=self.error)
        if (now != self._reported or REPORT not in info.blobs) and self._reporting.due():
            hits = "".join("01"[hit] for hit in model.task.quality.hits)
            self.replay.store.blobs.fenced(self._claimed).put(self.name, REPORT, now._replace(hits=hits).as_bytes())
            self._reported = now
