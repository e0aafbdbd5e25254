"""A model as a function of its features stream. No I/O: the same blocks always give the same model."""

import copy
from collections import deque
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from liveforest.backbone.head import Head, widened
from liveforest.backbone.recipe import Backbone
from liveforest.forest.labelled import LabelledForest
from liveforest.forest.snapshot import ALGORITHM, to_arrays
from liveforest.forest_options import ForestOptions
from liveforest.limits import ACCURACY_WINDOW, ORIGINALS_FACTOR
from liveforest.packing import pack, pack_rows, prefixed, under, unpack, unpack_rows
from liveforest.stream.blocks import LEARN, Record
from liveforest.stream.store import FIRST_GENERATION, order_of

VERSION = 3  # Version 1 has no groups. Up to version 2, records have no sizes and are in the header.
ROW_BYTES = 100
LEDGER_FACTOR = 4  # The ledger knows this many ids for each sample that the memory can hold.


class Remembered(NamedTuple):
    record: Record
    hit: bool  # whether it was predicted rightly just before it was learnt


class Pushed(NamedTuple):
    """What an id was last pushed with."""

    position: str
    digest: str
    label: str
    weight: float
    original: str  # the position under which it was learnt
    group: str | None = None


class Cursor(NamedTuple):
    """How far along the features stream a model is."""

    number: int = 0
    chain: str = ""
    n_embedded: int = 0


