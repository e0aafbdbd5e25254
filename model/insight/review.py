"""Choosing the unlabelled samples whose labels would teach the most."""

import heapq

import numpy as np

from liveforest.records import Spans

from .space import Space, distances

N_POOLED, N_CANDIDATES, N_LABELLED = 5000, 1000, 5000
EARLY, N_TYPICAL = 6, 3000  # labels a class, and the candidates until then
NEAR = 0.5  # of the usual distance to a labelled sample. Coming closer than that gains little.


def is_early(n_labels: int, n_classes: int) -> bool:
    """Whether a typical sample still teaches more than a doubtful one."""
    return n_labels < EARLY * max(10, n_classes)


def most_worth_labelling(
    pool: np.ndarray,
    probabilities: np.ndarray,
    doubt: np.ndarray,
    labelled: np.ndarray,
    count: int,
    spans: Spans = (),
    typical: bool = False,
) -> list[int]:
    """Rows of the pool, best first. Each is the one that brings a label closest to the most doubtful samples.

    So a choice stands for many, and near copies of it do not follow. Each predicted class has the same say.
    For `typical` ones, any may be chosen, and doubt counts for less.
    """
    space = Space(pool, spans)
    points, weights = space(pool), doubt + 1e-6
    if typical:
        weights, candidates = np.sqrt(weights), np.arange(len(pool))[:: -(-len(pool) // max(2 * count, N_TYPICAL))]
    else:
        if probabilities.size:
            predicted = probabilities.argmax(axis=1)
            weights /= np.bincount(predicted)[predicted]
        candidates = np.argsort(-weights, kind="stable")[: max(count, N_CANDIDATES)]
    apart = distances(points[candidates], points)
    nearest = distances(points, space(labelled)).min(axis=1) if len(labelled) else apart.max(axis=0)
    near = NEAR * np.median(nearest) + 1e-6
    apart, nearest = np.log(apart + near), np.log(nearest + near)

    def gain(i: int) -> float:
        return float((nearest - apart[i]).clip(0) @ weights)

    # Gains only fall, so one that is still the largest when it is worked out again is the best.
    heap, chosen = sorted((-gain(i), i) for i in range(len(candidates))), list[int]()
    while heap and len(chosen) < count:
        _, i = heapq.heappop(heap)
        if heap and (entry := (-gain(i), i)) > heap[0]:
            heapq.heappush(heap, entry)
        else:
            chosen.append(int(candidates[i]))
            nearest = np.minimum(nearest, apart[i])
    return chosen
