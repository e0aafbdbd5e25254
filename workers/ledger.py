"""What keeps pushes and edits in the order of their positions, whatever order their blocks come in."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from liveforest.metadata import matches
from liveforest.stream.blocks import Edit, Record
from liveforest.stream.store import order_of

N_SAMPLE_EDITS, N_SWEEPING_EDITS = 10_000, 1000  # that still reach samples which they have overtaken
DELETED = ""  # as a digest


class Pushed(NamedTuple):
    """What an id was last pushed with."""

    position: str
    digest: str
    label: str
    weight: float
    original: str  # the position under which it was learnt
    group: str | None = None


def is_before(position: str, other: str) -> bool:
    return order_of(position) < order_of(other)


def handle_of(record: Record) -> str:
    """What users call a sample by: its id, if it has one."""
    return f"@{record.position}" if record.id is None else record.id


def selects(record: Record, label: str | None, metadata: dict[str, str] | None) -> bool:
    return label in (None, record.label) and matches(record.metadata, metadata or {})


class StandingEdits:
    """The latest edits. They went past the queue, so samples that were pushed before them may still come."""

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
        self._of_samples[edit.id] = [*(old for old in self._of_samples.pop(edit.id, ()) if old.op != edit.op), edit]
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
            elif selects(record, edit.label, edit.metadata):
                if edit.to is None:
                    return None
                record = record._replace(label=edit.to)
        return record

    def renamed(self, label: str) -> str:
        """What has become of a class that is no longer there."""
        for edit in self._sweeping:
            if edit.op == "rename" and edit.label == label and edit.to:
                label = edit.to
        return label
