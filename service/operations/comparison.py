"""Comparing a file with a model before it is pushed, so that each of its rows is one sample."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, islice
from typing import Any

import numpy as np

from liveforest.data.samples.identity import parse_content_id, stem_of, tag_of
from liveforest.data.samples.inputs import FILE_TYPES, Input, make_input
from liveforest.data.samples.items import parse_content
from liveforest.data.samples.labels import parse_label
from liveforest.data.samples.names import parse_text
from liveforest.data.samples.parts import TEXT
from liveforest.data.schemas.schema import Schema
from liveforest.errors import InvalidInput, TooLarge
from liveforest.limits import MAX_COMPARED
from liveforest.model.batches import first_file
from liveforest.model.editions.matching import Matching, Row, TableCells
from liveforest.model.editions.near import Cells
from liveforest.records import Label, Record, order_of
from liveforest.replies import Comparison
from liveforest.store.originals import read_originals
from liveforest.workers.reading.replica import Replica

MOST_CELLS = 5_000_000  # that are held of a file's unknown rows
TEXT_CELLS = 50  # as which a text counts
N_USUAL = 2000
_UNNAMED_ROW = re.compile(r"[0-9a-f]{24}")


def _hashable(label: Label) -> Hashable:
    return tuple(label) if isinstance(label, list) else label


def cells_of(schema: Schema, given: Input) -> Cells:
    """What the model learns of it, but for an image."""
    values = schema.columns.rows([given])[0].tolist() if schema.columns else []
    texts = schema.texts_of(given)
    return *(None if value != value else value for value in values), *(texts.get(p.name, "") for p in schema.parts)


def stored_cells(replica: Replica, schema: Schema, records: Sequence[Record]) -> Iterator[Cells | None]:
    """None for a sample whose original is gone."""
    for original in read_originals(replica.store.originals, replica.name, records):
        if original is None:
            yield None
        elif original.cells or replica.spec.has_trunk:
            yield cells_of(schema, original.as_input())
        else:
            row = schema.columns.without_calendars(original.vector).tolist()
            row += [None] * (len(schema.columns) - len(row))
            yield tuple(None if value != value else value for value in row)


def _narrower_digests(schema: Schema, given: Input) -> Iterator[str]:
    """Of the row as it may have come before: without a new column, or as a person types it."""
    if not given.cells or any(type in given.parts for type in FILE_TYPES):
        return
    old = {
        name: cell
        for name, cell in given.cells.items()
        if name in schema.columns.types or name in schema.columns.places
    }
    values = dict(zip(given.cells, np.asarray(schema.columns.read(given).values).tolist(), strict=True))
    typed = {name: cell for name, cell in old.items() if values[name] == values[name]}
    for cells in filter(None, (old, typed)):
        if len(cells) < len(given.cells):
            yield schema.digest_of(make_input(cells, given.parts))
    if not schema.columns and len(texts := schema.texts_of(given)) == 1:
        yield Input(parts={TEXT: next(iter(texts.values()))}).digest()


def _samples(records: Sequence[Record], sizes: Sequence[int]) -> list[Row]:
    """Rows that an earlier release learnt name no file. The files' sizes tell them apart, if those add up."""
    files: list[Any] = list(map(first_file, records))
    unnamed = [i for i, record in enumerate(records) if not files[i] and _UNNAMED_ROW.fullmatch(str(record.id))]
    if len(sizes) == 1 or sum(sizes) == len(unnamed):
        ends = list(accumulate(sizes[:-1]))
        for n, i in enumerate(unnamed):
            files[i] = f"/{sum(end <= n for end in ends)}"  # which is no file's name
    return [
        Row(str(record.id), record.digest, tag_of(record.id), _hashable(record.pushed_label), file and str(file))
        for record, file in zip(records, files, strict=True)
    ]


