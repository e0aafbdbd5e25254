"""What has become of the predictions that wait, so that the store need not be read for each new one."""

import threading
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np

from liveforest.errors import LiveForestError
from liveforest.model.automation.answer_log import CHECK, SAMPLE, STATE, TIME, WIDTH, State, sample_key
from liveforest.model.automation.assessment import N_TRAFFIC, Assessment
from liveforest.model.automation.serving import assess
from liveforest.store.formats.predictions import Served, read_served
from liveforest.store.roles import WaitingPredictions
from liveforest.workers.reading.replica import Replica

N_FOLLOWED, AT_ONCE = 50_000, 250  # of the newest that wait, and in one read
LEAST_PAUSE_S, REST, FIRST_PATIENCE_S = 1, 10, 1  # It also pauses so many times as long as a reading took.
_ASKED = (State.PASSED, State.AUDITED)
_reading = ThreadPoolExecutor(1, "backlog")


def _row(id: str, served: Served) -> np.ndarray | None:
    if not served.check:
        return None
    row = np.zeros(WIDTH)
    row[SAMPLE], row[CHECK] = sample_key(id, served.digest), served.check
    return row


class Backlog:
    """Of one model. This process's own predictions count at once, and those of others after the next reading."""

    def __init__(self, name: str, waiting: WaitingPredictions) -> None:
        self._name, self._waiting, self._lock = name, waiting, threading.Lock()
        self._added: dict[str, int | None] = {}  # for all that it follows: when, once the store has said
        self._asked: dict[str, np.ndarray] = {}  # the rows of those that a person was asked for
        self._others: dict[str, np.ndarray] = {}  # and of the newest of the rest
        self._alone: set[str] = set()
        self._future: Future[None] | None = None
        self._read_at = 0.0  # when it may next

    def add(self, found: Mapping[str, Served], added: Mapping[str, int] = {}) -> None:
        self.forget(found)
        with self._lock:
            for id, served in found.items():
                self._added[id] = added.get(id)
                if (row := _row(id, served)) is not None:
                    (self._asked if row[STATE] in _ASKED else self._others)[id] = row
                    if row[STATE] == State.ALONE:
                        self._alone.add(id)
            if len(self._others) > 2 * N_TRAFFIC:
                self._others = dict(sorted(self._others.items(), key=lambda pair: pair[1][TIME])[-N_TRAFFIC:])

    def forget(self, ids: Iterable[str]) -> None:
        with self._lock:
            for id in ids:
                for known in (self._added, self._asked, self._others):
                    known.pop(id, None)
                self._alone.discard(id)

    def read(self, n_followed: int = N_FOLLOWED, most_new: int = N_FOLLOWED) -> list[str]:
        """Catch up with the store. Returns the ids there, newest first."""
        with self._lock:
            before = set(self._added)
        stored = self._waiting.newest(self._name, n_followed)
        self.forget(before - stored.keys())
        with self._lock:
            self._added |= {id: stored[id] for id, at in self._added.items() if at is None and id in stored}
            new = [id for id, at in stored.items() if self._added.get(id) != at][:most_new]
        for start in range(0, len(new), AT_ONCE):
            found = self._waiting.read(self._name, new[start : start + AT_ONCE], files=False)
            self.add({id: read_served(each.summary) for id, each in found.items()}, stored)
        return list(stored)

    def rows(self) -> np.ndarray:
        with self._lock:
            rows = [*self._asked.values(), *self._others.values()]
        return np.array(rows).reshape(-1, WIDTH)

    def rows_soon(self) -> np.ndarray:
        """For predictions, which go on while the store is silent. It reads in the background."""
        with self._lock:
            if (self._future is None or self._future.done()) and time.monotonic() >= self._read_at:
                self._future = _reading.submit(self._read_some)
            first = [] if self._read_at or not self._future else [self._future]
        if wait(first, FIRST_PATIENCE_S).not_done:
            self._read_at = time.monotonic()
        return self.rows()

    def _read_some(self) -> None:
        started = time.monotonic()
        with suppress(LiveForestError):
            self.read(most_new=N_TRAFFIC)
        self._read_at = time.monotonic() + max(LEAST_PAUSE_S, REST * (time.monotonic() - started))

    def audits(self) -> list[str]:
        """Oldest first."""
        with self._lock:
            times = {id: row[TIME] for id, row in self._asked.items() if row[STATE] == State.AUDITED}
        return sorted(times, key=times.__getitem__)

    def was_alone(self, id: str) -> bool:
        return id in self._alone


_backlogs = WeakKeyDictionary[Replica, Backlog]()


def backlog_of(replica: Replica) -> Backlog:
    return _backlogs.get(replica) or _backlogs.setdefault(replica, Backlog(replica.name, replica.store.waiting))


def assessed(replica: Replica) -> Assessment:
    """With the store as it is now. Without rules nobody is asked for a label, so the newest are enough."""
    (backlog := backlog_of(replica)).read(N_FOLLOWED if replica.spec.has_rules else N_TRAFFIC)
    return assess(replica.view, replica.spec, backlog.rows())
