"""Doing things now and then, and waiting for something to hold."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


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


def poll(find: Callable[[], T], patience_s: float, pause_s: float = 0.02) -> T:
    """Ask until the answer is true or the time is up, and return the last answer."""
    deadline = time.monotonic() + patience_s
    while not (found := find()) and time.monotonic() < deadline:
        time.sleep(pause_s)
    return found
