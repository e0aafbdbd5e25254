"""Compiling the kernels, or loading them from disk, before anyone has to wait for that."""

import gc
import logging

import numpy as np

from liveforest.data.schema import Schema
from liveforest.forest_options import ForestOptions
from liveforest.model.checkpoint import read_checkpoint, write_checkpoint
from liveforest.model.live import LiveModel
from liveforest.model.published.changes import Change
from liveforest.model.published.frames import Mirror
from liveforest.model.published.publisher import Publisher
from liveforest.model.updates import apply_block
from liveforest.model.view import ModelView
from liveforest.records import LEARN, Edit, Record

log = logging.getLogger(__name__)


def warm_reading() -> None:
    for ridge in (True, False):
        model = LiveModel(ForestOptions(n_trees=1, ridge=ridge))
        model.forest.declare(["a"])
        model.forest.engine.widen(4)
        model.forest.engine.scores.classes[:] = 1  # as if it had had a sample
        view = ModelView.of(model)
        view.estimates(np.eye(4))
    view.behind(np.ones(4), 1)
    Mirror([Publisher(model, Schema()).whole()]).apply([Change(np.zeros(0, bool), None, [])])
    gc.freeze()  # or each full collection would stall predictions to walk the libraries' objects


def warm_learning() -> None:
    log.info("Loading the kernels. The first start compiles them, which takes about a minute.")
    model, x = LiveModel(ForestOptions(n_trees=1)), np.eye(4)
    publisher, engine = Publisher(model, Schema()), model.forest.engine
    records = [Record(LEARN, f"0-{i}", str(i), str(i), 1.0, "0") for i in range(len(x))]
    apply_block(model, records, x, [(4, Edit("delete", "1-0", "0"))])
    publisher.change(Schema())
    if engine.voice:
        engine.voice.warm_up()
    engine.forget_many([1])
    engine.evict(1)
    read_checkpoint(write_checkpoint(model))
    gc.freeze()
