"""Corrections, pins, deletions and changes of class."""

from collections.abc import Sequence

import numpy as np

from liveforest.forest.targets.forests import Partly
from liveforest.records import Edit, Label, Record, classes_of, is_before

from .batches import swept, with_class_renamed
from .live import LiveModel
from .standing_edits import edited


def apply_edit(model: LiveModel, edit: Edit) -> None:
    model.standing.add(edit)
    if edit.op == "rename":
        _rename(model, str(edit.label), None if edit.to is None else str(edit.to))
    elif edit.op in ("delete_all", "erase_all"):
        _delete_all(model, edit)
    else:
        edit_sample(model, edit, str(edit.id))


def relabel(model: LiveModel, number: int, label: Label, known: Label | None = None) -> None:
    """`known` is the label as `Task.as_known` gives it, where the correction is only of a part."""
    memory = model.memory
    if memory.remembered[number].record.label != label or isinstance(label, list):  # A list also says what is not.
        row = model.forest.rows(np.array([memory.slot_of(number)]))
        patches, (old,) = model.forest.patches_of(number), memory.take_out([number])
        new = old.labelled(label if known is None else known, old.pushed_label)
        learn_correction(model, old, new._replace(patches=patches), row)
        memory.remove_classes_if_empty(classes_of(old.label))


def learn_correction(model: LiveModel, old: Record, record: Record, row: np.ndarray) -> None:
    """Of a sample that has just been taken out. It was scored when it first came, so that score is amended."""
    model.memory.learn([record], row, quiet=True, scored=np.zeros(1, bool))
    model.task.amend(old, record.label)


def edit_sample(model: LiveModel, edit: Edit, id: str) -> None:
    number = model.find(id)
    if number is None:
        if edit.op == "delete" and model.knows(id):  # It has been evicted.
            model.memory.release_evicted([model.ledger.pushed[id].original])
            _strike(model, id)
        return
    record = model.memory.remembered[number].record
    if not is_before(record.position, edit.position):
        return
    if edit.op == "delete":
        _delete(model, [number])
    elif edit.op == "relabel":
        relabel(model, number, edited(record.label, edit))
    elif edit.op in ("add_label", "drop_label"):
        (known,) = model.task.as_known([model.memory.slot_of(number)], [label := edited(record.label, edit)])
        if isinstance(known, Partly):
            known.unknown.discard(str(edit.label))
        relabel(model, number, label, known)
    else:
        model.memory.rewrite(number, record._replace(pinned=edit.op == "pin"))


def _delete_all(model: LiveModel, edit: Edit) -> None:
    gone, restored = [], []
    for number, (record, _) in model.memory.remembered.items():
        if (left := swept(record, edit)) is not record and is_before(record.position, edit.position):
            if left:
                restored.append(left)
            else:
                gone.append(number)
    _delete(model, gone)
    for record in restored:
        _restore(model, record)
    _delete_evicted(model, edit)
    if edit.label is not None:  # A push may have replaced its last sample.
        model.memory.remove_classes_if_empty([edit.label])


def _delete_evicted(model: LiveModel, edit: Edit) -> None:
    """They still count in the leaves, but no later generation learns them."""
    for number, record in model.memory.evicted.numbered():
        if (left := swept(record, edit)) is not record and is_before(record.position, edit.position):
            if left:
                model.memory.evicted.put(number, left)
                model.ledger.relabel(str(left.id), left.pushed_label)
            else:
                model.memory.release_evicted([record.position])
                _strike(model, record.id)


def _restore(model: LiveModel, record: Record) -> None:
    """As it was before a batch that is undone. Each relabelling may evict others."""
    memory = model.memory
    if (number := memory.number_of.get(record.position)) is None:
        return
    if memory.remembered[number].record.label != record.label:
        relabel(model, number, record.label)
    memory.rewrite(memory.number_of[record.position], record)
    model.ledger.relabel(str(record.id), record.pushed_label)


def _delete(model: LiveModel, numbers: Sequence[int]) -> None:
    records = model.memory.take_out(numbers)
    for record in records:
        _strike(model, record.id)
        model.memory.released.append(record.position)
    model.task.withdraw(records)
    model.memory.remove_classes_if_empty(label for record in records for label in classes_of(record.label))


def _strike(model: LiveModel, id: str | None) -> None:
    model.samples_learned -= 1
    model.erased_after = model.cursor.number
    model.ledger.strike(id)


def _rename(model: LiveModel, old: str, new: str | None) -> None:
    if old == new or old not in model.forest.labels:
        return
    model.task.rename(old, new)
    if new is not None:  # A push under the old name comes under the new one, and must still count as a repeat.
        model.ledger.rename(old, new)
    for number, (record, _) in list(model.memory.remembered.items()):
        if old in classes_of(record.label) or record.earlier or record.pushed_as:
            model.memory.rewrite(number, with_class_renamed(record, old, new))
    for number, record in model.memory.evicted.numbered():
        if old in classes_of(record.label) or record.earlier or record.pushed_as:
            model.memory.evicted.put(number, with_class_renamed(record, old, new))
