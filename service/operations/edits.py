"""Labelling, correcting and deleting."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from liveforest.data.labels import read_label
from liveforest.errors import Busy, Conflict, InvalidInput, NotFound, Unavailable
from liveforest.model.view import ModelView
from liveforest.records import Edit, Label, classes_of
from liveforest.spec import ModelSpec
from liveforest.store.documents import SCHEMA
from liveforest.store.edits import try_edits
from liveforest.store.formats.predictions import read_served
from liveforest.store.jobs import Job, Jobs
from liveforest.timers import poll
from liveforest.workers.replica import Replica
from liveforest.workers.runtime import Runtime

from .progress import Progress
from .pushes import Pushes
from .review_queue import ReviewQueue, is_remembered, labelled
from .samples import Filter, unknown_sample

QUEUE_PATIENCE_S = 2  # for a sample that may still be queued
PAUSE_PATIENCE_S = 30


class Done(NamedTuple):
    n_samples: int
    followed: bool  # whether this process's predictions already show it
    position: str | None = None  # of the last sample that was queued
    rebuild: int | None = None  # the ticket of one that was asked for
    absent: Sequence[str] = ()  # ids that are not learnt, but may be queued
    replaced: Sequence[str] = ()  # ids whose samples give way to a prediction of other content


class Editor:
    def __init__(self, runtime: Runtime, progress: Progress, pushes: Pushes, review_queue: ReviewQueue) -> None:
        self._catalog, self._registry = runtime.catalog, runtime.store.registry
        self._progress, self._pushes, self._review_queue = progress, pushes, review_queue

    def label(self, name: str, labels: dict[str, Label], may_push: bool = False) -> Done:
        """A waiting prediction becomes a sample, and a sample is corrected. If an id is neither, nothing changes."""
        replica, card = self._progress.caught_up(name), self._catalog.look(name, SCHEMA)
        if card.schema.has_samples or card.spec.task:  # first, so that a wrong one changes nothing
            labels = {
                id: read_label(card.task, label, card.schema.labels, card.schema.label_read_as)
                for id, label in labels.items()
            }
        found = self._review_queue.read(replica, list(labels), files=True)
        waiting = {
            id: each for id, each in found.items() if not is_remembered(replica.view, id, read_served(each.summary))
        }
        replaced = [id for id in waiting if replica.view.find(id)]
        for id in replaced:
            if not (may_push and read_served(waiting[id].summary).may_push):
                raise Conflict(
                    f"{id[:80]!r} is both a sample and a waiting prediction of other content. Only keys with the scope "
                    "push may replace a sample. Dismiss the prediction or delete the sample, and label it again."
                )
        corrections = [Edit("relabel", id=id, to=label) for id, label in labels.items() if id not in waiting]
        try:
            replica, absent = self._await_samples(name, corrections)
        except NotFound as error:
            raise NotFound(f"{error} If it was a prediction, it has expired or was not kept.") from None
        position = None
        if waiting:
            samples, items = zip(*(labelled(id, each, labels[id]) for id, each in waiting.items()), strict=True)
            position = self._pushes.push(name, samples, items).position
        followed = self.make(replica, corrections) and not absent and not waiting
        self._review_queue.drop(replica, list(found))  # only now, so that a crash loses no label
        return Done(len(labels), followed, position, absent=absent, replaced=replaced)

    def check_arrived(self, name: str, ids: Sequence[str]) -> None:
        """For the samples that were hoped to be in the queue, once it has been learnt."""
        replica = self._progress.caught_up(name)
        if lost := [id for id in ids if not replica.view.find(id)]:
            raise NotFound(f"{unknown_sample(replica, lost[0])} Labels not learnt: {len(lost)}. Any others were.")

    def change(
        self,
        name: str,
        id: str,
        label: Label | None,
        pinned: bool | None,
        add: Sequence[str] = (),
        remove: Sequence[str] = (),
    ) -> Done:
        if (add or remove) and (task := self._catalog.look(name, SCHEMA).task) != "multilabel":
            raise InvalidInput(f"add and remove do not apply to the task {task}. Send label.")
        edits = [] if label is None else [Edit("relabel", id=id, to=label)]
        edits += [Edit("add_label", id=id, label=each) for each in add]
        edits += [Edit("drop_label", id=id, label=each) for each in remove]
        edits += [] if pinned is None else [Edit("pin" if pinned else "unpin", id=id)]
        if not edits:
            raise InvalidInput("nothing to change. Send label, pinned, or both.")
        replica, absent = self._await_samples(name, edits)
        if pinned:
            self._pushes.check_pins(self._catalog.look(name), [id])
        return Done(1, self.make(replica, edits) and not absent)

    def delete(self, name: str, id: str) -> Done:
        edits, dropped = [Edit("delete", id=id)], self._catalog.look(name).store.waiting.drop(name, [id])
        try:
            replica, absent = self._await_samples(name, edits)
        except NotFound:
            if dropped:
                return Done(1, True)
            raise
        return Done(1, self.make(replica, edits) and not absent)

    def delete_all(self, name: str, wanted: Filter) -> Done:
        """If trees were discarded since the first of them, it asks for a rebuild, which alone brings those back."""
        if wanted.label is None and not wanted.metadata:
            raise InvalidInput("say which samples, with label=... or metadata.KEY=... To forget all, reset the model.")
        replica, queued = self._progress.caught_up(name), self._registry.tail(name).n_queued
        if wanted.label is not None:
            self.check_has_classes(name)
        with replica.view.unchanging() as view:
            found = view.select(*wanted)
            harmed = 0 < len(found) < view.n_remembered and view.has_discarded_since(found[0])
            ids = [record.id for record in view.records(found) if record.id]
        followed = self.make(replica, [Edit("delete_all", label=wanted.label, metadata=wanted.metadata)])
        if replica.store.waiting.count(name):
            self._review_queue.drop(replica, ids)
        if ticket := Jobs(replica.store.blobs, name).request(Job(action="rebuild")) if harmed else None:
            self._catalog.announce(name)
        return Done(len(found), followed and not queued, rebuild=ticket)

    def remove_class(self, name: str, label: str) -> Done:
        """One of several labels is only taken off its samples."""
        if (replica := self._with_class(name, label)).view.task.is_exclusive:
            return self.delete_all(name, Filter(label, {}))
        return Done(0, self.make(replica, [Edit("rename", label=label)]))

    def check_has_classes(self, name: str) -> None:
        if (task := self._catalog.look(name, SCHEMA).task) == "regression":
            raise InvalidInput(f"classes do not apply to model {name!r}, whose task is {task}.")

    def rename_class(self, name: str, label: str, new: str, merge: bool) -> Done:
        replica = self._with_class(name, label)
        sizes = replica.view.class_sizes()
        merging = new != label and new in sizes
        if merging and not merge:
            raise Conflict(
                f"there is already a class {new!r}. To make the two one, which cannot be undone, merge them."
            )
        spec = self._catalog.look(name).spec
        if label in (least := spec.thresholds or {}) and not merging:
            self._catalog.put(
                name, ModelSpec(thresholds={new if each == label else each: least[each] for each in least})
            )
        if (abstain := spec.abstain) and label in abstain.classes and not merging:
            classes = {new if each == label else each: below for each, below in abstain.classes.items()}
            self._catalog.put(name, ModelSpec(abstain=abstain.model_copy(update={"classes": classes})))
        return Done(sizes.get(label, 0), self.make(replica, [Edit("rename", label=label, to=new)]))

    def _with_class(self, name: str, label: str) -> Replica:
        self.check_has_classes(name)
        replica = self._progress.caught_up(name)
        if label not in replica.view.class_sizes():
            raise NotFound(f"model {name!r} has no class {label[:80]!r}. Its status lists them.")
        return replica

    def _await_samples(self, name: str, edits: Sequence[Edit]) -> tuple[Replica, list[str]]:
        """With the ids whose samples are not learnt. While there is a lag, those may still come."""
        arrived = poll(lambda: not self._absent(name, edits), QUEUE_PATIENCE_S)
        return self._progress.caught_up(name), [] if arrived else self._absent(name, edits)

    def _absent(self, name: str, edits: Sequence[Edit]) -> list[str]:
        """Refuses one that cannot come any more."""
        tail, replica = self._registry.tail(name), self._progress.caught_up(name)
        with replica.view.unchanging() as view:
            drained = not tail.n_queued and view.cursor.number >= tail.number
            absent = [str(edit.id) for edit in edits if not _has_target(view, edit)]
        if absent and drained:
            raise unknown_sample(replica, absent[0])
        return absent

    def make(self, replica: Replica, edits: Sequence[Edit]) -> bool:
        """Whether this process has followed them."""
        if not edits:
            return True
        name = replica.name
        card = self._catalog.look(name, SCHEMA)
        if card.spec.input is None and not card.tail.n_queued:
            return True
        edits = _as_read(edits, card.task, replica.view)
        if labels := [
            label for edit in edits for label in classes_of(edit.label if edit.op == "add_label" else edit.to)
        ]:
            self._catalog.admit_labels(card, labels)
        if not poll(lambda: try_edits(replica.store, name, edits), PAUSE_PATIENCE_S, pause_s=0.05):
            raise Busy(f"model {name!r} is changing to a new generation. Try again.")
        with suppress(Unavailable):  # They are stored, so a 503 would mislead.
            return self._progress.wait_until(partial(self._progress.has_followed, name, self._registry.tail(name)))
        return False


def _as_read(edits: Sequence[Edit], task: str, view: ModelView) -> list[Edit]:
    """A correction to TRUE is one to the class True. A class can still be renamed to either."""
    classes = view.class_sizes()
    return [
        edit._replace(to=read_label(task, edit.to, classes, view.schema.label_read_as))
        if edit.op == "relabel" and edit.to is not None
        else edit
        for edit in edits
    ]


def _has_target(view: ModelView, edit: Edit) -> bool:
    """A sample that has been evicted can still be deleted."""
    return view.knows(str(edit.id)) if edit.op == "delete" else view.find(str(edit.id)) is not None
