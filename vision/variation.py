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
    # Flat, and with every buffer and view made once. A row's end has no flow, so none runs into the next row.
    u, flow, pull, width = start.u.flatten().clone(), start.flow.flatten(1).clone(), cost.flatten(), cost.shape[1]
    ahead, new = u.clone(), torch.empty_like(u)
    directions = [
        (along[:-step], -most[:-step], most[:-step], ahead[:-step], ahead[step:], new[:-step], new[step:])
        for along, most, step in zip(flow, edges.flatten(1), (width, 1), strict=True)
    ]
    for _ in range(n_steps):
        torch.sub(u, pull, alpha=TAU, out=new)
        for along, least, most, here, there, new_here, new_there in directions:
            along.add_(there, alpha=SIGMA).sub_(here, alpha=SIGMA).clamp_(least, most)
            new_here.add_(along, alpha=TAU)
            new_there.sub_(along, alpha=TAU)
        torch.lerp(u, new.clamp_(0, 1), 2.0, out=ahead)
        u.copy_(new)
    return Solution(u.view_as(cost), flow.view_as(edges))
