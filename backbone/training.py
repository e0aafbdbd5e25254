"""Training a head on triplets."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch.nn.functional import normalize

from .device import pick_device
from .head import Head

RANK = 64
MARGIN = 0.5
LEARNING_RATE = 1e-3
WEIGHT_DECAY = 9e-4
INPUT_DROPOUT = 0.5


def triplet_loss(embedded: torch.Tensor) -> torch.Tensor:
    """The mean hinge loss of embedded[triplet, (anchor, positive, negative)]."""
    anchor, positive, negative = embedded.unbind(1)
    gap = (anchor - positive).square().sum(1) - (anchor - negative).square().sum(1)
    return (gap + MARGIN).relu().mean()


class HeadTrainer:
    """Trains a map to at most RANK dimensions, from the leading principal components.

    A fixed random rotation spreads those over the head's columns again, which keeps all distances and
    gives the trees many directions to split on.
    """

    def __init__(self, head: Head, x: np.ndarray, device: str, seed: int) -> None:
        self._head = head
        self._device = pick_device(device)
        self._inputs = torch.from_numpy(head.standardise(x)).to(self._device)
        components = torch.linalg.eigh(self._inputs.T @ self._inputs).eigenvectors[:, -RANK:]
        self._weight = components.T.contiguous().requires_grad_()
        self._rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=components.shape))[0].astype(np.float32)
        self._optimiser = torch.optim.AdamW([self._weight], LEARNING_RATE, weight_decay=WEIGHT_DECAY)
        self._generator = torch.Generator(self._device).manual_seed(seed)

    @property
    def head(self) -> Head:
        return self._head._replace(weight=self._weight.detach().cpu().numpy().copy(), rotation=self._rotation)

    def train(self, batches: Iterable[np.ndarray]) -> float | None:
        """Take a step on each batch of triplets of row numbers. Returns the mean loss, or None if all are empty."""
        losses = [self._step(triplets) for triplets in batches if len(triplets)]
        return math.fsum(losses) / len(losses) if losses else None

    def _step(self, triplets: np.ndarray) -> float:
        inputs = self._inputs[torch.from_numpy(triplets).to(self._device)]
        kept = torch.rand(inputs.shape, generator=self._generator, device=self._device) >= INPUT_DROPOUT
        loss = triplet_loss(normalize((inputs * kept) @ self._weight.T, dim=2))
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        return loss.item()
