"""Tables with so few possible rows that a new day's equal the last day's by chance."""

from collections import Counter
from collections.abc import Hashable, Sequence

FEWEST_ROWS = 20
RUN = 12  # rows in a row, which do not come again by chance


def repeated_share(rows: Sequence[Hashable]) -> float:
    return sum(n for n in Counter(rows).values() if n > 1) / len(rows)


def is_another_draw(rows: Sequence[Hashable], old: Sequence[Hashable]) -> bool:
    """Whether most rows are repeats, and neither their order nor their counts show that these are the old ones."""
    if len(rows) < FEWEST_ROWS or repeated_share(rows) < 0.5:
        return False
    runs = set(_runs(old))
    if sum(run in runs for run in _runs(rows)) >= max(1, min(len(rows), len(old)) // 4):
        return False
    counts = Counter(rows)
    by_chance = sum(0.56 * n**0.5 for n in counts.values())  # The mean excess of one Poisson count over another.
    return (Counter(old[-len(rows) :]) - counts).total() > max(2, by_chance / 3)


def _runs(rows: Sequence[Hashable]) -> list[int]:
    return [hash(tuple(rows[start : start + RUN])) for start in range(len(rows) - RUN + 1)]
