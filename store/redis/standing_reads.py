"""Waiting on many streams of a Cluster, where one command may name only one model's keys."""

import threading
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

STANDING_MS = 8000  # that each read waits on the server; less than the socket's timeout


class StandingReads:
    """One thread's reads. Each has a thread and a connection of its own, and may outlast the call that began it."""

    def __init__(self) -> None:
        self._reads: dict[Hashable, Future[Any]] = {}

    def collect(self, wanted: Mapping[Any, Callable[[], Any]], wait_ms: int) -> list[Any]:
        """The results of those that are done. One that is no longer wanted is forgotten."""
        self._reads = {key: self._reads.get(key) or _begin(read) for key, read in wanted.items()}
        wait(self._reads.values(), wait_ms / 1000, FIRST_COMPLETED)
        done = [self._reads.pop(key) for key, read in list(self._reads.items()) if read.done()]
        return [read.result() for read in done]


def _begin(read: Callable[[], Any]) -> Future[Any]:
    future = Future[Any]()

    def run() -> None:
        try:
            future.set_result(read())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="read", daemon=True).start()  # A pool's threads would delay the exit.
    return future
