"""What each id was last pushed with, so that a retry changes nothing and an older push loses to a newer one."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import islice
from typing import NamedTuple

from liveforest.data.samples.identity import ContentId, tag_of
from liveforest.records import Label, Record, classes_of, renamed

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
        self._alike: dict[tuple[str, str | None], list[str]] | None = None  # sorted ids by digest and tag, once needed

    def get(self, id: str | None) -> Pushed | None:
        return None if id is None else self.pushed.get(id)

    def knows(self, id: str) -> bool:
        return id in self.pushed and self.pushed[id].digest != DELETED

    def twin_of(self, id: ContentId, digest: str) -> str | None:
        """The id under which this content came through another door. The nth repeat gets the nth of those."""
        if self._alike is None:
            self._alike = defaultdict(list)
            for known in sorted(filter(self.knows, self.pushed)):
                self._alike[self.pushed[known].digest, tag_of(known)].append(known)
        ids = self._alike.get((digest, id.tag), [])
        own_start, own_end = bisect_left(ids, id.stem), bisect_left(ids, f"{id.stem}.")  # its own repeats
        nth = id.occurrence - 1 if id.occurrence <= own_start else id.occurrence - 1 + own_end - own_start
        return ids[nth] if nth < len(ids) else None

    def enter(self, record: Record) -> None:
        if record.id is not None:
            self._before_change(record.id)
            self.pushed.pop(record.id, None)
            if self._alike is not None and record.digest != DELETED:
                insort(self._alike[record.digest, tag_of(record.id)], record.id)
            entry = Pushed(record.position, record.digest, record.label, record.weight, record.position, record.group)
            self.pushed[record.id] = entry

    def renew(self, id: str, position: str) -> None:
        """The same sample has been pushed again."""
        self.pushed[id] = self.pushed.pop(id)._replace(position=position)

    def relabel(self, id: str, label: Label) -> None:
        """The push that gave it another has been undone."""
        self.pushed[id] = self.pushed[id]._replace(label=label)

    def rename(self, old: str, new: str) -> None:
        for id, pushed in self.pushed.items():
            if old in classes_of(pushed.label):
                self.pushed[id] = pushed._replace(label=renamed(pushed.label, old, new))

    def strike(self, id: str | None) -> None:
        """The id's position stays, so that older pushes still lose."""
        if id is not None and (known := self.pushed.get(id)):
            self._before_change(id)
            self.pushed[id] = Pushed(known.position, DELETED, "", 0.0, known.original)

    def is_too_long(self, capacity: int) -> bool:
        return len(self.pushed) > (LEDGER_FACTOR + 1) * capacity

    def shorten(self, capacity: int, remembered: Collection[str]) -> list[str]:
        """Drop the oldest ids whose samples are not at one of the `remembered` positions. Returns their positions."""
        gone = (id for id, pushed in self.pushed.items() if pushed.original not in remembered)
        ids = list(islice(gone, len(self.pushed) - LEDGER_FACTOR * capacity))
        for id in ids:
            self._before_change(id)
        return [self.pushed.pop(id).original for id in ids]

    def _before_change(self, id: str) -> None:
        if self.knew is not None and id not in self.knew:
            self.knew[id] = self.knows(id)
        if self._alike is not None and self.knows(id):
            ids = self._alike[key := (self.pushed[id].digest, tag_of(id))]
            del ids[bisect_left(ids, id)]
            if not ids:
                del self._alike[key]

    def copy(self) -> "Ledger":
        return Ledger(self.pushed.items())
