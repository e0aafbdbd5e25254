"""Growing a model's next generation on the samples whose originals it has."""

import logging
from collections.abc import Sequence
from itertools import compress

import numpy as np

from liveforest.encoders.recipe import Backbone
from liveforest.forest.base import Forecasts
from liveforest.forest_options import ForestOptions
from liveforest.records import Record, Spans

from .gate import is_held_out
from .live import LiveModel
from .memory import Remembered, SampleMemory
from .room import usable_width
from .standing_edits import StandingEdits
from .tasks.base import OnlyInOrder

log = logging.getLogger(__name__)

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
    successor, memory = LiveModel(options, generation, backbone, model.task.target.task), model.memory
    successor.task.succeed(model.task, is_tuned := bool(backbone.trunk or len(backbone.head.columns)))
    numbers = (memory.number_of.get(record.position) for record in records)
    slots = [None if number is None else memory.slot_of(number) for number in numbers]
    labels = model.task.as_known(slots, [record.label for record in records])
    records = [record._replace(label=label) for record, label in zip(records, labels, strict=True)]
    features, successor.forest.spans = backbone.head.apply(vectors), spans
    features = features[:, : usable_width(options, sum(record.pinned for record in records), features.shape[1])]
    successor.forest.widen(features.shape[1])
    n_older = len(records) - (max(N_IN_ORDER, len(records) // 3) if memory.overflowed else N_IN_ORDER)
    if device and n_older > 0:
        try:
            n_older = successor.task.learn_at_once(device, model.task, records[:n_older], features)
        except OnlyInOrder as reason:
            log.warning("Growing a forest on the CPU and not on LIVEFOREST_FOREST_DEVICE, because %s.", reason)
        else:
            learnt = (Remembered(record, False) for record in records[:n_older])
            successor.memory = SampleMemory(successor.forest, enumerate(learnt))
            records, features = records[n_older:], features[n_older:]
    # A tuned backbone was trained on all but the held-out samples, so the others would flatter it.
    fair = np.array([not is_tuned or is_held_out(record) for record in records], bool)
    predicted, details = successor.memory.learn(records, features, scored=fair)
    successor.memory.take_released()
    successor.task.calibrate(list(compress(records, fair)), Forecasts(list(compress(predicted, fair)), details[fair]))
    _inherit(successor, model)
    return successor


def _inherit(successor: LiveModel, model: LiveModel) -> None:
    """All that does not depend on the backbone."""
    successor.cursor, successor.samples_learned = model.cursor, model.samples_learned
    successor.memory.overflowed, successor.erased_after = model.memory.overflowed, model.erased_after
    successor.ledger, successor.standing = model.ledger.copy(), StandingEdits(model.standing.all())
