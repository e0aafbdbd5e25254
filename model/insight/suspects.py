"""The remembered samples whose labels look wrong."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.special import log_softmax, softmax

from liveforest.forest.analysis.neighbours import Neighbours
from liveforest.forest.kernels.blend import VOTE_FLOOR

from ..published.contents import Contents
from ..published.tables import PINNED
from ..view import ModelView
from .residuals import Suspect, suspect_label_sets, suspect_numbers

SMALL_CLASS = 30  # samples. A smaller class cannot fill a branch, so its support is held to a lower standard.


def suspects(view: ModelView, most: int) -> list[Suspect]:
    """Of all but the pinned ones, which are trusted, those with the least support first."""
    with view.contents() as contents:
        return list(islice(FINDERS[contents.task.name](contents), most))


def _suspects(contents: Contents) -> Iterator[Suspect]:
    labels, engine, slots = contents.labels, contents.engine, contents.slots()
    if len(labels) < 2 or not len(slots):
        return
    neighbours, own, numbers = Neighbours(engine), contents.arrays["label"][slots], contents.arrays["number"][slots]
    n_others = np.clip(np.bincount(own)[own] - 1, 1, SMALL_CLASS)
    standing = np.log(neighbours.support * SMALL_CLASS / n_others + VOTE_FLOOR)
    voice = engine.voice if engine.voice and engine.voice.size else None
    if voice:
        logits = voice.left_out_logits(engine.memory.samples, slots)
        trees, ridge = voice.weights[1]
        standing = trees * standing + log_softmax(ridge * logits, axis=1)[np.arange(len(own)), own]
    standing[np.bincount(own)[own] == 1] = -np.inf  # as a misspelt label is
    order = np.argsort(standing, kind="stable")
    order = order[~contents.records.have(PINNED, numbers[order])]
    for row, record in zip(order, contents.records.of(numbers[order]), strict=True):
        shares = neighbours.shares(row)
        if voice:
            shares = softmax(trees * np.log(shares + VOTE_FLOOR) + ridge * logits[row])
        support, shares[own[row]] = float(shares[own[row]]), -1
        yield Suspect(record, support, labels[shares.argmax()], float(shares.max()))


FINDERS = {"classification": _suspects, "regression": suspect_numbers, "multilabel": suspect_label_sets}
