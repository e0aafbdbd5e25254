"""Why a sample got its prediction."""

from collections.abc import Callable

import numpy as np

from liveforest.records import Record

from ..view import ModelView
from .space import Space, distances

N_SIMILAR, N_COMPARED = 5, 500
N_ROWS, ROWS_AT_ONCE = 4096, 256  # that are predicted for one sample's contributions
LEAST_WALKS, MOST_WALKS = 4, 128


def similar_samples(view: ModelView, vector: np.ndarray) -> list[tuple[Record, float]]:
    """Those that count most in the row's answer, by their share of the trees."""
    with view.unchanging() as now:
        features = now.features(vector[None])
        (_, x, numbers), weights, shares = now.behind(features[0], N_COMPARED)
        if not len(x):
            return []
        space = Space(x, now.spans)  # A large pure leaf makes many equal, and then the nearest go first.
        best = np.lexsort([distances(space(features), space(x))[0], -weights])[:N_SIMILAR]
        best = best[np.argsort(-shares[best], kind="stable")]
        return list(zip(now.records(numbers[best]), shares[best].tolist(), strict=True))


def n_walks(n_features: int) -> int:
    return min(MOST_WALKS, max(LEAST_WALKS, N_ROWS // n_features))


def contributions(
    probability: Callable[[np.ndarray], np.ndarray], row: np.ndarray, others: np.ndarray, players: np.ndarray
) -> np.ndarray:
    """Shapley values, estimated by walking from each of `others` to the row, one player at a time in a random order.

    `players` numbers the row's columns from 0, with one number for all of an embedded part or of a date.
    They add up to the row's probability less the others' mean. The head is part of what is measured, so they
    speak of the user's own columns after tuning too.
    """
    rng, total = np.random.default_rng(0), np.zeros(players.max() + 1)
    for other in others:
        turn, steps = rng.permutation(len(total)), np.arange(len(total) + 1)[:, None]
        parts = (steps[start : start + ROWS_AT_ONCE] for start in range(0, len(steps), ROWS_AT_ONCE))
        total += np.diff(np.concatenate([probability(np.where(turn[players] < part, row, other)) for part in parts]))[
            turn
        ]
    return total / max(1, len(others))
