"""Changes that a person makes to what a page showed them, which somebody else may have changed since."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from liveforest.data.labels import parse_label, read_label
from liveforest.data.names import parse_text
from liveforest.errors import Busy, Conflict
from liveforest.options import Options
from liveforest.records import Label
from liveforest.spec import Abstain, ModelSpec, Probability
from liveforest.store.formats.predictions import read_served
from liveforest.tuning_options import TuneRequest
from liveforest.workers.leases import holding, worker_name
from liveforest.workers.replica import Replica

from .container import Operations
from .edits import QUEUE_PATIENCE_S
from .review_queue import is_remembered

LEASE, TURN_PATIENCE_S = "dashboard", 10


class Ids(Options):
    ids: list[str]


class LabelChange(Options):
    id: str
    label: Any
    seen: Any = None
    """The label that the page showed. None for a prediction that waited for one."""


class ThresholdChange(Options):
    label: str
    below: Probability
    seen: Probability


class TuningJob(Options):
    action: Literal["tune", "rebuild"]


class SeenChanges:
    def __init__(self, operations: Operations) -> None:
        self._progress, self._review_queue = operations.progress, operations.review_queue
        self._editor, self._models, self._tuning = operations.editor, operations.models, operations.tuning

    def label(self, name: str, change: LabelChange) -> tuple[Label | None, bool]:
        """The label that the sample now has, if any, and whether that is this one. Another may have come first."""
        id, task = parse_text("id", change.id), self._models.status(name).task
        with self._turn(name) as replica:
            label = read_label(task, parse_label(change.label), replica.view.class_sizes())
            if change.seen is None and self._waits(replica, id):
                if replica.view.find(id):
                    raise Conflict(
                        f"a sample with other content has the id {id[:80]!r}, and a label here would replace it. "
                        "Dismiss this prediction, or delete that sample first."
                    )
                self._editor.label(name, {id: label})
                return label, True
            record = self._progress.wait_until(lambda: replica.view.find(id), QUEUE_PATIENCE_S)
            if change.seen is None or (record and record.label != change.seen):
                return (record.label, record.label == label) if record else (None, False)
            self._editor.change(name, id, label, None)
            return label, True

    def set_threshold(self, name: str, change: ThresholdChange) -> None:
        """Of one class, leaving the others' as they are now."""
        with self._turn(name):
            status = self._models.status(name)
            if status.task == "multilabel":
                self._models.put(name, ModelSpec(thresholds=(status.thresholds or {}) | {change.label: change.below}))
                return
            abstain = status.abstain or Abstain()
            if (now := abstain.threshold(change.label)) not in (change.seen, change.below):
                raise Conflict(f"the threshold is now {now:g}, not {change.seen:g}. Look at it again.")
            classes = abstain.classes | {change.label: change.below}
            self._models.put(name, ModelSpec.parse({"abstain": abstain.model_dump() | {"classes": classes}}))

    def start(self, name: str, job: TuningJob) -> None:
        """Unless a job is under way, behind which the public routes would queue this one."""
        with self._turn(name):
            if (state := self._models.status(name).tuning_state) in ("queued", "running"):
                raise Conflict(f"a round is already {state}. Ask for another once it has ended.")
            if job.action == "tune":
                self._tuning.tune(name, TuneRequest())
            else:
                self._tuning.rebuild(name)

    def _waits(self, replica: Replica, id: str) -> bool:
        waiting = self._review_queue.read(replica, [id], files=False).get(id)
        return waiting is not None and not is_remembered(replica.view, id, read_served(waiting.summary))

    @contextmanager
    def _turn(self, name: str) -> Iterator[Replica]:
        """So that no other page, through any process, gets in between a look and the change that rests on it."""
        leases = self._progress.caught_up(name).store.leases
        with holding(leases, name, LEASE, worker_name(), TURN_PATIENCE_S) as held:
            if not held:
                raise Busy(f"others are changing model {name!r}. Try again.")
            yield self._progress.caught_up(name)
