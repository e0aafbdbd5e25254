"""Doing things now and then: timers, heartbeats and leases."""

import os
import secrets
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from liveforest.errors import Unavailable
from liveforest.stream.store import Store

HEARTBEAT_S = 1.0
LEASE_MS = 5000  # how long a silent worker's work waits before another takes it over


def worker_name() -> str:
    return f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(3)}"


class Every:
    """Due at once, and then each time the interval has passed."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._next = 0.0

    def due(self) -> bool:
        if due := time.monotonic() >= self._next:
            self.wait(self._interval_s)
        return due

    def wait(self, seconds: float) -> None:
        self._next = time.monotonic() + seconds


class Pace:
    """How long to rest after some work, so that it takes a hundredth of the time."""

    def __init__(self, least_s: float, most_s: float) -> None:
        self._least_s, self._most_s = least_s, most_s
        self._took_s = deque([0.0], maxlen=4)

    @property
    def rest_s(self) -> float:
        return min(self._most_s, max(self._least_s, 100 * min(self._took_s)))  # One slow turn is only a hiccup.

    @contextmanager
    def timing(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._took_s.append(time.monotonic() - started)


@contextmanager
def heartbeat(beat: Callable[[], object]) -> Iterator[None]:
    done = threading.Event()

    def run() -> None:
        while not done.wait(HEARTBEAT_S):
            with suppress(Unavailable):
                beat()

    thread = threading.Thread(target=run, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextmanager
def holding(store: Store, name: str, lease: str, owner: str, patience_s: float = 0) -> Iterator[bool]:
    """Yields whether the lease was had. It only saves work: compare-and-set is what keeps the store right."""
    deadline = time.monotonic() + patience_s
    while not store.acquire(name, lease, owner, LEASE_MS):
        if time.monotonic() >= deadline:
            yield False
            return
        time.sleep(0.05)
    try:
        with heartbeat(lambda: store.acquire(name, lease, owner, LEASE_MS)):
            yield True
    finally:
        with suppress(Unavailable):
            store.release(name, lease, owner)
