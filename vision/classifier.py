"""A forest that tells object from background, with its rows in tensors."""

import numpy as np
import torch
from torch import Tensor

from liveforest.forest.classes import ClassForest
from liveforest.forest.tensor.trees import TensorTrees
from liveforest.forest_options import ForestOptions


class ObjectClassifier:
    """The compiled forest on the CPU, and its twin on any other device."""

    def __init__(self, options: ForestOptions, n_features: int, device: torch.device) -> None:
        # Both callers are tuned to the trees' own votes.
        forest = ClassForest.blank(options.model_copy(update={"ridge": False}), n_features, 2)
        self.forest = forest if is_compiled(device) else TensorTrees(forest, device)
        self._n_learnt = 0

    def learn(self, x: Tensor, is_object: Tensor, quiet: bool = False, pinned: bool = False) -> None:
        """`quiet` is as for `ClassForest.learn`."""
        forest, numbers = self.forest, range(self._n_learnt, self._n_learnt + len(x))
        self._n_learnt += len(x)
        (forest.memory if isinstance(forest, ClassForest) else forest).pinned.update(numbers if pinned else ())
        if isinstance(forest, ClassForest):
            forest.learn(x.double().contiguous().numpy(), is_object.int().tolist(), np.ones(len(x)), quiet)
        else:
            forest.learn(x, is_object.long(), x.new_ones(len(x)))

    def probability(self, x: Tensor) -> Tensor:
        if isinstance(self.forest, ClassForest):
            return torch.from_numpy(self.forest.estimate(x.double().contiguous().numpy())[:, 1]).float()
        return self.forest.predict_proba(x)[:, 1].float()


def is_compiled(device: torch.device) -> bool:
    return device.type == "cpu"
