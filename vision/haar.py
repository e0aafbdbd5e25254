"""Haar-like features of boxes in a frame, from integral images of brightness, colour and edges."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

N_FEATURES = 256
SIDE = 32  # A box is scaled to this many pixels squared, which are called cells.
CONTEXT = 0.2  # of the box on each side, which features may also cover
N_DIRECTIONS = 6


class Place(NamedTuple):
    """Where a box is: its centre, and its size as a multiple of the first one's."""

    x: float
    y: float
    scale: float = 1.0


class Haar:
    """Each feature is a channel's mean over a rectangle, or the difference between two neighbouring ones."""

    def __init__(self, width: float, height: float, rich: bool, rng: np.random.Generator, device: torch.device) -> None:
        self.cells = np.clip(np.array([width, height]) * SIDE / math.sqrt(width * height), SIDE / 3, SIDE * 3)
        self._cell_size, self._rich, self._device = np.array([width, height]) / self.cells, rich, device
        self._half = np.round(self.cells * (0.5 + CONTEXT * rich)).astype(int)
        size = np.maximum(2, rng.uniform(0.15, 0.5, (N_FEATURES, 2)) * self.cells).astype(int)
        channel = rng.integers(4 + N_DIRECTIONS if rich else 1, size=N_FEATURES)
        paired = (channel == 0) | (rng.random(N_FEATURES) < 0.4)  # Brightness alone would follow the light.
        step = np.eye(2, dtype=int)[rng.integers(2, size=N_FEATURES)] * size * paired[:, None]
        free = 2 * self._half - size - step
        start = (rng.triangular(0, 0.5, 1, (N_FEATURES, 2)) * (free + 1)).astype(int) - self._half
        corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * size[:, None] + start[:, None]
        signs = np.array([1, -1, -1, 1]) / size.prod(axis=1, keepdims=True)
        self._corners = torch.tensor(np.concatenate([corners, corners + step[:, None]], axis=1), device=device)
        self._signs = torch.tensor(np.hstack([signs, -signs * paired[:, None]]), dtype=torch.float32, device=device)
        self._channel = torch.tensor(channel, device=device)

    def moved(self, place: Place, offset: Sequence[float]) -> Place:
        """By so many cells, across and down."""
        dx, dy = self._cell_size * place.scale * offset
        return Place(place.x + float(dx), place.y + float(dy), place.scale)

    def features(self, frame: Tensor, places: Sequence[Place], offsets: Tensor) -> Tensor:
        """[place, offset, feature] for the boxes that lie whole numbers of cells from each place."""
        half = self._half + int(offsets.abs().max()) + 2
        channels = self._channels(torch.cat([self._patch(frame, place, half) for place in places]))
        integral = functional.pad(channels.cumsum(2).cumsum(3), (1, 0, 1, 0))
        height, width = integral.shape[2:]
        corners = (self._channel[:, None] * height + self._corners[..., 1]) * width + self._corners[..., 0]
        centres = (offsets[:, 1] + int(half[1])) * width + offsets[:, 0] + int(half[0])
        sums = integral.flatten(1).index_select(1, (centres[:, None, None] + corners).flatten())
        return (sums.view(len(places), len(offsets), *corners.shape) * self._signs).sum(dim=3)

    def _patch(self, frame: Tensor, place: Place, half: np.ndarray) -> Tensor:
        """The cells around a place. Beyond the frame, its edge goes on."""
        centre, cell, limit = np.array(place[:2]), self._cell_size * place.scale, np.array(frame.shape[:0:-1])
        low = np.clip(centre - (half + 2) * cell, 0, limit - 1).astype(int)
        high = np.clip(centre + (half + 2) * cell + 2, low + 1, limit).astype(int)
        skip = np.maximum(1, cell // 3).astype(int)  # Three pixels across a cell are enough for its mean.
        crop = frame[None, :, low[1] : high[1] : skip[1], low[0] : high[0] : skip[0]].float() / 255
        pool = np.clip(np.round(cell / skip), 1, crop.shape[:1:-1]).astype(int)
        crop = functional.avg_pool2d(crop, (int(pool[1]), int(pool[0])))
        extent, origin = np.array(crop.shape[:1:-1]) * pool * skip, low + 0.5 - skip / 2
        steps = [(centre[i] + (np.arange(-half[i], half[i]) + 0.5) * cell[i] - origin[i]) / extent[i] for i in (0, 1)]
        grid = torch.tensor(np.stack(np.meshgrid(*steps), axis=2) * 2 - 1, dtype=torch.float32, device=self._device)
        return functional.grid_sample(crop, grid[None], padding_mode="border", align_corners=False)

    def _channels(self, patches: Tensor) -> Tensor:
        grey = patches.mean(dim=1, keepdim=True)
        if not self._rich:
            return grey - 0.5
        padded = functional.pad(grey, (1, 1, 1, 1), mode="replicate")
        dx, dy = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
        edges = torch.hypot(dx, dy)
        edges = edges / (_blurred(edges) + 0.02 * _blurred(grey) + 0.002)  # so that neither light nor contrast counts
        turns = (
            torch.atan2(dy, dx) * (N_DIRECTIONS / math.pi)
            - torch.arange(N_DIRECTIONS, device=self._device)[:, None, None]
        )
        nearness = (1 - ((turns + N_DIRECTIONS / 2) % N_DIRECTIONS - N_DIRECTIONS / 2).abs()).clamp(min=0)
        colours = torch.stack([patches[:, 0] - patches[:, 2], patches[:, 1] - grey[:, 0]], dim=1) / (grey + 0.1)
        return torch.cat([torch.log(grey + 0.05), colours, edges, edges * nearness], dim=1)


def _blurred(planes: Tensor, radius: int = 4) -> Tensor:
    side = 2 * radius + 1
    sums = functional.pad(planes, (radius + 1, radius, radius + 1, radius), mode="replicate").cumsum(2).cumsum(3)
    rows = sums[:, :, side:] - sums[:, :, :-side]
    return ((rows[..., side:] - rows[..., :-side]) / side**2).clamp(min=0)
