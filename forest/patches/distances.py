"""How far patches are from one another, as one less the cosine, for each half of their vectors by itself.

Products of these bytes are whole numbers that float32 holds exactly, so no result depends on how they are summed.
"""

import numpy as np

from liveforest.limits import PATCH_WIDTH

AT_ONCE = 1024  # patches, on each side
FARTHEST = 2.0


def _halves(points: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each with one over its rows' lengths."""
    halves = (points[:, at : at + PATCH_WIDTH].astype(np.float32) for at in (0, PATCH_WIDTH))
    return [(each, np.einsum("ij,ij->i", each, each).clip(1) ** np.float32(-0.5)) for each in halves]


def between(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """float32[2, len(a), len(b)]"""
    return np.stack(
        [1 - x @ y.T * of_y * of_x[:, None] for (x, of_x), (y, of_y) in zip(_halves(a), _halves(b), strict=True)]
    )


def to_nearest(points: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's least distance, and to which of the others, as [2, len(points)]."""
    best, which = np.full((2, len(points)), 1 - FARTHEST, np.float32), np.zeros((2, len(points)), np.int64)
    ours = _halves(points)
    for start in range(0, len(others), AT_ONCE):
        for half, ((x, of_x), (y, of_y)) in enumerate(zip(ours, _halves(others[start : start + AT_ONCE]), strict=True)):
            products = x @ y.T
            products *= of_y
            columns = products.argmax(axis=1)
            cosines = products[np.arange(len(x)), columns] * of_x
            which[half], best[half] = (
                np.where(cosines > best[half], start + columns, which[half]),
                np.fmax(cosines, best[half]),
            )
    return (1 - best).clip(0), which


def gaps_of(points: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """What each adds to a memory that it is so far from, if the farthest is always taken first."""
    apart, left, gaps = between(points, points), distances.copy(), np.zeros(len(points), np.float32)
    for _ in range(len(points)):
        chosen = (means := left[0] + left[1]).argmax()
        gaps[chosen] = max(0, means[chosen] / 2)
        np.minimum(left, apart[:, chosen], out=left)
        left[:, chosen] = -1
    return gaps
