"""Waking the other processes of this machine, through named pipes in a folder that they share."""

import errno
import os
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


class Notifier:
    """`heard` gets the words that have been sent, on a thread of its own. Some are lost if it falls far behind.

    Where there are no named pipes, as on Windows, `works` is false and it does nothing.
    """

    def __init__(self, folder: Path, heard: Callable[[set[str]], object]) -> None:
        self._folder, self._name, self.works = folder, secrets.token_hex(8), False
        with suppress(AttributeError, OSError):
            folder.mkdir(exist_ok=True)
            os.mkfifo(unlisted := folder / f".{self._name}")  # Nobody must find it before it has a listener.
            self._pipe = os.open(unlisted, os.O_RDWR)
            unlisted.rename(folder / self._name)
            self.works = True
            threading.Thread(target=self._listen, args=(heard,), name="notifier", daemon=True).start()

    def notify(self, word: str = "-") -> None:
        with suppress(OSError):
            for name in os.listdir(self._folder) if self.works else ():
                if name != self._name and not name.startswith("."):
                    _write(os.path.join(self._folder, name), word)

    def close(self) -> None:
        if self.works:
            self.works = False
            (self._folder / self._name).unlink(missing_ok=True)
            os.write(self._pipe, b"\0")

    def _listen(self, heard: Callable[[set[str]], object]) -> None:
        while b"\0" not in (data := os.read(self._pipe, 2**16)):
            heard(set(data.decode().split()))
        os.close(self._pipe)


def _write(path: str, word: str) -> None:
    try:
        with open(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as pipe:
            pipe.write(f"{word}\n".encode())
    except OSError as error:
        if error.errno == errno.ENXIO:  # Its process has died.
            with suppress(OSError):
                os.unlink(path)
