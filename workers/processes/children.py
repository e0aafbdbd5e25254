"""Calling a function in a process of its own, which ends when this one does.

There it cannot hold this process's interpreter lock, gives its memory back at the end, and takes nothing else with it
if it runs out of memory. The pipes carry pickles, but only between these two.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

NICENESS = 10  # about a tenth of a busy core, so that the work still ends


class ChildEnded(Exception):
    """Its message goes on from "the process"."""

    def __init__(self, status: int) -> None:
        if status == -9:
            super().__init__("was killed (signal 9), most likely by the system for running out of memory")
        else:
            super().__init__(f"ended with {f'signal {-status}' if status < 0 else f'status {status}'}")


class Parent:
    """What the function is given first."""

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that nothing that a library prints gets into the pipe

    def send(self, message: object) -> None:
        pickle.dump(message, self._pipe, pickle.HIGHEST_PROTOCOL)
        self._pipe.flush()

    def watch(self) -> None:
        while os.read(sys.stdin.fileno(), 1):
            self.stopping.set()
        os._exit(1)


class Child:
    """Leaving it as a context kills it. A `lowly` one gives way to others, for the CPU and for memory."""

    def __init__(self, lowly: bool = False, files: Sequence[int] = ()) -> None:
        command = [sys.executable, "-P", "-c", f"from {__name__} import main; main()"]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": files}
        self.process: Any = subprocess.Popen(command, process_group=0, **pipes)  # The group keeps Ctrl-C from it.
        if lowly and sys.platform != "win32":  # at once, since a thread keeps the priority that it was started with
            with suppress(OSError):
                pid = self.process.pid
                os.setpriority(os.PRIO_PROCESS, pid, min(19, os.getpriority(os.PRIO_PROCESS, 0) + NICENESS))
                Path(f"/proc/{pid}/oom_score_adj").write_text("1000")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.process.kill()
        with suppress(BrokenPipeError), self.process:
            pass

    def call(self, function: Callable[..., None], *arguments: object) -> None:
        with suppress(BrokenPipeError):  # `receive` tells why.
            pickle.dump((function, arguments), self.process.stdin, pickle.HIGHEST_PROTOCOL)
            self.process.stdin.flush()

    def receive(self) -> Any:
        try:
            return pickle.load(self.process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise ChildEnded(self.process.wait()) from None

    def stop(self) -> None:
        """Set its `stopping`."""
        with suppress(OSError, ValueError):
            self.process.stdin.write(b".")
            self.process.stdin.flush()


def main() -> None:
    parent = Parent()
    signal.signal(signal.SIGTERM, lambda *_: None)  # If a supervisor signals them all, the parent says when to stop.
    try:
        function, arguments = pickle.load(sys.stdin.buffer)
    except (EOFError, pickle.UnpicklingError):  # The parent has ended before it could hand the task over.
        return
    threading.Thread(target=parent.watch, daemon=True).start()
    function(parent, *arguments)
    os._exit(0)  # Tearing down the interpreter under a thread that is still in torch would abort.
