"""Interactive segmentation: the forest learns the strokes, and total variation makes a mask of its probabilities."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from liveforest.devices import pick_device
from liveforest.errors import InvalidInput
from liveforest.forest_options import ForestOptions

from .classifier import ObjectClassifier
from .geodesics import differences, geodesic_distances
from .pictures import as_tensor, size_of
from .variation import Solution, solve

OBJECT, BACKGROUND = 1, 2  # in strokes, where 0 is no stroke
# At most, for the forest and for the outline. From 32,768 torch would wake its threads for each tiny step.
COARSE_PIXELS, FINE_PIXELS = 32_000, 320_000
N_TREES, N_LEARNT = 20, 600  # trees; pixels of one class that are learnt at a time
DOUBT = 0.02  # that is left in the forest's surest answers
NEARNESS, SMOOTHNESS, FLAT = 6.0, 18.0, 0.02
COLOUR_PATH, STEP = 2.0, 0.02
N_COARSE_STEPS, N_FINE_STEPS = 250, 30
CERTAIN = 1e3


class Segmenter:
    """Separates an object from its background, given strokes on each.

    Parameters
    ----------
    image
        A uint8 array or tensor in RGB or grey, or a PIL image.
    seed
        Of the forest's random draws.
    device
        "cpu", "cuda" or "cuda:N".

    Examples
    --------
    >>> image, strokes = np.zeros((40, 60), np.uint8), np.zeros((40, 60), int)
    >>> image[10:30, 20:50], strokes[20, 30:40], strokes[3, 5:50] = 200, Segmenter.OBJECT, Segmenter.BACKGROUND
    >>> int(Segmenter(image).update(strokes).sum())
    600
    """

    OBJECT, BACKGROUND = OBJECT, BACKGROUND

    def __init__(self, image: Any, *, seed: int = 0, device: str = "cpu") -> None:
        self._device = pick_device(device)
        pixels = as_tensor(image, self._device)
        self._shape = tuple(pixels.shape[1:])
        fine = _lab(_shrunk(pixels, FINE_PIXELS).float() / 255)
        self._colours = coarse = _shrunk(fine, COARSE_PIXELS)
        self._rows, self._coarse_edges, self._fine_edges = _features(coarse), _edges(coarse), _edges(fine)
        options = ForestOptions(
            n_trees=N_TREES, seed=seed, memory_mb=64, discard_rate=0, min_samples=10, class_weight="balanced"
        )
        self._options, self._rng = options, torch.Generator(self._device).manual_seed(seed)
        self._strokes = torch.zeros(self._shape, dtype=torch.uint8, device=self._device)
        self._solution: Solution | None = None
        self._forget()

    def update(self, strokes: Any) -> np.ndarray:
        """Add strokes to the earlier ones, and return the mask as bool[height, width].

        `strokes` has the image's size, and holds OBJECT, BACKGROUND, or 0 for nothing new.
        """
        self._add(strokes)
        drawn = torch.stack([self._strokes == OBJECT, self._strokes == BACKGROUND]).float()
        fine = _pooled(drawn, self._fine_edges.shape[1:])
        seeds = _pooled(fine.float(), self._colours.shape[1:])
        self._learn(seeds)
        cost = self._cost(seeds)
        start = self._solution or Solution((cost < 0).float(), torch.zeros_like(self._coarse_edges))
        self._solution = solve(_held_to(seeds, cost) / SMOOTHNESS, self._coarse_edges, start, N_COARSE_STEPS)
        # At the image's own size, the outline may still move to an edge nearby.
        start = Solution((self._solution.u > 0.5).float(), self._solution.flow * 0).resized(fine.shape[1:])
        u = solve(_held_to(fine, 0.5 - start.u), self._fine_edges, start, N_FINE_STEPS).u
        mask = functional.interpolate(u[None, None], self._shape, mode="bilinear")[0, 0] > 0.5
        return torch.where(self._strokes > 0, self._strokes == OBJECT, mask).cpu().numpy()

    def _add(self, strokes: Any) -> None:
        """Strokes of one kind are refused but kept, so the other kind may come with the next update."""
        try:
            new = strokes if isinstance(strokes, Tensor) else torch.from_numpy(np.array(strokes, order="C"))
        except (TypeError, ValueError):
            raise InvalidInput("the strokes are not an array of numbers. Give one of the image's size.") from None
        if tuple(new.shape) != self._shape:
            raise InvalidInput(f"the strokes are {size_of(new.shape)}, but the image is {size_of(self._shape)}.")
        if (((new := new.to(self._device)) != 0) & (new != OBJECT) & (new != BACKGROUND)).any():
            raise InvalidInput(
                f"the strokes hold other values than 0, {OBJECT} for object and {BACKGROUND} for background."
            )
        self._strokes = torch.where(new != 0, new.byte(), self._strokes)
        for kind, name in ((OBJECT, "object"), (BACKGROUND, "background")):
            if not (self._strokes == kind).any():
                raise InvalidInput(f"the scribbles mark no {name}. Draw on the object and on the background.")

    def _forget(self) -> None:
        self._forest = ObjectClassifier(self._options, self._rows.shape[1], self._device)
        self._learnt = torch.zeros(2, *self._colours.shape[1:], dtype=torch.bool, device=self._device)

    def _learn(self, seeds: Tensor) -> None:
        """Only what is new, unless a stroke has been painted over."""
        if (self._learnt & ~seeds).any():
            self._forget()
        new, self._learnt = seeds & ~self._learnt, seeds
        chosen = [each.flatten().nonzero()[:, 0] for each in new]
        chosen = [pixels[self._shuffled(len(pixels))[:N_LEARNT]] for pixels in chosen]
        order = self._shuffled(len(chosen[0]) + len(chosen[1]))
        if len(order):
            self._forest.learn(self._rows[torch.cat(chosen)[order]], order < len(chosen[0]), quiet=True)

    def _shuffled(self, n: int) -> Tensor:
        return torch.randperm(n, generator=self._rng, device=self._device)

    def _cost(self, seeds: Tensor) -> Tensor:
        """Of calling each pixel object: the forest's log odds, and which strokes are nearer."""
        probability = self._forest.probability(self._rows).view(seeds.shape[1:])
        changes = differences(probability[None]).sqrt() + COLOUR_PATH * differences(self._colours / 20).sqrt()
        to_object, to_background = geodesic_distances(seeds, changes + STEP)
        nearer = (to_object - to_background) / (to_object + to_background + 1e-6)
        return NEARNESS * nearer - torch.logit(DOUBT + (1 - 2 * DOUBT) * probability)


