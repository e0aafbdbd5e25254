"""Changes that a person makes to what a page showed them, which somebody else may have changed since."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal

from liveforest.data.samples.labels import parse_label
from liveforest.data.samples.names import parse_text
from liveforest.data.samples.regions import parse_regions
from liveforest.data.samples.targets import target_of
from liveforest.errors import Busy, Conflict
from liveforest.limits import MAX_BATCH
from liveforest.options import Options
from liveforest.records import Edit, Label, Record, under_new_names
from liveforest.spec import Abstain, ModelSpec, Probability
from liveforest.store.formats.predictions import read_served
from liveforest.store.streams import Waiting
from liveforest.tuning_options import TuneRequest
from liveforest.workers.processes.leases import holding, worker_name
from liveforest.workers.reading.replica import Replica

from .container import Operations
from .edits import QUEUE_PATIENCE_S
from .review_queue import is_remembered, labelled

LEASE, TURN_PATIENCE_S = "dashboard", 10


class Ids(Options):
    ids: list[str]


class Shown(Options):
    """A prediction or a sample, which is told from a later one of its id by its `digest` or by `learned_at`."""

    id: str
    digest: str | None = None
    learned_at: float | None = None

    def is_of(self, record: Record) -> bool:
        return self.digest in (None, record.digest) and self.learned_at in (None, record.at)


class Labelling(Ids):
    label: Any


class Relabelling(Options):
    seen: dict[str, Any]
    """The label that the page showed, by id."""
    label: Any


class LabelChange(Shown):
    label: Any
    regions: Any = None
    seen: Any = None
    """The label that the page showed. None for a prediction that waited for one."""


class ThresholdChange(Options):
    label: str
    below: Probability | None
    """None gives it back to the model."""
    seen: Probability

    def applied_to(self, thresholds: dict[str, float]) -> dict[str, float]:
        return {label: each for label, each in (thresholds | {self.label: self.below}).items() if each is not None}

    def check(self, now: float) -> None:
        if not any(
            math.isclose(now, each, abs_tol=1e-6) for each in (self.seen, self.below or self.seen)
        ):  # as a report rounds
            raise Conflict(f"the threshold is now {now:g}, not {self.seen:g}. Look at it again.")


class TuningJob(Options):
    action: Literal["tune", "rebuild", "rollback"]
    generation: int | None = None
    """To roll back to."""
    drops_candidate: bool = False
    """Whether the person has agreed to lose the one that waits for approval."""


class SeenChanges:
    def __init__(self, operations: Operations) -> None:
        self._progress, self._review_queue = operations.progress, operations.review_queue
        self._editor, self._models, self._tuning = operations.editor, operations.models, operations.tuning
        self._pushes = operations.pushes

    def label(self, name: str, change: LabelChange) -> tuple[Label | None, bool]:
        """The label that the sample now has, and whether that is this one. Another may have come first.

        It has none if what was shown is gone, or if other content has taken its id.
        """
        id, regions = parse_text("id", change.id), parse_regions(change.regions)
        with self._turn(name) as replica:
            label = self._as_read(replica, change.label)
            if change.seen is None and (waiting := self._waiting(replica, change)):
                if replica.view.find(id):
                    raise Conflict(
                        f"a sample with other content has the id {id[:80]!r}, and a label here would replace it. "
                        "Dismiss this prediction, or delete that sample first."
                    )
                sample, item = labelled(id, waiting, label)
                self._pushes.push(name, [replace(sample, regions=regions)], [item])
                self._review_queue.drop(replica, [id])
                return label, True
            if not ((record := self._record(replica, id)) and change.is_of(record)):
                return None, False
            if record.label != change.seen:
                return record.label, record.label == label
            if regions:
                self._editor.label(name, {id: label}, False, {id: regions})
                self._progress.wait_until(lambda: replica.view.find(id) != record, TURN_PATIENCE_S / 2)
            else:
                self._editor.change(name, id, label, None)
            return label, True

    def label_waiting(self, name: str, labelling: Labelling) -> list[str]:
        """The ids of those that still waited. A label that another person has given meanwhile stands."""
        with self._turn(name) as replica:
            found = self._review_queue.read(replica, labelling.ids[:MAX_BATCH], files=False)
            if ids := [id for id in found if not replica.view.find(id)]:
                self._editor.label(name, dict.fromkeys(ids, parse_label(labelling.label)), False, {})
            return ids

    def relabel(self, name: str, change: Relabelling) -> tuple[list[str], Label]:
        """The ids of those that were still as they were seen, and their label."""
        with self._turn(name) as replica:
            label = self._as_read(replica, change.label)
            ids = [
                id for id, seen in change.seen.items() if (now := replica.view.find(id)) and now.label in (seen, label)
            ]
            for start in range(0, len(ids), MAX_BATCH):
                self._editor.make(replica, [Edit("relabel", id=id, to=label) for id in ids[start : start + MAX_BATCH]])
            return ids, label

    def dismiss(self, name: str, shown: Shown) -> bool:
        """Whether it still waited."""
        with self._turn(name) as replica:
            if waiting := self._waiting(replica, shown):
                self._review_queue.drop(replica, [shown.id])
            return waiting is not None

    def delete(self, name: str, shown: Shown) -> None:
        with self._turn(name) as replica:
            if (record := self._record(replica, id := parse_text("id", shown.id))) and not shown.is_of(record):
                raise Conflict(f"a newer sample has taken the id {id[:80]!r}, so nothing is deleted. Look at it again.")
            self._editor.delete(name, id)

    def set_threshold(self, name: str, change: ThresholdChange) -> None:
        """Of one class, leaving the others' as they are now."""
        with self._turn(name):
            status = self._models.status(name)
            if target_of(status.task).is_several:
                thresholds = status.thresholds or {}
                change.check(thresholds.get(change.label, change.seen))  # The model's own moves all the time.
                self._models.put(name, ModelSpec(thresholds=change.applied_to(thresholds)))
                return
            abstain = status.abstain or Abstain()
            change.check(abstain.threshold(change.label))
            classes = change.applied_to(abstain.classes)
            self._models.put(name, ModelSpec.parse({"abstain": abstain.model_dump() | {"classes": classes}}))

    def start(self, name: str, job: TuningJob) -> None:
        """Unless a job is under way, behind which the public routes would queue this one."""
        with self._turn(name):
            if (state := self._models.status(name).tuning_state) in ("queued", "running"):
                raise Conflict(f"a round is already {state}. Ask for another once it has ended.")
            if state == "awaiting_approval" and not job.drops_candidate:
                raise Conflict("a candidate waits for approval, and this would drop it. Look at it first.")
            if job.action == "tune":
                self._tuning.tune(name, TuneRequest())
            elif job.action == "rebuild":
                self._tuning.rebuild(name)
            else:
                self._tuning.roll_back(name, job.generation)

    def _as_read(self, replica: Replica, given: Any) -> Label:
        status, written = self._models.status(replica.name), replica.view.schema.columns.label_read_as
        label = target_of(status.task).read(parse_label(given), status.classes, written)
        return under_new_names(label, status.renamed)

    def _waiting(self, replica: Replica, shown: Shown) -> Waiting | None:
        if waiting := self._review_queue.read(replica, [parse_text("id", shown.id)], files=True).get(shown.id):
            served = read_served(waiting.summary)
            if shown.digest in (None, served.digest) and not is_remembered(replica.view, shown.id, served):
                return waiting
        return None

    def _record(self, replica: Replica, id: str) -> Record | None:
        """It may have been labelled a moment ago."""
        return self._progress.wait_until(lambda: replica.view.find(id), QUEUE_PATIENCE_S)

    @contextmanager
    def _turn(self, name: str) -> Iterator[Replica]:
        """So that no other page, through any process, gets in between a look and the change that rests on it."""
        leases = self._progress.caught_up(name).store.leases
        with holding(leases, name, LEASE, worker_name(), TURN_PATIENCE_S) as held:
            if not held:
                raise Busy(f"others are changing model {name!r}. Try again.")
            yield self._progress.caught_up(name)
