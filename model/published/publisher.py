"""Turning a model that learns into changes for its readers."""

from typing import Any

import numpy as np

from liveforest.data.schemas.schema import Schema
from liveforest.forest.changes import APPENDED, NODES, STATE, WIPED, ChangeFinder
from liveforest.forest.components import DeclaredArrays, shared
from liveforest.packing import prefixed

from ..live import LiveModel
from .changes import FOREST, USED, Change, Layout, Patch, cells_patch, part_for, rows_patch, tail_patch
from .contents import About, Figures, as_array
from .tables import IdTable, OutcomeTable, RecordTable

BY_ROWS = 256  # An array with so many rows is compared row by row.


class Publisher:
    """`whole` is the model as of the last `change`, so it must not have learnt since. A model has one at a time."""

    def __init__(self, model: LiveModel, schema: Schema, epoch: str = "") -> None:
        self.model, self._epoch, self._finder = model, epoch, ChangeFinder(model.forest)
        self._records, self._ids = RecordTable(model.memory), IdTable(model.ledger)
        self._outcomes, self._columns = OutcomeTable(model.task.quality), self._records.columns | self._ids.columns
        self._options = as_array(model.forest.options.model_dump())
        self._schema = schema, as_array(schema.as_document())
        self._layout: Layout = {}
        self._lay_out(self._gather(schema))
        for column in self._columns.values():
            column.take_changes()
        tracked = {f"{FOREST}.{name}" for name in (*NODES, *APPENDED)} | self._columns.keys()
        self._sent = {name: array.copy() for name, array in self._arrays.items() if name not in tracked}

    @property
    def can_go_on(self) -> bool:
        """If not, it takes a new publisher."""
        return self._finder.can_follow

    def whole(self) -> Change:
        """A copy."""
        arrays = self._arrays | {"records.text": self._records.live_text()}
        patches = [patch for name, array in arrays.items() for patch in tail_patch(name, array, self._layout[name])]
        return Change(None, self._layout, patches)

    def change(self, schema: Schema) -> Change:
        """Since the last one."""
        kept, n_old, forgotten, nodes = self._finder.take()
        is_new = self._lay_out(self._gather(schema))
        arrays, layout, patches = self._arrays, self._layout, list[Patch]()
        for name in (f"{FOREST}.{each}" for each in WIPED):
            patches += rows_patch(name, arrays[name], forgotten)
        for name in (f"{FOREST}.{each}" for each in APPENDED):
            patches += tail_patch(name, arrays[name], layout[name], n_old)
        for name, cells in prefixed(FOREST, nodes).items():
            patches += cells_patch(name, arrays[name], layout[name], cells)
        for name, column in self._columns.items():
            start, rows = column.take_changes()
            patches += tail_patch(name, arrays[name], layout[name], start) + rows_patch(name, arrays[name], rows)
        for name in self._sent:
            patches += self._compare(name, arrays[name])
        if kept is not None:  # Following an eviction writes to it.
            patches += tail_patch(name := f"{FOREST}.{STATE}", arrays[name], layout[name])
        return Change(kept, layout if is_new else None, patches)

    def _gather(self, schema: Schema) -> DeclaredArrays:
        model, memory, quality = self.model, self.model.memory, self.model.task.quality
        for table in (self._records, self._ids, self._outcomes):
            table.update()
        if schema is not self._schema[0]:
            self._schema = schema, as_array(schema.as_document())
        figures = Figures(
            cursor=model.cursor,
            samples_learned=model.samples_learned,
            n_remembered=len(memory.remembered),
            nbytes=model.nbytes,
            n_pinned=memory.room.n_pinned,
            pinned_bytes=memory.room.pinned_bytes,
            originals_bytes=memory.originals_bytes,
            n_scored=quality.n_scored,
            n_outcomes=len(quality.outcomes),
        )
        names: list[Any] = [*self._outcomes.names]
        task = model.task.target.task
        about = About(self._epoch, model.generation, model.forest.labels, names, [*quality.drifts], task)
        growing = {"figures": as_array(figures), "about": as_array(about), "schema": self._schema[1]}
        growing |= {name: column.values for name, column in self._columns.items()}
        fixed = {"options": shared(self._options), "outcomes": shared(self._outcomes.ring.ravel())}
        return model.task.arrays() | {name: shared(values, 0) for name, values in growing.items()} | fixed

    def _lay_out(self, declared: DeclaredArrays) -> bool:
        """Take these as the arrays to publish. Returns whether they need a new layout."""
        arrays, old = {name: each.read for name, each in declared.items() if each.read is not None}, self._layout
        lengths = [array.shape[declared[name].axis or 0] for name, array in arrays.items()]
        arrays[USED] = np.array([*lengths, len(arrays) + 1])
        self._arrays, declared = arrays, declared | {USED: shared(arrays[USED])}
        if old and all(array.shape == old[name].shape or old[name].holds(array) for name, array in arrays.items()):
            return False
        self._layout = {name: part_for(array, *declared[name][2:]) for name, array in arrays.items()}
        return True

    def _compare(self, name: str, array: np.ndarray) -> list[Patch]:
        sent, part = self._sent[name], self._layout[name]
        if len(array) >= BY_ROWS and part.axis != 1 and array.shape[1:] == sent.shape[1:]:
            n = min(len(array), len(sent))
            differs = array[:n] != sent[:n]
            rows = np.flatnonzero(differs.any(axis=1) if differs.ndim == 2 else differs)
            if len(rows) < n // 4 and (part.axis == 0 or array.shape == sent.shape):
                if len(array) == len(sent):
                    sent[rows] = array[rows]
                else:
                    self._sent[name] = array.copy()
                return rows_patch(name, array, rows) + tail_patch(name, array, part, n)
        elif array.shape == sent.shape and array.tobytes() == sent.tobytes():
            return []
        self._sent[name] = array.copy()
        return tail_patch(name, array, part)