class Comparer:
    """For one file. An item is a sample with an id, and may have a `digest` in place of its content."""

    def __init__(self, replica: Replica, schema: Schema) -> None:
        self._replica, self._schema = replica, schema
        with replica.view.unchanging() as view:
            records = (record for record in view.records(view.select()) if record.id)
            self._records = sorted(records, key=lambda record: order_of(record.position))
        self._samples = _samples(self._records, schema.file_sizes)
        self._digests = {sample.digest for sample in self._samples}
        self._contents = {sample[1:3] for sample in self._samples}
        self._rows, self._cells, self._usual = list[Row](), dict[int, Cells](), list[Cells]()
        self._named: list[Row] = []  # the rows that have ids of their own
        self._place_of = {sample.id: place for place, sample in enumerate(self._samples)}
        self._widened: set[int] = set()  # the rows that the model has with fewer cells

    def compare(self, items: Iterable[Any], file: str | None) -> Comparison:
        for item in islice(items := iter(items), MAX_COMPARED):
            self._read(item)
        if next(items, None) is not None:
            raise TooLarge(f"there are more than {MAX_COMPARED:,} samples to compare. Send fewer at a time.")
        dates = [i for i, name in enumerate(self._schema.columns.names) if self._schema.columns.type_of(name) == "date"]
        table = TableCells(self._cells, self._usual, dates, self._stored_cells) if self._usual else None
        named = {self._place_of[row.id] for row in self._named if row.id in self._place_of}
        matching, rows = Matching(self._rows, self._samples, table, named, file), self._rows
        same, replaced = matching.known | matching.relabelled, dict(matching.edited)
        replaced |= {i: same.pop(i) for i in self._widened & same.keys()}
        evicted = self._evicted_ids(matching.new())
        ids = {i: self._samples[place].id for i, place in same.items()} | evicted
        ids |= self._free_ids([i for i in range(len(rows)) if i not in ids], set(evicted.values()))
        n_changed, n_known = self._count_named()
        n_changed += len(replaced.keys() | matching.relabelled)
        n_known += len(matching.known.keys() - replaced) + len(evicted)
        return {
            "new": len(rows) + len(self._named) - n_changed - n_known,
            "changed": n_changed,
            "known": n_known,
            "ids": {rows[i].id: id for i, id in ids.items() if id != rows[i].id},
            "replaces": {rows[i].id: self._samples[place].id for i, place in replaced.items()},
            "absent": [self._samples[place].id for place in matching.absent({file, *matching.files} - {None})],
        }

    def _read(self, item: Any) -> None:
        if not isinstance(item, dict):
            raise InvalidInput("a line is not a sample. Send one JSON object on each.")
        row = Row(id := parse_text("id", item.get("id")), str(item.get("digest", id)), tag_of(id), None)
        is_named = parse_content_id(id) is None
        with suppress(InvalidInput):  # The push says what is wrong.
            row = row._replace(label=_hashable(self._schema.label_of(parse_label(item.get("label")))))
            if "digest" not in item:
                self._schema.columns.check_shape(given := parse_content(item))
                row = row._replace(digest=self._schema.digest_of(given))
                row = row if is_named else self._with_content(row, given)
        (self._named if is_named else self._rows).append(row)

    def _count_named(self) -> tuple[int, int]:
        """How many of the rows that have ids of their own are changed, and how many known."""
        same = [row[:4] == self._samples[self._place_of[row.id]][:4] for row in self._named if row.id in self._place_of]
        return len(same) - sum(same), sum(same) + len(self._evicted([row.id for row in self._named]))

    def _with_content(self, row: Row, given: Input) -> Row:
        schema, i = self._schema, len(self._rows)
        if row.id in self._place_of:  # Its id is made from the same content, even if that was read otherwise then.
            row = row._replace(digest=self._samples[self._place_of[row.id]].digest)
        if row.digest not in self._digests and (old := self._digests.intersection(_narrower_digests(schema, given))):
            row = row._replace(digest=min(old))
            self._widened.add(i)
        has_room = len(self._cells) * (len(schema.columns) + TEXT_CELLS * len(schema.parts)) < MOST_CELLS
        if has_room and row[1:3] not in self._contents:
            self._cells[i] = (*cells_of(schema, given), row.tag, row.label)
        if i < N_USUAL:
            self._usual.append((*cells_of(schema, given), row.tag, row.label))
        return row

    def _stored_cells(self, places: Sequence[int]) -> dict[int, Cells]:
        found = stored_cells(self._replica, self._schema, [self._records[place] for place in places])
        samples = self._samples
        return {at: (*cells, *samples[at][2:4]) for at, cells in zip(places, found, strict=True) if cells is not None}

    def _evicted(self, ids: Sequence[str]) -> list[str]:
        """Those that the model has learnt, and no longer remembers."""
        known = self._replica.view.which_known(ids)
        return [id for id, is_known in zip(ids, known, strict=True) if is_known and id not in self._place_of]

    def _evicted_ids(self, places: Sequence[int]) -> dict[int, str]:
        """For as many of these rows as have evicted samples of their content. Repeats may have changed their order."""
        spare = defaultdict[str, list[str]](list)
        for id in reversed(self._evicted([row.id for row in self._rows])):
            spare[stem_of(id)].append(id)
        return {i: ids.pop() for i in places if (ids := spare.get(stem_of(self._rows[i].id)))}

    def _free_ids(self, places: Sequence[int], taken: set[str]) -> dict[int, str]:
        """Each counts as a repeat beyond all that the model has of its content, so that it is taken for none."""
        counts, ids = Counter(sample[1:3] for sample in self._samples), dict[int, str]()
        taken = taken | self._place_of.keys()
        for i in places:
            content, id = self._rows[i][1:3], parse_content_id(self._rows[i].id)
            assert id
            while i not in ids or ids[i] in taken:
                counts[content] += 1
                ids[i] = str(id._replace(occurrence=counts[content]))
            taken.add(ids[i])
        return ids
