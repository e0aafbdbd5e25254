"""Running a round in a process of its own, at a low priority."""

import logging
from collections.abc import Callable
from typing import cast

from liveforest.errors import LiveForestError
from liveforest.optional import require
from liveforest.replies import Regrowth
from liveforest.tuning_options import CannotTune

from ..processes.children import Child, ChildEnded, Parent
from ..processes.leases import heartbeat
from .messages import Candidate, RoundTask

log = logging.getLogger(__name__)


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
    reasons = []
    with Child(lowly=True) as child:

        def watch() -> None:
            if reason := interruption():
                reasons.append(reason)
                child.process.kill()

        try:
            with heartbeat(watch):
                child.call(_run, task)
                while isinstance(message := child.receive(), dict):
                    report(cast(Regrowth, message))
        except ChildEnded as ended:
            message = reasons[0] if reasons else f"the round's process {ended}"
    if not isinstance(message, Candidate):
        raise CannotTune(message)
    return message


def _run(parent: Parent, task: RoundTask) -> None:
    """Sends each regrowth's figures, and then the candidate or the reason why there is none."""
    try:
        require("torch", "tuning")
        from .round import run_round

        parent.send(run_round(task, parent.send))
    except Exception as error:
        parent.send(explain(error))
