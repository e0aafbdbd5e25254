"""A model as bytes: all but the trunk, which is large and is stored once, with its generation."""

from liveforest.encoders.head import Head
from liveforest.forest.base import ALGORITHM
from liveforest.forest_options import ForestOptions
from liveforest.packing import pack, pack_rows, prefixed, under, unpack, unpack_rows
from liveforest.records import Edit, Record, order_of

from .evicted import Evicted
from .ledger import Ledger, Pushed
from .live import Cursor, LiveModel
from .memory import Remembered, SampleMemory
from .standing_edits import StandingEdits
from .upgrades import upgraded

VERSION = 8


def write_checkpoint(model: LiveModel) -> bytes:
    meta = {
        "algorithm": ALGORITHM,
        "options": model.forest.options.model_dump(),
        "generation": model.generation,
        "cursor": model.cursor,
        "samples_learned": model.samples_learned,
        "overflowed": model.memory.overflowed,
        "lost_through": model.memory.evicted.lost_through,
        "erased_after": model.erased_after,
        "quality": model.task.quality.as_document(),
        "labels": model.forest.labels,
        "task": model.task.target.task,
    }
    remembered = model.memory.remembered.items()
    arrays = {
        **prefixed("task", model.task.saved()),
        **prefixed("head", model.head._asdict()),
        "remembered": pack_rows((number, (record.trimmed(), hit)) for number, (record, hit) in remembered),
        "evicted": pack_rows((number, record.trimmed()) for number, record in model.memory.evicted.numbered()),
        "ledger": pack_rows(model.ledger.pushed.items()),
        "edits": pack_rows(model.standing.all()),
    }
    return pack("checkpoint", VERSION, meta, arrays)


def read_checkpoint(data: bytes) -> LiveModel:
    meta, arrays = upgraded(*unpack("checkpoint", VERSION, data))
    model = LiveModel(ForestOptions.parse(meta["options"]), meta["generation"], task=meta["task"])
    model.head, model.cursor = Head(**under("head", arrays)), Cursor(*meta["cursor"])
    model.task.restore(meta["labels"], under("task", arrays))
    model.task.quality = model.task.QUALITY.from_document(meta["quality"])
    rows = unpack_rows(arrays["remembered"])
    model.memory = SampleMemory(model.forest, ((n, Remembered(Record(*record), hit)) for n, (record, hit) in rows))
    model.ledger = Ledger((id, Pushed(*pushed)) for id, pushed in unpack_rows(arrays["ledger"]))
    model.standing = StandingEdits(Edit(*edit) for edit in unpack_rows(arrays["edits"]))
    model.samples_learned, model.erased_after = meta["samples_learned"], meta["erased_after"]
    evicted = ((number, Record(*record)) for number, record in unpack_rows(arrays["evicted"]))
    model.memory.evicted = Evicted(model.memory.evicted.budget, evicted, meta["lost_through"])
    model.memory.overflowed = meta["overflowed"]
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
