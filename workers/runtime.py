"""Running a process's share of the work on threads."""

import logging
import threading
import time
import warnings
from collections.abc import Callable, Collection
from typing import Self

import numpy as np

from liveforest.backbone.recipe import Recipe
from liveforest.errors import Unavailable
from liveforest.forest_options import ForestOptions
from liveforest.settings import Settings
from liveforest.stream.connect import connect

from .catalog import Catalog
from .embedding import trunk_of
from .extractor import Extractor
from .follower import Follower
from .learner import Learner
from .tuning.attempt import Context
from .tuning.mining import grow
from .tuning.tuner import Tuner

# torch hides this while it is imported, but numba compiling on another thread can undo that.
warnings.filterwarnings("ignore", "Warning only once for all operators")

log = logging.getLogger(__name__)
WORKERS = ("extractor", "learner", "tuner")
RETRY_S = 1.0
GRACE_S = 8  # for the threads to finish. Work that is cut off is redone by the next process.


def compile_kernels() -> None:
    """Compile the kernels, or load them from disk, before a request has to wait for that."""
    log.info("Loading the kernels. The first start compiles them, which takes about half a minute.")
    engine = grow(ForestOptions(n_trees=1), np.eye(2), np.arange(2), np.ones(2), 2)
    engine.predict_proba(np.eye(2))
    engine.forget(0)


class Runtime:
    """`roles` are WORKERS and "api". As a context manager it runs them, and saves on the way out."""

    def __init__(self, settings: Settings, roles: Collection[str]) -> None:
        self.settings = settings
        self.store = connect(settings)
        self.catalog = Catalog(self.store, settings)
        self.follower = Follower(self.store, self.catalog, self._load_trunk if "api" in roles else None)
        self.stopping = threading.Event()
        self._roles = roles
        self._learner = Learner(self.store, self.follower, settings)
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> Self:
        if set(self._roles) - {"extractor"}:
            self._start("follower", self.follower.step, first=compile_kernels)
        if "extractor" in self._roles:
            for images in (False, True):
                self._start("extractor", Extractor(self.store, self.catalog, self.settings, images).step)
        if "learner" in self._roles:
            self._start("learner", self._learner.step, rest_s=0.5)
        if "tuner" in self._roles:
            context = Context(self.store, self.catalog, self.settings, self.stopping)
            for swaps in (False, True):
                self._start("tuner", Tuner(context, self.follower, swaps).step, rest_s=0.25)
        return self

    def _load_trunk(self, name: str, recipe: Recipe | None) -> None:
        trunk_of(self.catalog.spec(name), recipe, self.settings.device)

    def __exit__(self, *error: object) -> None:
        self.stopping.set()
        deadline = time.monotonic() + GRACE_S
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        if "learner" in self._roles:
            try:
                self._learner.step(finishing=True)
            except Unavailable as reason:
                log.warning("No last checkpoint; the next start replays the stream instead: %s", reason)
        if not any(thread.is_alive() for thread in self._threads):
            self.store.close()

    def _start(
        self, name: str, step: Callable[[], None], rest_s: float = 0, first: Callable[[], None] | None = None
    ) -> None:
        def run() -> None:
            if first:
                first()
            complaint = None
            while not self.stopping.wait(RETRY_S if complaint else rest_s):
                try:
                    step()
                    complaint = None
                except Exception as error:
                    if repr(error) != complaint:
                        log.error("The %s will retry: %s", name, error, exc_info=not isinstance(error, Unavailable))
                    complaint = repr(error)

        self._threads.append(threading.Thread(target=run, name=name, daemon=True))
        self._threads[-1].start()
