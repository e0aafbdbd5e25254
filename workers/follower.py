"""Following the features streams, so that this process holds every model's live forest."""

import logging
import threading
from collections.abc import Callable
from functools import partial

from liveforest.errors import DamagedFile, Unavailable
from liveforest.forest.snapshot import ALGORITHM
from liveforest.forest_options import ForestOptions
from liveforest.stream.blocks import read_block
from liveforest.stream.store import Block, Store

from .catalog import Catalog
from .checkpoints import Checkpoints
from .live_model import Cursor, LiveModel
from .pacing import Every

log = logging.getLogger(__name__)
BLOCKS_PER_READ = 16
RETRY_S = 2


class Replica:
    """One model in this process. Hold `lock` to use `model`."""

    def __init__(self, store: Store, name: str, options: ForestOptions) -> None:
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
        self._loaded_at = model.cursor.number

    def apply(self, block: Block) -> bool:
        """False if the block does not continue what has been learnt."""
        old = model = self.model
        if block.previous != old.cursor.chain:
            return False
        features = read_block(block.data)
        switching = features.generation != old.generation
        if switching:
            model = self._checkpoints.load_seed(features.generation)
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
        return True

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
    def __init__(self, store: Store, catalog: Catalog) -> None:
        self.replicas: dict[str, Replica] = {}
        self.ready = threading.Event()  # Every model that was there at the start has caught up, or failed.
        self._store = store
        self._catalog = catalog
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
        for name, blocks in self._store.read_blocks(after, BLOCKS_PER_READ, block_ms).items():
            self._guarded(self.replicas[name], partial(self._follow, self.replicas[name], blocks))

    def _follow(self, replica: Replica, blocks: list[Block]) -> None:
        if not all(map(replica.apply, blocks)):
            replica.reload()
        # Predictions name their columns, and must go on while the store is down.
        schema = self._catalog.schema(replica.name)
        if 0 < len(schema.columns) < replica.model.forest.engine.n_features or not schema.labels:
            self._catalog.schema(replica.name, fresh=True)

    def _discover(self) -> None:
        for name, spec in self._catalog.discover().items():
            known = self.replicas.get(name)
            # Options differ if the store lost its data and the model was created again.
            if spec.input and (known is None or known.options != spec.forest):
                replica = Replica(self._store, name, spec.forest)
                self._guarded(replica, replica.reload)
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
