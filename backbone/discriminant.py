"""Where a head's training starts: regularised linear discriminant analysis."""

import numpy as np
import torch

from .head import Head

MIN_RANK, MAX_RANK = 64, 256
SHRINKAGE = 0.2  # times the total variance, over the number of samples
LEAST_SHRINKAGE = 0.02  # times a column's mean variance
OTHERS_WEIGHT = 0.3
MAX_ROWS = 4000  # that the spread within classes is estimated on


def _principal(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The variances along x's principal directions, largest first, and those directions as rows."""
    wide = x.shape[1] > len(x)  # Decompose the smaller of the two products.
    squares, vectors = (each.flip(-1) for each in torch.linalg.eigh(x @ x.T if wide else x.T @ x))
    real = squares > squares[0] * 1e-5
    squares, vectors = squares[real], vectors[:, real]
    return squares / len(x), (vectors / squares.sqrt()).T @ x if wide else vectors.T


def start_head(head: Head, x: np.ndarray, labels: np.ndarray, width: int, rng: np.random.Generator) -> Head:
    """Give a head that only standardises a map, and a rotation onto at most `width` columns.

    The map's first rows part the classes' means. The others are principal directions within the classes,
    which keep what a class that comes later may need. The rotation keeps all distances, and gives the
    trees many directions to split on.
    """
    z, classes = torch.from_numpy(head.standardise(x)), torch.from_numpy(np.unique(labels, return_inverse=True)[1])
    sizes = torch.bincount(classes)
    means = torch.zeros(len(sizes), z.shape[1]).index_add_(0, classes, z) / sizes[:, None]
    width = min(width, z.shape[1])
    rank = min(width, max(MIN_RANK, min(2 * len(sizes), MAX_RANK)))

    variances, directions = _principal(z[-MAX_ROWS:] - means[classes[-MAX_ROWS:]])
    ridge = z.square().mean() * max(SHRINKAGE * z.shape[1] / min(len(z), MAX_ROWS), LEAST_SHRINKAGE)

    def whiten(rows: torch.Tensor) -> torch.Tensor:
        return rows * ridge.rsqrt() + (rows @ directions.T * ((variances + ridge).rsqrt() - ridge.rsqrt())) @ directions

    between = _principal(whiten(means - means.mean(0)))[1][:rank]
    others = directions[:rank] - directions[:rank] @ between.T @ between
    others = _principal(others)[1][: rank - len(between)] if len(others) else others
    weight = whiten(torch.cat([between, OTHERS_WEIGHT * others]))
    rotation = np.linalg.qr(rng.normal(size=(width, len(weight))))[0].astype(np.float32)
    return head._replace(weight=(weight / weight[:1].norm()).numpy(), rotation=rotation)
