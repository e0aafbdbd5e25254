"""Telling the threads and tasks of this process that a model has changed."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

T = TypeVar("T")


class Signal:
    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._listeners: dict[asyncio.Event, tuple[str, asyncio.AbstractEventLoop]] = {}

    def send(self, name: str | None = None) -> None:
        """Of one model, or of all."""
        with self._condition:
            self._condition.notify_all()
        for event, (wanted, loop) in self._listeners.copy().items():
            if name in (None, wanted):
                with suppress(RuntimeError):  # The loop has ended.
                    loop.call_soon_threadsafe(event.set)

    def wait_until(self, find: Callable[[], T], patience_s: float | None) -> T:
        """Asks after each signal, and returns the last answer. `find` must be quick, since it holds up the sender."""
        with self._condition:
            return self._condition.wait_for(find, patience_s)

    @contextmanager
    def listening(self, name: str) -> Iterator[asyncio.Event]:
        """An event that each signal of this model sets."""
        event = asyncio.Event()
        self._listeners[event] = name, asyncio.get_running_loop()
        try:
            yield event
        finally:
            del self._listeners[event]
