"""The figure that says how a model of classes does now."""

import time
from collections import Counter
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from liveforest.model.automation.answer_log import SAID, scores_in
from liveforest.model.insight.accuracy import estimate_accuracy, may_be_picked, on_answers
from liveforest.model.live import Cursor
from liveforest.workers.reading.replica import Replica

from .backlog import assessed
from .ranking import Ranker

TRAFFIC_LIFE_S = 5  # for which a figure that rests on waiting predictions stands


class _Known(NamedTuple):
    cursor: Cursor
    max_error: float | None
    until: float
    figures: dict[str, Any]


class Headlines:
    def __init__(self, ranker: Ranker) -> None:
        self._ranker, self._known = ranker, WeakKeyDictionary[Replica, _Known]()

    def of(self, replica: Replica) -> dict[str, Any]:
        """The fields that the status and `quality` share. None of them for another task."""
        view, known = replica.view, self._known.get(replica)
        if not view.task.target.is_exclusive:
            return {}
        if not (known and known[:2] == (view.cursor, replica.spec.max_error) and time.monotonic() < known.until):
            known = self._known[replica] = self._work_out(replica)
        return known.figures

    def _work_out(self, replica: Replica) -> _Known:
        assessment = assessed(replica) if (max_error := replica.spec.max_error) else None
        with replica.view.unchanging() as view, view.contents() as contents:
            is_picked = may_be_picked(contents)
            n_unlabelled = replica.store.waiting.count(replica.name) if is_picked else 0
            labels, traffic = self._ranker.estimates(replica, view) if n_unlabelled else ([], np.zeros((0, 0)))
            estimate = estimate_accuracy(contents, traffic.max(axis=1, initial=0), n_unlabelled)
            sizes = Counter[Any](each.label for each in contents.quality.outcomes if is_picked or not each.is_late)
            if assessment:  # Those that wait are then the easy ones, and those with labels the hard ones.
                estimate = on_answers(assessment.checked, scores_in(assessment.traffic, SAID).max(axis=1)) or estimate
            if len(traffic):
                sizes.update(dict(zip(labels, n_unlabelled * traffic.mean(axis=0), strict=True)))
            figures = {
                "accuracy": estimate and round(estimate.accuracy, 4),
                "accuracy_interval": estimate and [round(end, 4) for end in estimate.interval],
                "baseline_accuracy": round(float(max(sizes.values()) / sizes.total()), 4) if sizes else None,
            }
            life_s = TRAFFIC_LIFE_S if is_picked or max_error else float("inf")
            return _Known(view.cursor, max_error, time.monotonic() + life_s, figures)
