"""Keeping a child process at work, and the workers as such a child."""

import logging
import threading
from collections.abc import Callable, Collection, Sequence
from typing import Self

from liveforest.settings import Settings
from liveforest.startup import prepare_process

from ..runtime import WORKERS, Runtime
from .children import Child, ChildEnded, Parent

log = logging.getLogger(__name__)
RESTART_S = 1


class Supervised:
    """Starts the child once `after` are all set, and again whenever it ends. Its message sets `ready`."""

    def __init__(
        self,
        name: str,
        call: Callable[[Child], None],
        ready: threading.Event,
        after: Sequence[threading.Event] = (),
        files: Sequence[int] = (),
    ) -> None:
        self._name, self._call, self._ready, self._after, self._files = name, call, ready, after, files
        self._child: Child | None = None
        self._stopping, self._starting = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()
        if self._child:
            self._thread.join()

    def stop(self) -> None:
        """Without waiting."""
        with self._starting:
            self._stopping.set()
            if self._child and self._ready.is_set():
                self._child.stop()
            elif self._child:  # It has nothing to save, and may be compiling.
                self._child.process.kill()

    def _run(self) -> None:
        for event in self._after:
            event.wait()
        while child := self._start():
            try:
                with child:
                    while True:
                        child.receive()
                        self._ready.set()
            except ChildEnded as ended:
                if not self._stopping.is_set():
                    log.error("The process of %s %s, and is started again.", self._name, ended)
            self._stopping.wait(RESTART_S)

    def _start(self) -> Child | None:
        with self._starting:
            if self._stopping.is_set():
                return None
            self._child = Child(files=self._files)
            self._call(self._child)
            return self._child


def run_workers(parent: Parent, settings: Settings, level: int, kinds: Collection[str]) -> None:
    prepare_process(settings, level)
    with Runtime(settings, WORKERS, kinds) as runtime:
        while not (runtime.can_learn.wait(1) or parent.stopping.is_set()):
            pass
        parent.send("ready")
        parent.stopping.wait()
