"""A worker's name, and holding a lease under it for as long as some work takes."""

import os
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from liveforest.errors import Unavailable
from liveforest.store.roles import Leases
from liveforest.timers import poll

HEARTBEAT_S = 1.0
LEASE_MS = 5000  # how long a silent worker's work waits before another takes it over


def worker_name() -> str:
    return f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(3)}"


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
def holding(leases: Leases, name: str, lease: str, owner: str, patience_s: float = 0) -> Iterator[bool]:
    """Yields whether the lease was had. It only saves work: compare-and-set is what keeps the store right."""
    acquire = partial(leases.acquire, name, lease, owner, LEASE_MS)
    if not poll(acquire, patience_s, pause_s=0.05):
        yield False
        return
    try:
        with heartbeat(acquire):
            yield True
    finally:
        with suppress(Unavailable):
            leases.release(name, lease, owner)
