"""Taking turns at one network. Whoever waits together is served together, and predictions go before learning."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

MOST_PASSED_OVER = 4  # turns in a row, so that predictions cannot stop learning altogether

_can_wait = ContextVar("can_wait", default=False)


@contextmanager
def in_background() -> Iterator[None]:
    """What this thread embeds meanwhile gives way to the others."""
    token = _can_wait.set(True)
    try:
        yield
    finally:
        _can_wait.reset(token)


@dataclass(eq=False)
class _Request:
    items: Sequence[Any]
    can_wait: bool
    result: np.ndarray | BaseException | None = None


class Batcher:
    """`run` gives a row for each item, and `fits` says whether some make one batch. Nobody waits for company."""

    def __init__(self, run: Callable[[list[Any]], np.ndarray], fits: Callable[[list[Any]], bool]) -> None:
        self._run, self._fits = run, fits
        self._changed, self._waiting = threading.Condition(), list[_Request]()
        self._is_busy, self._n_passed_over = False, 0

    def __call__(self, items: Sequence[Any]) -> np.ndarray:
        request = _Request(items, _can_wait.get())
        with self._changed:
            self._waiting.append(request)
            try:
                self._changed.wait_for(lambda: request.result is not None or self._is_turn_of(request))
            except KeyboardInterrupt:
                self._waiting = [each for each in self._waiting if each is not request]
                self._changed.notify_all()
                raise
            served = self._gather(request) if request.result is None else []
        if served:
            self._serve(served)
        if isinstance(request.result, BaseException):
            raise request.result
        return np.asarray(request.result)

    def _is_turn_of(self, request: _Request) -> bool:
        is_overdue = self._n_passed_over >= MOST_PASSED_OVER
        return not self._is_busy and request is min(self._waiting, key=lambda each: each.can_wait != is_overdue)

    def _gather(self, first: _Request) -> list[_Request]:
        served, items = [first], list(first.items)
        for other in self._waiting:
            if other is not first and other.can_wait == first.can_wait and self._fits([*items, *other.items]):
                served.append(other)
                items += other.items
        self._is_busy, self._waiting = True, [each for each in self._waiting if each not in served]
        passes_over = not first.can_wait and any(each.can_wait for each in self._waiting)
        self._n_passed_over = self._n_passed_over + 1 if passes_over else 0
        return served

    def _serve(self, served: list[_Request]) -> None:
        results: Sequence[Any]
        try:
            rows = self._run([item for each in served for item in each.items])
            results = np.split(rows, np.cumsum([len(each.items) for each in served])[:-1])
        except BaseException as error:  # Each of them raises it.
            results = [error] * len(served)
        with self._changed:
            for each, result in zip(served, results, strict=True):
                each.result = result
            self._is_busy = False
            self._changed.notify_all()
