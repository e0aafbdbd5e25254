"""How far predicted numbers are from the true ones."""

from collections.abc import Sequence

import numpy as np


def number_scores(pairs: Sequence[Sequence[float]]) -> dict[str, float | None]:
    """From each true value and its prediction."""
    if not len(pairs):
        return dict.fromkeys(("rmse", "mae", "r2"))
    true, predicted = np.array(pairs, float).T
    squares = float(np.square(true - predicted).mean())
    r2 = 1 - squares / float(true.var()) if np.ptp(true) else None
    return {"rmse": squares**0.5, "mae": float(np.abs(true - predicted).mean()), "r2": r2}
