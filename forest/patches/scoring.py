"""From a patch's distance to its score: a ridge raises those like known defects, and good images set the scale."""

import math

import numpy as np

from liveforest.limits import FALSE_ALARMS, PATCH_WIDTH

from ..components import Array, Component, DeclaredArrays
from ..ridge.fitting import evenly, inverse_of, one_blas_thread
from .distances import FARTHEST, between
from .pool import N_WITNESSED, Pool

N_ODDEST = 3  # patches, which make an image's score and its spot
GAMMA, RIDGE = 2.0, 0.1
GUESSED, BOXED = 1.0, 2.0  # the badness of a defect's oddest patches, and of those that are known to show it
MOST_BAD, MOST_ODD, N_USUAL = 384, 256, 256  # of the ridge's members: defects, good witnesses, and other good patches
LEAST_THRESHOLD = 0.02  # Copies of one image would otherwise leave none.
FIRST_THRESHOLD = 0.3  # for one good image, which has no other to be scored against


def oddest_mean(scores: np.ndarray) -> float:
    return float(np.sort(scores)[-N_ODDEST:].mean()) if len(scores) else 0.0


def _kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.exp(-GAMMA * between(a, b).mean(axis=0), dtype=float)


def _raised(distances: np.ndarray, badness: np.ndarray, scale: float) -> np.ndarray:
    """Only a box can make a defect of what looks usual."""
    return np.asarray(distances * (1 + badness.clip(0, GUESSED)) + 2 * scale * (badness - GUESSED).clip(0))


def _quantile(scores: np.ndarray, false_alarms: float) -> float:
    """A new good image scores above it with at most this chance, unless there are too few to say so."""
    if len(scores) < 2:
        return FIRST_THRESHOLD
    rank = min(len(scores), math.ceil((len(scores) + 1) * (1 - false_alarms)))
    return max(LEAST_THRESHOLD, float(np.sort(scores)[rank - 1]))


class Scorer(Component):
    """All of it follows from the pool."""

    members: np.ndarray
    weights: np.ndarray
    scale: np.ndarray  # float64[1]: the threshold on distances alone
    owners: np.ndarray  # the numbers of the latest good images
    scores: np.ndarray  # which each of those would get if it had not been learnt
    sizes: np.ndarray  # of members and of owners, since a reader's arrays have spare room

    def __init__(self, pool: Pool) -> None:
        facts, witnesses = pool.facts, pool.witnesses
        distances = facts["apart"][witnesses].mean(axis=1, dtype=float)
        self.owners, starts = np.unique(facts["owner"][witnesses], return_index=True)
        by_owner = np.split(np.arange(len(witnesses)), starts[1:]) if len(witnesses) else []
        self.scale = np.array([_quantile(np.array([oddest_mean(distances[each]) for each in by_owner]), FALSE_ALARMS)])
        scores = _raised(distances, self._fit(pool, witnesses, by_owner, distances), self.scale[0])
        self.scores = np.array([oddest_mean(scores[each]) for each in by_owner]).clip(max=FARTHEST)
        self.sizes = np.array([len(self.members), len(self.owners)])

    def _fit(self, pool: Pool, witnesses: np.ndarray, by_owner: list[np.ndarray], distances: np.ndarray) -> np.ndarray:
        """Returns each witness's badness, for a member without its own image's."""
        facts, bad = pool.facts, np.flatnonzero(pool.facts["badness"] > 0)[-MOST_BAD:]
        self.members, self.weights = np.zeros((0, 2 * PATCH_WIDTH), np.int8), np.zeros(0)
        if not (len(bad) and len(witnesses)):
            return np.zeros(len(witnesses))
        n_each = max(N_ODDEST + 1, MOST_ODD // len(by_owner))
        groups = [
            each[np.argsort(-distances[each], kind="stable")[:n_each]] for each in by_owner[-MOST_ODD // n_each :]
        ]
        usual = evenly(np.setdiff1d(facts["serial"].searchsorted(pool.bank.serials), witnesses), N_USUAL)
        rows = np.concatenate([witnesses[np.concatenate(groups)], usual, bad])
        self.members, start = pool.points[rows], 0
        kernels = _kernel(self.members, self.members), _kernel(pool.points[witnesses], self.members)
        with one_blas_thread():
            inverse = inverse_of(kernels[0], RIDGE)
            self.weights = inverse @ facts["badness"][rows]
            badness: np.ndarray = kernels[1] @ self.weights
            for group in groups:
                own = slice(start, start := start + len(group))
                badness[group] = -np.linalg.solve(inverse[own, own], self.weights[own])
        return badness

    def arrays(self) -> DeclaredArrays:
        most = {"members": MOST_BAD + 2 * MOST_ODD + N_USUAL, "owners": 2 * N_WITNESSED}
        most |= {"weights": most["members"], "scores": most["owners"]}
        growing = {name: Array(None, getattr(self, name), 0, n) for name, n in most.items()}
        return growing | {"scale": Array(None, self.scale), "sizes": Array(None, self.sizes)}

    @property
    def of_good_images(self) -> tuple[np.ndarray, np.ndarray]:
        return self.owners[: self.sizes[1]], self.scores[: self.sizes[1]]

    def threshold(self, false_alarms: float) -> float:
        return _quantile(self.of_good_images[1], false_alarms)

    def __call__(self, points: np.ndarray, distances: np.ndarray) -> np.ndarray:
        n = self.sizes[0]
        badness = np.einsum("ij,j->i", _kernel(points, self.members[:n]), self.weights[:n])
        return _raised(distances.mean(axis=0, dtype=float), badness, self.scale[0])
