"""The forest for inspection. Patches say whether and where there is a defect, and the trees its kind."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from liveforest.forest_options import ForestOptions
from liveforest.limits import FALSE_ALARMS, PATCH_WIDTH
from liveforest.packing import Arrays, prefixed
from liveforest.records import DEFECT, GOOD, Box, Patches, Record

from ..base import Forecasts
from ..classes import ClassForest
from ..components import DeclaredArrays
from ..rules import MIN_CAPACITY
from .pool import Pool
from .scoring import BOXED, GUESSED, N_ODDEST, Scorer, oddest_mean

IMAGES_PER_MB = 4  # A rebuild holds all their patches.
STEEPNESS = 12  # of the chance of a defect, in the score
NO_PATCHES = Patches(np.zeros((0, 2 * PATCH_WIDTH), np.int8), np.zeros((0, 2), np.float32))


class Finding(NamedTuple):
    """What the bank makes of an image's patches."""

    patches: Patches
    distances: np.ndarray
    covers: np.ndarray  # the number of the good sample that each is nearest to
    scores: np.ndarray

    def oddest(self, regions: Sequence[Box] = ()) -> np.ndarray:
        """Of each box, or of the whole image. A box that is smaller than a patch gets the nearest one."""
        chosen, places = [np.zeros(0, np.int64)], self.patches.places
        for box in np.array(regions or [[0, 0, 1, 1]]) if len(places) else ():
            outside = np.maximum(box[:2] - places, places - box[2:]).max(axis=1).clip(0)
            inside = np.flatnonzero(outside == outside.min())
            chosen.append(inside[np.argsort(-self.scores[inside], kind="stable")[:N_ODDEST]])
        return np.unique(np.concatenate(chosen))

    def row(self, regions: Sequence[Box] = ()) -> np.ndarray:
        """Its spot, as one patch of length 1, and then its score."""
        spot = self.patches.points[self.oddest(regions)].sum(axis=0, dtype=float)
        return (
            np.append(spot / max(1, np.sqrt(np.square(spot).sum())), oddest_mean(self.scores))
            .astype(np.float32)
            .astype(float)
        )


def chance_of_good(score: Any) -> Any:
    """Where a score of 1 is the threshold."""
    return 1 / (1 + score**STEEPNESS)


class InspectionForest(ClassForest):
    """An estimate is each class's probability. What they leave to 1 is that of a defect of another kind."""

    task, keeps_evicted = "inspection", False
    DETAILS = np.dtype([("good", "f8")])
    pool: Pool
    scorer: Scorer

    def __init__(self, options: ForestOptions, n_jobs: int = 1) -> None:
        super().__init__(options, n_jobs)
        self.pool = Pool(options.memory_mb)
        self.scorer = Scorer(self.pool)

    def _rules_for(self, n_features: int) -> np.ndarray:
        rules = super()._rules_for(n_features)
        rules["capacity"] = min(rules["capacity"][0], max(MIN_CAPACITY, IMAGES_PER_MB * self.options.memory_mb))
        return rules

    def arrays(self) -> DeclaredArrays:
        return super().arrays() | prefixed("pool", self.pool.arrays()) | prefixed("scorer", self.scorer.arrays())

    def _make_room(self, n_labels: int, arrays: Arrays) -> None:
        super()._make_room(n_labels, arrays)
        self.pool.make_room(len(arrays["pool.points"]), len(arrays["pool.bank.serials"]))

    def _check(self) -> None:
        super()._check()
        self.pool.check(self.memory.samples.number[self.memory.slots()])
        self.scorer = Scorer(self.pool)

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.pool.nbytes

    @property
    def can_answer(self) -> bool:
        return bool(self.pool.bank.size) and GOOD in self.labels

    def look(self, patches: Patches) -> Finding:
        distances, covers = self.pool.bank.distances(patches.points)
        return Finding(patches, distances, covers, self.scorer(patches.points, distances))

    def estimate(self, x: np.ndarray) -> np.ndarray:
        """The trees' belief that a spot is good is here a belief that it is of no kind that they know."""
        good, kinds = chance_of_good(x[:, -1] / self.scorer.threshold(FALSE_ALARMS)), super().estimate(x)
        return np.where(np.array(self.labels) == GOOD, good[:, None], (1 - good[:, None]) * kinds)

    def verdict(self, estimate: np.ndarray) -> str:
        """A defect gets a kind that has more than half of its chance."""
        if (good := estimate[self.labels.index(GOOD)]) >= 0.5:
            return GOOD
        kinds = np.where(np.array(self.labels) == GOOD, 0, estimate)
        return str(self.labels[kinds.argmax()]) if kinds.max() > (1 - good) / 2 else DEFECT

    @staticmethod
    def evidence_of(record: Record) -> Any:
        return record.patches or NO_PATCHES, record.regions or ()

    def patches_of(self, number: int) -> Patches | None:
        return self.pool.of(number)

    def _learn(
        self, x: np.ndarray, labels: Sequence[Any], weights: np.ndarray, scored: np.ndarray, evidence: Sequence[Any]
    ) -> Forecasts:
        forecasts = Forecasts([None] * len(x), np.zeros(len(x), self.DETAILS))
        for i, (label, (patches, regions)) in enumerate(zip(labels, evidence, strict=True)):
            if self.memory.size == self.capacity:
                self.evict(self.capacity)
            finding, regions, badness = self.look(patches), () if label == GOOD else regions, None
            if self.can_answer:
                (estimate,) = self.estimate(finding.row()[None])
                forecasts.predicted[i], forecasts.details[i] = self.verdict(estimate), estimate[self.labels.index(GOOD)]
            if label != GOOD:
                badness = np.zeros(len(finding.scores))
                if regions or self.can_answer:  # Without a good image, no patch is odder than another.
                    badness[finding.oddest(regions)] = BOXED if regions else GUESSED
            super()._learn(finding.row(regions)[None], [label], weights[i : i + 1], scored[i : i + 1], ())
            self.pool.add(self.memory.n_seen - 1, patches, finding.distances, finding.covers, badness)
            self.scorer = Scorer(self.pool)
        return forecasts

    def forget(self, numbers: Sequence[int]) -> None:
        super().forget(numbers)
        self._follow_memory()

    def _evict(self, n_samples: int) -> None:
        super()._evict(n_samples)
        self._follow_memory()

    def _follow_memory(self) -> None:
        self.pool.keep_only(self.memory.samples.number[self.memory.slots()])
        self.scorer = Scorer(self.pool)
