"""One model in this process, kept equal to what its checkpoints and log make of it."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from liveforest.data.schema import Schema
from liveforest.encoders.recipe import Recipe, key_of
from liveforest.errors import DamagedFile, LiveForestError
from liveforest.forest.snapshot import ALGORITHM
from liveforest.logs import about
from liveforest.model.live import Cursor, LiveModel
from liveforest.model.updates import apply_block
from liveforest.model.view import ModelView
from liveforest.spec import ModelSpec
from liveforest.store.catalog import Card, parse_schema
from liveforest.store.checkpoints import MANIFEST, Checkpoints, parse_manifest
from liveforest.store.documents import SCHEMA
from liveforest.store.fences import Fence
from liveforest.store.formats.blocks import Features, read_block
from liveforest.store.streams import Block

log = logging.getLogger(__name__)
TURN_RECORDS = 128  # Small blocks are learnt together up to so many. Then predictions and other models get a turn.
WarmUp = Callable[[ModelSpec, Recipe | None], object]  # loads a model's trunk
_warming = ThreadPoolExecutor(1, "warming")


class Replica:
    """The follower teaches `model`, holding `lock`. All others read `view`, which needs nothing from the store."""

    def __init__(self, card: Card, warm_up: WarmUp | None) -> None:
        self.name, self.epoch, self.spec, self.store = card.name, card.tail.epoch, card.spec, card.store
        self.lock = threading.RLock()
        self._serve(LiveModel(card.spec.forest))
        self.schema = Schema()
        self.error: str | None = None  # why it is not following, until a reload succeeds
        self.damaged: set[str] = set()  # checkpoints
        self.released: list[tuple[int, str]] = []  # originals to delete, each with the block that freed it
        self.unsaved_bytes = 0
        self.n_predictions = 0
        self.backlog = deque[tuple[Block, Features]]()  # read, but not yet learnt
        self._checkpoints = Checkpoints(card.store.blobs, card.name)
        self._loaded_at = 0
        self._layout: tuple[str, int] | None = None  # the generation and width that `schema` was read for
        self._warm_up = warm_up
        self._next: tuple[LiveModel, Future[object]] | None = None

    @property
    def waiting(self) -> bool:
        """For the next generation's trunk to load. Meanwhile the old generation answers."""
        return self._next is not None and not self._next[1].done()

    def schema_of(self, snapshot: LiveModel) -> Schema:
        """With its classes, which `schema` is not kept up with."""
        return self.schema.with_labels(snapshot.forest.labels)

    def reload(self) -> None:
        """Start again from the newest checkpoint that opens, or else from the log's beginning."""
        self.backlog.clear()
        for checkpoint in reversed(self._checkpoints.kept()):
            try:
                model = self._checkpoints.load(checkpoint)
                break
            except DamagedFile as error:
                log.warning("passing over a checkpoint: %s", error, extra=about(self.name))
                self.damaged.add(checkpoint.key)
        else:
            model = LiveModel(self.spec.forest)
        if not self.store.log.reaches(self.name, model.cursor.number, model.cursor.chain):
            raise DamagedFile("no checkpoint that opens reaches the start of the log.")
        schema = parse_schema(self.store.blobs.get(self.name, SCHEMA))
        with self.lock:
            self._serve(model)
            self.schema, self.released, self.error = schema, [], None
        self._loaded_at, self._next, self._layout = model.cursor.number, None, None

    def receive(self, blocks: Sequence[Block]) -> None:
        for block in blocks:
            self.backlog.append((block, read_block(block.data)))

    def take_turn(self) -> None:
        """Learn the first blocks of the backlog. One with edits, or overtaken by some, is a turn of its own.

        That makes the number of the block at which a sample was erased the same in every process.
        """
        block, features = self.backlog[0]
        if block.previous != self.model.cursor.chain:
            return self.reload()
        if (model := self._model_for(features.generation)) is None:
            return
        layout = features.generation, features.x.shape[1]
        if (layout != self._layout or self.schema.named) and features.records:  # A type may come at the same width.
            self.schema, self._layout = parse_schema(self.store.blobs.get(self.name, SCHEMA)), layout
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

    def _serve(self, model: LiveModel) -> None:
        self.model, self.view = model, ModelView(model, self.lock)

    def _goes_alone(self, features: Features) -> bool:
        return bool(features.edits) or self.model.standing.have_overtaken(features.records)

    def _model_for(self, generation: str) -> LiveModel | None:
        """None while it is `waiting`."""
        if generation == self.model.generation:
            return self.model
        if self._next is None or self._next[0].generation != generation:
            model = self._checkpoints.load_seed(generation)
            if same_trunk := key_of(model.trunk) == key_of(self.model.trunk):
                model.trunk = self.model.trunk  # which keeps it loaded
            if same_trunk or self._warm_up is None:
                return model
            self._next = model, _warming.submit(self._warm_up, self.spec, model.trunk)
        if self.waiting:
            return None
        (model, warmed), self._next = self._next, None
        if error := warmed.exception():  # As Unavailable it would pass for a fault of the store, and stop all models.
            raise LiveForestError(str(error)) from error
        return model

    def _apply(self, model: LiveModel, turn: list[tuple[Block, Features]]) -> None:
        records = [record for _, features in turn for record in features.records]
        x, last, old = np.concatenate([features.x for _, features in turn]), turn[-1][0], self.model
        switching = model is not old
        # A generation's first block repeats entries that the one before has counted.
        n_embedded = old.cursor.n_embedded + (0 if switching else len(records))
        with self.lock:
            released = apply_block(model, records, x, turn[0][1].edits)
            model.cursor = Cursor(last.number, last.chain, n_embedded)
            if switching:
                released += old.memory.positions() - model.memory.positions()
                self._serve(model)
            self.released += [(last.number, position) for position in released]
            self.unsaved_bytes += sum(len(block.data) for block, _ in turn)

    def fence_at(self, cursor: Cursor) -> Fence:
        """After a failover, this model may have learnt blocks that the store no longer has."""
        return self.store.fence.relying_on({}, (cursor.number, cursor.chain))

    def erase_released(self, since: int) -> None:
        """Delete the originals that blocks after this one have freed, ahead of the learner."""
        with self.lock:
            cursor, positions = self.model.cursor, [position for number, position in self.released if number > since]
        self.store.originals.fenced(self.fence_at(cursor)).delete(self.name, positions)

    def check(self, card: Card) -> None:
        """Reload if the log has left this model behind or gone another way, or if its learner learns otherwise."""
        cursor, kept = self.model.cursor, parse_manifest(card.blobs.get(MANIFEST))
        astray = card.tail.chain != cursor.chain and not self.store.log.reaches(self.name, cursor.number, cursor.chain)
        if astray or (kept and kept[-1].algorithm != ALGORITHM and kept[-1].number > self._loaded_at):
            self.reload()
        elif kept and self.released and self.released[0][0] <= kept[-1].number:
            with self.lock:  # The learner deleted these before it saved.
                self.released = [pair for pair in self.released if pair[0] > kept[-1].number]
