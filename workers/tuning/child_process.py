"""Running a round in a process of its own.

There it has a low priority, cannot hold this process's interpreter lock, gives its memory back at the end,
and takes nothing else with it if it runs out of memory. The pipes carry pickles, but only between these two.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import cast

from liveforest.errors import LiveForestError
from liveforest.replies import Regrowth
from liveforest.tuning_options import CannotTune

from ..leases import heartbeat
from .messages import Candidate, RoundTask

log = logging.getLogger(__name__)
NICENESS = 10  # about a tenth of a busy core, so that a round still ends


def explain(error: BaseException) -> str:
    if isinstance(error, CannotTune | LiveForestError):
        return str(error)
    if isinstance(error, MemoryError) or any(words in str(error) for words in ("out of memory", "allocate memory")):
        return f"the round ran out of memory: {str(error)[:200] or type(error).__name__}"
    log.error("Tuning failed", exc_info=error)
    return f"tuning failed: {type(error).__name__}: {str(error)[:500]}"


def run_in_child(
    task: RoundTask, report: Callable[[Regrowth], None], interruption: Callable[[], str | None]
) -> Candidate:
    """`interruption` is asked every second for a reason to end the round."""
    command = [sys.executable, "-P", "-c", f"from {__name__} import main; main()"]
    reasons = []
    # Its own process group keeps Ctrl-C from it.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0) as child:
        assert child.stdin and child.stdout

        def watch() -> None:
            if reason := interruption():
                reasons.append(reason)
                child.kill()

        try:
            _demote(child.pid)
            with heartbeat(watch):
                pickle.dump(task, child.stdin, pickle.HIGHEST_PROTOCOL)
                child.stdin.flush()
                while isinstance(message := pickle.load(child.stdout), dict):
                    report(cast(Regrowth, message))
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            message = reasons[0] if reasons else _cause_of_death(child.wait())
        finally:
            child.kill()
            with suppress(BrokenPipeError):
                child.stdin.close()
    if not isinstance(message, Candidate):
        raise CannotTune(message)
    return message


def _demote(pid: int) -> None:
    """From here and at once, since on Linux a thread keeps the priority that it was started with."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, pid, min(19, os.getpriority(os.PRIO_PROCESS, 0) + NICENESS))
            Path(f"/proc/{pid}/oom_score_adj").write_text("1000")  # Linux then kills it first.


def _cause_of_death(status: int) -> str:
    if status == -9:
        return "the round's process was killed (signal 9), most likely by the system for running out of memory"
    return f"the round's process ended with {f'signal {-status}' if status < 0 else f'status {status}'}"


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    """Sends each regrowth's figures, and then the candidate or the reason why there is none."""
    pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that nothing that a library prints gets into the pipe

    def send(message: Regrowth | Candidate | str) -> None:
        pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
        pipe.flush()

    try:
        task = pickle.load(sys.stdin.buffer)
    except (EOFError, pickle.UnpicklingError):  # The tuner has ended before it could hand the task over.
        return
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        from .round import run_round  # torch

        send(run_round(task, send))
    except Exception as error:
        send(explain(error))
