"""Compiling the kernels, or loading them from disk, before anyone has to wait for that.

`python -m liveforest.workers.warming` compiles those of every task, as the image does when it is built.
"""

import gc
import logging
from typing import cast

import numpy as np

from liveforest.data.schemas.schema import Schema
from liveforest.forest.classes import ClassForest
from liveforest.forest_options import ForestOptions
from liveforest.logs import start_logging
from liveforest.model.checkpoint import read_checkpoint, write_checkpoint
from liveforest.model.live import LiveModel
from liveforest.model.published.changes import Change
from liveforest.model.published.frames import Mirror
from liveforest.model.published.publisher import Publisher
from liveforest.model.updates import apply_block
from liveforest.model.view import ModelView
from liveforest.records import LEARN, Edit, Label, Record


def warm_reading() -> None:
    for ridge in (True, False):
        model = LiveModel(ForestOptions(n_trees=1, ridge=ridge))
        model.forest.declare(["a"])
        model.forest.widen(4)
        cast(ClassForest, model.forest).scores.classes[:] = 1  # as if it had had a sample
        view = ModelView.of(model)
        view.estimates(np.eye(4))
    view.behind(np.ones(4), 1)
    Mirror([Publisher(model, Schema()).whole()]).apply([Change(np.zeros(0, bool), None, [])])
    gc.freeze()  # or each full collection would stall predictions to walk the libraries' objects


def warm_learning() -> None:
    model, x = LiveModel(ForestOptions(n_trees=1)), np.eye(4)
    publisher, forest = Publisher(model, Schema()), cast(ClassForest, model.forest)
    records = [Record(LEARN, f"0-{i}", str(i), str(i), 1.0, "0") for i in range(len(x))]
    apply_block(model, records, x, [(4, Edit("delete", "1-0", "0"))])
    publisher.change(Schema())
    if forest.ridge:
        forest.ridge.warm_up()
    forest.forget([0, 1])
    forest.evict(1)
    read_checkpoint(write_checkpoint(model))
    gc.freeze()


def warm_all() -> None:
    """A process that only serves classes never needs the other tasks' kernels, so they wait for their first model."""
    warm_learning()
    warm_reading()
    x = np.eye(4)
    labels: dict[str, Label] = {"regression": 1.0, "multilabel": ["a"]}
    for task, label in labels.items():
        model = LiveModel(ForestOptions(n_trees=1), task=task)
        records = [Record(LEARN, f"0-{i}", str(i), label, 1.0, "0") for i in range(len(x))]
        apply_block(model, records, x, [(4, Edit("delete", "1-0", "0"))])
        ModelView.of(model).estimates(x)


if __name__ == "__main__":
    start_logging("text", logging.INFO)
    warm_all()
