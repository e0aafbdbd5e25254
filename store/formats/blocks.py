"""The log's blocks."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np

from liveforest.errors import DamagedFile
from liveforest.model.upgrades import with_hashed_filter
from liveforest.packing import narrowed, pack, under, unpack
from liveforest.records import COUNT, LEARN, Edit, EditOp, Patches, Record, Spans

# Version 1 has no groups, version 2 no sizes, and version 3 no edits and nothing after the size. Up to version 4 there
# are no spans, and every label is a class. Up to version 5, filters are not hashed, and records end with `served`.
# Up to version 6 they have no check, regions or patches, and only their labels tell the task.
VERSION = 7
_EDIT_OPS = set(get_args(EditOp))


class Features(NamedTuple):
    """A block whose generation is not the model's own tells its learner to switch first."""

    generation: str
    records: list[Record]
    x: np.ndarray  # a row for each record
    edits: Sequence[tuple[int, Edit]] = ()  # each with the number of records that come before it
    spans: Spans = ()
    task: str | None = None


def write_block(features: Features) -> bytes:
    records = [record.trimmed() for record in features.records]
    meta = {"generation": features.generation, "fields": Record._fields, "records": records, "edits": features.edits}
    more, arrays = {"spans": features.spans, "hashed": True, "task": features.task}, {"x": narrowed(features.x)}
    for row, record in enumerate(features.records):
        if record.patches:
            arrays[f"points.{row}"], arrays[f"places.{row}"] = record.patches
    return pack("block", VERSION, meta | more, arrays)


def read_block(data: bytes) -> Features:
    meta, arrays = unpack("block", VERSION, data)
    records = [Record(*values) for values in meta["records"]]
    for row in map(int, under("points", arrays)):
        records[row] = records[row]._replace(patches=Patches(arrays[f"points.{row}"], arrays[f"places.{row}"]))
    read_edit = (lambda values: Edit(*values)) if "hashed" in meta else with_hashed_filter
    edits = [(before, read_edit(values)) for before, values in meta.get("edits", ())]
    if unknown := {record.op for record in records} - {LEARN, COUNT} | {edit.op for _, edit in edits} - _EDIT_OPS:
        raise DamagedFile(f"this block has {min(unknown)!r} records, which this release cannot apply. Upgrade.")
    spans = tuple((start, end) for start, end in meta.get("spans", ()))
    return Features(meta["generation"], records, arrays["x"].astype(np.float64), edits, spans, meta.get("task"))
