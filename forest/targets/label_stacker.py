"""The stacker of a forest that predicts several labels at once. An estimate is each label's probability."""

from typing import Any

import numpy as np
from scipy.special import expit

from ..components import Array, DeclaredArrays
from ..kernels import multilabel
from ..kernels.layout import Samples, Trees, resized
from ..kernels.mates import new_near
from ..kernels.multilabel import N_CLUES, N_COUNTS, OLDER, RETURNS, WITH, WITHOUT, LabelFit, LabelWork
from ..ridge.arrays import Past
from .stacker import N_NOTES, Stacker

WINDOW, WINDOW_CELLS = 4096, 2**17  # the samples that the weights are fitted to, and those times the labels
PRIOR, PRIOR_STRENGTH = np.array([0.5, 2.0, 1.5, 2.0, 1.0]), np.array([0.5, 2, 2, 3, 0.5])  # of what the labels share
KINSHIP = np.array([1.0, 2, 3, 3, 1])  # how strongly each label's weights are drawn to those
FEW_WITHOUT = 16  # samples that lack a label, below which its own samples hardly move its weights
LEAST_THRESHOLD = 0.02
TRUTH = N_CLUES  # in a note, after the clues


def clues_of(fit: LabelFit, has: np.ndarray, lacks: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The clues and the probabilities of rows that have no twins."""
    says, clues, out = np.zeros((len(has), 4, has.shape[1])), np.empty((*has.shape, N_CLUES)), np.empty(has.shape)
    says[:, 0], says[:, 1] = has, lacks
    multilabel.read_clues(fit, says, np.ascontiguousarray(scores, float), clues, out)
    return clues, out


def _shared(weights: np.ndarray) -> np.ndarray:
    """The likeliest weights for these labels' own to have been drawn around."""
    total: np.ndarray = KINSHIP * weights.sum(axis=0) + PRIOR_STRENGTH * PRIOR
    return total / (KINSHIP * len(weights) + PRIOR_STRENGTH)


def _newton_step(weights: np.ndarray, slope: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """For all labels together, given the slope and curvature of each one's own loss."""
    inverse = np.linalg.inv(curvature + np.diag(KINSHIP))
    own = np.einsum("cij,cj->ci", inverse, slope + KINSHIP * (weights - _shared(weights)))
    follows = inverse * KINSHIP  # how each label's weights move with the shared ones
    stiffness = np.diag(PRIOR_STRENGTH) + KINSHIP[:, None] * (np.eye(N_CLUES) - follows).sum(axis=0)
    change: np.ndarray = own + follows @ np.linalg.solve(stiffness, KINSHIP * own.sum(axis=0))
    return change


class LabelStacker(Stacker):
    fit: LabelFit

    def __init__(self, n_bytes: int) -> None:
        super().__init__(n_bytes)
        self.fit = LabelFit(np.zeros((0, N_CLUES)), np.zeros(0), np.zeros(0), np.zeros((0, N_COUNTS)))
        self.mass = np.zeros(1)
        self.notes = np.zeros((0, 0, N_CLUES + 1), np.float32)
        self.keep_targets(np.arange(0))

    def arrays(self) -> DeclaredArrays:
        return super().arrays() | {"mass": Array(self.mass)}

    @property
    def n_targets(self) -> int:
        return len(self.linear.weights)

    @property
    def target_width(self) -> int:
        """In steps, since each change moves the memory."""
        return max(1, -(-self.n_targets // 16)) * 16

    def keep_targets(self, kept: np.ndarray, n_new: int = 0) -> None:
        """With so many new ones after them, of which the notes know nothing."""
        n, shared = len(kept) + n_new, np.tile(_shared(self.fit.weights), (n_new, 1))
        blank = LabelFit(shared, np.zeros(n_new), np.full(n_new, 0.5), np.zeros((n_new, N_COUNTS)))
        blank.counts[:, OLDER] = self.mass[0]
        self.fit = LabelFit(*(np.concatenate([old[kept], new]) for old, new in zip(self.fit, blank, strict=True)))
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

    def probabilities(self, has: np.ndarray, lacks: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """From the shares of each row's mates that have and lack each label, and its linear estimates."""
        return clues_of(self.fit, has, lacks, scores)[1]

    def take_out(self, past: Past, slot: int) -> None:
        super().take_out(past, slot)
        stake, has = past.stakes(np.array([slot]))[0], past.samples.target[slot, : self.n_targets] == 1
        if self.mass[0] > 2 * stake:
            self.mass -= stake
            self.fit.share[:] = (self.fit.share - (has - self.fit.share) * stake / self.mass).clip(0, 1)

    def _work(self, trees_state: np.ndarray) -> tuple[Any, LabelWork]:
        n_targets, width = self.linear.weights.shape
        work = LabelWork(self._point(), np.empty((2, width)), np.empty((4, n_targets)), np.empty(n_targets))
        return new_near(len(trees_state)), work

    def _estimate(self, arrays: tuple[Any, ...], x: np.ndarray, mates: np.ndarray) -> np.ndarray:
        out = np.empty((len(x), self.n_targets))
        multilabel.estimate_labels(*arrays, x, mates, *self._work(arrays[0]), np.empty((self.n_targets, N_CLUES)), out)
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
        clues, out, fair = np.empty((len(mates), n, N_CLUES)), np.empty((len(mates), n)), scored.copy()
        arrays = trees.state, samples, rules, self.scaling, self.linear, self.fit, self.mass
        multilabel.learn_labels(*arrays, start, mates, *self._work(trees.state), clues, out, fair)
        self._note(samples.number[rows][fair], np.dstack([clues, samples.target[rows, :n]])[fair])
        return np.hstack([out, out >= self.fit.threshold])

    def weigh(self) -> None:
        """Logistic regression for each label, drawn to weights that all share, so that rare labels learn as one."""
        notes, weights = np.ascontiguousarray(self._latest().transpose(1, 0, 2)), self.fit.weights
        clues, has = notes[..., :N_CLUES], notes[..., TRUTH] == 1
        n_without = (notes[:, ::-1, TRUTH] == 0).cumsum(axis=1, dtype=np.float32)[:, ::-1]  # up to each note
        stakes = ~np.isnan(notes[..., TRUTH]) * np.linspace(1, 0.25, has.shape[1], dtype=np.float32)
        stakes *= (n_without / (n_without + FEW_WITHOUT)) ** 2  # A young label's clues are unlike its later ones.
        for _ in range(2):
            p = expit(clues @ weights[..., None].astype(np.float32))[..., 0]
            slope = ((stakes * (p - has))[:, None] @ clues)[:, 0]
            curvature = clues.transpose(0, 2, 1) * (stakes * p * (1 - p))[:, None] @ clues
            change = _newton_step(weights, slope, curvature)
            weights -= change / np.maximum(1, np.abs(change).max(axis=1, keepdims=True))
        # For calibrated probabilities, the best threshold is half of the best F1 (Lipton, Elkan, Naryanaswamy).
        said = stakes * (p >= self.fit.threshold[:, None])
        right, n_said, n_true = (said * has).sum(axis=1), said.sum(axis=1), (stakes * has).sum(axis=1)
        self.fit.threshold[:] = ((right + 1) / (n_said + n_true + 2)).clip(LEAST_THRESHOLD, 0.5)

    def _solved_on(self, past: Past, slots: np.ndarray, trees: Trees) -> None:
        stakes, target = past.stakes(slots), past.samples.target[slots, : self.n_targets]
        has, lacks, counts = target == 1, target == 0, self.fit.counts
        counts[:, WITH], counts[:, WITHOUT], counts[:, OLDER] = stakes @ has, stakes @ lacks, stakes @ np.isnan(target)
        counts[:, RETURNS] = stakes[1:] @ (has[1:] & lacks[:-1])
        self.mass[0] = stakes.sum()
        self.fit.share[:] = counts[:, WITH] / (self.mass[0] or 1)
