"""Using files: errors that name them, and writing one so that nobody ever reads half of it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .errors import InvalidInput


@contextmanager
def file_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"cannot use {os.fspath(path)}: {error.strerror}.") from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """What was at the path stays there unless the block ends well."""
    partial = Path(f"{path}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
