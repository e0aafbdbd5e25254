"""A pretrained network that is being trained on a fixed list of samples."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ..recipe import Recipe

WAY_BACK = 0.5


class Tunable(ABC):
    """Call `embed_frozen` to its end, then `unfreeze`, train on `vectors`, and `finish`."""

    # A light one is trained whole even on a CPU, on larger batches of classes that the trees confuse. The loss is then
    # on its own vectors.
    is_light: ClassVar[bool] = False
    device: torch.device
    recipe: Recipe
    embedder: Any
    frozen: np.ndarray  # each sample's vector before training
    pretrained: torch.nn.Module  # The embedder trains a copy.
    has_stages: bool
    suits_ridge = False  # whether its vectors in training are near enough to the served ones for a ridge to score them
    batch_size: int

    @abstractmethod
    def embed_frozen(self) -> Iterator[int]:
        """Fill `frozen`. Yields after each batch how many samples are done."""

    def batches(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        return (rows[start : start + self.batch_size] for start in range(0, len(rows), self.batch_size))

    @abstractmethod
    def unfreeze(self, whole: bool, augment: bool) -> list[tuple[list[torch.nn.Parameter], float]]:
        """The parameters to train, at their pretrained values, in groups with their learning rates."""

    @abstractmethod
    def vectors(self, rows: np.ndarray, training: bool) -> Tensor: ...

    def finish(self) -> Recipe:
        """The weights go back part of the way, which keeps more of what the network knew of other samples.

        They are rounded as they will be stored, so that `vectors` gives what will be served.
        """
        trained = {name: each for name, each in self.embedder.model.named_parameters() if each.requires_grad}
        for name, parameter in trained.items():
            parameter.requires_grad_(False).lerp_(
                self.pretrained.get_parameter(name).detach().to(self.device), WAY_BACK
            )
            parameter.copy_(parameter.half())
        weights = {name: each.half().contiguous().cpu().numpy() for name, each in trained.items()}
        return replace(self.recipe, weights=weights)
