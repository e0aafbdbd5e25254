"""Labelling, correcting and deleting."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from liveforest.data.samples.inputs import Sample, make_sample, parse_json
from liveforest.data.samples.items import parse_content, parse_unlabelled
from liveforest.data.samples.metadata import as_object, hashed, matches
from liveforest.errors import Busy, Conflict, InvalidInput, NotFound, Unavailable
from liveforest.limits import MAX_BATCH
from liveforest.model.batches import swept
from liveforest.model.view import ModelView
from liveforest.records import Box, Edit, Label, Record, classes_of, handle_of
from liveforest.spec import FEATURES
from liveforest.store.catalog import Catalog, ModelInfo
from liveforest.store.classes import forget_classes, forget_names, rename_class
from liveforest.store.documents import SCHEMA
from liveforest.store.edits import try_edits
from liveforest.store.formats.predictions import read_served
from liveforest.store.jobs import Job, Jobs
from liveforest.store.roles import Registry
from liveforest.timers import poll
from liveforest.workers.reading.replica import Replica

from .progress import Progress
from .pushes import Pushes
from .review_queue import ReviewQueue, is_remembered, labelled
from .samples import Filter, find_sample, original_of, unknown_sample

QUEUE_PATIENCE_S = 2  # for a sample that may still be queued
PAUSE_PATIENCE_S = 30


class Done(NamedTuple):
    n_samples: int
    followed: bool  # whether this process's predictions already show it
    position: str | None = None  # of the last sample that was queued
    rebuild: int | None = None  # the ticket of one that was asked for
    absent: Sequence[str] = ()  # ids that are not learnt, but may be queued
    replaced: Sequence[str] = ()  # ids whose samples give way to a prediction of other content
    n_restored: int = 0  # samples that stay as they were before an undone batch
    n_predictions: int = 0  # that waited, and are dropped
    n_evicted: int = 0  # samples that count in the leaves, whatever is deleted


class Editor:
    def __init__(
        self, registry: Registry, catalog: Catalog, progress: Progress, pushes: Pushes, review_queue: ReviewQueue
    ) -> None:
        self._catalog, self._registry = catalog, registry
        self._progress, self._pushes, self._review_queue = progress, pushes, review_queue

    def label(self, name: str, labels: dict[str, Label], may_push: bool, regions: Mapping[str, list[Box]]) -> Done:
        """A waiting prediction becomes a sample, and a sample is corrected. If an id is neither, nothing changes."""
        replica, info = self._progress.caught_up(name), self._catalog.look(name, SCHEMA)
        if info.schema.has_samples or info.spec.task:  # first, so that a wrong one changes nothing
            known, written = info.schema.labels.known, info.schema.columns.label_read_as
            labels = {id: info.target.read(label, known, written) for id, label in labels.items()}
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
        made = {id: labelled(id, each, labels[id]) for id, each in waiting.items()}
        made |= {id: _sent_again(replica, id, labels[id]) for id in regions.keys() - waiting}
        corrections = [Edit("relabel", id=id, to=label) for id, label in labels.items() if id not in made]
        try:
            replica, absent = self._await_samples(name, corrections)
        except NotFound as error:
            raise NotFound(
                f"{error} If it was a prediction, it has given way to newer ones, or was not kept."
            ) from None
        position = None
        if made:
            samples = [replace(sample, regions=regions.get(id)) for id, (sample, _) in made.items()]
            position = self._pushes.push(name, samples, [item for _, item in made.values()]).position
        followed = self.make(replica, corrections) and not absent and not made
        self._review_queue.drop(replica, list(found))  # only now, so that a crash loses no label
        return Done(len(labels), followed, position, absent=absent, replaced=replaced)

    def unlabel(self, name: str, ids: Sequence[str]) -> Done:
        """Samples whose labels came while they waited go back to waiting."""
        replica = self._progress.caught_up(name)
        records = [find_sample(replica, id) for id in ids]
        if pushed := next((record for record in records if record.served is None), None):
            raise Conflict(f"{handle_of(pushed)[:80]!r} came with its label, and never waited. Correct or delete it.")
        if pinned := next((record for record in records if record.pinned), None):
            raise Conflict(f"{handle_of(pinned)[:80]!r} is pinned. Unpin it first.")
        items = [_as_unlabelled(replica, record) for record in records]
        send = partial(self._pushes.push_unlabelled, name, parse_unlabelled(items), items, [r.digest for r in records])
        send()  # First, so that a crash loses none. And again, since a review drops those that are still samples.
        return Done(len(ids), self.make(replica, [Edit("delete", id=id) for id in ids]), send())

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
        if (add or remove) and not (target := self._catalog.look(name, SCHEMA).target).is_several:
            raise InvalidInput(f"add and remove do not apply to the task {target.task}. Send label.")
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
        if wanted.label is None and not wanted.metadata:
            raise InvalidInput("say which samples, with label=... or metadata.KEY=... To forget all, reset the model.")
        replica, queued = self._progress.caught_up(name), self._registry.tail(name).n_queued
        if wanted.label is not None:
            self.check_has_classes(name)
        edit = Edit("delete_all", label=wanted.label, metadata=hashed(wanted.metadata) or None)
        with replica.view.unchanging() as view:
            found = view.select(*wanted)
            gone = [record for record in view.records(found) if swept(record, edit) is None]
            needs_rebuild, n_evicted = _needs_rebuild(view, found.tolist()), view.n_evicted
        followed, ids, n_predictions = self.make(replica, [edit]), {record.id for record in gone}, 0
        if replica.store.waiting.count(name):
            by_metadata = wanted.label is None  # They have no label yet.
            n_predictions = self._review_queue.drop_where(
                replica, lambda id, served: id in ids or (by_metadata and matches(served.metadata, wanted.metadata))
            )
        return Done(
            len(gone),
            followed and not queued,
            rebuild=self._ask_for_rebuild(replica) if needs_rebuild else None,
            n_restored=len(found) - len(gone),
            n_predictions=n_predictions,
            n_evicted=n_evicted if wanted.metadata else 0,
        )

    def delete_many(self, name: str, ids: Sequence[str]) -> int:
        """These remembered samples and no others."""
        replica, wanted = self._progress.caught_up(name), set(ids)
        with replica.view.unchanging() as view:
            numbers = view.select()
            handles = zip(numbers.tolist(), map(handle_of, view.records(numbers)), strict=True)
            found = {number: handle for number, handle in handles if handle in wanted}
            needs_rebuild = _needs_rebuild(view, list(found))
        known = list(found.values())
        for start in range(0, len(known), MAX_BATCH):
            self.make(replica, [Edit("delete", id=id) for id in known[start : start + MAX_BATCH]])
        self._review_queue.drop(replica, known)
        if needs_rebuild:
            self._ask_for_rebuild(replica)
        return len(known)

    def _ask_for_rebuild(self, replica: Replica) -> int | None:
        """Unless a candidate waits for approval, which it would drop, and which brings new trees too."""
        jobs = Jobs(replica.store, replica.name)
        return None if jobs.state().pending else jobs.request(Job(action="rebuild", options={"unless_worse": True}))

    def remove_class(self, name: str, label: str) -> Done:
        """One of several labels is only taken off its samples. An old name of a class is only set free."""
        info = self._catalog.look(name, SCHEMA)
        if label in (named := info.spec.classes or {}) or label in info.schema.labels.renamed:
            is_learnt = label in named and label in self._progress.caught_up(name).view.class_sizes()
            (forget_names if is_learnt else forget_classes)(info, [label])
            self._follow_settings(name)
            if not is_learnt:
                return Done(0, True)
        if (replica := self._with_class(name, label)).view.task.target.is_exclusive:
            return self.delete_all(name, Filter(label, {}))
        return Done(0, self.make(replica, [Edit("rename", label=label)]))

    def check_has_classes(self, name: str) -> None:
        if not (target := self._catalog.look(name, SCHEMA).target).most_classes:
            raise InvalidInput(f"classes do not apply to model {name!r}, whose task is {target.task}.")

    def rename_class(self, name: str, label: str, new: str, merge: bool) -> Done:
        """Whatever comes under the old name from now on gets the new. A merge may name one that has yet to come."""
        self.check_has_classes(name)
        if fixed := self._catalog.look(name, SCHEMA).target.fixed_classes & {label, new.strip().lower()}:
            raise InvalidInput(f"the class {min(fixed)!r} cannot be renamed or merged. Correct its samples' labels.")
        replica = self._progress.caught_up(name) if merge else self._with_class(name, label)
        sizes = dict.fromkeys(replica.spec.classes or (), 0) | replica.view.class_sizes()
        if new != label and new in sizes and not merge:
            raise Conflict(
                f"there is already a class {new!r}. To make the two one, which cannot be undone, merge them."
            )
        rename_class(info := self._catalog.look(name, SCHEMA), label, new, is_merge=new in sizes)
        if info.spec.classes:
            self._follow_settings(name)
        if not info.schema.has_samples:
            return Done(0, True)
        return Done(sizes.get(label, 0), self.make(replica, [Edit("rename", label=label, to=new)]))

    def _with_class(self, name: str, label: str) -> Replica:
        self.check_has_classes(name)
        replica = self._progress.caught_up(name)
        if label not in {*replica.view.class_sizes(), *(replica.spec.classes or ())}:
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
        info = self._catalog.look(name, SCHEMA)
        if info.spec.input is None and not info.tail.n_queued:
            return True
        classes = replica.view.class_sizes()
        edits = [_as_read(edit, info, classes) for edit in edits]
        if labels := [
            label for edit in edits for label in classes_of(edit.label if edit.op == "add_label" else edit.to)
        ]:
            self._catalog.admit_labels(info, labels)
        if not poll(lambda: try_edits(replica.store, name, edits), PAUSE_PATIENCE_S, pause_s=0.05):
            raise Busy(f"model {name!r} is changing to a new generation. Try again.")
        with suppress(Unavailable):  # They are stored, so a 503 would mislead.
            if self._progress.wait_until(partial(self._progress.has_followed, name, self._registry.tail(name))):
                self._let_go(info, classes.keys() - self._progress.caught_up(name).view.class_sizes())
                return True
        return False

    def _let_go(self, info: ModelInfo, classes: Collection[str]) -> None:
        """Of classes that are gone, so that they take no room, and leave no threshold to a later one of their name."""
        if classes:
            kept = {*info.schema.labels.renamed, *(info.spec.classes or ())}
            forget_classes(info, [each for each in classes if each not in kept])
            self._follow_settings(info.name)

    def _follow_settings(self, name: str) -> None:
        self._catalog.announce(name)
        self._progress.await_settings(self._catalog.look(name))


def _sent_again(replica: Replica, id: str, label: Label) -> tuple[Sample, dict[str, Any]]:
    """A remembered sample that gets regions, whose patches there the model may not have kept."""
    record = find_sample(replica, id)
    if record.id is None or not ((original := original_of(replica, record)) and original.file):
        raise InvalidInput(f"regions cannot be added to {id[:80]!r}, which needs an id and an image. Push it again.")
    item = {"id": id, "label": label, "weight": record.weight, "group": record.group, "image": original.file}
    return replace(make_sample(parse_content(item), item, ""), whole_digest=record.digest), item


def _as_unlabelled(replica: Replica, record: Record) -> dict[str, Any]:
    if not (original := original_of(replica, record)):
        raise Conflict(f"the store no longer has the original of {handle_of(record)[:80]!r}. Delete it instead.")
    cells = parse_json(FEATURES, original.cells) if original.cells else None
    row = None if cells or original.parts else replica.view.schema.columns.shown_row(original.vector)
    details = {"id": record.id, "group": record.group, "metadata": as_object(record.metadata)}
    return details | {FEATURES: cells or row} | original.parts


def _needs_rebuild(view: ModelView, numbers: Sequence[int]) -> bool:
    """Trees that were discarded since the first of these samples come back only with a rebuild.

    That may lack the oldest samples. So if they have pushed most others out, the old trees are the better ones.
    """
    most = view.n_remembered // 2 if view.n_evicted else view.n_remembered - 1
    return 0 < len(numbers) <= most and view.has_discarded_since(numbers[0])


def _as_read(edit: Edit, info: ModelInfo, classes: Collection[str]) -> Edit:
    """A correction to TRUE is one to the class True, and one to an old name is one to the new."""
    if edit.op == "relabel" and edit.to is not None:
        label = info.target.read(edit.to, classes, info.schema.columns.label_read_as)
        return edit._replace(to=info.schema.labels.under_new_names(label))
    if edit.op in ("add_label", "drop_label"):
        return edit._replace(label=info.schema.labels.renamed.get(str(edit.label), edit.label))
    return edit


def _has_target(view: ModelView, edit: Edit) -> bool:
    """A sample that has been evicted can still be deleted."""
    return view.knows(str(edit.id)) if edit.op == "delete" else view.find(str(edit.id)) is not None
