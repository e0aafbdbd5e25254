"""What each id was last pushed with, so that a retry changes nothing and an older push loses to a newer one."""

from collections.abc import Collection, Iterable
from itertools import islice
from typing import NamedTuple

from liveforest.records import Label, Record

DELETED = ""  # as a digest
LEDGER_FACTOR = 4  # The ledger knows this many ids for each sample that the memory can hold.


class Pushed(NamedTuple):
    """What an id was last pushed with."""

    position: str
    digest: str
    label: Label
    weight: float
    original: str  # the position under which it was learnt
    group: str | None = None


class Ledger:
    def __init__(self, pushed: Iterable[tuple[str, Pushed]] = ()) -> None:
        self.pushed = dict(pushed)  # by id, least lately pushed first
        self.knew: dict[str, bool] | None = None  # for each id that has changed since, if anyone asks

    def get(self, id: str | None) -> Pushed | None:
        return None if id is None else self.pushed.get(id)

    def knows(self, id: str) -> bool:
        return id in self.pushed and self.pushed[id].digest != DELETED

    def enter(self, record: Record) -> None:
        if record.id is not None:
            self._note(record.id)
            self.pushed.pop(record.id, None)
            entry = Pushed(record.position, record.digest, record.label, record.weight, record.position, record.group)
            self.pushed[record.id] = entry

    def renew(self, id: str, position: str) -> None:
        """The same sample has been pushed again."""
        self.pushed[id] = self.pushed.pop(id)._replace(position=position)

    def strike(self, id: str | None) -> None:
        """The id's position stays, so that older pushes still lose."""
        if id is not None and (known := self.pushed.get(id)):
            self._note(id)
            self.pushed[id] = Pushed(known.position, DELETED, "", 0.0, known.original)

    def is_too_long(self, capacity: int) -> bool:
        return len(self.pushed) > (LEDGER_FACTOR + 1) * capacity

    def shorten(self, capacity: int, remembered: Collection[str]) -> None:
        """Drop the oldest ids whose samples are not at one of the `remembered` positions."""
        gone = (id for id, pushed in self.pushed.items() if pushed.original not in remembered)
        for id in list(islice(gone, len(self.pushed) - LEDGER_FACTOR * capacity)):
            self._note(id)
            del self.pushed[id]

    def _note(self, id: str) -> None:
        if self.knew is not None and id not in self.knew:
            self.knew[id] = self.knows(id)

    def copy(self) -> "Ledger":
        return Ledger(self.pushed.items())