class LiveModel:
    """One generation: a backbone, and the forest grown on its features."""

    def __init__(
        self, options: ForestOptions, generation: str = FIRST_GENERATION, backbone: Backbone | None = None
    ) -> None:
        self.generation = generation
        self.trunk, self.head = backbone or Backbone.first()
        self.forest = LabelledForest(options)
        self.cursor = Cursor()
        self.samples_learned = 0
        self.overflowed = False
        self.hits: deque[bool] = deque(maxlen=ACCURACY_WINDOW)
        self.remembered: dict[int, Remembered] = {}  # by the forest's sample number, oldest first
        self.originals_bytes = 0  # of the remembered samples
        self._number_of: dict[str, int] = {}  # by position
        self.ledger: dict[str, Pushed] = {}  # by id, least lately pushed first

    @property
    def accuracy(self) -> float | None:
        return sum(self.hits) / len(self.hits) if self.hits else None

    @property
    def nbytes(self) -> int:
        """About what its checkpoint takes."""
        return self.forest.engine.nbytes + ROW_BYTES * (len(self.remembered) + len(self.ledger))

    def positions(self) -> set[str]:
        """Of the remembered samples."""
        return set(self._number_of)

    def memory(self) -> tuple[list[Record], np.ndarray]:
        """The remembered samples, oldest first, and the features that the forest has of them."""
        engine = self.forest.engine
        features = engine.memory.samples.x[engine.memory.slots(), : engine.n_features]
        return [kept.record for kept in self.remembered.values()], features

    def predict(self, vectors: np.ndarray) -> np.ndarray:
        """Probabilities for the head's inputs, in the order of `forest.labels`."""
        engine = self.forest.engine
        return engine.predict_proba(self.head.apply(widened(vectors, engine.n_features)))

    def apply(self, records: Sequence[Record], x: np.ndarray) -> list[str]:
        """Learn a block's rows. Returns the positions whose originals are no longer needed."""
        released: list[str] = []
        waiting: list[int] = []
        for i, record in enumerate(records):
            known = self.ledger.get(record.id) if record.id is not None else None
            if not self._enter(record, known):
                released.append(record.position)
                continue
            if known:
                released += self._learn([records[j] for j in waiting], x[waiting]) + self._forget(known.original)
                waiting = []
            self.samples_learned += known is None
            if record.op == LEARN:
                waiting.append(i)
        return released + self._learn([records[j] for j in waiting], x[waiting])

    def _enter(self, record: Record, known: Pushed | None) -> bool:
        """Note the record in the ledger; False if it is overtaken, or repeats the last push of its id."""
        if record.id is None:
            return True
        if known and order_of(record.position) <= order_of(known.position):
            return False
        pushed = Pushed(record.position, record.digest, record.label, record.weight, record.position, record.group)
        repeat = known is not None and known[1:4] == pushed[1:4] and known.group == pushed.group
        self.ledger.pop(record.id, None)
        self.ledger[record.id] = pushed._replace(original=known.original) if known and repeat else pushed
        if len(self.ledger) > (LEDGER_FACTOR + 1) * self.forest.engine.capacity:
            self._shorten_ledger()
        return not repeat

    def _shorten_ledger(self) -> None:
        excess = len(self.ledger) - LEDGER_FACTOR * self.forest.engine.capacity
        for id in list(
            islice((id for id, pushed in self.ledger.items() if pushed.original not in self._number_of), excess)
        ):
            del self.ledger[id]

    def _learn(self, records: Sequence[Record], x: np.ndarray) -> list[str]:
        """Evicts at the very sample that takes the originals past their budget, so that batches cannot matter."""
        engine, released = self.forest.engine, []
        budget = ORIGINALS_FACTOR * engine.options.memory_mb * 1e6
        while records:
            totals = self.originals_bytes + np.cumsum([record.size for record in records])
            n = int(np.searchsorted(totals, budget, "right")) + 1
            released += self._learn_rows(records[:n], x[:n])
            while self.originals_bytes > budget:
                engine.evict(len(self.remembered))
                released += self._drop_evicted()
            records, x = records[n:], x[n:]
        return released

    def _learn_rows(self, records: Sequence[Record], x: np.ndarray) -> list[str]:
        engine = self.forest.engine
        first, size = engine.memory.n_seen, engine.memory.size
        labels, weights = [record.label for record in records], np.array([record.weight for record in records])
        predicted = self.forest.learn_widening(x, labels, weights)
        for number, (record, label) in enumerate(zip(records, predicted, strict=True), first):
            self.remembered[number] = Remembered(record, label == record.label)
            self._number_of[record.position] = number
            self.hits.append(label == record.label)
            self.originals_bytes += record.size
        return [] if engine.memory.size == size + len(records) else self._drop_evicted()

    def _drop_evicted(self) -> list[str]:
        memory = self.forest.engine.memory
        evicted = self.remembered.keys() - memory.samples.number[memory.slots()].tolist()
        self.overflowed |= bool(evicted)
        return [self._drop(number) for number in sorted(evicted)]

    def _forget(self, position: str) -> list[str]:
        if (number := self._number_of.get(position)) is None:
            return []
        self.forest.engine.forget(number)
        return [self._drop(number)]

    def _drop(self, number: int) -> str:
        record = self.remembered.pop(number).record
        del self._number_of[record.position]
        self.originals_bytes -= record.size
        return record.position

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.forest = copy.deepcopy(self.forest)
        twin.hits, twin.remembered = self.hits.copy(), self.remembered.copy()
        twin._number_of, twin.ledger = self._number_of.copy(), self.ledger.copy()
        return twin

    def renumber(self) -> dict[str, str]:
        """Keep the positions' order, but below any that a stream gives. Returns the remembered samples' new ones."""
        used = {*self._number_of, *(at for pushed in self.ledger.values() for at in (pushed.position, pushed.original))}
        new = {position: f"0-{rank}" for rank, position in enumerate(sorted(used, key=order_of))}
        moved = {position: new[position] for position in self._number_of}
        self._number_of = {new[position]: number for position, number in self._number_of.items()}
        for number, (record, hit) in self.remembered.items():
            self.remembered[number] = Remembered(record._replace(position=new[record.position]), hit)
        for id, pushed in self.ledger.items():
            self.ledger[id] = pushed._replace(position=new[pushed.position], original=new[pushed.original])
        return moved

    def successor(self, generation: str, backbone: Backbone, records: Sequence[Record], vectors: np.ndarray) -> Self:
        """The same model under another backbone, with a forest grown on these remembered samples."""
        model = type(self)(self.forest.engine.options, generation, backbone)
        features = backbone.head.apply(vectors)
        model.forest.declare(self.forest.labels)
        model.forest.engine.widen(features.shape[1])
        model._learn(records, features)
        model.cursor, model.samples_learned, model.overflowed = (
            self.cursor,
            self.samples_learned,
            self.overflowed,
        )
        # Its own hits would flatter it, since its backbone was trained on most of these samples.
        model.hits, model.ledger = self.hits.copy(), self.ledger.copy()
        return model

    def to_bytes(self) -> bytes:
        """All but the trunk, which is large and is stored once, with its generation."""
        meta = {
            "algorithm": ALGORITHM,
            "options": self.forest.engine.options.model_dump(),
            "generation": self.generation,
            "cursor": self.cursor,
            "samples_learned": self.samples_learned,
            "overflowed": self.overflowed,
            "hits": list(self.hits),
            "labels": self.forest.labels,
        }
        arrays = prefixed("forest", to_arrays(self.forest.engine)) | prefixed("head", self.head._asdict())
        arrays["remembered"], arrays["ledger"] = pack_rows(self.remembered.items()), pack_rows(self.ledger.items())
        return pack("checkpoint", VERSION, meta, arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        meta: dict[str, Any]
        meta, arrays = unpack("checkpoint", VERSION, data)
        model = cls(ForestOptions.parse(meta["options"]), meta["generation"])
        model.head = Head(**under("head", arrays))
        model.forest.restore(meta["labels"], under("forest", arrays))
        model.cursor = Cursor(*meta["cursor"])
        model.samples_learned, model.overflowed = meta["samples_learned"], meta["overflowed"]
        model.hits.extend(meta["hits"])
        remembered = meta["remembered"] if "remembered" in meta else unpack_rows(arrays["remembered"])
        ledger = meta["ledger"].items() if "ledger" in meta else unpack_rows(arrays["ledger"])
        model.remembered = {number: Remembered(Record(*record), hit) for number, (record, hit) in remembered}
        model.originals_bytes = sum(kept.record.size for kept in model.remembered.values())
        model._number_of = {kept.record.position: number for number, kept in model.remembered.items()}
        model.ledger = {id: Pushed(*pushed) for id, pushed in ledger}
        return model
