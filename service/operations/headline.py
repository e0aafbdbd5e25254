"""The figure that says how a model of classes does now."""

import time
from collections import Counter
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from liveforest.model.insight.accuracy import estimate_accuracy, may_be_picked
from liveforest.model.live import Cursor
from liveforest.workers.reading.replica import Replica

from .review_queue import ReviewQueue

TRAFFIC_LIFE_S = 5  # for which a figure that rests on waiting predictions stands


class _Known(NamedTuple):
    cursor: Cursor
    until: float
    figures: dict[str, Any]


class Headlines:
    def __init__(self, review_queue: ReviewQueue) -> None:
        self._review_queue, self._known = review_queue, WeakKeyDictionary[Replica, _Known]()

    def of(self, replica: Replica) -> dict[str, Any]:
        """The fields that the status and `quality` share. None of them for another task."""
        view, known = replica.view, self._known.get(replica)
        if not view.task.target.is_exclusive:
            return {}
        if not (known and known.cursor == view.cursor and time.monotonic() < known.until):
            known = self._known[replica] = self._work_out(replica)
        return known.figures

    def _work_out(self, replica: Replica) -> _Known:
        with replica.view.unchanging() as view, view.contents() as contents:
            is_picked = may_be_picked(contents)
            n_unlabelled = replica.store.waiting.count(replica.name) if is_picked else 0
            labels, traffic = self._review_queue.estimates(replica, view) if n_unlabelled else ([], np.zeros((0, 0)))
            estimate = estimate_accuracy(contents, traffic.max(axis=1, initial=0), n_unlabelled)
            sizes = Counter[Any](each.label for each in contents.quality.outcomes if is_picked or not each.is_late)
            if len(traffic):
                sizes.update(dict(zip(labels, n_unlabelled * traffic.mean(axis=0), strict=True)))
            figures = {
                "accuracy": estimate and round(estimate.accuracy, 4),
                "accuracy_interval": estimate and [round(end, 4) for end in estimate.interval],
                "baseline_accuracy": round(float(max(sizes.values()) / sizes.total()), 4) if sizes else None,
            }
            return _Known(view.cursor, time.monotonic() + (TRAFFIC_LIFE_S if is_picked else float("inf")), figures)
