"""Teaching and testing the model that the service holds, without a store or a server around it."""

from itertools import count

import numpy as np

from liveforest.data.samples.metadata import hashed
from liveforest.forest_options import ForestOptions
from liveforest.model.insight.novelty import novelties
from liveforest.model.live import LiveModel
from liveforest.model.updates import apply_block
from liveforest.model.view import ModelView
from liveforest.records import LEARN, Edit, Record

from .data import Rows

N_BINS = 15
_positions = count(1)


def teach(model: LiveModel, rows: Rows, served: str | None = None, metadata: str | None = None) -> LiveModel:
    numbered = zip(_positions, rows.y.tolist(), strict=False)
    records = [
        Record(LEARN, f"{n}-0", None, str(y), 1.0, f"{n:016x}", metadata=metadata, served=served) for n, y in numbered
    ]
    apply_block(model, records, rows.x)
    return model


def taught(rows: Rows, seed: int) -> LiveModel:
    return teach(LiveModel(ForestOptions(seed=seed)), rows)


def delete(model: LiveModel, metadata: dict[str, str]) -> None:
    apply_block(
        model, [], np.zeros((0, 0)), [(0, Edit("delete_all", f"{next(_positions)}-0", metadata=hashed(metadata)))]
    )


def is_right(model: LiveModel, probabilities: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.array(model.forest.labels, int)[probabilities.argmax(axis=1)] == y


def accuracy(model: LiveModel, test: Rows) -> float:
    return float(is_right(model, model.predict(test.x), test.y).mean())


def calibration_error(probabilities: np.ndarray, right: np.ndarray) -> float:
    confidence = probabilities.max(axis=1)
    gaps = np.bincount((confidence * N_BINS).astype(int).clip(max=N_BINS - 1), confidence - right)
    return float(np.abs(gaps).sum() / len(right))


def novelty_of(model: LiveModel, x: np.ndarray) -> np.ndarray:
    best = [{"probabilities": {model.forest.labels[c]: 1.0}} for c in model.predict(x).argmax(axis=1)]
    return novelties(ModelView.of(model), x, best)
