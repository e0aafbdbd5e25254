"""Clearing a new generation of what it has inherited about samples that it does not remember."""

from dataclasses import replace

from liveforest.data.schemas.schema import Schema
from liveforest.records import classes_of, is_before

from .ledger import Ledger
from .live import LiveModel
from .standing_edits import StandingEdits


def forget_the_rest(model: LiveModel, settled: str) -> None:
    """Its trees must have been grown on the remembered samples alone. All that was queued before `settled` is learnt.

    An evicted sample has no metadata by which it could be told from an erased one, so its id and its score go too.
    """
    memory, ledger = model.memory, model.ledger
    model.ledger = Ledger(
        (id, pushed)
        for id, pushed in ledger.pushed.items()
        if pushed.original in memory.number_of or not is_before(pushed.position, settled)
    )
    model.standing = StandingEdits(edit for edit in model.standing.all() if not is_before(edit.position, settled))
    records, classes = memory.records(), {*model.forest.labels}
    model.samples_learned = sum(map(model.ledger.knows, model.ledger.pushed)) + sum(not each.id for each in records)
    remembered = {(id, record.digest) for record in records for id in (record.id, None)}
    model.task.quality.keep_only(
        lambda each: (each.id, each.digest) in remembered and classes.issuperset(classes_of(each.predicted or None))
    )
    model.task.answers.keep_only(records, classes)
    for number, (record, _) in list(memory.remembered.items()):
        if record.served and not classes.issuperset(classes_of(record.served)):
            memory.rewrite(number, record._replace(served="", evidence=None))
    model.erased_after = model.cursor.number


def schema_without_past(model: LiveModel, schema: Schema) -> Schema:
    """With only the classes that it still has, and no warning, since one may quote a cell."""
    return replace(schema, labels=schema.labels.without(schema.labels.known.keys() - model.forest.labels), warnings=())
