"""Using files: errors that name them, keeping them from other users, and writing one in a single step."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import InvalidInput


@contextmanager
def file_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"cannot use {os.fspath(path)}: {error.strerror}.") from None


def make_private(path: Path) -> None:
    """Close it to all but its owner, if it is open to everyone. One that only a group shares stays so."""
    with suppress(OSError):  # It is absent, or another user's, or mounted read-only.
        if (mode := stat.S_IMODE(path.stat().st_mode)) & stat.S_IRWXO:
            path.chmod(mode & stat.S_IRWXU)


def _pass_on_rights(old: Path, new: Path) -> None:
    """So that a service can still read its keys after root has edited them."""
    if sys.platform != "win32":
        with suppress(FileNotFoundError, PermissionError):
            was = old.stat()
            os.chown(new, -1, was.st_gid)
            if not was.st_mode & stat.S_IRWXO:
                new.chmod(stat.S_IMODE(was.st_mode))
            os.chown(new, was.st_uid, -1)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """What was at the path stays there unless the block ends well. Other users cannot read the file."""
    partial = Path(f"{path}.{os.getpid()}.partial")
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _pass_on_rights(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
