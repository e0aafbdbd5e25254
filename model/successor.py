"""Growing a model's next generation on the samples that it remembers."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from liveforest.encoders.recipe import Backbone
from liveforest.forest.graft import can_grow_at_once
from liveforest.forest.kernels.layout import STEADY
from liveforest.forest.kernels.votes import WEIGHT
from liveforest.forest_options import ForestOptions
from liveforest.records import Record, Spans

from .gate import is_held_out
from .live import LiveModel
from .memory import Forecasts
from .room import usable_width
from .standing_edits import StandingEdits

N_IN_ORDER = 2000  # The newest samples are always learnt one by one, which scores and calibrates the forest.


def grow_successor(
    model: LiveModel,
    options: ForestOptions,
    generation: str,
    backbone: Backbone,
    records: Sequence[Record],
    vectors: np.ndarray,
    device: str | None = None,
    spans: Spans = (),
) -> LiveModel:
    """The same model under another backbone. A torch `device` grows the forest on the older samples."""
    successor = LiveModel(options, generation, backbone, model.task.name)
    features, engine = backbone.head.apply(vectors), successor.forest.engine
    successor.forest.declare(model.forest.labels)
    if model.task.is_exclusive:
        engine.scores.classes[WEIGHT] = model.forest.engine.scores.classes[WEIGHT]  # which a renamed class has kept
    engine.spans, number_of = spans, model.memory.number_of
    records = [r._replace(label=model.task.as_known(model.memory, number_of[r.position], r.label)) for r in records]
    features = features[:, : usable_width(options, sum(record.pinned for record in records), features.shape[1])]
    engine.widen(features.shape[1])
    if backbone.trunk or len(backbone.head.columns):
        engine.keep_ridge()
    if device and not (spans or engine.say) and (n_older := min(_n_order_free(model, len(records)), engine.capacity)):
        successor.memory.grow_on(device, records[:n_older], features[:n_older])
        records, features = records[n_older:], features[n_older:]
    # A tuned backbone was trained on all but the held-out samples, so the others would flatter it.
    fair = np.array([not len(backbone.head.columns) or is_held_out(record) for record in records], bool)
    predicted, top = successor.memory.learn(records, features, scored=fair)
    successor.memory.take_released()
    successor.task.calibrate(list(compress(records, fair)), Forecasts(list(compress(predicted, fair)), top[fair]))
    _inherit(successor, model)
    return successor


def _n_order_free(model: LiveModel, n_records: int) -> int:
    """How many of the oldest samples may be learnt as one batch. None after a drift, which only their order shows."""
    engine = model.forest.engine
    state = engine.trees.state
    if not can_grow_at_once(engine.options) or state["horizon"][state["voice"] == STEADY].any():
        return 0
    n_in_order = max(N_IN_ORDER, n_records // 3) if model.memory.overflowed else N_IN_ORDER
    return max(0, n_records - n_in_order)


def _inherit(successor: LiveModel, model: LiveModel) -> None:
    """All that does not depend on the backbone."""
    successor.cursor, successor.samples_learned = model.cursor, model.samples_learned
    successor.memory.overflowed, successor.erased_after = model.memory.overflowed, model.erased_after
    successor.ledger, successor.standing = model.ledger.copy(), StandingEdits(model.standing.all())
    successor.task.quality = model.task.quality.copy()
