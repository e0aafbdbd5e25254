"""Two-label segmentation by edge-weighted total variation, with Chambolle and Pock's primal-dual steps."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

TAU, SIGMA = 0.25, 0.5  # Their product may be 1/8 at most.


class Solution(NamedTuple):
    u: Tensor  # [height, width], from 0 for background to 1 for object
    flow: Tensor  # [2, height, width]; the dual variable, down and across

    def resized(self, size: tuple[int, ...]) -> Self:
        both = functional.interpolate(torch.cat([self.u[None], self.flow])[None], size, mode="bilinear")[0]
        return type(self)(both[0], both[1:])


def solve(cost: Tensor, edges: Tensor, start: Solution, n_steps: int) -> Solution:
    """Minimise the sum of cost * u + edges * |gradient of u|. `edges` is like the flow, and 0 at its far side."""
    u, flow = start.u.clone(), start.flow.clone()
    (down, across), ahead, change, least = flow, u.clone(), torch.empty_like(u), -edges
    for _ in range(n_steps):
        down[:-1].add_(ahead[1:] - ahead[:-1], alpha=SIGMA)
        across[:, :-1].add_(ahead[:, 1:] - ahead[:, :-1], alpha=SIGMA)
        flow.clamp_(least, edges)
        torch.add(down, across, out=change).sub_(cost)
        change[1:] -= down[:-1]
        change[:, 1:] -= across[:, :-1]
        new = torch.add(u, change, alpha=TAU).clamp_(0, 1)
        ahead, u = torch.lerp(u, new, 2.0), new
    return Solution(u, flow)