def _shrunk(planes: Tensor, most_pixels: int) -> Tensor:
    factor = math.sqrt(most_pixels / planes[0].numel())
    size = [max(2, int(side * factor)) for side in planes.shape[1:]]
    return planes if factor >= 1 else functional.interpolate(planes[None].float(), size, mode="area")[0]


def _pooled(drawn: Tensor, size: tuple[int, ...]) -> Tensor:
    return functional.adaptive_max_pool2d(drawn, tuple(size)) > 0


def _held_to(seeds: Tensor, cost: Tensor) -> Tensor:
    return cost + CERTAIN * (seeds[1].float() - seeds[0].float())


def _lab(rgb: Tensor) -> Tensor:
    """CIELAB, in which distances are about what people see."""
    linear = torch.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    to_xyz = rgb.new_tensor([[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]])
    xyz = torch.einsum("ij,jhw->ihw", to_xyz, linear)
    x, y, z = torch.where(xyz > 0.008856, xyz ** (1 / 3), 7.787 * xyz + 16 / 116)
    return torch.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def _smoothed(planes: Tensor, radius: int) -> Tensor:
    padded = functional.pad(planes[None], (radius,) * 4, mode="replicate")
    return functional.avg_pool2d(padded, 2 * radius + 1, stride=1)[0]


def _features(colours: Tensor) -> Tensor:
    """A row for each pixel: its colour, and the colour and roughness around it."""
    roughness = _smoothed(differences(colours).sqrt(), 1)
    return torch.cat([colours, _smoothed(colours, 1), roughness]).flatten(1).T.contiguous()


def _edges(colours: Tensor) -> Tensor:
    """What it costs to cut between neighbours: little where their colours differ more than is usual in this image."""
    change = differences(colours)
    edges = FLAT + torch.exp(-change / (2 * change.mean() + 1e-6))
    edges[0, -1], edges[1, :, -1] = 0, 0
    return edges
