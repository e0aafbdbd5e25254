"""Finding the old self of an edited row among the rows that are gone from its file."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cache
from typing import Any

Cells = tuple[Any, ...]  # a row's learnt cells in a fixed order, None where missing; then its tag and its label
TAG = -2
MOST_EDITED = 3  # cells of one row
MOST_CANDIDATES = 32  # for each part of a row
MOST_CHANCE = 0.02  # that an unrelated row agrees with some absent one as closely
LEAST_LIKENESS, COMPARED_CHARACTERS = 0.6, 500  # of an edited text to its old self


def _differing(a: Cells, b: Cells) -> frozenset[int]:
    return frozenset(column for column, (one, other) in enumerate(zip(a, b, strict=True)) if one != other)


def _likeness(one: Any, other: Any) -> float:
    if not (isinstance(one, str) and isinstance(other, str)):
        return 1
    return SequenceMatcher(None, one[:COMPARED_CHARACTERS], other[:COMPARED_CHARACTERS], autojunk=False).ratio()


class Absent:
    """`usual` are rows of the new file, which show how often two rows agree by chance."""

    def __init__(self, rows: Mapping[int, Cells], usual: Sequence[Cells], dates: Collection[int]) -> None:
        self._rows, self._usual, self._dates = dict(rows), usual, dates
        self._width = len(usual[0])
        self._most_edited = max(1, min(MOST_EDITED, self._width // 3))
        self._by_part = defaultdict[tuple[int, Cells], list[int]](list)
        for key, cells in rows.items():
            for part in self._parts(cells):
                self._by_part[part].append(key)
        self._chance = cache(self._chance_of_agreeing)

    def take_old_self(self, cells: Cells, among: Collection[int]) -> int | None:
        """The nearest row that cannot well be that near by chance, or that is one of `among` and could be the same."""
        ranked = []
        for key in {key for part in self._parts(cells) for key in self._by_part.get(part, ())[-MOST_CANDIDATES:]}:
            if (old := self._rows.get(key)) and len(columns := _differing(cells, old)) <= self._most_edited:
                is_sure = self._chance(columns) * len(self._rows) < MOST_CHANCE
                if likeness := 1 if is_sure else key in among and self._could_be_edited(cells, old, columns):
                    ranked.append((not is_sure, len(columns), -likeness, key))
        if not ranked:
            return None
        del self._rows[best := min(ranked)[-1]]
        return best

    def _could_be_edited(self, cells: Cells, old: Cells, columns: frozenset[int]) -> float:
        """Otherwise equal rows of two dates, or with two ids, are two observations."""
        if len(columns) > 1 or cells[TAG] != old[TAG] or not columns.isdisjoint(self._dates):
            return 0
        likeness = min((_likeness(cells[c], old[c]) for c in columns if c < self._width + TAG), default=1)
        return likeness if likeness >= LEAST_LIKENESS else 0

    def _parts(self, cells: Cells) -> Iterator[tuple[int, Cells]]:
        """One more than there may be edits, so that one part is untouched."""
        n = self._most_edited + 1
        return ((first, cells[first::n]) for first in range(n))

    def _chance_of_agreeing(self, left_out: frozenset[int]) -> float:
        """That two different rows agree in all other columns."""
        rows = set(self._usual)
        sizes = Counter(tuple(cell for c, cell in enumerate(row) if c not in left_out) for row in rows)
        n_pairs = len(rows) * (len(rows) - 1)
        return sum(n * (n - 1) for n in sizes.values()) / n_pairs if n_pairs else 1
