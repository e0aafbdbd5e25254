"""Running a process's share of the work on threads."""

import logging
import threading
import time
import warnings
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, Self

from liveforest.data.schemas.schema import Schema
from liveforest.encoders.recipe import Recipe
from liveforest.encoders.samples import INPUTS, Encoder
from liveforest.errors import Unavailable
from liveforest.logs import about
from liveforest.settings import Settings
from liveforest.spec import ModelSpec
from liveforest.store.catalog import Catalog
from liveforest.store.connect import connect
from liveforest.store.diagnosis import diagnose
from liveforest.store.roles import Feed

from .directory import API, EXTRACTOR, LEARNER, STANDBY, TUNER, Directory
from .ingest.extractor import Extractor
from .learning.learner import Learner
from .processes.leases import HEARTBEAT_S
from .reading.reader import FeedReader, Reader
from .reading.replica import WarmUp
from .tuning.attempt import Context
from .tuning.tuner import Tuner
from .warming import warm_learning, warm_reading

# torch hides this while it is imported, but numba compiling on another thread can undo that.
warnings.filterwarnings("ignore", "Warning only once for all operators")

log = logging.getLogger(__name__)
WORKERS = (EXTRACTOR, LEARNER, TUNER)
RETRY_S = 1.0
BLOCK_MS = 200
GRACE_S = 8  # for the threads to finish. Work that is cut off is redone by the next process.
MakeReader = Callable[[Feed, Directory, WarmUp | None], Reader[Any]]


class Waiter(Protocol):
    @property
    def has_work(self) -> bool: ...


class Runtime:
    """`roles` are WORKERS, API and STANDBY. As a context manager it runs them, and saves on the way out.

    `kinds` are the kinds of input that its extractor takes.
    """

    def __init__(
        self,
        settings: Settings,
        roles: Collection[str],
        kinds: Collection[str] = INPUTS,
        make_reader: MakeReader = FeedReader,
    ) -> None:
        self.settings, self.roles, self._kinds = settings, roles, kinds
        self.store = store = connect(settings)
        self.catalog = Catalog(store, settings)
        self.directory = Directory(store.registry, store.leases, self.catalog, roles)
        self.reader = make_reader(store.feed, self.directory, self._warm_up)
        self.learner = Learner(store, self.directory, settings)
        self.can_learn = threading.Event()  # The kernels for that are loaded, here or in a child process.
        self.stopping = threading.Event()
        self.complaints: dict[str, str] = {}  # by thread, while its last step failed
        context = Context(self.catalog, settings, self.stopping)
        self._tuners = [Tuner(context, self.directory, swaps) for swaps in (False, True)]
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> Self:
        self._start("directory", self.directory.step, self._wait_for_news)
        if API in self.roles:
            self._start("reader", partial(self.reader.step, BLOCK_MS), self._idler(self.reader), warm_reading)
        if EXTRACTOR in self.roles:
            for kind in self._kinds:
                extractor = Extractor(self.store.queue, self.catalog, self.directory, self.settings, kind)
                self._start(f"{kind} extractor", partial(extractor.step, BLOCK_MS), self._idler(extractor))
                self._start(f"{kind} heartbeat", extractor.touch, partial(self.stopping.wait, HEARTBEAT_S))
        if STANDBY in self.roles:  # It loads the kernels only if it comes to need them.
            self.can_learn.set()
        if LEARNER in self.roles or STANDBY in self.roles:
            self._start("learner", partial(self.learner.step, BLOCK_MS), self._idler(self.learner), self._warm_learning)
            self._start("saver", self.learner.saver.work)
        if TUNER in self.roles:
            for name, tuner in zip(("tuner", "swapper"), self._tuners, strict=True):
                self._start(name, tuner.step, self._idler(tuner))
        return self

    def __exit__(self, *error: object) -> None:
        self.stopping.set()
        self.directory.looked.send()
        self.learner.saver.stop()
        deadline = time.monotonic() + GRACE_S
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        running = {thread.name for thread in self._threads if thread.is_alive()}
        try:
            if "learner" not in running:
                self.learner.finish()
            self.directory.leave()
        except Unavailable as reason:
            log.warning("Stopping without the store. The next start replays whatever is not saved: %s", reason)
        if not running:
            self.store.close()

    def warn_of_losses(self) -> None:
        """Log what Redis could lose, as soon as it answers."""

        def warn() -> None:
            for level, text in diagnose(self.store):
                if level == "unsafe":
                    log.warning("Redis is not a safe store: %s", text)
                else:
                    log.info("Redis: %s", text)

        if self.settings.redis:
            self._start("check of Redis", warn, self.stopping.wait)

    def trouble(self) -> str | None:
        """What keeps this process from its work, if anything."""
        if ended := next((thread.name for thread in self._threads if not thread.is_alive()), None):
            return f"the {ended} has ended"
        if not self.directory.has_looked:
            return "the store has not answered yet"
        return next((f"the {name} is failing" for name in list(self.complaints)), None)

    def _warm_up(self, spec: ModelSpec, trunk: Recipe | None, schema: Schema) -> None:
        Encoder(spec, trunk, self.settings.device).probe(schema)

    def _warm_learning(self) -> None:
        if not self.can_learn.is_set():
            warm_learning()
            self.can_learn.set()

    def _wait_for_news(self) -> None:
        with suppress(Unavailable):
            return self.directory.wait_for_news()
        self.stopping.wait(self.directory.pace.rest_s)

    def _idler(self, waiter: Waiter) -> Callable[[], object]:
        return partial(self.directory.looked.wait_until, lambda: waiter.has_work or self.stopping.is_set(), None)

    def _start(
        self,
        name: str,
        step: Callable[[], None],
        rest: Callable[[], object] = lambda: None,
        first: Callable[[], None] = lambda: None,
    ) -> None:
        def run() -> None:
            is_prepared = False
            while not self.stopping.is_set():
                try:
                    if not is_prepared:  # An import can fail while another thread is half way through torch's.
                        first()
                        is_prepared = True
                    step()
                    if self.complaints.pop(name, None):
                        log.info("working again", extra=about(worker=name))
                    rest()
                except Exception as error:
                    if self.complaints.get(name) != repr(error):
                        trace = not isinstance(error, Unavailable)
                        log.error("will retry: %s", error, exc_info=trace, extra=about(worker=name))
                    self.complaints[name] = repr(error)
                    self.stopping.wait(RETRY_S)

        self._threads.append(threading.Thread(target=run, name=name, daemon=True))
        self._threads[-1].start()
