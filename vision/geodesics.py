"""How far each pixel is from some strokes, along the path that crosses the least change."""

import torch
from torch import Tensor
from torch.nn import functional

N_ROUNDS = 5  # A path can turn twice in each.
FAR = 1e4


def differences(planes: Tensor) -> Tensor:
    """The squared difference from each pixel to the next, down and across. The last have none."""
    down, across = ((planes.diff(dim=dim) ** 2).sum(dim=0) for dim in (1, 2))
    return torch.stack([functional.pad(down, (0, 0, 0, 1)), functional.pad(across, (0, 1))])


def geodesic_distances(seeds: Tensor, lengths: Tensor) -> Tensor:
    """`seeds` is bool[n, height, width], and `lengths` is laid out as `differences`."""
    distance = FAR * (~seeds).float()
    # Along a line, the best path from behind is a running minimum once the length so far is taken off.
    so_far = [(part.cumsum(dim) - part) for dim, part in enumerate(lengths)]
    so_far[0] = so_far[0].T.contiguous()
    for _ in range(N_ROUNDS):
        for length in so_far:
            distance = distance.transpose(1, 2).contiguous()
            distance = (distance - length).cummin(dim=2).values + length
            distance = (distance + length).flip(2).cummin(dim=2).values.flip(2) - length
    return distance.clamp(min=0)
