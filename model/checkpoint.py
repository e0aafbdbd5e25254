"""A model as bytes: all but the trunk, which is large and is stored once, with its generation."""

from liveforest.encoders.head import Head
from liveforest.forest.snapshot import ALGORITHM, to_arrays
from liveforest.forest_options import ForestOptions
from liveforest.packing import pack, pack_rows, prefixed, under, unpack, unpack_rows
from liveforest.records import Record, order_of

from .ledger import Ledger, Pushed
from .live import Cursor, LiveModel
from .memory import Remembered
from .standing_edits import StandingEdits, read_edit
from .tasks.calibration import Calibration
from .tasks.quality import Quality

# Version 1 has no groups. Up to version 2, records have no sizes and are in the header. Up to version 3 there are
# no edits and no calibration, and only hits in place of outcomes. Up to version 4 there is no ridge, and up to
# version 5 no task and no spans. Up to version 6, filters are not hashed, and records end with `served`.
VERSION = 7


def write_checkpoint(model: LiveModel) -> bytes:
    forest, remembered = model.forest, model.memory.remembered
    meta = {
        "algorithm": ALGORITHM,
        "options": forest.engine.options.model_dump(),
        "generation": model.generation,
        "cursor": model.cursor,
        "samples_learned": model.samples_learned,
        "overflowed": model.memory.overflowed,
        "erased_after": model.erased_after,
        "quality": model.task.quality.as_document(),
        "n_calibrated": model.task.calibration.count,
        "labels": forest.labels,
        "task": model.task.name,
        "hashed": True,
    }
    arrays = {
        **prefixed("forest", to_arrays(forest.engine)),
        **prefixed("head", model.head._asdict()),
        "remembered": pack_rows((number, (record.trimmed(), hit)) for number, (record, hit) in remembered.items()),
        "ledger": pack_rows(model.ledger.pushed.items()),
        "edits": pack_rows(model.standing.all()),
        "calibration": model.task.calibration.losses,
    }
    return pack("checkpoint", VERSION, meta, arrays)


def read_checkpoint(data: bytes) -> LiveModel:
    meta, arrays = unpack("checkpoint", VERSION, data)
    model = LiveModel(
        ForestOptions.from_stored(meta["options"]), meta["generation"], task=meta.get("task", "classification")
    )
    model.head = Head(**under("head", arrays))
    model.forest.restore(meta["labels"], under("forest", arrays))
    model.cursor = Cursor(*meta["cursor"])
    model.samples_learned, model.memory.overflowed = meta["samples_learned"], meta["overflowed"]
    if "hits" in meta:
        model.task.quality = Quality.from_document({"outcomes": [[hit] for hit in meta["hits"]]})
    else:
        model.task.calibration = Calibration(meta["n_calibrated"], arrays["calibration"])
        model.task.quality = model.task.Scores.from_document(meta["quality"])
        model.standing = StandingEdits(read_edit(edit, "hashed" in meta) for edit in unpack_rows(arrays["edits"]))
        model.erased_after = meta["erased_after"]
    remembered = meta["remembered"] if "remembered" in meta else unpack_rows(arrays["remembered"])
    ledger = meta["ledger"].items() if "ledger" in meta else unpack_rows(arrays["ledger"])
    model.memory.remembered = {number: Remembered(Record(*record), hit) for number, (record, hit) in remembered}
    model.memory.reindex()
    model.ledger = Ledger((id, Pushed(*pushed)) for id, pushed in ledger)
    return model


def renumber_positions(model: LiveModel) -> dict[str, str]:
    """For a model that goes to another store: keep the positions' order, but below any that a queue gives.

    Later corrections would otherwise count as older than their samples. Returns the remembered samples' new positions.
    """
    memory, pushed = model.memory, model.ledger.pushed
    used = {*memory.number_of, *(position for each in pushed.values() for position in (each.position, each.original))}
    new = {position: f"0-{rank}" for rank, position in enumerate(sorted(used, key=order_of))}
    moved = {position: new[position] for position in memory.number_of}
    for number, (record, hit) in memory.remembered.items():
        memory.remembered[number] = Remembered(record._replace(position=new[record.position]), hit)
    memory.reindex()
    for id, each in pushed.items():
        pushed[id] = each._replace(position=new[each.position], original=new[each.original])
    model.standing, model.erased_after = StandingEdits(), -1
    return moved
