"""The ridge's part in an answer, on a device. It is solved on the host, which takes only some of the rows."""

import numpy as np
import torch
from torch import Tensor

from liveforest.data.cells.values import TEXT_FLOOR

from ..kernels.blend import VOTE_FLOOR
from ..kernels.caution import LEAST_DOUBT
from ..kernels.ridge import FARTHEST, TEXT_WIDTH
from ..ridge.online import KernelRidge
from ..ridge.solved import boosts


def blended(model: KernelRidge, x: Tensor, trees: Tensor, class_weights: np.ndarray) -> Tensor:
    """The blend's probabilities, as `kernels.answers` gives them. A class without samples has a weight of 0."""

    def put(array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(x.device)

    ridge, size, (of_trees, of_ridge) = model.solution, model.size, model.blend.weights[int(model.size > 0)].tolist()
    logits = of_trees * (trees + VOTE_FLOOR).log()
    if size:
        (_, gamma, _, sharpness), members = ridge.state[0].tolist(), put(ridge.points[:size]).double()
        similarity = (-gamma * torch.cdist(_points(x.double(), *map(put, model.scaling)), members) ** 2).exp()
        logits += of_ridge * sharpness * similarity @ put(ridge.alpha[:, :size]).T * put(boosts(ridge.counts))
    (power, hedge), is_known = model.caution.tolist(), put(class_weights > 0)
    sure = (power * logits + put(class_weights).log()).softmax(dim=1)
    odds = hedge * ((1 / sure.amax(dim=1, keepdim=True) - 1) ** (1 / 3) + LEAST_DOUBT)
    return ((sure + odds * is_known / is_known.sum()) / (1 + odds)).nan_to_num()


def _points(x: Tensor, mean: Tensor, factor: Tensor, texts: Tensor) -> Tensor:
    numbers = torch.where(x < TEXT_FLOOR, (x - mean) * factor, 0).clamp(-FARTHEST, FARTHEST)
    bits = torch.where(x[:, texts] >= TEXT_FLOOR, x[:, texts] / TEXT_FLOOR * 2.0**48, 0).long()[..., None]
    corners = ((bits >> torch.arange(TEXT_WIDTH, device=x.device) & 1) * 2 - 1) * (bits > 0) * TEXT_WIDTH**-0.5
    return torch.cat([numbers, corners.flatten(1)], dim=1).float().double()
