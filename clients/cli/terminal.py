"""Messages and progress bars. They go to standard error, so that standard output holds only results."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from liveforest.logs import printable

T = TypeVar("T")
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(text: object) -> None:
    console.print(printable(text))


def report_skipped(path: Path, reason: str) -> None:
    say(f"Skipped {path}: {reason}")


def progress_bar() -> Progress:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)


def tracked(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with progress_bar() as progress:
        yield from progress.track(items, total, description=description)
