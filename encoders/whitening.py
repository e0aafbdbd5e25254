"""Shrinking the directions in which classes vary anyway, so that what parts them stands out."""

import numpy as np


def class_means(x: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """`classes` are numbered from 0, and each has a row."""
    return np.array([x[classes == c].mean(axis=0) for c in range(classes.max() + 1)])


def principal(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variances along x's principal directions, largest first, and those directions as rows."""
    wide = x.shape[1] > len(x)  # Decompose the smaller of the two products.
    squares, vectors = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    real = np.flatnonzero(squares > squares[-1] * 1e-5)[::-1]
    squares, vectors = squares[real], vectors[:, real]
    directions = (vectors / np.sqrt(squares)).T @ x if wide else vectors.T
    return squares / len(x), directions


class Whitening:
    """Fitted to rows less their classes' means. A direction that varies far less than `ridge` is left as it is."""

    def __init__(self, residuals: np.ndarray, ridge: float, n_directions: int | None = None) -> None:
        variances, directions = principal(residuals)
        self.directions = directions[:n_directions]
        self._shrink = 1 - np.sqrt(ridge / (ridge + variances[:n_directions]))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        whitened: np.ndarray = x - (x @ self.directions.T * self._shrink) @ self.directions
        return whitened
