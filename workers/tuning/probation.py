"""Judging a promoted generation against the one before, on the labels that have come since its round."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from liveforest.encoders.head import Head
from liveforest.model.gate import LEAST_GAIN, Verdict
from liveforest.model.live import LiveModel
from liveforest.model.tasks.base import Trial
from liveforest.records import Record, is_before
from liveforest.store.jobs import Probation
from liveforest.tuning_options import CannotTune

from .vectors import Vectors

# After so many new labels, it is rolled back if it is so many standard errors worse. The last check ends the probation.
CHECKS = ((150, 1.5), (450, 0))
MAX_OLDER, MAX_NEWER = 3000, 2000  # samples that the two forests are grown on, and judged on


def begun(model: LiveModel) -> Probation:
    """For a backbone that was trained on this model's samples."""
    newest = next((record.position for record in reversed(model.memory.records())), "0-0")
    return Probation(after=newest, due=model.cursor.n_embedded + CHECKS[0][0])


def count_newer(model: LiveModel, probation: Probation) -> int:
    """If the store has room for too few, enough for the last check once they are half of it."""
    records = model.memory.all_records()
    n_new = sum(is_before(probation.after, record.position) for record in records)
    return CHECKS[-1][0] if model.memory.evicted.lost_through >= 0 and 2 * n_new > len(records) else n_new


def judge_again(model: LiveModel, probation: Probation, earlier: Vectors, head: Head) -> Verdict:
    """`earlier` and `head` are of the backbone before. Both forests are grown on the same samples, as at the gate."""
    remembered, features = model.memory.contents()
    is_new = np.array([is_before(probation.after, record.position) for record in remembered])
    slots = np.sort(np.concatenate([np.flatnonzero(~is_new)[-MAX_OLDER:], np.flatnonzero(is_new)[-MAX_NEWER:]]))
    vectors, there = earlier.of([remembered[slot] for slot in slots])
    records = [remembered[slot] for slot in compress(slots, there)]
    held = _held(model, records, is_new[slots[there]])
    sides = (head.apply(vectors), head.moved(earlier.spans)), (features[slots[there]], model.forest.spans)
    return model.task.judge(Trial(model.forest.options, records, held, sides, 0, lambda: None))


def _held(model: LiveModel, records: Sequence[Record], is_new: np.ndarray) -> np.ndarray:
    """The new ones. Of a kind that the older ones lack, every other is learnt, or both would get all of it wrong."""
    if is_new.sum() < 4:
        raise CannotTune("the new samples have no originals to judge it on")
    kinds, held = model.task.kinds([record.label for record in records]), is_new.copy()
    held[np.flatnonzero(~np.isin(kinds, kinds[~is_new]))[::2]] = False
    return held


def has_failed(verdict: Verdict, n_checks: int) -> bool:
    """`n_checks` came before this one."""
    return verdict.gain + CHECKS[n_checks][1] * verdict.error < -LEAST_GAIN
