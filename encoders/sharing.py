"""One copy of each network for all the processes of a `liveforest serve`: the first runs it for the others."""

import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import Any

import numpy as np

from liveforest.errors import Unavailable

from .recipe import Recipe

SHARED = "shared:"  # As a device, it is followed by the address of the process that has the real one.


def offer_networks(folder: Path, device: str) -> str:
    """For as long as this process lives. Returns the others' device. Only this user may enter the folder."""
    listener = Listener(str(folder / ".networks"), backlog=64)

    def accept() -> None:
        while True:
            threading.Thread(target=_serve, args=(listener.accept(), device), name="networks", daemon=True).start()

    threading.Thread(target=accept, name="networks", daemon=True).start()
    return f"{SHARED}{listener.address}"


def _serve(connection: Connection, device: str) -> None:
    """The trunk stays loaded while the connection is open."""
    with connection, suppress(EOFError, OSError):
        load, recipe = connection.recv()
        while True:
            items, reply = connection.recv(), None
            try:
                trunk = load(recipe, device)
                reply = trunk.run(items) if items else (trunk.widths, trunk.capacity)
            except Exception as error:  # Not every one can be pickled.
                reply = str(error) or type(error).__name__
            connection.send(reply)


class SharedRun:
    """A trunk's `run`, in the process that offers it. Not thread-safe."""

    def __init__(self, device: str, load: Callable[[Recipe, str], Any], recipe: Recipe) -> None:
        self._connection = Client(device.removeprefix(SHARED))
        self._connection.send((load, recipe))
        self.widths, self.capacity = self._ask([])

    def __call__(self, items: list[Any]) -> np.ndarray:
        return np.asarray(self._ask(items))

    def _ask(self, items: list[Any]) -> Any:
        self._connection.send(items)
        if isinstance(reply := self._connection.recv(), str):
            raise Unavailable(reply)
        return reply
