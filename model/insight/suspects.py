"""The remembered samples whose labels look wrong."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from liveforest.forest.analysis.neighbours import Neighbours
from liveforest.records import Record

from ..live import LiveModel

SMALL_CLASS = 30  # samples. A smaller class cannot fill a branch, so its support is held to a lower standard.


class Suspect(NamedTuple):
    record: Record
    support: float  # the share of its leaf-mates that have its label
    suggested: str  # the commonest other label among them
    suggested_support: float


def suspects(model: LiveModel) -> Iterator[Suspect]:
    """All but the pinned ones, which are trusted, with the least support first."""
    labels, records = model.forest.labels, model.memory.records()
    if len(labels) < 2 or not records:
        return
    neighbours = Neighbours(model.forest.engine)
    n_others = np.clip([model.memory.class_sizes[record.label] - 1 for record in records], 1, SMALL_CLASS)
    for row in np.argsort(neighbours.support / n_others, kind="stable").tolist():
        if not records[row].pinned:
            shares = neighbours.shares(row)
            shares[labels.index(records[row].label)] = -1
            yield Suspect(records[row], float(neighbours.support[row]), labels[shares.argmax()], float(shares.max()))
