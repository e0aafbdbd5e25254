"""What a ridge says, once it is solved."""

from typing import Any, cast

import numpy as np

from ..components import Component
from ..kernels.answers import Workspace, answer_rows
from ..kernels.blend import Blend
from ..kernels.layout import Samples
from ..kernels.ridge import Ridge, Scaling, boost
from .fitting import N_SCALED, one_hot, points_of, squared_distances

N_NEAREST = 32


class SolvedRidge(Component):
    solution: Ridge
    scaling: Scaling
    blend: Blend
    caution: np.ndarray
    diagonal: np.ndarray | None = None  # of the inverse, which is all that a reader has of that

    @property
    def weights(self) -> np.ndarray:
        return self.blend.weights

    def _diagonal(self) -> np.ndarray:
        members = np.arange(self.size)
        return self.solution.inverse[members * (members + 3) // 2] if self.diagonal is None else self.diagonal

    @property
    def size(self) -> int:
        return int(self.solution.state["size"][0])

    @property
    def members(self) -> np.ndarray:
        """Their sample numbers."""
        return self.solution.number[: self.size]

    def workspace(self) -> Workspace:
        return Workspace(*self._room_to_answer(), np.zeros((2, self.solution.alpha.shape[1] + 1)))

    def _room_to_answer(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        (n_classes, n_places), width = self.solution.alpha.shape, self.solution.points.shape[1]
        return np.empty(width, np.float32), np.empty((2, n_places)), np.empty((4, n_classes))

    def answer(self, x: np.ndarray, answers: np.ndarray, classes: np.ndarray) -> None:
        """`answers` has the trees' probabilities, and gets the blend's."""
        state, points, _, _, _, alpha, counts = self.solution
        blend = self.weights, self.caution, classes
        answer_rows(state, points, alpha, counts, *self.scaling, *blend, x, *self._room_to_answer(), answers)

    def nearest(self, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sample numbers of the members nearest to a row, and the say that each has in its scores.

        That is its weight in a ridge on these alone, times its similarity. Far members' weights only offset others'.
        """
        state, points = self.solution.state[0], self.solution.points[: self.size]
        point = points_of(self.scaling, row[None], np.zeros(1, np.int64))
        similarity = np.exp(-state["gamma"] * np.square(points - point).sum(axis=1, dtype=float))
        near = np.argsort(-similarity, kind="stable")[:N_NEAREST]
        kernel = np.exp(-state["gamma"] * squared_distances(points[near])) + state["ridge"] * np.eye(len(near))
        weights = np.linalg.solve(kernel, similarity[near])
        return self.members[near], weights.clip(0) * ((similarity[near] - similarity.mean()).clip(0) + 1e-9)

    def left_out_logits(self, samples: Samples, slots: np.ndarray) -> np.ndarray:
        """What the ridge says of remembered samples, each without itself."""
        ridge, size = self.solution, self.size
        order = np.argsort(self.members)
        at = order[np.searchsorted(self.members, samples.number[slots], sorter=order).clip(max=size - 1)]
        is_member = ridge.number[at] == samples.number[slots]
        scores, at = np.empty((len(slots), len(ridge.counts))), at[is_member]
        residuals = ridge.alpha[:, at].T / self._diagonal()[at, None]
        scores[is_member] = one_hot(ridge.label[at], len(ridge.counts)) - residuals
        members = ridge.points[:size]
        for rows in np.array_split(np.flatnonzero(~is_member), len(slots) // N_SCALED + 1):
            others = points_of(self.scaling, samples.x, slots[rows])
            apart = np.square(others).sum(axis=1)[:, None] + np.square(members).sum(axis=1) - 2 * others @ members.T
            scores[rows] = np.exp(-ridge.state["gamma"][0] * apart) @ ridge.alpha[:, :size].T
        logits: np.ndarray = ridge.state["sharpness"][0] * scores * boosts(ridge.counts)
        return logits


def boosts(counts: np.ndarray) -> np.ndarray:
    return np.array([cast(Any, boost).py_func(count, counts.max()) for count in counts])
