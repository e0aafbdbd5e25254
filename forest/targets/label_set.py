"""The say of a forest that predicts several labels at once. An estimate is each label's probability."""

from typing import Any

import numpy as np
from scipy.special import expit

from ..kernels.label_sets import N_CLUES, Fit, Work, estimate_labels, learn_labels
from ..kernels.layout import Samples, Trees, resized
from ..kernels.mates import new_near
from ..ridge.arrays import Past
from .say import N_NOTES, Say

WINDOW, WINDOW_CELLS = 4096, 2**17  # the samples that the weights are fitted to, and those times the labels
PRIOR, PRIOR_STRENGTH = np.array([-0.5, 0.7, 1.5, 2.0]), np.array([0.3, 3, 2, 3])
LEAST_THRESHOLD = 0.02
TRUTH = N_CLUES  # in a note, after the clues


class LabelSetSay(Say):
    task = "multilabel"
    FIT = Fit
    KEPT = (*Say.KEPT, "mass")
    fit: Fit

    def __init__(self, n_bytes: int) -> None:
        super().__init__(n_bytes)
        self.fit, self.mass = Fit(np.zeros((0, N_CLUES)), np.zeros(0), np.zeros(0)), np.zeros(1)
        self.notes = np.zeros((0, 0, N_CLUES + 1), np.float32)
        self.set_targets(0)

    @property
    def n_targets(self) -> int:
        return len(self.linear.weights)

    @property
    def target_width(self) -> int:
        """In steps, since each change moves the memory."""
        return max(1, -(-self.n_targets // 16)) * 16

    def set_targets(self, n_targets: int) -> None:
        self.keep_targets(np.arange(self.n_targets), n_targets - self.n_targets)

    def keep_targets(self, kept: np.ndarray, n_new: int = 0) -> None:
        """With so many new ones after them, of which the notes know nothing."""
        n, blank = len(kept) + n_new, Fit(np.tile(PRIOR, (n_new, 1)), np.zeros(n_new), np.full(n_new, 0.5))
        self.fit = Fit(*(np.concatenate([old[kept], new]) for old, new in zip(self.fit, blank, strict=True)))
        self.linear = self.linear._replace(
            weights=resized(self.linear.weights[kept], (n, self.linear.weights.shape[1]))
        )
        size = max(128, min(WINDOW, min(WINDOW_CELLS, self._n_bytes // 48) // max(1, self.target_width)))
        newest = np.argsort(self.number, kind="stable")[-size:]
        newest = newest[self.number[newest] >= 0]
        numbers, notes = self.number[newest], resized(self.notes[newest][:, kept], (len(newest), n, N_CLUES + 1))
        notes[:, len(kept) :, TRUTH] = np.nan
        self.number, self.notes = np.full(size, -1), np.zeros((size, n, N_CLUES + 1), np.float32)
        self.plan[N_NOTES] = 0
        self._note(numbers, notes)

    def take_out(self, past: Past, slot: int) -> None:
        super().take_out(past, slot)
        stake, has = past.stakes(np.array([slot]))[0], past.samples.target[slot, : self.n_targets] == 1
        if self.mass[0] > 2 * stake:
            self.mass -= stake
            self.fit.share[:] = (self.fit.share - (has - self.fit.share) * stake / self.mass).clip(0, 1)

    def _work(self, trees_state: np.ndarray) -> tuple[Any, Work]:
        n_targets, width = self.linear.weights.shape
        return new_near(len(trees_state)), Work(self._point(), np.empty((2, width)), np.empty((4, n_targets)))

    def _estimate(self, arrays: tuple[Any, ...], x: np.ndarray, mates: np.ndarray) -> np.ndarray:
        out = np.empty((len(x), self.n_targets))
        estimate_labels(*arrays, x, mates, *self._work(arrays[0]), np.empty((self.n_targets, N_CLUES)), out)
        return out

    def learn(
        self,
        trees: Trees,
        samples: Samples,
        rules: np.ndarray,
        start: int,
        mates: np.ndarray,
        scored: np.ndarray,
        served: np.ndarray,
    ) -> np.ndarray:
        """With the probabilities, a 1 for each that reaches its threshold."""
        rows, n = slice(start, start + len(mates)), self.n_targets
        clues, out = np.empty((len(mates), n, N_CLUES)), np.empty((len(mates), n))
        arrays = trees.state, samples, rules, self.scaling, self.linear, self.fit, self.mass
        learn_labels(*arrays, start, mates, *self._work(trees.state), clues, out)
        self._note(samples.number[rows][scored], np.dstack([clues, samples.target[rows, :n]])[scored])
        return np.hstack([out, out >= self.fit.threshold])

    def weigh(self) -> None:
        """Logistic regression for each label, by Newton's method."""
        notes, weights = np.ascontiguousarray(self._latest().transpose(1, 0, 2)), self.fit.weights
        clues, has = notes[..., :N_CLUES], notes[..., TRUTH] == 1
        stakes = ~np.isnan(notes[..., TRUTH]) * np.linspace(1, 0.25, notes.shape[1], dtype=np.float32)
        for _ in range(2):
            p = expit(clues @ weights[..., None].astype(np.float32))[..., 0]
            slope = ((stakes * (p - has))[:, None] @ clues)[:, 0] + PRIOR_STRENGTH * (weights - PRIOR)
            curvature = clues.transpose(0, 2, 1) * (stakes * p * (1 - p))[:, None] @ clues + np.diag(PRIOR_STRENGTH)
            change = np.linalg.solve(curvature, slope[..., None])[..., 0]
            weights -= change / np.maximum(1, np.abs(change).max(axis=1, keepdims=True))
        # For calibrated probabilities, the best threshold is half of the best F1 (Lipton, Elkan, Naryanaswamy).
        said = stakes * (p >= self.fit.threshold[:, None])
        right, n_said, n_true = (said * has).sum(axis=1), said.sum(axis=1), (stakes * has).sum(axis=1)
        self.fit.threshold[:] = ((right + 1) / (n_said + n_true + 2)).clip(LEAST_THRESHOLD, 0.5)

    def _solved_on(self, past: Past, slots: np.ndarray, trees: Trees) -> None:
        stakes = past.stakes(slots)
        self.mass[0] = stakes.sum()
        self.fit.share[:] = stakes @ (past.samples.target[slots, : self.n_targets] == 1) / (self.mass[0] or 1)
