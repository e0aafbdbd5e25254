"""A forest that tells object from background, with its rows in tensors."""

import numpy as np
import torch
from torch import Tensor

from liveforest.forest.engine import Engine
from liveforest.forest.tensor.engine import TensorEngine
from liveforest.forest_options import ForestOptions


class ObjectClassifier:
    """The compiled forest on the CPU, and its twin on any other device."""

    def __init__(self, options: ForestOptions, n_features: int, device: torch.device) -> None:
        engine = Engine(options.model_copy(update={"ridge": False}))  # Both callers are tuned to the trees' own votes.
        engine.widen(n_features)
        engine.add_classes([1, 1])
        self.engine = engine if is_compiled(device) else TensorEngine(engine, device)
        self._n_learnt = 0

    def learn(self, x: Tensor, is_object: Tensor, quiet: bool = False, pinned: bool = False) -> None:
        """`quiet` is as for `Engine.learn`."""
        engine, numbers = self.engine, range(self._n_learnt, self._n_learnt + len(x))
        self._n_learnt += len(x)
        (engine.memory if isinstance(engine, Engine) else engine).pinned.update(numbers if pinned else ())
        if isinstance(engine, Engine):
            engine.learn(x.double().contiguous().numpy(), is_object.int().numpy(), np.ones(len(x)), quiet)
        else:
            engine.learn(x, is_object.long(), x.new_ones(len(x)))

    def probability(self, x: Tensor) -> Tensor:
        if isinstance(self.engine, Engine):
            return torch.from_numpy(self.engine.predict_proba(x.double().contiguous().numpy())[:, 1]).float()
        return self.engine.predict_proba(x)[:, 1].float()


def is_compiled(device: torch.device) -> bool:
    return device.type == "cpu"
