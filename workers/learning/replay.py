"""A whole model, made from its newest checkpoint and the log after that."""

import logging
from collections import deque
from collections.abc import Sequence

import numpy as np

from liveforest.data.samples.targets import task_of
from liveforest.data.schemas.schema import Schema
from liveforest.errors import DamagedFile
from liveforest.logs import about
from liveforest.model.live import Cursor, LiveModel
from liveforest.model.updates import apply_block
from liveforest.store.catalog import ModelInfo
from liveforest.store.checkpoints import Checkpoint, Checkpoints
from liveforest.store.fences import Outdated
from liveforest.store.formats.blocks import Features, read_block
from liveforest.store.schemas import read_schema
from liveforest.store.streams import Block

log = logging.getLogger(__name__)
BLOCKS_PER_READ = 16
# Small blocks are learnt together up to so many. Then readers are told, and other models get a turn.
TURN_RECORDS = 1024
THREADED_RECORDS = 200  # Fewer are not worth waking other threads for.


class Replay:
    """It has an empty model until it is first reloaded. Not thread-safe."""

    def __init__(self, info: ModelInfo, n_threads: int = 1) -> None:
        self.name, self.epoch, self.spec, self.store = info.name, info.tail.epoch, info.spec, info.store
        self.model, self.schema = LiveModel(info.spec.forest), Schema()
        self.is_loaded = False
        self.damaged: set[str] = set()  # checkpoints
        self.released: set[str] = set()  # the positions of originals that are yet to be deleted
        self.unsaved_bytes = 0
        self.backlog = deque[tuple[Block, Features]]()  # read, but not yet learnt
        self._checkpoints, self._n_threads = Checkpoints(info.store.blobs, info.name), n_threads
        self._layout: tuple[str, int] | None = None  # the generation and width that `schema` was read for

    @property
    def schema_with_labels(self) -> Schema:
        """`schema` is not kept up with the classes."""
        return self.schema.with_classes(self.model.forest.labels)

    def is_on_the_log(self) -> bool:
        """The log may have been trimmed past the model or, after a failover, have gone another way."""
        return self.store.log.reaches(self.name, self.model.cursor.number, self.model.cursor.chain)

    def reload(self) -> None:
        """Start again from the newest checkpoint that opens, or else from the log's beginning."""
        model = self._newest_that_opens(kept := self._checkpoints.kept())
        if not self.store.log.reaches(self.name, model.cursor.number, model.cursor.chain):
            if self._checkpoints.kept() != kept:  # They have been replaced meanwhile.
                return self.reload()
            raise DamagedFile("no checkpoint that opens reaches the start of the log.")
        self.schema = read_schema(self.store, self.name)
        self.model, self.released, self.is_loaded, self._layout = model, set(), True, None
        self.backlog.clear()

    def catch_up(self) -> LiveModel:
        """With the log as it is now."""
        goal = self.store.registry.tail(self.name)
        if not (self.is_loaded and self.is_on_the_log()):
            self.reload()
        while self.model.cursor.number < goal.number:
            if self.backlog:
                self.take_turn()
            elif found := self.store.log.read({self.name: self.model.cursor.number}, BLOCKS_PER_READ, 0):
                self.receive(found[self.name])
            elif self.is_on_the_log():  # A failover has shortened it.
                break
            else:
                self.reload()
        if self.store.registry.tail(self.name).epoch != self.epoch:
            raise Outdated(self.name)
        return self.model

    def receive(self, blocks: Sequence[Block]) -> None:
        self.backlog += [(block, read_block(block.data)) for block in blocks]

    def take_turn(self) -> None:
        """Learn the first blocks of the backlog. One with edits, or overtaken by some, is a turn of its own.

        That makes the number of the block at which a sample was erased the same in every replay.
        """
        block, features = self.backlog[0]
        if block.previous != self.model.cursor.chain:
            return self.reload()
        if features.records:
            self.model = self.model.for_task(features.task or task_of(features.records[0].label))
        model, layout = self._model_for(features.generation), (features.generation, features.x.shape[1])
        # A type, a footer or a window may come at the same width, and an erasure takes things out of the schema.
        may_differ = layout != self._layout or self.schema.columns.named or self.schema.parts
        if (may_differ and features.records) or model is not self.model:
            self.schema, self._layout = read_schema(self.store, self.name), layout
        turn, n_records = [self.backlog.popleft()], len(features.records)
        alone = model is not self.model or self._goes_alone(features)
        while self.backlog and not alone:
            block, features = self.backlog[0]
            n_records += len(features.records)
            alike = (features.generation, features.x.shape[1]) == layout and block.previous == turn[-1][0].chain
            if not alike or n_records > TURN_RECORDS or self._goes_alone(features):
                break
            turn.append(self.backlog.popleft())
        self._apply(model, turn)

    def _newest_that_opens(self, kept: Sequence[Checkpoint]) -> LiveModel:
        for checkpoint in reversed(kept):
            try:
                return self._checkpoints.load(checkpoint)
            except DamagedFile as error:
                log.warning("passing over a checkpoint: %s", error, extra=about(self.name))
                self.damaged.add(checkpoint.key)
        return LiveModel(self.spec.forest)

    def _goes_alone(self, features: Features) -> bool:
        deletes = features.edits or any(record.replaces for record in features.records)
        return bool(deletes) or self.model.standing.have_overtaken(features.records)

    def _model_for(self, generation: str) -> LiveModel:
        return self.model if generation == self.model.generation else self._checkpoints.load_seed(generation)

    def _apply(self, model: LiveModel, turn: list[tuple[Block, Features]]) -> None:
        records = [record for _, features in turn for record in features.records]
        x, last, old = np.concatenate([features.x for _, features in turn]), turn[-1][0], self.model
        model.forest.n_jobs = self._n_threads if len(records) >= THREADED_RECORDS else 1
        self.released.update(apply_block(model, records, x, turn[0][1].edits, turn[0][1].spans))
        # A generation's first block repeats entries that the one before has counted.
        model.cursor = Cursor(last.number, last.chain, old.cursor.n_embedded + (len(records) if model is old else 0))
        if model is not old:
            self.released |= old.memory.positions() - model.memory.positions()
        self.model = model
        self.unsaved_bytes += sum(len(block.data) for block, _ in turn)
