"""Edits that are kept for samples which are still on their way.

An edit goes straight onto the log, while samples wait in the queue. So it can arrive before a sample that was pushed
earlier, and must then be applied when that sample comes.
"""

from collections import deque
from collections.abc import Container, Iterable

from liveforest.records import Edit, Label, Record, handle_of, is_before, order_of, renamed

from .batches import is_undo, selects

N_SAMPLE_EDITS, N_SWEEPING_EDITS = 10_000, 1000  # that still reach samples which they have overtaken


def edited(label: Label, edit: Edit) -> Label:
    if edit.op == "relabel":
        return label if edit.to is None else edit.to
    if edit.op == "rename":
        return renamed(label, edit.label, None if edit.to is None else str(edit.to))
    return renamed(label, None, edit.label) if edit.op == "add_label" else renamed(label, edit.label, None)


class StandingEdits:
    def __init__(self, edits: Iterable[Edit] = ()) -> None:
        self._of_samples: dict[str, list[Edit]] = {}
        self._sweeping = deque[Edit](maxlen=N_SWEEPING_EDITS)
        self._newest: tuple[int, int] | None = None
        for edit in edits:
            self.add(edit)

    def all(self) -> list[Edit]:
        return [*self._sweeping, *(edit for edits in self._of_samples.values() for edit in edits)]

    def add(self, edit: Edit) -> None:
        self._newest = max(self._newest or (0, 0), order_of(edit.position))
        if edit.id is None:
            self._sweeping.append(edit)
            return
        others = [old for old in self._of_samples.pop(edit.id, ()) if (old.op, old.label) != (edit.op, edit.label)]
        self._of_samples[edit.id] = [*others, edit]
        if len(self._of_samples) > N_SAMPLE_EDITS:
            del self._of_samples[next(iter(self._of_samples))]

    def have_overtaken(self, records: Iterable[Record]) -> bool:
        return self._newest is not None and any(order_of(record.position) < self._newest for record in records)

    def catch_up(self, record: Record) -> Record | None:
        """The record as the edits that overtook it would have left it. None if one deleted it."""
        if self._newest is None or (own := order_of(record.position)) > self._newest:
            return record
        edits = [*self._sweeping, *self._of_samples.get(handle_of(record), ())]
        later = [edit for edit in edits if order_of(edit.position) > own]
        for edit in sorted(later, key=lambda edit: order_of(edit.position)):
            if edit.op in ("pin", "unpin"):
                record = record._replace(pinned=edit.op == "pin")
            elif edit.op not in ("delete", "delete_all", "erase_all"):
                record = record._replace(label=edited(record.label, edit))
            elif selects(edit, record):
                return None
        return record

    def have_undone(self, record: Record) -> bool:
        """Whether its batch has been undone, which leaves a sample that was there before as it was."""
        later = (edit for edit in self._sweeping if is_before(record.position, edit.position))
        return any(is_undo(edit) and selects(edit, record) for edit in later)

    def old_names(self) -> set[str]:
        return {str(edit.label) for edit in self._sweeping if edit.op == "rename"}

    def renamed(self, label: Label, kept: Container[str]) -> Label:
        """With what has become of each class that is not among those `kept`."""
        for edit in self._sweeping:
            if edit.op == "rename" and edit.label not in kept:
                label = edited(label, edit)
        return label
