"""Where a head's training starts: regularised linear discriminant analysis."""

import numpy as np

from ..head import Head
from ..whitening import Whitening, class_means, principal

MIN_RANK, MAX_RANK = 64, 256
SHRINKAGE = 0.2  # times the total variance, over the number of samples
LEAST_SHRINKAGE = 0.02  # times a column's mean variance
# The new columns' length, over the spread of those that they are made from. Trees split on them at any length.
# A wide vector's ridge must not lean on them: they part the samples that they were trained on better than new ones.
GAIN = 0.15
OTHERS_WEIGHT = 0.3
MAX_ROWS = 4000  # that the spread within classes is estimated on


def start_head(head: Head, x: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Head:
    """Give a head that only standardises a map, and a rotation onto new columns that go before x's own.

    The map's first rows part the classes' means. The others are principal directions within the classes,
    which keep what a class that comes later may need. The rotation keeps all distances, and gives the
    trees many directions to split on.
    """
    z, classes = head.standardise(x), np.unique(labels, return_inverse=True)[1]
    means = class_means(z, classes)
    width = min(MAX_RANK, z.shape[1])
    rank = min(width, max(MIN_RANK, min(2 * len(means), MAX_RANK)))

    ridge = np.square(z).mean() * max(SHRINKAGE * z.shape[1] / min(len(z), MAX_ROWS), LEAST_SHRINKAGE)
    whiten = Whitening(z[-MAX_ROWS:] - means[classes[-MAX_ROWS:]], ridge)
    between = principal(whiten(means - means.mean(axis=0)))[1][:rank]
    within = whiten.directions[:rank]
    others = within - within @ between.T @ between
    others = principal(others)[1][: rank - len(between)] if len(others) else others
    weight = whiten(np.concatenate([between, OTHERS_WEIGHT * others]))
    rotation = np.linalg.qr(rng.normal(size=(width, len(weight))))[0].astype(np.float32)
    gain = GAIN * np.sqrt((z * head.scale).var(axis=0).sum(keepdims=True))
    return head._replace(weight=weight / np.linalg.norm(weight[:1]), rotation=rotation, gain=gain.astype(float))
