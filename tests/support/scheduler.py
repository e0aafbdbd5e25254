"""Running the real workers on one thread and a made-up clock, switching between them at each call to the store."""

import inspect
import logging
import random
import secrets
import sqlite3
import sys
import textwrap
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import greenlet

from liveforest.errors import Unavailable
from liveforest.store.sqlite import database
from liveforest.store.sqlite.database import Database
from liveforest.store.sqlite.log import SQLiteFeed, SQLiteLog
from liveforest.store.sqlite.statements import SQLiteRole
from liveforest.store.sqlite.store import SQLiteStore
from liveforest.workers import runtime
from liveforest.workers.processes import leases
from liveforest.workers.reading.subscription import Subscription

# A fault just before one of these is the likeliest to do harm, so they get more.
DELICATE = {"commit", "promote", "append", "put", "swap", "delete", "trim"}
GUARDS = {
    "still_pending": (SQLiteLog, "commit"),
    "still_current": (SQLiteLog, "commit"),
    "caught_up": (SQLiteLog, "promote"),
    "same_branch": (SQLiteRole, "_writing"),
    "same_blobs": (SQLiteRole, "_writing"),
    "same_feed": (SQLiteFeed, "append"),
    "follows_on": (Subscription, "receive"),
}


class Killed(BaseException):
    pass


class MemoryDatabase(Database):
    def _connect(self):
        return sqlite3.connect(":memory:", isolation_level=None)

    def wait_for(self, read, block_ms):
        return read()

    def free_bytes(self):
        return 2**40

    def image(self):
        image = self._connect()
        self._db.backup(image)
        return image

    def go_back_to(self, image):
        """As a failover does. Redis takes positions from the clock, so those do not go back."""
        (last,) = self._db.execute("SELECT total(seq) FROM sqlite_sequence").fetchone()
        image.backup(self._db)
        self._db.execute("DELETE FROM sqlite_sequence")
        self._db.execute("INSERT INTO sqlite_sequence VALUES ('samples', ?)", (int(last),))


def without_guard(guard):
    """A patch that makes the check of that name always pass."""
    owner, name = GUARDS[guard]
    method = inspect.unwrap(getattr(owner, name))
    source = textwrap.dedent(inspect.getsource(method))
    assert source.count(f" {guard} = ") == 1
    changed = {}
    exec(source.replace(f" {guard} = ", f" {guard} = True or "), method.__globals__, changed)
    return patch.object(owner, name, changed[name])


class Process:
    def __init__(self, name):
        self.name, self.alive, self.stopped_until = name, True, 0


class Scheduler:
    def __init__(self, seed, without=None):
        self.rng, self.now, self.trace = random.Random(seed), 1000.0, []
        self.rates = {"crash": 0, "stop": 0, "delay": 0, "error": 0}  # for each call to the store
        self.errors = []  # that no worker expects
        with patch.multiple(
            database, Notifier=lambda *_: SimpleNamespace(notify=lambda: None), _prepare=lambda folder: None
        ):
            self.database = MemoryDatabase(Path(__file__).parent)
        self.store, self._without = SQLiteStore(self.database, 10**6), without
        self._main, self._actors = greenlet.getcurrent(), []

    @contextmanager
    def in_charge(self):
        clock = SimpleNamespace(time=lambda: self.now, monotonic=lambda: self.now, sleep=self.sleep)
        ours = [vars(module) for name, module in sys.modules.items() if name.startswith("liveforest.")]
        with ExitStack() as stack:
            for names in ours:
                if "time" in names:
                    stack.callback(names.__setitem__, "time", names["time"])
                    names["time"] = clock
            if self._without:
                stack.enter_context(without_guard(self._without))
            for role in SQLiteRole.__subclasses__():
                for name in role.__bases__[1].__abstractmethods__:
                    stack.enter_context(patch.object(role, name, self._switching(getattr(role, name))))
            stack.enter_context(patch.object(secrets, "token_hex", lambda n: self.rng.randbytes(n).hex()))
            stack.enter_context(patch.object(leases, "heartbeat", lambda beat: nullcontext()))  # so leases run out
            stack.enter_context(patch.object(leases, "os", SimpleNamespace(getpid=int)))
            stack.enter_context(patch.object(leases, "socket", SimpleNamespace(gethostname=str)))
            stack.callback(logging.disable, logging.NOTSET)
            logging.disable()
            try:
                yield
            finally:
                for actor in self._actors:
                    actor.process.alive = False
                self._bury()

    def start(self, name, roles, settings):
        """A `Runtime` whose threads are actors."""
        scheduler, process = self, Process(name)

        class Simulated(runtime.Runtime):
            def _start(self, name, step, rest=None, first=None):
                if name == "saver":
                    step = partial(scheduler.save_if_asked, self.learner.saver)
                scheduler.spawn(process, step, rest_s=3 if "heartbeat" in name else 1)

        with patch.object(runtime, "connect", lambda settings: self.store):
            process.runtime = Simulated(settings, roles, ["features"])
        process.runtime.reader._warm_up = None
        process.runtime.__enter__()
        return process

    @staticmethod
    def save_if_asked(saver):
        if not saver.is_idle:
            saver.work()

    def _switching(self, method):
        """A worker's call to the store meets faults and lets others run. The test's own does not."""

        def switching(*args, **named):
            if (actor := greenlet.getcurrent()) is self._main:
                return method(*args, **named)
            self._interrupt(actor.process, method.__name__)
            result = method(*args, **named)
            if self.rng.random() < self.rates["error"]:
                raise Unavailable("the reply was lost")
            return result

        return switching

    def spawn(self, process, step, rest_s):
        def loop():
            try:
                while True:
                    self.sleep(self.rng.uniform(0, 2 * rest_s))
                    try:
                        step()
                    except Unavailable:
                        pass
                    except Exception as error:
                        self.errors.append(error)
            except Killed:
                process.alive = False

        actor = greenlet.greenlet(loop)
        actor.process, actor.wakes = process, self.now
        self._actors.append(actor)

    def sleep(self, seconds):
        actor = greenlet.getcurrent()
        if actor.process.alive:
            actor.wakes = self.now + seconds
            self._main.switch()
        if not actor.process.alive:
            raise Killed

    def run(self, seconds):
        end = self.now + seconds
        while self._actors:
            actor = min(self._actors, key=lambda actor: max(actor.wakes, actor.process.stopped_until))
            if (wakes := max(actor.wakes, actor.process.stopped_until)) > end:
                break
            self.now = max(self.now, wakes)
            actor.switch()
            if not actor.process.alive:
                self._bury()
        self.now = end

    def _interrupt(self, process, call):
        weight = 8 if call in DELICATE else 1
        crash, stop, delay, error = (self.rng.random() < rate * weight for rate in self.rates.values())
        if crash:
            process.alive = False  # Whatever it would do on the way out meets this too.
        if stop:
            process.stopped_until = self.now + self.rng.uniform(1, 15)
        self.sleep(self.rng.uniform(1, 10) if delay else self.rng.expovariate(30))
        self.trace.append(f"{self.now:.3f} {process.name} {call}")
        if error:
            raise Unavailable("the store is down")

    def _bury(self):
        dead = [actor for actor in self._actors if not actor.process.alive]
        self._actors = [actor for actor in self._actors if actor.process.alive]
        for actor in dead:
            if actor:
                actor.switch()
