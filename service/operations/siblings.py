"""The API processes of one `liveforest serve` share a port, so whichever is scraped asks all for their metrics."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from multiprocessing.connection import Client, Listener
from pathlib import Path
from typing import NamedTuple

from prometheus_client.core import Metric

from liveforest.errors import Unavailable

log = logging.getLogger(__name__)
PATIENCE_S = 60


class Siblings(NamedTuple):
    folder: Path  # which only this user can enter, since its sockets carry pickles
    n_processes: int
    number: int  # of this process, from 0

    def offer(self, collect: Callable[[], list[Metric]]) -> None:
        """For as long as this process lives."""
        Path(self._address(self.number)).unlink(missing_ok=True)  # that of a process which has died
        listener = Listener(self._address(self.number), backlog=64)

        def answer() -> None:
            while True:
                try:
                    with listener.accept() as connection:
                        connection.send(collect())
                except Exception:
                    log.exception("could not give this process's metrics")

        threading.Thread(target=answer, name="siblings", daemon=True).start()

    def ask(self) -> Iterator[Metric]:
        """Of all that are running, this one included."""
        with ExitStack() as stack:
            connections = []
            for number in range(self.n_processes):
                with suppress(FileNotFoundError, ConnectionRefusedError):
                    connections.append(stack.enter_context(Client(self._address(number))))
            for connection in connections:
                if not connection.poll(PATIENCE_S):
                    raise Unavailable("one of the API processes does not answer. Restart the service.")
                with suppress(EOFError, ConnectionResetError):
                    yield from connection.recv()

    def _address(self, number: int) -> str:
        return str(self.folder / f".metrics-{number}")  # No model's name starts with a dot.
