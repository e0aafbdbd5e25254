"""Running a process's share of the work on threads."""

import gc
import logging
import threading
import time
import warnings
from collections.abc import Callable, Collection
from functools import partial
from typing import Self

import numpy as np

from liveforest.encoders.kinds import ENCODERS, encoder_of
from liveforest.encoders.recipe import Recipe
from liveforest.errors import Unavailable
from liveforest.forest_options import ForestOptions
from liveforest.logs import about
from liveforest.model.checkpoint import read_checkpoint, write_checkpoint
from liveforest.model.live import LiveModel
from liveforest.model.updates import apply_block
from liveforest.model.view import ModelView
from liveforest.records import LEARN, Edit, Record
from liveforest.settings import Settings
from liveforest.spec import ModelSpec
from liveforest.store.catalog import Catalog
from liveforest.store.connect import connect

from .directory import Directory
from .extractor import Extractor
from .follower import Follower
from .learner import LEARNER, Learner
from .leases import HEARTBEAT_S
from .tuning.attempt import Context
from .tuning.tuner import TUNER, Tuner

# torch hides this while it is imported, but numba compiling on another thread can undo that.
warnings.filterwarnings("ignore", "Warning only once for all operators")

log = logging.getLogger(__name__)
API, EXTRACTOR = "api", "extractor"
WORKERS = (EXTRACTOR, LEARNER, TUNER)
RETRY_S = 1.0
BLOCK_MS = 200
GATHERING_S = 0.1  # Where nobody waits for predictions, blocks gather, since many at once are learnt faster.
GRACE_S = 8  # for the threads to finish. Work that is cut off is redone by the next process.


def compile_kernels() -> None:
    """Compile the kernels, or load them from disk, before a request has to wait for that."""
    log.info("Loading the kernels. The first start compiles them, which takes about half a minute.")
    model, x = LiveModel(ForestOptions(n_trees=1)), np.eye(4)
    records = [Record(LEARN, f"0-{i}", str(i), str(i), 1.0, "0") for i in range(len(x))]
    apply_block(model, records, x, [(4, Edit("delete", "1-0", "0"))])
    model.predict(x)
    ModelView(model).behind(x[0], 1)
    model.forest.engine.forget_many([1])
    model.forest.engine.evict(1)
    read_checkpoint(write_checkpoint(model))
    gc.freeze()  # or each full collection would stall predictions to walk the libraries' objects


class Runtime:
    """`roles` are WORKERS and API. As a context manager it runs them, and saves on the way out."""

    def __init__(self, settings: Settings, roles: Collection[str]) -> None:
        self.settings = settings
        self.roles = roles
        self.store = store = connect(settings)
        self.catalog = Catalog(store, settings)
        self.directory = Directory(store.registry, store.leases, self.catalog, roles)
        warm_up = self._warm_up if API in roles else None
        self.follower = Follower(store.log, self.directory, self._needs, warm_up)
        self.stopping = threading.Event()
        self.complaints: dict[str, str] = {}  # by thread, while its last step failed
        self._learner = Learner(store, self.directory, self.follower, settings)
        context = Context(self.catalog, settings, self.stopping)
        self._tuners = [Tuner(context, self.directory, self.follower, swaps) for swaps in (False, True)]
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> Self:
        self._start("directory", self._look)
        if set(self.roles) - {EXTRACTOR}:
            self._start("follower", self._follow, first=compile_kernels)
        if EXTRACTOR in self.roles:
            for kind, encoder in ENCODERS.items():
                extractor = Extractor(self.store.queue, self.catalog, self.directory, self.settings, encoder)
                self._start(f"{kind} extractor", partial(extractor.step, BLOCK_MS))
                self._start(f"{kind} heartbeat", extractor.touch, rest_s=HEARTBEAT_S)
        if LEARNER in self.roles:
            self._start("learner", self._learner.step, rest_s=0.5)
        if TUNER in self.roles:
            for name, tuner in zip(("tuner", "swapper"), self._tuners, strict=True):
                self._start(name, tuner.step, rest_s=0.25)
        return self

    def __exit__(self, *error: object) -> None:
        self.stopping.set()
        self.catalog.changed.set()
        deadline = time.monotonic() + GRACE_S
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        try:
            if LEARNER in self.roles:
                self._learner.step(finishing=True)
            self.directory.leave()
        except Unavailable as reason:
            log.warning("Stopping without the store. The next start replays whatever is not saved: %s", reason)
        if not any(thread.is_alive() for thread in self._threads):
            self.store.close()

    def trouble(self) -> str | None:
        """What keeps this process from its work, if anything."""
        if ended := next((thread.name for thread in self._threads if not thread.is_alive()), None):
            return f"the {ended} has ended"
        if not self.directory.has_looked:
            return "the store has not answered yet"
        return next((f"the {name} is failing" for name in list(self.complaints)), None)

    def _needs(self, name: str) -> bool:
        shared = any(self.directory.is_mine(role, name) for role in (LEARNER, TUNER))
        return API in self.roles or shared or any(tuner.working_on == name for tuner in self._tuners)

    def _warm_up(self, spec: ModelSpec, trunk: Recipe | None) -> None:
        encoder_of(spec, trunk, self.settings.device).probe()

    def _follow(self) -> None:
        if not self.follower.step(BLOCK_MS) and API not in self.roles:
            time.sleep(GATHERING_S)

    def _look(self) -> None:
        self.catalog.changed.clear()
        self.directory.step()
        if not self.stopping.is_set():
            self.catalog.changed.wait(self.directory.pace.rest_s)

    def _start(
        self, name: str, step: Callable[[], None], rest_s: float = 0, first: Callable[[], None] | None = None
    ) -> None:
        def run() -> None:
            if first:
                first()
            while not self.stopping.wait(RETRY_S if name in self.complaints else rest_s):
                try:
                    step()
                    if self.complaints.pop(name, None):
                        log.info("working again", extra=about(worker=name))
                except Exception as error:
                    if self.complaints.get(name) != repr(error):
                        trace = not isinstance(error, Unavailable)
                        log.error("will retry: %s", error, exc_info=trace, extra=about(worker=name))
                    self.complaints[name] = repr(error)

        self._threads.append(threading.Thread(target=run, name=name, daemon=True))
        self._threads[-1].start()
