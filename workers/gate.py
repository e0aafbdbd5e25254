"""Deciding whether a tuned candidate replaces the serving generation."""

from typing import NamedTuple

import numpy as np

from liveforest.forest.engine import Engine
from liveforest.forest_options import ForestOptions

HELD_OUT_SHARE = 0.15
MIN_HELD_OUT = 10


class Verdict(NamedTuple):
    passed: bool
    reason: str
    accuracy_before: float
    accuracy_after: float


def is_held_out(digest: str) -> bool:
    """By content, so that copies stay together and no round ever trains on what another held out."""
    return int(digest[:8], 16) < HELD_OUT_SHARE * 16**8


def grow(options: ForestOptions, x: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_classes: int) -> Engine:
    engine = Engine(options)
    engine.widen(x.shape[1])
    engine.add_classes([1] * n_classes)
    engine.learn(x, labels, weights)
    return engine


def _mean_and_error(gains: np.ndarray) -> tuple[float, float]:
    return float(gains.mean()), float(gains.std(ddof=1) / np.sqrt(len(gains)))


def judge(serving: np.ndarray, candidate: np.ndarray, labels: np.ndarray) -> Verdict:
    """Compare two forests' probabilities for held-out samples, pair by pair."""
    truth = np.eye(serving.shape[1], dtype=bool)[labels]
    gain, error = _mean_and_error(((serving - truth) ** 2).sum(axis=1) - ((candidate - truth) ** 2).sum(axis=1))
    before, after = serving.argmax(axis=1) == labels, candidate.argmax(axis=1) == labels
    change, noise = _mean_and_error(after.astype(float) - before)
    figures = (
        f"on {len(labels)} held-out samples the Brier score gained {gain:.4f} (standard error {error:.4f}) "
        f"and accuracy went from {before.mean():.1%} to {after.mean():.1%}"
    )
    if not gain > max(2 * error, 1e-6):
        passed, reason = False, f"no clear gain: {figures}"
    elif change < -noise:
        passed, reason = False, f"accuracy fell: {figures}"
    else:
        passed, reason = True, figures
    return Verdict(passed, reason, float(before.mean()), float(after.mean()))


def holds_its_own(live_hits: np.ndarray, candidate_hits: np.ndarray) -> bool:
    """Against the live forest, on held-out samples that each was scored on before it learnt them."""
    if len(live_hits) < MIN_HELD_OUT:
        return False
    change, noise = _mean_and_error(candidate_hits.astype(float) - live_hits)
    return change >= -noise
