"""A model as a function of its features stream. No I/O: the same blocks always give the same model."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from liveforest.backbone.head import Head, widened
from liveforest.backbone.recipe import Backbone
from liveforest.forest.grafting import can_grow_at_once
from liveforest.forest.layout import STEADY
from liveforest.forest.snapshot import ALGORITHM, to_arrays
from liveforest.forest.voting import WEIGHT
from liveforest.forest_options import ForestOptions
from liveforest.packing import pack, pack_rows, prefixed, under, unpack, unpack_rows
from liveforest.stream.blocks import LEARN, Edit, Record
from liveforest.stream.store import FIRST_GENERATION, order_of

from .calibration import Calibration
from .ledger import DELETED, Pushed, StandingEdits, is_before, selects
from .quality import Outcome, Quality
from .remembering import Remembered, Remembering
from .tuning.gate import is_held_out

# Version 1 has no groups. Up to version 2, records have no sizes and are in the header. Up to version 3 there are
# no edits and no calibration, and only hits in place of outcomes.
VERSION = 4
ROW_BYTES = 100
LEDGER_FACTOR = 4  # The ledger knows this many ids for each sample that the memory can hold.
N_IN_ORDER = 2000  # The newest samples of a rebuild are always learnt one by one, which scores and calibrates it.
DOUBTFUL = 0.5  # the second probability as a share of the first


class Cursor(NamedTuple):
    """How far along the features stream a model is."""

    number: int = 0
    chain: str = ""
    n_embedded: int = 0


class LiveModel(Remembering):
    """One generation: a backbone, and the forest grown on its features."""

    def __init__(
        self, options: ForestOptions, generation: str = FIRST_GENERATION, backbone: Backbone | None = None
    ) -> None:
        super().__init__(options)
        self.generation = generation
        self.trunk, self.head = backbone or Backbone.first()
        self.cursor = Cursor()
        self.samples_learned = 0
        self.erased_after = -1  # A checkpoint up to this block holds a sample that has been deleted since.
        self.ledger: dict[str, Pushed] = {}  # by id, least lately pushed first
        self.standing = StandingEdits()
        self.quality = Quality()
        self.calibration = Calibration()

    @property
    def hits(self) -> list[bool]:
        return [outcome.hit for outcome in list(self.quality.outcomes)]

    @property
    def accuracy(self) -> float | None:
        return sum(hits) / len(hits) if (hits := self.hits) else None

    @property
    def nbytes(self) -> int:
        """About what its checkpoint takes."""
        return self.forest.engine.nbytes + ROW_BYTES * (len(self.remembered) + len(self.ledger))

    def find(self, handle: str) -> int | None:
        """A remembered sample's number."""
        if known := self.ledger.get(handle):
            return self._number_of.get(known.original)
        return self._number_of.get(handle[1:]) if handle.startswith("@") else None

    def knows(self, handle: str) -> bool:
        """Whether it has learnt this sample, which it may since have evicted."""
        return self.ledger[handle].digest != DELETED if handle in self.ledger else self.find(handle) is not None

    def features(self, vectors: np.ndarray) -> np.ndarray:
        return self.head.apply(widened(vectors, self.forest.engine.n_features))

    def predict(self, vectors: np.ndarray) -> np.ndarray:
        """Probabilities for the head's inputs, in the order of `forest.labels`."""
        engine = self.forest.engine
        probabilities = engine.predict_proba(self.features(vectors))
        # Class weights skew them on purpose, and calibrating would work against that.
        return probabilities if engine.options.class_weight else self.calibration.apply(probabilities)

    def apply(self, records: Sequence[Record], x: np.ndarray, edits: Sequence[tuple[int, Edit]] = ()) -> list[str]:
        """Learn a block's rows and make its edits. Returns the positions whose originals are no longer needed."""
        start = 0
        for before, edit in edits:
            self._take(records[start:before], x[start:before])
            self._edit(edit)
            start = before
        self._take(records[start:], x[start:])
        released, self._released = self._released, []
        return released

    def _take(self, records: Sequence[Record], x: np.ndarray) -> None:
        """New samples, which is nearly all of them, are learnt together."""
        run: dict[int, Record] = {}
        for i, pushed in enumerate(records):
            record = self.standing.catch_up(pushed)
            if record and record.op == LEARN and record.served is None and record.id not in self.ledger:
                self._enter(pushed)
                self.samples_learned += 1
                run[i] = record
                if len(self.ledger) <= (LEDGER_FACTOR + 1) * self.forest.engine.capacity:
                    continue
            self._learn_and_score(list(run.values()), x[list(run)])
            if i not in run:
                self._take_one(pushed, record, x[i : i + 1])
            self._shorten_ledger()
            run = {}
        self._learn_and_score(list(run.values()), x[list(run)])

    def _take_one(self, pushed: Record, record: Record | None, row: np.ndarray) -> None:
        """`record` is what the edits that overtook it have made of `pushed`."""
        known = self.ledger.get(pushed.id or "")
        if known and not is_before(known.position, pushed.position):
            return self._released.append(pushed.position)
        number = self._number_of.get(known.original) if known else None
        same = known is not None and known.digest == pushed.digest
        if known and record and same:
            repeat = (known.label, known.weight, known.group) == (pushed.label, pushed.weight, pushed.group)
            repeat &= number is not None or not record.pinned  # A pin brings an evicted sample back.
            if repeat if pushed.served is None else number is not None:
                return self._take_again(known, record, number)
        self._enter(pushed if record else pushed._replace(digest=DELETED))
        self.samples_learned += (record is not None) - (known is not None and known.digest != DELETED)
        replaced = self._take_out([] if number is None else [number])
        self._released += [old.position for old in replaced]
        if record is None:
            self._released.append(pushed.position)
            self.erased_after = self.cursor.number
        elif record.op == LEARN and same and replaced:
            self._correct(_inheriting(record, replaced[0]), row)
        elif record.op == LEARN:
            self._learn_and_score([record], row, quiet=record.served is not None and self._doubts(row))

    def _take_again(self, known: Pushed, record: Record, number: int | None) -> None:
        """A repeated push leaves the label as it is, so that a retry undoes no correction. A late label is one."""
        del self.ledger[str(record.id)]
        self.ledger[str(record.id)] = known._replace(position=record.position)
        self._released.append(record.position)
        if number is not None:
            old = self.remembered[number].record
            new = _inheriting(record, old)
            size = old.size + len(new.metadata or "") - len(old.metadata or "")
            self._rewrite(number, old._replace(metadata=new.metadata, pinned=new.pinned, size=size))
            if record.served is not None:
                self._relabel(number, record.label)

    def _enter(self, record: Record) -> None:
        if record.id is not None:
            self.ledger.pop(record.id, None)
            entry = Pushed(record.position, record.digest, record.label, record.weight, record.position, record.group)
            self.ledger[record.id] = entry

    def _shorten_ledger(self) -> None:
        capacity = self.forest.engine.capacity
        if len(self.ledger) > (LEDGER_FACTOR + 1) * capacity:
            gone = (id for id, pushed in self.ledger.items() if pushed.original not in self._number_of)
            for id in list(islice(gone, len(self.ledger) - LEDGER_FACTOR * capacity)):
                del self.ledger[id]

    def _doubts(self, row: np.ndarray) -> bool:
        """A late label for a doubtful sample was most likely picked for that, and so is no sign of drift."""
        engine = self.forest.engine
        if engine.n_classes < 2:
            return False
        second, first = np.sort(engine.predict_proba(widened(row, engine.n_features))[0])[-2:]
        return bool(second > DOUBTFUL * first)

    def _learn_and_score(self, records: Sequence[Record], x: np.ndarray, quiet: bool = False) -> None:
        if not records:
            return
        served = [record.served and self._current_name(record.served) for record in records]
        predicted, top = self._learn(records, x, quiet)
        self.calibration.add(top, np.array([r.label == label for r, label in zip(records, predicted, strict=True)]))
        for record, given, label in zip(records, served, predicted, strict=True):
            if given != "":  # An abstention is neither right nor wrong.
                outcome = Outcome(record.label == (given or label), record.label, given or label, record.digest)
                self.quality.score(outcome, record.at, watch=not quiet)

    def _current_name(self, label: str) -> str:
        return label if self.class_sizes[label] else self.standing.renamed(label)

    def _correct(self, record: Record, row: np.ndarray) -> None:
        self._learn([record], row, quiet=True)
        self.quality.amend(record.digest, record.label)

    def _edit(self, edit: Edit) -> None:
        self.standing.add(edit)
        number = None if edit.id is None else self.find(edit.id)
        if edit.op == "rename":
            self._rename(str(edit.label), str(edit.to))
        elif edit.op == "delete_all":
            chosen = [n for n, (record, _) in self.remembered.items() if selects(record, edit.label, edit.metadata)]
            self._delete([n for n in chosen if is_before(self.remembered[n].record.position, edit.position)])
            if edit.label is not None:  # A push may have replaced its last sample.
                self._remove_if_empty(edit.label)
        elif number is None:
            if edit.op == "delete" and self.knows(str(edit.id)):
                self._strike(str(edit.id))
        elif is_before((record := self.remembered[number].record).position, edit.position):
            if edit.op == "delete":
                self._delete([number])
            elif edit.op == "relabel":
                self._relabel(number, str(edit.to))
            else:
                self._rewrite(number, record._replace(pinned=edit.op == "pin"))

    def _relabel(self, number: int, label: str) -> None:
        if self.remembered[number].record.label != label:
            row, (old,) = self._row(number), self._take_out([number])
            self._correct(old._replace(label=label), row)
            self._remove_if_empty(old.label)

    def _delete(self, numbers: Sequence[int]) -> None:
        records = self._take_out(numbers)
        for record in records:
            self._strike(record.id)
            self._released.append(record.position)
        self.quality.withdraw({record.digest for record in records})
        for label in dict.fromkeys(record.label for record in records):
            self._remove_if_empty(label)

    def _strike(self, id: str | None) -> None:
        """The id's position stays, so that older pushes still lose."""
        self.samples_learned -= 1
        self.erased_after = self.cursor.number
        if id is not None and (known := self.ledger.get(id)):
            self.ledger[id] = Pushed(known.position, DELETED, "", 0.0, known.original)

    def _rename(self, old: str, new: str) -> None:
        if old != new and old in self.forest.labels:
            self.forest.rename(old, new)
            self.quality.rename(old, new)
            for number in [n for n, (record, _) in self.remembered.items() if record.label == old]:
                self._rewrite(number, self.remembered[number].record._replace(label=new))

    def copy(self) -> Self:
        twin = super().copy()
        twin._inherit(self)
        twin.calibration = Calibration(self.calibration.count, self.calibration.losses)
        return twin

    def _inherit(self, model: "LiveModel") -> None:
        """All that does not depend on the backbone."""
        self.cursor, self.samples_learned = model.cursor, model.samples_learned
        self.overflowed, self.erased_after = model.overflowed, model.erased_after
        self.ledger, self.standing = model.ledger.copy(), StandingEdits(model.standing.all())
        self.quality = model.quality.copy()

    def renumber(self) -> dict[str, str]:
        """Keep the positions' order, but below any that a stream gives. Returns the remembered samples' new ones."""
        used = {*self._number_of, *(at for pushed in self.ledger.values() for at in (pushed.position, pushed.original))}
        new = {position: f"0-{rank}" for rank, position in enumerate(sorted(used, key=order_of))}
        moved = {position: new[position] for position in self._number_of}
        for number, (record, hit) in self.remembered.items():
            self.remembered[number] = Remembered(record._replace(position=new[record.position]), hit)
        for id, pushed in self.ledger.items():
            self.ledger[id] = pushed._replace(position=new[pushed.position], original=new[pushed.original])
        self.standing, self.erased_after = StandingEdits(), -1
        self._index()
        return moved

    def successor(
        self,
        generation: str,
        backbone: Backbone,
        records: Sequence[Record],
        vectors: np.ndarray,
        device: str | None = None,
    ) -> Self:
        """The same model under another backbone, with a forest grown on these remembered samples.

        A torch `device` grows it on the older ones, unless there was a drift among them, which only their order shows.
        """
        model = type(self)(self.forest.engine.options, generation, backbone)
        features, engine = backbone.head.apply(vectors), model.forest.engine
        model.forest.declare(self.forest.labels)
        engine.record.classes[WEIGHT] = self.forest.engine.record.classes[WEIGHT]  # which a renamed class has kept
        engine.widen(features.shape[1])
        n_older = min(len(records) - max(N_IN_ORDER, len(records) // 3 * self.overflowed), engine.capacity)
        state = self.forest.engine.trees.state
        if (
            device
            and n_older > 0
            and can_grow_at_once(engine.options)
            and not state["horizon"][state["voice"] == STEADY].any()
        ):
            model._grow_on(device, records[:n_older], features[:n_older])
            records, features = records[n_older:], features[n_older:]
        predicted, top = model._learn(records, features)
        # A tuned backbone was trained on all but the held-out samples, so the others would flatter it.
        fair = np.array([not len(backbone.head.columns) or is_held_out(record) for record in records], bool)
        hits = np.array([record.label == label for record, label in zip(records, predicted, strict=True)], bool)
        model.calibration.add(top[fair], hits[fair])
        model._inherit(self)
        model._released = []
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
            "erased_after": self.erased_after,
            "quality": self.quality.as_document(),
            "n_calibrated": self.calibration.count,
            "labels": self.forest.labels,
        }
        arrays = prefixed("forest", to_arrays(self.forest.engine)) | prefixed("head", self.head._asdict())
        arrays["remembered"] = pack_rows((n, (record.trimmed(), hit)) for n, (record, hit) in self.remembered.items())
        arrays["ledger"], arrays["edits"] = pack_rows(self.ledger.items()), pack_rows(self.standing.all())
        return pack("checkpoint", VERSION, meta, arrays | {"calibration": self.calibration.losses})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        meta: dict[str, Any]
        meta, arrays = unpack("checkpoint", VERSION, data)
        model = cls(ForestOptions.parse(meta["options"]), meta["generation"])
        model.head = Head(**under("head", arrays))
        model.forest.restore(meta["labels"], under("forest", arrays))
        model.cursor = Cursor(*meta["cursor"])
        model.samples_learned, model.overflowed = meta["samples_learned"], meta["overflowed"]
        if "hits" in meta:
            model.quality = Quality.from_document({"outcomes": [[hit] for hit in meta["hits"]]})
        else:
            model.quality, model.erased_after = Quality.from_document(meta["quality"]), meta["erased_after"]
            model.calibration = Calibration(meta["n_calibrated"], arrays["calibration"])
            model.standing = StandingEdits(Edit(*edit) for edit in unpack_rows(arrays["edits"]))
        remembered = meta["remembered"] if "remembered" in meta else unpack_rows(arrays["remembered"])
        ledger = meta["ledger"].items() if "ledger" in meta else unpack_rows(arrays["ledger"])
        model.remembered = {number: Remembered(Record(*record), hit) for number, (record, hit) in remembered}
        model.ledger = {id: Pushed(*pushed) for id, pushed in ledger}
        model._index()
        return model


def _inheriting(record: Record, old: Record) -> Record:
    """The same content sent again keeps its pin, and its metadata unless it brings other."""
    metadata = record.metadata or old.metadata
    size = record.size + len(metadata or "") - len(record.metadata or "")
    return record._replace(metadata=metadata, pinned=record.pinned or old.pinned, size=size)
