"""How far predicted numbers are from the true ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from liveforest.optional import OnDemand

if TYPE_CHECKING:
    import numpy as np
else:
    np = OnDemand("numpy", "evaluating")


def number_scores(pairs: Sequence[Sequence[float]]) -> dict[str, float | None]:
    """From each true value and its prediction."""
    if not len(pairs):
        return dict.fromkeys(("rmse", "mae", "r2"))
    true, predicted = np.array(pairs, float).T
    squares = float(np.square(true - predicted).mean())
    r2 = 1 - squares / float(true.var()) if np.ptp(true) else None
    return {"rmse": squares**0.5, "mae": float(np.abs(true - predicted).mean()), "r2": r2}
