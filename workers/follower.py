"""Following the features streams, so that this process holds every model's live forest."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from liveforest.backbone.recipe import Recipe, key_of
from liveforest.errors import DamagedFile, LiveForestError, Unavailable
from liveforest.forest.snapshot import ALGORITHM
from liveforest.forest_options import ForestOptions
from liveforest.stream.blocks import Features, read_block
from liveforest.stream.store import Block, Store

from .catalog import Catalog
from .checkpoints import Checkpoints
from .live_model import Cursor, LiveModel
from .pacing import Every

log = logging.getLogger(__name__)
BLOCKS_PER_READ = 16
RETRY_S = 2
WarmUp = Callable[[str, Recipe | None], object]  # loads a model's trunk
_warming = ThreadPoolExecutor(1, "warming")


class Replica:
    """One model in this process. Hold `lock` to use `model`."""

    def __init__(self, store: Store, name: str, options: ForestOptions, warm_up: WarmUp | None) -> None:
        self.name = name
        self.options = options
        self.lock = threading.Lock()
        self.model = LiveModel(options)
        self.error: str | None = None  # why it is not following, until a reload succeeds
        self.damaged: set[str] = set()  # checkpoints
        self.released: list[tuple[int, str]] = []  # originals to delete, each with the block that freed it
        self.unsaved_bytes = 0
        self._store = store
        self._checkpoints = Checkpoints(store, name)
        self._loaded_at = 0
        self._warm_up = warm_up
        self._next: tuple[LiveModel, Future[object]] | None = None

    @property
    def waiting(self) -> bool:
        """For the next generation's trunk to load. Meanwhile the old generation answers."""
        return self._next is not None and not self._next[1].done()

    def snapshot(self) -> LiveModel:
        with self.lock:
            return self.model.copy()

    def reload(self) -> None:
        """Start again from the newest checkpoint that opens, or else from the stream's beginning."""
        for checkpoint in reversed(self._checkpoints.kept()):
            try:
                model = self._checkpoints.load(checkpoint)
                break
            except DamagedFile as error:
                log.warning("%s: passing over a checkpoint: %s", self.name, error)
                self.damaged.add(checkpoint.key)
        else:
            model = LiveModel(self.options)
        for block in self._store.read_blocks({self.name: model.cursor.number}, 1, 0).get(self.name, ()):
            if block.previous != model.cursor.chain:
                raise DamagedFile("no checkpoint that opens reaches the start of the features stream.")
        with self.lock:
            self.model, self.released, self.error = model, [], None
        self._loaded_at, self._next = model.cursor.number, None

    def follow(self, blocks: list[Block]) -> None:
        for block in blocks:
            if block.previous != self.model.cursor.chain:
                return self.reload()
            features = read_block(block.data)
            if (model := self._model_for(features.generation)) is None:
                return
            self._apply(model, block, features)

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
            self._next = model, _warming.submit(self._warm_up, self.name, model.trunk)
        if self.waiting:
            return None
        (model, warmed), self._next = self._next, None
        if error := warmed.exception():  # As Unavailable it would pass for a fault of the store, and stop all models.
            raise LiveForestError(str(error)) from error
        return model

    def _apply(self, model: LiveModel, block: Block, features: Features) -> None:
        old = self.model
        switching = model is not old
        # A generation's first block repeats entries that the one before has counted.
        n_embedded = old.cursor.n_embedded + (0 if switching else len(features.records))
        with self.lock:
            released = model.apply(features.records, features.x)
            model.cursor = Cursor(block.number, block.chain, n_embedded)
            if switching:
                released += old.positions() - model.positions()
            self.model = model
            self.released += [(block.number, position) for position in released]
            self.unsaved_bytes += len(block.data)

    def check(self) -> None:
        """Reload if the store has gone back in time, or its learner runs another algorithm."""
        tail, cursor, kept = self._store.tail(self.name), self.model.cursor, self._checkpoints.kept()
        rewound = tail.number <= cursor.number and tail.chain != cursor.chain
        if rewound or (kept and kept[-1].algorithm != ALGORITHM and kept[-1].number > self._loaded_at):
            self.reload()
        elif kept:
            with self.lock:  # The learner deleted these before it saved.
                self.released = [pair for pair in self.released if pair[0] > kept[-1].number]


class Follower:
    def __init__(self, store: Store, catalog: Catalog, warm_up: WarmUp | None = None) -> None:
        self.replicas: dict[str, Replica] = {}
        self.ready = threading.Event()  # Every model that was there at the start has caught up, or failed.
        self._store = store
        self._catalog = catalog
        self._warm_up = warm_up
        self._discovery = Every(0.25)
        self._upkeep = Every(RETRY_S)
        self._start: dict[str, int] | None = None

    def step(self, block_ms: int = 100) -> None:
        if self._start is None or self._discovery.due():
            self._discover()
        if self._upkeep.due():
            for replica in self.replicas.values():
                self._guarded(replica, replica.reload if replica.error else replica.check)
        after = {name: replica.model.cursor.number for name, replica in self.replicas.items() if not replica.error}
        if self._start is None:
            self._start = {name: self._store.tail(name).number for name in after}
        if all(after.get(name, number) >= number for name, number in self._start.items()):
            self.ready.set()
        after = {name: number for name, number in after.items() if not self.replicas[name].waiting}
        for name, blocks in self._store.read_blocks(after, BLOCKS_PER_READ, block_ms).items():
            self._guarded(self.replicas[name], partial(self._follow, self.replicas[name], blocks))

    def _follow(self, replica: Replica, blocks: list[Block]) -> None:
        replica.follow(blocks)
        # Predictions name their columns, and must go on while the store is down.
        schema = self._catalog.schema(replica.name)
        if 0 < len(schema.columns) < replica.model.forest.engine.n_features or not schema.labels:
            self._catalog.schema(replica.name, fresh=True)

    def _discover(self) -> None:
        for name, spec in self._catalog.discover().items():
            known = self.replicas.get(name)
            # Options differ if the store lost its data and the model was created again.
            if spec.input and (known is None or known.options != spec.forest):
                replica = Replica(self._store, name, spec.forest, self._warm_up)
                self._guarded(replica, replica.reload)
                if self._warm_up and spec.backbone and self._start is None:
                    with suppress(LiveForestError):  # The first prediction tries again, and reports the cause.
                        self._warm_up(name, replica.model.trunk)
                self._catalog.schema(name, fresh=True)
                self.replicas = self.replicas | {name: replica}  # a new dict, for threads that loop over it

    def _guarded(self, replica: Replica, action: Callable[[], None]) -> None:
        """One model's fault must not stop the others. It keeps answering, and is reloaded shortly."""
        try:
            action()
        except Unavailable:
            raise
        except Exception as error:
            if replica.error != str(error):
                log.error("%s: cannot follow: %s", replica.name, error, exc_info=not isinstance(error, DamagedFile))
            replica.error = str(error) or type(error).__name__
