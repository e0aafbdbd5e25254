"""The remembered samples whose labels look wrong."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from liveforest.forest.mates import Mates
from liveforest.stream.blocks import Record

from ..live_model import LiveModel

SMALL_CLASS = 30  # samples. A smaller class cannot fill a branch, so its support is held to a lower standard.


class Suspect(NamedTuple):
    record: Record
    support: float  # the share of its leaf-mates that have its label
    suggested: str  # the commonest other label among them
    suggested_support: float


def suspects(model: LiveModel) -> Iterator[Suspect]:
    """All but the pinned ones, which are trusted, with the least support first."""
    labels, records = model.forest.labels, [kept.record for kept in model.remembered.values()]
    if len(labels) < 2 or not records:
        return
    mates = Mates(model.forest.engine)
    n_others = np.clip([model.class_sizes[record.label] - 1 for record in records], 1, SMALL_CLASS)
    for row in np.argsort(mates.support / n_others, kind="stable").tolist():
        if not records[row].pinned:
            shares = mates.shares(row)
            shares[labels.index(records[row].label)] = -1
            yield Suspect(records[row], float(mates.support[row]), labels[shares.argmax()], float(shares.max()))
