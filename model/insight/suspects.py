"""The remembered samples whose labels look wrong."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from liveforest.forest.analysis.neighbours import Neighbours
from liveforest.forest.kernels.blend import VOTE_FLOOR
from liveforest.records import Record

from ..live import LiveModel

SMALL_CLASS = 30  # samples. A smaller class cannot fill a branch, so its support is held to a lower standard.


class Suspect(NamedTuple):
    record: Record
    support: float  # its label's probability, if the model had not learnt it
    suggested: str  # the likeliest other label
    suggested_support: float


def suspects(model: LiveModel) -> Iterator[Suspect]:
    """All but the pinned ones, which are trusted, with the least support first."""
    labels, records, engine = model.forest.labels, model.memory.records(), model.forest.engine
    if len(labels) < 2 or not records:
        return
    neighbours, own = Neighbours(engine), np.array([model.forest.class_of[record.label] for record in records])
    n_others = np.clip([model.memory.class_sizes[record.label] - 1 for record in records], 1, SMALL_CLASS)
    standing = np.log(neighbours.support * SMALL_CLASS / n_others + VOTE_FLOOR)
    voice = engine.voice if engine.voice and engine.voice.size else None
    if voice:
        logits = voice.left_out_logits(engine.memory.samples, engine.memory.slots())
        trees, ridge = voice.blend.weights[1]
        standing = trees * standing + log_softmax(ridge * logits, axis=1)[np.arange(len(own)), own]
    standing[np.bincount(own)[own] == 1] = -np.inf  # as a misspelt label is
    for row in np.argsort(standing, kind="stable").tolist():
        if not records[row].pinned:
            shares = neighbours.shares(row)
            if voice:
                shares = softmax(trees * np.log(shares + VOTE_FLOOR) + ridge * logits[row])
            support, shares[own[row]] = float(shares[own[row]]), -1
            yield Suspect(records[row], support, labels[shares.argmax()], float(shares.max()))
