"""What a model said of its latest samples, beside their labels.

What it said is a few pairs of a class's key and a score. A task without classes uses the scores alone.
"""

import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import IntEnum
from functools import lru_cache

import numpy as np

from liveforest.errors import DamagedFile
from liveforest.forest.components import Component, DeclaredArrays, shared
from liveforest.packing import Arrays
from liveforest.records import Record

N_LATEST, N_RARE, TIDY_EVERY = 2000, 1000, 500  # rows: that speak for today, that are kept beyond those, and a step
RARE = 0.25  # of an even share among the classes
N_PAIRS = 5
STEPS, N_STEPS = 4, 160  # of the losses: for each doubling of the labels, and in all

# A row's columns. SERVED_AT is how many labels had been scored by then. TIME is when it was served while it waits,
# and then how long it waited, in seconds. A true class's score is the one that the model gave it.
SAMPLE, STATE, CHANCE, SERVED_AT, TIME = range(5)
SAID, TRUE = slice(5, 5 + 2 * N_PAIRS), slice(5 + 2 * N_PAIRS, 5 + 4 * N_PAIRS)
CHECK, WIDTH = slice(STATE, SAID.stop), TRUE.stop  # A check is what waits with a prediction, and comes with its label.


class State(IntEnum):
    PUSHED = 0  # It came with its label.
    PLAIN = 1  # served with no thought of who would label it
    PASSED = 2
    AUDITED = 3  # by CHANCE
    ALONE = 4


@lru_cache(4096)
def key_of(label: str) -> int:
    """0 is for no class."""
    return zlib.crc32(label.encode(errors="surrogatepass")) + 1


def sample_key(id: str | None, digest: str | None) -> int:
    return zlib.crc32(f"{id}\n{digest}".encode(errors="surrogatepass"))


def sample_keys(records: Iterable[Record]) -> list[int]:
    return [sample_key(record.id, record.digest) for record in records]


def as_pairs(pairs: Iterable[Sequence[float]]) -> list[float]:
    return ([number for pair in pairs for number in pair] + [0.0] * 2 * N_PAIRS)[: 2 * N_PAIRS]


def keys_in(rows: np.ndarray, part: slice) -> np.ndarray:
    return rows[..., part][..., ::2]


def scores_in(rows: np.ndarray, part: slice) -> np.ndarray:
    return rows[..., part][..., 1::2]


def by_key(keys: np.ndarray, values: Mapping[str, float], default: float) -> np.ndarray:
    known, found = np.array(sorted([(0, default), *((key_of(label), value) for label, value in values.items())])).T
    places = known.searchsorted(keys).clip(max=len(known) - 1)
    return np.where(known[places] == keys, found[places], default)


def is_check(numbers: Sequence[float]) -> bool:
    is_whole = len(numbers) == CHECK.stop - CHECK.start
    return is_whole and State.PLAIN <= numbers[0] <= State.ALONE and 0.01 <= numbers[1] <= 1 and 0 <= numbers[2] < 2**53


def state_of(check: Sequence[float] | None) -> State:
    return State(int(check[0])) if check else State.PLAIN


def with_classes_moved(check: list[float], moves: Mapping[str, str]) -> list[float]:
    keys, first = {float(key_of(old)): key_of(new) for old, new in moves.items()}, SAID.start - CHECK.start
    return [keys.get(each, each) if i >= first and (i - first) % 2 == 0 else each for i, each in enumerate(check)]


def step_of(n_labels: np.ndarray) -> np.ndarray:
    steps: np.ndarray = (STEPS * np.log2(n_labels.clip(1))).astype(int).clip(max=N_STEPS - 1)
    return steps


class AnswerLog(Component):
    rows: np.ndarray  # oldest first
    count: int  # of the rows that were ever added
    generation_at: int  # how many labels had been scored when this generation began to serve
    losses: np.ndarray  # by step of SERVED_AT, the sums of w, w * loss, w**2, w**2 * loss and (w * loss)**2

    def __init__(self) -> None:
        self.rows, self.losses, self.count, self.generation_at = np.zeros((0, WIDTH)), np.zeros((N_STEPS, 5)), 0, 0

    def arrays(self) -> DeclaredArrays:
        counts = {name: shared(np.array([getattr(self, name)])) for name in ("count", "generation_at")}
        return counts | {"rows": shared(self.rows, 0, N_LATEST + N_RARE + TIDY_EVERY), "losses": shared(self.losses)}

    def restore(self, arrays: Arrays) -> None:
        self.rows = np.zeros((min(len(arrays["rows"]), N_LATEST + N_RARE + TIDY_EVERY), WIDTH))
        self.fill(arrays)
        self.count, self.generation_at = int(arrays["count"][0]), int(arrays["generation_at"][0])
        if not (np.isfinite(self.rows).all() and np.isfinite(self.losses).all() and (self.rows[:, CHANCE] > 0).all()):
            raise DamagedFile("the saved answers are out of range.")

    def add(self, rows: np.ndarray, losses: np.ndarray) -> None:
        """A loss may be NaN. It tidies at fixed counts, so that batches cannot matter."""
        used = ~np.isnan(losses) & (rows[:, STATE] != State.ALONE)
        weight, loss = 1 / rows[used, CHANCE], losses[used]
        sums = np.array([weight, weight * loss, weight**2, weight**2 * loss, (weight * loss) ** 2]).T
        np.add.at(self.losses, step_of(rows[used, SERVED_AT]), sums)
        rows = np.nan_to_num(rows)  # or no checkpoint of it would open
        while len(rows):
            some, rows = np.split(rows, [TIDY_EVERY - self.count % TIDY_EVERY])
            self.rows, self.count = np.concatenate([self.rows, some]), self.count + len(some)
            if self.count % TIDY_EVERY == 0:
                self._tidy()

    def _tidy(self) -> None:
        """Of the older rows only those of rare classes stay, since the latest have too few to show their recall."""
        older, latest = self.rows[:-N_LATEST], self.rows[-N_LATEST:]
        keys, sizes = np.unique(keys_in(latest, TRUE), return_counts=True)
        common = keys[(keys == 0) | (sizes >= RARE * len(latest) / max(2, len(keys) - 1))]
        is_rare = ~np.isin(keys_in(older, TRUE), common).all(axis=1)
        self.rows = np.concatenate([older[is_rare][-N_RARE:], latest])

    def place_of(self, record: Record) -> int | None:
        places = np.flatnonzero(self.rows[:, SAMPLE] == sample_key(record.id, record.digest))
        return int(places[-1]) if len(places) else None

    def withdraw(self, records: Sequence[Record]) -> None:
        self.rows = self.rows[~np.isin(self.rows[:, SAMPLE], sample_keys(records))]

    def rename(self, old: str, new: str | None) -> None:
        for part in (SAID, TRUE):
            keys = keys_in(self.rows, part)
            keys[keys == key_of(old)] = 0 if new is None else key_of(new)

    def keep_only(self, records: Sequence[Record], classes: Collection[str]) -> None:
        """With no trace of any other sample or class."""
        self.rows, self.losses = self.rows[np.isin(self.rows[:, SAMPLE], sample_keys(records))], 0 * self.losses
        keys = keys_in(self.rows, SAID)
        keys[~np.isin(keys, list(map(key_of, classes)))] = 0
