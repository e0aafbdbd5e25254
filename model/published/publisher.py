"""Turning a model that learns into changes for its readers."""

from typing import Any

import numpy as np

from liveforest.data.schema import Schema
from liveforest.forest.sharing import APPENDED, GROWING, NODES, ChangeFinder, most_needed, shared_arrays
from liveforest.packing import Arrays

from ..live import LiveModel
from .changes import USED, Change, Layout, Patch, cells_patch, part_for, rows_patch, tail_patch
from .contents import About, Figures, as_array
from .tables import IdTable, OutcomeTable, RecordTable

BY_ROWS = 256  # An array with so many rows is compared row by row.


class Publisher:
    """`whole` is the model as of the last `change`, so it must not have learnt since. A model has one at a time."""

    def __init__(self, model: LiveModel, schema: Schema, epoch: str = "") -> None:
        self.model, self._epoch, engine = model, epoch, model.forest.engine
        self._finder, self._width = ChangeFinder(engine), self._shape()
        self._records, self._ids = RecordTable(model.memory), IdTable(model.ledger)
        self._outcomes, self._columns = OutcomeTable(model.task.quality), self._records.columns | self._ids.columns
        self._options = as_array(engine.options.model_dump())
        self._schema = schema, as_array(schema.as_document())
        self._axes = GROWING | dict.fromkeys([*self._columns, "figures", "about", "schema"], 0)
        self._layout: Layout = {}
        self._arrays = self._gather(schema)
        self._lay_out()
        for column in self._columns.values():
            column.take_changes()
        tracked = {*NODES, *APPENDED, *self._columns}
        self._sent = {name: array.copy() for name, array in self._arrays.items() if name not in tracked}

    @property
    def can_go_on(self) -> bool:
        """Wider rows change everything, which takes a new publisher."""
        return self._shape() == self._width

    def _shape(self) -> tuple[int, ...]:
        engine = self.model.forest.engine
        return engine.memory.samples.x.shape[1], engine.memory.samples.target.shape[1], engine.n_rewrites

    def whole(self) -> Change:
        """A copy."""
        arrays = self._arrays | {"records.text": self._records.live_text()}
        patches = [patch for name, array in arrays.items() for patch in tail_patch(name, array, self._layout[name])]
        return Change(None, self._layout, patches)

    def change(self, schema: Schema) -> Change:
        """Since the last one."""
        kept, n_old, forgotten, nodes = self._finder.take()
        self._arrays = arrays = self._gather(schema)
        is_new, layout = self._lay_out(), self._layout
        patches = rows_patch("x", arrays["x"], forgotten) + rows_patch("target", arrays["target"], forgotten)
        for name in APPENDED:
            patches += tail_patch(name, arrays[name], layout[name], n_old)
        for name, cells in nodes.items():
            patches += cells_patch(name, getattr(self.model.forest.engine.trees, name), layout[name], cells)
        for name, column in self._columns.items():
            start, rows = column.take_changes()
            patches += tail_patch(name, arrays[name], layout[name], start) + rows_patch(name, arrays[name], rows)
        for name in self._sent:
            patches += self._compare(name, arrays[name])
        if kept is not None:  # Following an eviction writes to it.
            patches += tail_patch("state", arrays["state"], layout["state"])
        return Change(kept, layout if is_new else None, patches)

    def _gather(self, schema: Schema) -> Arrays:
        model, memory, quality = self.model, self.model.memory, self.model.task.quality
        for table in (self._records, self._ids, self._outcomes):
            table.update()
        if schema is not self._schema[0]:
            self._schema = schema, as_array(schema.as_document())
        figures = Figures(
            cursor=model.cursor,
            samples_learned=model.samples_learned,
            n_remembered=len(memory.remembered),
            n_seen=model.forest.engine.memory.n_seen,
            nbytes=model.nbytes,
            n_pinned=memory.room.n_pinned,
            pinned_bytes=memory.room.pinned_bytes,
            originals_bytes=memory.originals_bytes,
            n_scored=quality.n_scored,
            n_outcomes=len(quality.outcomes),
            n_calibrated=model.task.calibration.count,
        )
        names: list[Any] = [*self._outcomes.names]
        about = About(self._epoch, model.generation, model.forest.labels, names, [*quality.drifts], model.task.name)
        arrays = shared_arrays(model.forest.engine) | {name: column.values for name, column in self._columns.items()}
        arrays |= {"figures": as_array(figures), "about": as_array(about), "options": self._options}
        arrays |= {"schema": self._schema[1], "outcomes": self._outcomes.ring.ravel()}
        arrays["calibration"] = model.task.calibration.losses.ravel()
        lengths = [array.shape[self._axes.get(name, 0)] for name, array in arrays.items()]
        return arrays | {USED: np.array([*lengths, len(arrays) + 1])}

    def _lay_out(self) -> bool:
        """Returns whether the layout is new."""
        arrays, old = self._arrays.items(), self._layout
        if old and all(array.shape == old[name].shape or old[name].holds(array) for name, array in arrays):
            return False
        most = most_needed(self.model.forest.engine)
        self._layout = {name: part_for(array, self._axes.get(name), most.get(name)) for name, array in arrays}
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
