"""Messages and progress bars. They go to standard error, so that standard output holds only results."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from liveforest.logs import printable

T = TypeVar("T")
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(text: object) -> None:
    console.print(printable(text))


class _Saying(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"Warning: {record.getMessage()}")


@contextmanager
def saying_warnings() -> Iterator[None]:
    """Those that the client logs."""
    log, handler = logging.getLogger("liveforest.clients"), _Saying(logging.WARNING)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


def report_skipped(path: Path, reason: str) -> None:
    say(f"Skipped {path}: {reason}")


def progress_bar() -> Progress:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)


def tracked(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with progress_bar() as progress:
        yield from progress.track(items, total, description=description)
