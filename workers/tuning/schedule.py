"""When a round starts without being asked for."""

import math
from collections.abc import Sequence

from liveforest.tuning_options import TuningOptions

MAX_DOUBLINGS = 6
MIN_RECENT, MAX_RECENT, MIN_EARLIER = 50, 200, 100
LEAST_DROP = 0.05


def accuracy_has_dropped(hits: Sequence[bool], n_new: int) -> bool:
    """Whether the newest samples since the last round went three standard errors worse than those before."""
    n = min(n_new, MAX_RECENT, len(hits) - MIN_EARLIER)
    if n < MIN_RECENT:
        return False
    earlier, recent, overall = hits[:-n], hits[-n:], sum(hits) / len(hits)
    error = math.sqrt(overall * (1 - overall) * (1 / len(earlier) + 1 / n))
    return sum(earlier) / len(earlier) - sum(recent) / n > max(3 * error, LEAST_DROP)


def round_is_due(
    options: TuningOptions, idle_s: float, rejections: int, n_new: int, n_remembered: int, hits: Sequence[bool]
) -> bool:
    """A drop in accuracy is news, so it does not wait out the back-off."""
    if not options.auto or idle_s < options.interval_s:
        return False
    enough = n_new >= max(options.min_new_samples, n_remembered // 4)
    rested = idle_s >= options.interval_s * 2 ** min(rejections, MAX_DOUBLINGS)
    return (enough and rested) or accuracy_has_dropped(hits, n_new)
