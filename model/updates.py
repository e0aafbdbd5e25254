"""Learning a block of the log: new samples, repeated and replaced ones, and the edits between them."""

from collections.abc import Sequence

import numpy as np

from liveforest.data.samples.identity import parse_content_id
from liveforest.encoders.head import widened
from liveforest.records import LEARN, Edit, Record, Spans, is_before

from .automation.answer_log import State, state_of, with_classes_moved
from .batches import sent_again
from .edits import apply_edit, edit_sample, learn_correction, relabel
from .ledger import DELETED, Pushed
from .live import LiveModel


def apply_block(
    model: LiveModel,
    records: Sequence[Record],
    x: np.ndarray,
    edits: Sequence[tuple[int, Edit]] = (),
    spans: Spans = (),
) -> list[str]:
    """Each edit comes with how many records precede it. Returns the positions whose originals are no longer needed."""
    start, model.forest.spans = 0, spans or model.forest.spans
    for before, edit in edits:
        _take(model, records[start:before], x[start:before])
        apply_edit(model, edit)
        start = before
    _take(model, records[start:], x[start:])
    return model.memory.take_released()


def _take(model: LiveModel, records: Sequence[Record], x: np.ndarray) -> None:
    """New samples, which is nearly all of them, are gathered and learnt together."""
    ledger, forest = model.ledger, model.forest
    gathered: dict[int, Record] = {}  # by row
    for row, pushed in enumerate(records):
        pushed = _identified(model, pushed)
        record = model.standing.catch_up(pushed)
        if record and record.op == LEARN and record.served is None and not (record.replaces or ledger.get(record.id)):
            ledger.enter(pushed)
            model.samples_learned += 1
            gathered[row] = record
            if not ledger.is_too_long(forest.capacity):
                continue
        _learn_and_score(model, list(gathered.values()), x[list(gathered)])
        if row not in gathered:
            _take_one(model, pushed, record, x[row : row + 1])
        if ledger.is_too_long(forest.capacity):
            # Nobody could delete a sample whose id is forgotten.
            model.memory.release_evicted(ledger.shorten(forest.capacity, model.memory.number_of))
        gathered = {}
    _learn_and_score(model, list(gathered.values()), x[list(gathered)])


def _identified(model: LiveModel, pushed: Record) -> Record:
    """A sample that is known by its content takes the id that this content already has."""
    if not (id := parse_content_id(pushed.id)) or model.ledger.knows(str(pushed.id)):
        return pushed
    twin = model.ledger.twin_of(id, pushed.digest)
    return pushed._replace(id=twin) if twin else pushed


def _take_one(model: LiveModel, pushed: Record, record: Record | None, row: np.ndarray) -> None:
    """`record` is what the edits that overtook it have made of `pushed`: None if one deleted it."""
    memory, known = model.memory, model.ledger.get(pushed.id)
    if known and not is_before(known.position, pushed.position):
        memory.released.append(pushed.position)
        return
    if known and not record and known.digest == pushed.digest and model.standing.have_undone(pushed):
        memory.released.append(pushed.position)
        model.erased_after = model.cursor.number
        return
    if record and record.replaces:
        record = _in_place_of_old_self(model, record, record.replaces)
    number = memory.number_of.get(known.original) if known else None
    is_redrawn = (
        record and number is not None and record.regions not in (None, memory.remembered[number].record.regions)
    )
    if known and record and not is_redrawn and _is_repeat(known, pushed, record, is_remembered=number is not None):
        _take_repeat(model, record, number)
        return

    model.ledger.enter(pushed if record else pushed._replace(digest=DELETED))
    if known and known.digest != DELETED:
        model.samples_learned -= 1
        memory.release_evicted([known.original])
    replaced = None if number is None else memory.take_out([number])[0]
    if replaced:
        memory.released.append(replaced.position)
    if record is None:
        memory.released.append(pushed.position)
        model.erased_after = model.cursor.number
        return

    model.samples_learned += 1
    if record.op != LEARN:
        return
    if replaced and known and known.digest == pushed.digest:
        learn_correction(model, replaced, sent_again(replaced, record, kept=record), row)
    else:
        is_hard = record.served is not None and model.task.is_hard(widened(row, model.forest.n_features)[0])
        _learn_and_score(model, [record], row, quiet=is_hard)


def _in_place_of_old_self(model: LiveModel, record: Record, id: str) -> Record:
    """It stays in the batch and the file that its old self came in, and keeps its pin."""
    record = record._replace(replaces=None)
    if id != record.id and (number := model.find(id)) is not None:
        old = model.memory.remembered[number].record
        if is_before(old.position, record.position):
            edit_sample(model, Edit("delete", record.position, id), id)
            return sent_again(old._replace(label=record.label, pushed_as=None, earlier=None), record, kept=record)
    return record


def _is_repeat(known: Pushed, pushed: Record, record: Record, is_remembered: bool) -> bool:
    """Whether the forest already has all that it needs of this push."""
    if known.digest != pushed.digest:
        return False
    if pushed.served is not None:
        return is_remembered
    if record.pinned and not is_remembered:  # A pin brings an evicted sample back.
        return False
    return (known.label, known.weight, known.group) == (pushed.label, pushed.weight, pushed.group)


def _take_repeat(model: LiveModel, record: Record, number: int | None) -> None:
    """A repeated push leaves the label as it is, so that a retry undoes no correction. A late label is one."""
    model.ledger.renew(str(record.id), record.position)
    model.memory.released.append(record.position)
    if number is None:
        return
    old = model.memory.remembered[number].record
    if (new := sent_again(old, record, kept=old)) != old:
        model.memory.rewrite(number, new)
    if record.served is not None:
        relabel(model, number, record.label)


def _learn_and_score(model: LiveModel, records: Sequence[Record], x: np.ndarray, quiet: bool = False) -> None:
    if records:
        as_served = [_under_current_name(model, record) for record in records]
        forecasts = model.memory.learn(records, x, quiet)
        model.task.calibrate(records, forecasts)
        # What was passed on is harder than the rest, and would pass for a drift.
        model.task.score(as_served, forecasts, quiet or state_of(records[0].check) is State.PASSED)
        model.task.log(as_served, forecasts)


def _under_current_name(model: LiveModel, record: Record) -> Record:
    """The class that was served may have been renamed while the prediction waited."""
    if not (record.served or record.check):
        return record
    standing, kept = model.standing, +model.memory.class_sizes
    moves = {old: str(standing.renamed(old, kept)) for old in standing.old_names()}
    check = record.check and with_classes_moved(record.check, moves)
    return record._replace(served=record.served and standing.renamed(record.served, kept), check=check)
