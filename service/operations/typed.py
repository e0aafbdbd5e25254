"""Learning what a person has typed, which may be a sample that the model has."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from liveforest.data.samples.identity import content_id
from liveforest.data.samples.inputs import FILE_TYPES, Sample
from liveforest.data.samples.items import parse_samples
from liveforest.errors import InvalidInput, NotFound
from liveforest.records import Record, handle_of

from .comparison import cells_of, stored_cells
from .container import Operations
from .edits import Done

N_CANDIDATES = 32


def teach_typed(operations: Operations, name: str, item: Any) -> Done:
    (sample,) = parse_samples([item])
    with suppress(NotFound):
        if (twin := _twin(operations, name, sample)) and sample.regions:
            return operations.editor.label(
                name, {handle_of(twin): sample.label}, True, {handle_of(twin): sample.regions}
            )
        if twin:
            return operations.editor.change(name, handle_of(twin), sample.label, None)
    pushed = operations.pushes.push(name, [replace(sample, id=content_id(sample.digest()))], [item])
    return Done(1, False, pushed.position)


def _twin(operations: Operations, name: str, sample: Sample) -> Record | None:
    """It has the same learnt cells and texts, however they were sent. Of several, the newest with another label."""
    replica = operations.progress.caught_up(name)
    schema = replica.view.schema
    has_files, brings_one = any(part.type in FILE_TYPES for part in schema.parts), sample.parts.keys() & FILE_TYPES
    if not (replica.view.has_learnt and schema.columns.knows_names(sample)) or has_files != bool(brings_one):
        return None
    try:
        predicted = operations.predictor.predict(name, [sample])
    except InvalidInput:  # The push says what is wrong.
        return None
    with (predicted.view or replica.view).unchanging() as view:
        is_located = view.task.target.is_located  # Its vector is then of its oddest spot, which changes.
        near = list(view.records(view.select() if is_located else view.nearest(predicted.vectors[0], N_CANDIDATES)))
    if has_files:
        digest = schema.digest_of(sample)
        twins = [record for record in near if record.digest == digest]
    else:
        cells = cells_of(schema, sample)
        twins = [each for each, old in zip(near, stored_cells(replica, schema, near), strict=True) if old == cells]
    return min(twins, key=lambda record: record.label == sample.label, default=None)
