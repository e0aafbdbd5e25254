"""Matching a file's rows to a model's samples, each sample to one row at most."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from .near import Absent, Cells
from .repeats import is_another_draw, repeated_share

ANY_TAG = "*"
RARE_REPEATS = 0.05  # of the rows. Below that, equal features mean the same row.
MOST_ABSENT = 50_000  # the newest, among which old selves are looked for


class Row(NamedTuple):
    """Of the file, or a sample of the model."""

    id: str
    digest: str
    tag: str | None  # as in its id
    label: Hashable  # of a sample, the one that it was pushed with
    file: str | None = None  # that a sample came from


class TableCells(NamedTuple):
    """What it takes to look inside rows."""

    cells: Mapping[int, Cells]  # of the file's rows whose content the model lacks
    usual: Sequence[Cells]  # of any of its rows
    dates: Collection[int]  # the columns
    cells_of: Callable[[Sequence[int]], Mapping[int, Cells]]  # of the samples at these places


class Matching:
    """Rows and samples are named by their places in the two lists. The samples are oldest first."""

    def __init__(
        self,
        rows: Sequence[Row],
        samples: Sequence[Row],
        table: TableCells | None,
        taken: Iterable[int],
        name: str | None,
    ) -> None:
        """The `taken` samples belong to other rows. `name` is the file's."""
        self._rows, self._samples, self._taken = rows, samples, set(taken)
        self.known: dict[int, int] = {}
        self.relabelled: dict[int, int] = {}
        self.edited: dict[int, int] = {}
        self.files: set[str | None] = set()  # those that this one is a later edition of
        if not rows or self._is_another_draw():
            return
        self.known = self._pair(range(len(samples)), with_label=True)
        if repeated_share([row[1:3] for row in rows]) < RARE_REPEATS:
            self.relabelled = self._pair(self._unique_samples(), with_label=False)
        sizes = Counter(sample.file for sample in samples)
        found = Counter(samples[place].file for place in self._taken)
        self.files = {file for file, n in found.items() if 2 * n >= min(len(rows), sizes[file])}
        for i, place in list(self.relabelled.items()):
            if name and samples[place].file == name and name not in self.files:  # It is another day's file.
                self._taken.remove(self.relabelled.pop(i))
        if self.files:
            self._find_edited(table)

    def new(self) -> list[int]:
        return [i for i in range(len(self._rows)) if not (i in self.known or i in self.relabelled or i in self.edited)]

    def absent(self, files: Collection[str | None]) -> list[int]:
        return [i for i, sample in enumerate(self._samples) if sample.file in files and i not in self._taken]

    def _is_another_draw(self) -> bool:
        rows, by_file = [row[1:4] for row in self._rows], defaultdict[str | None, list[Hashable]](list)
        if repeated_share(rows) < 0.5:
            return False
        contents = set(rows)
        for sample in self._samples:
            by_file[sample.file].append(sample[1:4])
        return all(is_another_draw(rows, old) for old in by_file.values() if not contents.isdisjoint(old))

    def _unique_samples(self) -> list[int]:
        counts = Counter(sample[1:3] for sample in self._samples)
        return [i for i, sample in enumerate(self._samples) if counts[sample[1:3]] == 1]

    def _pair(self, places: Iterable[int], with_label: bool) -> dict[int, int]:
        """By content. A row and a sample must have the same tag, unless one of them has none."""
        pools, pairs = defaultdict[Hashable, deque[int]](deque), dict[int, int]()
        for place in places:
            _, digest, tag, label, _ = self._samples[place]
            pools[digest, tag, with_label and label].append(place)
            if tag:
                pools[digest, ANY_TAG, with_label and label].append(place)
        new = self.new()
        for is_exact in (True, False):
            for i in new:
                _, digest, tag, label, _ = self._rows[i]
                pool = pools.get((digest, tag if is_exact else None if tag else ANY_TAG, with_label and label))
                while pool and i not in pairs:
                    if (place := pool.popleft()) not in self._taken:
                        self._taken.add(pairs.setdefault(i, place))
        return pairs

    def _find_edited(self, table: TableCells | None) -> None:
        """Among many absent rows, such as earlier days', one that looks alike is no sign of an edit."""
        are_few = len(self.absent(self.files)) <= 2 * len(self.new())
        if are_few:
            self.relabelled |= self._pair(self.absent(self.files), with_label=False)
        pairs, gone = self.known | self.relabelled, self.absent(self.files)
        if not (table and pairs and gone and (new := [i for i in self.new() if i in table.cells])):
            return
        absent = Absent(table.cells_of(gone[-MOST_ABSENT:]), table.usual, table.dates)
        rows, samples = (sorted(each) for each in zip(*pairs.items(), strict=True))
        # A window that moves on loses rows at one end and gains others at the other, and those are not edits.
        anywhere = set(gone) if are_few else set()
        before, after = (
            {each for each in anywhere if each < samples[0]},
            {each for each in anywhere if each > samples[-1]},
        )
        for i in new:
            among = before if i < rows[0] else after if i > rows[-1] else anywhere
            if (place := absent.take_old_self(table.cells[i], among)) is not None:
                self._taken.add(self.edited.setdefault(i, place))
