"""Training against the kernel ridge that will serve: each batch is predicted from all the other samples."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

MAX_MEMBERS, SOLVE_EVERY = 2000, 10  # samples, and steps
GAMMA, RIDGE, SHARPNESS = 0.5, 0.03, 8  # The first is over the mean squared distance.


class RidgeLoss:
    """`vectors` has a row for every sample, which the caller keeps up to date. Only `trained` rows are members."""

    def __init__(self, vectors: np.ndarray, labels: np.ndarray, trained: np.ndarray, rng: np.random.Generator) -> None:
        self._vectors, self._labels, self._trained, self._rng, self._n_steps = vectors, labels, trained, rng, 0

    def _solve(self, device: torch.device) -> None:
        self._members = self._rng.permutation(self._trained)[:MAX_MEMBERS]
        self._points = torch.from_numpy(self._vectors[self._members]).to(device)
        apart = torch.cdist(self._points, self._points).square()
        self._scale = -GAMMA / apart.mean().clamp(min=1e-12)
        self._inverse = torch.linalg.inv((self._scale * apart).exp() + RIDGE * torch.eye(len(apart), device=device))
        targets = one_hot(torch.from_numpy(self._labels[self._members]), int(self._labels.max()) + 1).to(apart)
        self._alpha = self._inverse @ (targets - 1 / targets.shape[1])

    def __call__(self, rows: np.ndarray, embedded: Tensor) -> Tensor:
        if self._n_steps % SOLVE_EVERY == 0:
            self._solve(embedded.device)
        self._n_steps += 1
        own, inverse = torch.from_numpy(np.flatnonzero(np.isin(self._members, rows))), self._inverse
        without = self._alpha - inverse[:, own] @ torch.linalg.solve(inverse[own][:, own], self._alpha[own])
        scores = (self._scale * torch.cdist(embedded.float(), self._points).square()).exp() @ without
        return cross_entropy(SHARPNESS * scores, torch.from_numpy(self._labels[rows]).to(embedded.device))
