"""Labelling, correcting and deleting, free of HTTP. Every method may block."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from liveforest.errors import Busy, Conflict, InvalidInput, NotFound, Unavailable
from liveforest.models import ModelSpec
from liveforest.stream.blocks import Edit
from liveforest.stream.predictions import read_served
from liveforest.workers.edits import try_edits
from liveforest.workers.replica import Replica
from liveforest.workers.runtime import Runtime
from liveforest.workers.tuning.jobs import Job, Jobs

from .browsing import Filter, selected, unknown_sample
from .operations import Operations
from .waiting import WaitingRoom, is_remembered, labelled

QUEUE_PATIENCE_S = 2  # for a sample that may still be queued
PAUSE_PATIENCE_S = 30


class Done(NamedTuple):
    n_samples: int
    followed: bool  # whether this process's predictions already show it
    position: str | None = None  # of the last sample that was queued
    rebuild: int | None = None  # the ticket of one that was asked for
    absent: Sequence[str] = ()  # ids that are not learnt, but may be queued


class Editor:
    def __init__(self, runtime: Runtime, operations: Operations, room: WaitingRoom) -> None:
        self._catalog, self._store, self._operations, self._room = runtime.catalog, runtime.store, operations, room

    def label(self, name: str, labels: dict[str, str]) -> Done:
        """A waiting prediction becomes a sample, and a sample is corrected. If an id is neither, nothing changes."""
        replica = self._operations.caught_up(name)
        found = self._room.read(replica, list(labels), images=True)
        waiting = {id: each for id, each in found.items() if not is_remembered(replica, id, read_served(each.summary))}
        corrections = [Edit("relabel", id=id, to=label) for id, label in labels.items() if id not in waiting]
        try:
            replica, absent = self._await(name, corrections)
        except NotFound as error:
            raise NotFound(f"{error} If it was a prediction, it has expired or was not kept.") from None
        position = None
        if waiting:
            samples, entries = zip(*(labelled(id, each, labels[id]) for id, each in waiting.items()), strict=True)
            position = self._operations.push(name, samples, entries)
        followed = self._make(replica, corrections) and not absent and not waiting
        self._room.drop(replica, list(found))  # only now, so that a crash loses no label
        return Done(len(labels), followed, position, absent=absent)

    def check_arrived(self, name: str, ids: Sequence[str]) -> None:
        """For the samples that were hoped to be in the queue, once it has been learnt."""
        replica = self._operations.caught_up(name)
        with replica.lock:
            if lost := [id for id in ids if replica.model.find(id) is None]:
                raise NotFound(f"{unknown_sample(replica, lost[0])} Labels not learnt: {len(lost)}. Any others were.")

    def change(self, name: str, id: str, label: str | None, pinned: bool | None) -> Done:
        edits = [] if label is None else [Edit("relabel", id=id, to=label)]
        edits += [] if pinned is None else [Edit("pin" if pinned else "unpin", id=id)]
        if not edits:
            raise InvalidInput("nothing to change. Send label, pinned, or both.")
        replica, absent = self._await(name, edits)
        if pinned:
            self._operations.check_pins(self._catalog.look(name), [id])
        return Done(1, self._make(replica, edits) and not absent)

    def delete(self, name: str, id: str) -> Done:
        edits, dropped = [Edit("delete", id=id)], self._catalog.look(name).store.drop_waiting(name, [id])
        try:
            replica, absent = self._await(name, edits)
        except NotFound:
            if dropped:
                return Done(1, True)
            raise
        return Done(1, self._make(replica, edits) and not absent)

    def delete_all(self, name: str, wanted: Filter) -> Done:
        """If trees were discarded since the first of them, it asks for a rebuild, which alone brings those back."""
        if wanted.label is None and not wanted.metadata:
            raise InvalidInput("say which samples, with label=... or metadata.KEY=... To forget all, reset the model.")
        replica, queued = self._operations.caught_up(name), self._store.tail(name).n_queued
        found = selected(replica, wanted)
        with replica.lock:
            engine, n_left = replica.model.forest.engine, len(replica.model.remembered) - len(found)
            state = engine.trees.state[engine.trees.state["discards"] > 0]
            last_discard = (engine.memory.n_seen - state["age"]).max(initial=-1)
        followed = self._make(replica, [Edit("delete_all", label=wanted.label, metadata=wanted.metadata)])
        if self._store.count_waiting(name):
            self._room.drop(replica, [record.id for _, record in found if record.id])
        harmed = found and n_left and last_discard >= found[-1][0]
        ticket = Jobs(replica.store, name).request(Job(action="rebuild")) if harmed else None
        return Done(len(found), followed and not queued, rebuild=ticket)

    def remove_class(self, name: str, label: str) -> Done:
        self._with_class(name, label)
        return self.delete_all(name, Filter(label, {}))

    def rename_class(self, name: str, label: str, new: str, merge: bool) -> Done:
        replica = self._with_class(name, label)
        merging, count = new != label and new in replica.model.forest.labels, replica.model.class_sizes[label]
        if merging and not merge:
            raise Conflict(
                f"there is already a class {new!r}. To make the two one, which cannot be undone, merge them."
            )
        if (abstain := self._catalog.look(name).spec.abstain) and label in abstain.classes and not merging:
            classes = {new if each == label else each: least for each, least in abstain.classes.items()}
            self._catalog.put(name, ModelSpec(abstain=abstain.model_copy(update={"classes": classes})))
        return Done(count, self._make(replica, [Edit("rename", label=label, to=new)]))

    def _with_class(self, name: str, label: str) -> Replica:
        replica = self._operations.caught_up(name)
        if label not in replica.model.forest.labels:
            raise NotFound(f"model {name!r} has no class {label[:80]!r}. Its status lists them.")
        return replica

    def _await(self, name: str, edits: Sequence[Edit]) -> tuple[Replica, list[str]]:
        """With the ids whose samples are not learnt. While there is a lag, those may still come."""
        deadline = time.monotonic() + QUEUE_PATIENCE_S
        while True:
            tail, replica = self._store.tail(name), self._operations.caught_up(name)
            with replica.lock:
                model, drained = replica.model, not tail.n_queued and replica.model.cursor.number >= tail.number
                there = (edit for edit in edits if model.find(str(edit.id)) is None)
                absent = [str(edit.id) for edit in there if not (edit.op == "delete" and model.knows(str(edit.id)))]
            if absent and drained:
                raise unknown_sample(replica, absent[0])
            if not absent or time.monotonic() > deadline:
                return replica, absent
            time.sleep(0.02)

    def _make(self, replica: Replica, edits: Sequence[Edit]) -> bool:
        """Whether this process has followed them."""
        if not edits:
            return True
        name, before, deadline = replica.name, replica.model.cursor.number, time.monotonic() + PAUSE_PATIENCE_S
        card = self._catalog.look(name)
        if card.spec.input is None and not card.tail.n_queued:
            return True
        if labels := [edit.to for edit in edits if edit.to is not None]:
            self._catalog.admit_labels(card, labels)
        while not try_edits(replica.store, name, edits):
            if time.monotonic() > deadline:
                raise Busy(f"model {name!r} is changing to a new generation. Try again.")
            time.sleep(0.05)
        with suppress(Unavailable):  # They are stored, so a 503 would mislead.
            tail, replica = self._store.tail(name), self._operations.caught_up(name)
            replica.erase_released(before)
            return self._operations.has_followed(name, tail)
        return False
