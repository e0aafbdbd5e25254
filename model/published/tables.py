"""A model's records, ids and outcomes as arrays, which readers can share and need not parse."""

import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from liveforest.limits import ACCURACY_WINDOW
from liveforest.packing import Arrays
from liveforest.records import Label, Record

from ..ledger import Ledger
from ..memory import SampleMemory
from ..tasks.quality import Quality, Scored

PINNED, DESCRIBED = 1, 2  # a record's flags. The second says that it has metadata.
LEAST_GARBAGE = 1024  # rows, before a table is made anew
_encode = json.JSONEncoder(separators=(",", ":")).encode


def _bytes_of(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _id_keys(ids: Iterable[str]) -> np.ndarray:
    """Long enough to be trusted without the id."""
    return np.frombuffer(b"".join(hashlib.blake2b(_bytes_of(id), digest_size=8).digest() for id in ids), np.uint64)


class GrowingArray:
    """An array that grows at its end, and notes what has been written."""

    def __init__(self, dtype: type, *shape: int) -> None:
        self._array: np.ndarray = np.zeros((0, *shape), dtype)
        self.size = 0
        self._n_old, self._rewritten = 0, list[np.ndarray]()

    @property
    def values(self) -> np.ndarray:
        return self._array[: self.size]

    def append(self, values: Sequence | np.ndarray) -> None:
        if (end := self.size + len(values)) > len(self._array):
            self._array, old = np.zeros((2 * end, *self._array.shape[1:]), self._array.dtype), self.values
            self._array[: self.size] = old
        if len(values):
            self._array[self.size : end], self.size = values, end

    def put(self, rows: np.ndarray, values: object) -> None:
        if len(rows):
            self._array[rows] = values
            self._rewritten.append(rows)

    def replace(self, values: np.ndarray) -> None:
        self._array, self.size, self._n_old, self._rewritten = values, len(values), 0, []

    def take_changes(self) -> tuple[int, np.ndarray]:
        """Where the new rows start, and the rows that have been written again."""
        changes = self._n_old, np.concatenate(self._rewritten) if self._rewritten else np.zeros(0, np.int64)
        self._n_old, self._rewritten = self.size, []
        return changes


class RecordTable:
    """A row for each sample that is or lately was remembered, in order of their numbers. Its span is of `text`."""

    def __init__(self, memory: SampleMemory) -> None:
        self._memory, memory.touched = memory, set(memory.remembered)
        self._text, self._number, self._span = GrowingArray(np.uint8), GrowingArray(np.int64), GrowingArray(np.int64, 2)
        self._by_record = {
            "id": GrowingArray(np.uint32),
            "position": GrowingArray(np.uint32),
            "flags": GrowingArray(np.uint8),
        }
        named = {"text": self._text, "number": self._number, "span": self._span, **self._by_record}
        self.columns = {f"records.{name}": column for name, column in named.items()}
        self._n_written = 0  # since it was last compacted

    def update(self) -> None:
        remembered, touched, self._memory.touched = self._memory.remembered, sorted(self._memory.touched or ()), set()
        last = self._number.values[-1] if self._number.size else -1
        if gone := [number for number in touched if number not in remembered and number <= last]:
            self._span.put(self._number.values.searchsorted(gone), 0)
        if numbers := [number for number in touched if number in remembered]:
            self._write(np.array(numbers), [remembered[number].record for number in numbers], last)
        if self._n_written > 2 * len(remembered) + LEAST_GARBAGE:
            self._compact()

    def live_text(self) -> np.ndarray:
        """`text` with zeros in place of the records that are gone."""
        (starts, ends), edges = self._span.values.T, np.zeros(self._text.size + 1, np.int8)
        edges[starts[starts < ends]] = 1
        edges[ends[starts < ends]] -= 1
        return self._text.values * edges[:-1].cumsum(dtype=np.int8).view(np.uint8)

    def _write(self, numbers: np.ndarray, records: list[Record], last: int) -> None:
        texts = [_encode(record.trimmed()).encode() for record in records]
        edges = np.cumsum([self._text.size, *map(len, texts)])
        self._text.append(np.frombuffer(b"".join(texts), np.uint8))
        values: tuple[Any, ...] = (
            np.column_stack([edges[:-1], edges[1:]]),
            [zlib.crc32(_bytes_of(record.id or "")) for record in records],
            [zlib.crc32(record.position.encode()) for record in records],
            [PINNED * record.pinned + DESCRIBED * bool(record.metadata) for record in records],
        )
        n_known = int(numbers.searchsorted(last, "right"))
        rows = self._number.values.searchsorted(numbers[:n_known])
        self._number.append(numbers[n_known:])
        for column, each in zip((self._span, *self._by_record.values()), values, strict=True):
            column.put(rows, each[:n_known])
            column.append(each[n_known:])
        self._n_written += len(records)

    def _compact(self) -> None:
        live, text = self._span.values[:, 1] > 0, self._text.values.tobytes()
        texts = [text[start:end] for start, end in self._span.values[live].tolist()]
        edges = np.cumsum([0, *map(len, texts)])
        for column in (self._number, *self._by_record.values()):
            column.replace(column.values[live])
        self._text.replace(np.frombuffer(bytearray().join(texts), np.uint8))
        self._span.replace(np.column_stack([edges[:-1], edges[1:]]))
        self._n_written = len(texts)


class RecordReader:
    """Reading a `RecordTable`."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays, self._text, self._span = arrays, arrays["records.text"], arrays["records.span"]

    def of(self, numbers: np.ndarray) -> Iterator[Record]:
        return self._at(self._arrays["records.number"].searchsorted(numbers))

    def one(self, number: int) -> Record:
        return next(self.of(np.array([number])))

    def have(self, flag: int, numbers: np.ndarray) -> np.ndarray:
        return self._arrays["records.flags"][self._arrays["records.number"].searchsorted(numbers)] & flag > 0

    def find(self, field: str, value: str) -> Record | None:
        """By "id" or "position"."""
        rows = np.flatnonzero(self._arrays[f"records.{field}"] == zlib.crc32(_bytes_of(value)))
        return next((each for each in self._at(rows[self._span[rows, 1] > 0]) if getattr(each, field) == value), None)

    def _at(self, rows: np.ndarray) -> Iterator[Record]:
        text = self._text.data
        for first in range(0, len(rows), 256):
            texts = (text[start:end] for start, end in self._span[rows[first : first + 256]].tolist())
            yield from (Record(*values) for values in json.loads(b"[%b]" % b",".join(texts)))


class IdTable:
    """A key for each id that the ledger knows, and 0 for each that it has let go."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, ledger.knew = ledger, {}
        self._keys, self._n_gone = GrowingArray(np.uint64), 0
        self._keys.append(_id_keys(filter(ledger.knows, ledger.pushed)))
        self.columns = {"ids": self._keys}

    def update(self) -> None:
        knew, knows, self._ledger.knew = self._ledger.knew or {}, self._ledger.knows, {}
        if gone := [id for id, known in knew.items() if known and not knows(id)]:
            self._keys.put(np.flatnonzero(np.isin(self._keys.values, _id_keys(gone))), 0)
            self._n_gone += len(gone)
        self._keys.append(_id_keys(id for id, known in knew.items() if not known and knows(id)))
        if self._n_gone > self._keys.size / 2 + LEAST_GARBAGE:
            self._keys.replace(self._keys.values[self._keys.values > 0])
            self._n_gone = 0


def has_ids(arrays: Arrays, ids: Iterable[str]) -> list[bool]:
    return list(np.isin(_id_keys(ids), arrays["ids"]).tolist())


def has_id(arrays: Arrays, id: str) -> bool:
    return bool((arrays["ids"] == _id_keys([id])).any())


class OutcomeTable:
    """The latest outcomes in a ring, by their count, without their ids and digests.

    A label and a prediction are places in `names`. Numbers stand for themselves, and then there are no names.
    """

    def __init__(self, quality: Quality) -> None:
        self._quality, self._seen = quality, (-1, 0)
        self.ring = np.zeros((ACCURACY_WINDOW, len(Scored._fields) - 2))
        self.names: dict[str | tuple[str, ...] | None, int] = {}

    def update(self) -> None:
        quality, (n_revisions, n_scored) = self._quality, self._seen
        if n_revisions != quality.n_revisions or len(self.names) > 3 * ACCURACY_WINDOW:
            self.names, n_scored = {}, quality.n_scored - len(quality.outcomes)
        newest = islice(reversed(quality.outcomes), quality.n_scored - n_scored)
        rows = [
            (each.hit, self._code(each.label), self._code(each.predicted), each.confidence, each.is_right, *each[7:])
            for each in newest
        ]
        if rows:
            self.ring[(quality.n_scored - np.arange(len(rows))) % ACCURACY_WINDOW] = rows
        self._seen = quality.n_revisions, quality.n_scored

    def _code(self, label: Label | None) -> float:
        if isinstance(label, float | int):
            return label
        return self.names.setdefault(tuple(label) if isinstance(label, list) else label, len(self.names))


def read_outcomes(ring: np.ndarray, names: Sequence[Label | None], n_scored: int, count: int) -> list[tuple[Any, ...]]:
    """Oldest first."""
    rows = ring.reshape(ACCURACY_WINDOW, -1)[np.arange(n_scored - count + 1, n_scored + 1) % ACCURACY_WINDOW]
    return [
        (bool(hit), *(names[int(each)] if names else each for each in pair), "", None, confidence, *map(bool, flags))
        for (hit, *pair, confidence), flags in zip(rows[:, :4].tolist(), rows[:, 4:].tolist(), strict=True)
    ]
