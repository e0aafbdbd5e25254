"""Adding reasons and novelty to predictions. The forest is only locked briefly, so that it goes on learning."""

from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from liveforest.backbone.head import widened
from liveforest.workers.answers import Reply
from liveforest.workers.insight.novelty import N_COMPARED, N_FITTED, Yardstick, spread_over
from liveforest.workers.insight.reasons import contributions, n_walks, similar_samples
from liveforest.workers.live_model import LiveModel
from liveforest.workers.replica import Replica
from liveforest.workers.tuning.vectors import read_originals

from .answering import Answered
from .browsing import shown

REFIT_SHARE = 0.1  # of the remembered samples that must be new for the yardstick to be made again
_yardsticks = WeakKeyDictionary[LiveModel, tuple[int, Yardstick]]()


def add_novelty(answered: Answered) -> None:
    replies, _, replica, model, vectors = answered
    by_class: dict[str | None, list[int]] = {}
    for i, reply in enumerate(replies):
        reply["novelty"] = 1.0  # unlike anything, unless there is something to compare it with
        by_class.setdefault(next(iter(reply["probabilities"]), None), []).append(i)
    if not (replica and model and (yardstick := _yardstick(replica, model))):
        return
    for label, rows in by_class.items():
        with replica.lock:
            remembered = model.rows(spread_over(model.slots_of(label), N_COMPARED))
        if len(remembered):
            for i, score in zip(rows, yardstick.score(model.features(vectors[rows]), remembered), strict=True):
                replies[i]["novelty"] = round(float(score), 9)


def _yardstick(replica: Replica, model: LiveModel) -> Yardstick | None:
    with replica.lock:
        memory, known = model.forest.engine.memory, _yardsticks.get(model)
        if known and memory.n_seen - known[0] <= REFIT_SHARE * len(model.remembered):
            return known[1]
        slots, n_seen = spread_over(memory.slots(), N_FITTED), memory.n_seen
        x, labels = model.rows(slots), memory.samples.label[slots]
    if not len(x):
        return None
    _yardsticks[model] = n_seen, (yardstick := Yardstick(x, labels))
    return yardstick


def add_reasons(answered: Answered) -> None:
    replies, _, replica, model, vectors = answered
    for i, reply in enumerate(replies):
        reply["reasons"] = {"samples": []}
        if replica and model and reply["probabilities"]:
            with replica.lock:
                similar = similar_samples(model, model.features(vectors[i : i + 1])[0])
            reply["reasons"]["samples"] = [shown(record) | {"shared_leaves": share} for record, share in similar]
            if replica.schema.named:
                reply["reasons"] |= _by_feature(replica, model, vectors[i], next(iter(reply["probabilities"])))


def _by_feature(replica: Replica, model: LiveModel, row: np.ndarray, label: str) -> Reply:
    others, probability = _some_remembered(replica, model, len(row)), partial(_probability, replica, model, label)
    values = contributions(probability, row, others).round(9).tolist()
    named = sorted(zip(replica.schema.columns, values, strict=False), key=lambda pair: -abs(pair[1]))
    return {"features": dict(named), "baseline": round(float(probability(row[None])[0]) - sum(values), 9)}


def _probability(replica: Replica, model: LiveModel, label: str, vectors: np.ndarray) -> np.ndarray:
    with replica.lock:
        labels = model.forest.labels
        return model.predict(vectors)[:, labels.index(label)] if label in labels else np.zeros(len(vectors))


def _some_remembered(replica: Replica, model: LiveModel, width: int) -> np.ndarray:
    """As they were pushed. Once a head is tuned, only the store has that."""
    with replica.lock:
        memory = model.forest.engine.memory
        slots = np.random.default_rng(0).permutation(memory.slots())[: n_walks(width)]
        rows, records = model.rows(slots), [model.remembered[n].record for n in memory.samples.number[slots].tolist()]
    if not len(model.head.columns):
        return widened(rows, width)[:, :width]
    originals = filter(None, read_originals(replica.store, replica.name, records))
    return np.array([widened(original.vector[None], width)[0, :width] for original in originals])
