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

    def at(self, frame: Tensor, places: Sequence[Place], offsets: Tensor) -> Tensor:
        """[place, offset, feature] for the boxes that lie whole numbers of cells from each place."""
        integral, corners, width = self._integrals(frame, places, int(offsets.abs().max()))
        sums = integral[:, (offsets[:, 1] * width + offsets[:, 0])[:, None, None] + corners]
        return (sums * self._signs).sum(dim=3)

    def around(self, frame: Tensor, place: Place, radius: int, stride: int) -> Tensor:
        """[offset, feature] for the offsets of `grid`, where each corner's values are one block."""
        integral, corners, width = self._integrals(frame, [place], radius)
        n, span = 2 * radius // stride + 1, radius * (width + 1)
        blocks = integral.as_strided((integral.shape[1] - 2 * span, n, n), (1, stride * width, stride))
        return (self._signs[:, None] @ blocks[corners - span].flatten(2))[:, 0].T

    def grid(self, radius: int, stride: int) -> Tensor:
        steps = torch.arange(-radius, radius + 1, stride, device=self._device)
        return torch.cartesian_prod(steps, steps).flip(1)

    def _integrals(self, frame: Tensor, places: Sequence[Place], radius: int) -> tuple[Tensor, Tensor, int]:
        """Each place's integral images in one row, where the centre box's corners are in it, and the images' width."""
        half = self._half + radius + 2
        integral = functional.pad(self._channels(self._patches(frame, places, half)).cumsum(3).cumsum(2), (1, 0, 1, 0))
        (height, width), (x, y) = integral.shape[2:], self._corners.unbind(2)
        corners = (self._channel[:, None] * height + y + int(half[1])) * width + x + int(half[0])
        return integral.contiguous().flatten(1), corners, width

    def _patches(self, frame: Tensor, places: Sequence[Place], half: np.ndarray) -> Tensor:
        """The cells around places that have one centre. Beyond the frame, its edge goes on."""
        centre, limit = np.array(places[0][:2]), np.array(frame.shape[:0:-1])
        cells = np.array([place.scale for place in places])[:, None] * self._cell_size
        reach, cell = (half + 2) * cells.max(axis=0), np.median(cells, axis=0)
        low = np.clip(centre - reach, 0, limit - 1).astype(int)
        high = np.clip(centre + reach + 2, low + 1, limit).astype(int)
        skip = np.maximum(1, cell // 3).astype(int)  # Three pixels across a cell are enough for its mean.
        crop = frame[None, :, low[1] : high[1] : skip[1], low[0] : high[0] : skip[0]].float() / 255
        pool = np.clip(np.round(cell / skip), 1, crop.shape[:1:-1]).astype(int)
        crop = functional.avg_pool2d(crop, (int(pool[1]), int(pool[0]))) if pool.max() > 1 else crop
        extent, origin = np.array(crop.shape[:1:-1]) * pool * skip, low + 0.5 - skip / 2
        maps = np.zeros((len(places), 2, 3), np.float32)
        maps[:, [0, 1], [0, 1]], maps[:, :, 2] = 2 * half * cells / extent, 2 * (centre - origin) / extent - 1
        size = [len(places), 3, 2 * int(half[1]), 2 * int(half[0])]
        grid = functional.affine_grid(torch.from_numpy(maps).to(self._device), size, align_corners=False)
        return functional.grid_sample(crop.expand(len(places), -1, -1, -1), grid, "bilinear", "border", False)

    def _channels(self, patches: Tensor) -> Tensor:
        grey = patches.mean(dim=1, keepdim=True)
        if not self._rich:
            return grey - 0.5
        padded = functional.pad(grey, (1, 1, 1, 1), mode="replicate")
        dx, dy = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
        edges = torch.hypot(dx, dy)
        edges = edges / (_blurred(edges) + 0.02 * _blurred(grey) + 0.002)  # so that neither light nor contrast counts
        directions = torch.arange(N_DIRECTIONS, device=self._device)[:, None, None]
        turns = torch.atan2(dy, dx) * (N_DIRECTIONS / math.pi) - directions
        nearness = (1 - ((turns + N_DIRECTIONS / 2) % N_DIRECTIONS - N_DIRECTIONS / 2).abs()).clamp(min=0)
        colours = torch.stack([patches[:, 0] - patches[:, 2], patches[:, 1] - grey[:, 0]], dim=1) / (grey + 0.1)
        return torch.cat([torch.log(grey + 0.05), colours, edges, edges * nearness], dim=1)


def _blurred(planes: Tensor, radius: int = 4) -> Tensor:
    side = 2 * radius + 1
    sums = functional.pad(planes, (radius + 1, radius, radius + 1, radius), mode="replicate").cumsum(2).cumsum(3)
    rows = sums[:, :, side:] - sums[:, :, :-side]
    return ((rows[..., side:] - rows[..., :-side]) / side**2).clamp(min=0)
