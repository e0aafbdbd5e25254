"""For a forest without a ridge: the power that makes its votes as sure as it has lately been right."""

import numpy as np

from liveforest.forest.components import Component, DeclaredArrays, shared

POWERS = 2 ** np.linspace(-0.5, 3, 29)
BUCKET, N_BUCKETS = 100, 20  # samples that are summed together, and the sums that are kept
UNIT = 2**16  # Losses are whole numbers of 1 / UNIT, which add up the same in any batches.
PRIOR = 2 * UNIT * np.log2(POWERS) ** 2  # A few samples do not move the power far from 1.
SUREST = 0.999  # so that one wrong label does not outweigh a thousand right ones


class Calibration(Component):
    count: int
    losses: np.ndarray
    _power: float | None = None

    def __init__(self) -> None:
        self.count, self.losses = 0, np.zeros((N_BUCKETS, len(POWERS)), np.int64)

    def arrays(self) -> DeclaredArrays:
        return {"count": shared(np.array([self.count])), "losses": shared(self.losses)}

    def add(self, top: np.ndarray, hits: np.ndarray) -> None:
        """Each sample's largest probabilities before it was learnt, and whether the largest was right."""
        answered = top[:, 0] > 0
        top, hits = top[answered].astype(float), hits[answered]
        confidence = 1 / ((top / top[:, :1])[:, None, :] ** POWERS[:, None]).sum(axis=2)
        likelihood = np.where(hits[:, None], confidence, 1 - confidence).clip(1 - SUREST, SUREST)
        losses = (-UNIT * np.log(likelihood)).astype(np.int64)
        while len(losses):
            bucket, filled = divmod(self.count, BUCKET)
            some, losses = losses[: BUCKET - filled], losses[BUCKET - filled :]
            self.losses[bucket % N_BUCKETS] *= filled > 0
            self.losses[bucket % N_BUCKETS] += some.sum(axis=0)
            self.count += len(some)
        self._power = None

    @property
    def power(self) -> float:
        if self._power is None:
            newest = max(0, self.count - 1) // BUCKET
            ages = (newest - np.arange(N_BUCKETS)) % N_BUCKETS
            weights = (1 - ages / min(N_BUCKETS, newest + 1)).clip(0)  # A younger forest was another one.
            self._power = float(POWERS[(weights @ self.losses + PRIOR).argmin()])
        return self._power

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        raised = probabilities**self.power
        return raised / raised.sum(axis=1, keepdims=True).clip(1e-300)  # A forest may have no sample left.
