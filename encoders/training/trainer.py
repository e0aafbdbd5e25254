"""Taking steps on triplets."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import dropout, normalize

from liveforest.tuning_options import CannotTune

from ..head import Head

HEAD_RATE = 2e-4  # for a head of 1,000 columns; more columns have smaller weights
WEIGHT_DECAY = 9e-4
INPUT_DROPOUT = 0.5
WARM_UP = 0.1  # of the training


def triplet_loss(embedded: Tensor, triplets: Tensor, margin: float | None) -> Tensor:
    """The mean loss of triplets of row numbers, for rows of length 1. Without a margin it is the published one."""
    distances = 2 - 2 * embedded @ embedded.T
    anchor, positive, negative = triplets.unbind(1)
    gap = distances[anchor, positive] - distances[anchor, negative]
    return gap.mean() if margin is None else (gap + margin).relu().mean()


class Trainer:
    """Trains a head, and with it the groups of parameters that its inputs depend on, each at its own rate."""

    def __init__(
        self,
        head: Head,
        margin: float | None,
        device: torch.device,
        groups: Sequence[tuple[Sequence[Tensor], float]] = (),
    ) -> None:
        self._head, self._margin, self._device = head, margin, device
        self._weight = torch.tensor(head.weight, device=device, requires_grad=True)
        groups = [([self._weight], HEAD_RATE * math.sqrt(1000 / len(head.columns))), *groups]
        self._optimiser = torch.optim.AdamW(
            [{"params": parameters, "peak": rate} for parameters, rate in groups if parameters],
            weight_decay=WEIGHT_DECAY,
            foreach=True,
        )
        self._scaler = torch.amp.GradScaler(device.type, enabled=device.type == "cuda")

    @property
    def head(self) -> Head:
        return self._head._replace(weight=self._weight.detach().cpu().numpy().copy())

    def standardise(self, vectors: Tensor) -> Tensor:
        """As the head does, for a trunk's vectors, which have no gaps."""
        mean, scale = (torch.tensor(each).to(vectors) for each in (self._head.mean, self._head.scale))
        return (vectors - mean) / scale

    def step(
        self, inputs: Tensor, triplets: np.ndarray, progress: float, bare: bool = False, other_loss: Tensor | float = 0
    ) -> float:
        """`inputs` are standardised or, if `bare`, skip the head. `progress` runs from 0 to 1. Returns the loss."""
        for group in self._optimiser.param_groups:
            group["lr"] = group["peak"] * min(0.1 + progress / WARM_UP, 1 - progress)
        embedded = normalize(inputs if bare else dropout(inputs.to(self._device), INPUT_DROPOUT) @ self._weight.T)
        loss = triplet_loss(embedded, torch.from_numpy(triplets).to(self._device), self._margin) + other_loss
        if not loss.isfinite():
            raise CannotTune("the loss became NaN")
        self._optimiser.zero_grad()
        self._scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
        self._scaler.step(self._optimiser)
        self._scaler.update()
        return loss.item()
