"""Adding reasons and novelty to predictions."""

import numpy as np

from liveforest.encoders.head import widened
from liveforest.model.insight.novelty import novelties
from liveforest.model.insight.reasons import contributions, n_walks, similar_samples
from liveforest.model.view import ModelView
from liveforest.replies import Prediction, Reasons
from liveforest.store.originals import read_originals
from liveforest.workers.replica import Replica

from .predictions import Predicted
from .samples import shown


def _likeliest_label(prediction: Prediction) -> str | None:
    """Even where the model abstains."""
    return next(iter(prediction["probabilities"]), None)


def add_novelty(predicted: Predicted) -> None:
    predictions, _, vectors, _, view = predicted
    labels = [_likeliest_label(each) for each in predictions]
    scores = novelties(view, vectors, labels) if view else np.ones(len(labels))
    for prediction, score in zip(predictions, scores.round(9).tolist(), strict=True):
        prediction["novelty"] = score


def add_reasons(predicted: Predicted) -> None:
    predictions, _, vectors, replica, view = predicted
    for prediction, vector in zip(predictions, vectors, strict=True):
        label = _likeliest_label(prediction)
        prediction["reasons"] = (
            _reasons(replica, view, vector, label) if replica and view and label else {"samples": []}
        )


def _reasons(replica: Replica, view: ModelView, vector: np.ndarray, label: str) -> Reasons:
    def probability(vectors: np.ndarray) -> np.ndarray:
        labels, estimates = view.estimates(vectors)
        return estimates[:, labels.index(label)] if label in labels else np.zeros(len(vectors))

    similar = similar_samples(view, vector)
    reasons: Reasons = {"samples": [{**shown(record), "shared_leaves": share} for record, share in similar]}
    if replica.view.schema.named:
        values = contributions(probability, vector, _some_remembered(replica, view, len(vector))).round(9).tolist()
        named = zip(replica.view.schema.columns, values, strict=False)
        reasons["features"] = dict(sorted(named, key=lambda pair: -abs(pair[1])))
        reasons["baseline"] = round(float(probability(vector[None])[0]) - sum(values), 9)
    return reasons


def _some_remembered(replica: Replica, view: ModelView, width: int) -> np.ndarray:
    """As they were pushed. Once a head is tuned, only the store has that."""
    with view.unchanging() as now:
        _, rows, numbers = now.random_rows(n_walks(width))
        records = list(now.records(numbers))
    if not len(view.head.columns):
        return widened(rows, width)[:, :width]
    originals = filter(None, read_originals(replica.store.originals, replica.name, records))
    return np.array([widened(original.vector[None], width)[0, :width] for original in originals])
