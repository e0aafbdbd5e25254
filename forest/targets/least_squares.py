"""Solving a linear model afresh, with the ridge that predicts left-out samples best."""

from typing import NamedTuple

import numpy as np

from ..kernels.linear import Linear

RIDGES = 2.0 ** np.arange(-10, 8)  # times the mean squared length of a row
USUAL_RIDGE, LEAST_ROWS = 0.25, 12  # while there are too few to choose by
N_CHOSEN_ON = 2048  # rows


class _Spectrum(NamedTuple):
    """Of centred rows, each times the root of its stake."""

    z: np.ndarray
    y: np.ndarray
    squares: np.ndarray
    directions: np.ndarray  # as columns

    @classmethod
    def of(cls, z: np.ndarray, y: np.ndarray) -> "_Spectrum":
        wide = z.shape[1] > len(z)  # Decompose the smaller of the two products.
        squares, vectors = np.linalg.eigh(z @ z.T if wide else z.T @ z)
        real = squares > 1e-10 * squares.max(initial=0)
        squares, vectors = squares[real], vectors[:, real]
        return cls(z, y, squares, z.T @ (vectors / np.sqrt(squares)) if wide else vectors)

    def best_ridge(self) -> tuple[float, float]:
        """And its leave-one-out error, with each target's variance as 1."""
        unit, rows = self.squares.sum() / max(1, len(self.z)) or 1.0, slice(-N_CHOSEN_ON, None)
        if len(self.z) < LEAST_ROWS or not self.y.size:
            return USUAL_RIDGE * unit, 1.0
        y = self.y / (np.abs(self.y).max(axis=0) + 1e-300)
        y /= y.std(axis=0) + 1e-9
        scores, pulls, errors = self.z[rows] @ self.directions, self.directions.T @ (self.z.T @ y), []
        for ridge in RIDGES * unit:
            shrunk = scores / (self.squares + ridge)
            left = 1 - (shrunk * scores).sum(axis=1, keepdims=True) - 1 / len(y)
            errors.append(np.square((y[rows] - shrunk @ pulls) / left.clip(1e-6)).mean())
        return RIDGES[np.argmin(errors)] * unit, min(errors)


def left_out_squares(z: np.ndarray, y: np.ndarray) -> float:
    return _Spectrum.of(z - z.mean(axis=0), y - y.mean(axis=0)).best_ridge()[1]


def solve(z: np.ndarray, y: np.ndarray, stakes: np.ndarray, n_judged: int) -> Linear:
    """z's first column is 1, and its weight is not shrunk. The first few targets choose the ridge. It overwrites z."""
    mass, roots = stakes.sum() or 1e-6, np.sqrt(stakes)[:, None]
    centre, level = stakes @ z / mass, y[:1].sum(axis=0) + stakes @ (y - y[:1]) / mass
    z -= centre
    z *= roots
    spectrum = _Spectrum.of(z[:, 1:], (y - level) * roots)
    (_, _, squares, directions), (ridge, _) = spectrum, spectrum._replace(y=spectrum.y[:, :n_judged]).best_ridge()
    inner = (np.eye(len(directions)) - directions * (squares / (squares + ridge)) @ directions.T) / ridge
    slopes = directions / (squares + ridge) @ (directions.T @ (spectrum.z.T @ spectrum.y))
    pulled = inner @ centre[1:]
    inverse = np.block([[1 / mass + centre[1:] @ pulled, -pulled], [-pulled[:, None], inner]])
    weights = np.ascontiguousarray(np.vstack([level - centre[1:] @ slopes, slopes]).T)
    return Linear(weights, inverse[np.tri(len(inverse), dtype=bool)])
