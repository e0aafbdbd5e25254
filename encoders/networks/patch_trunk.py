"""Turning tiles of an image into a vector for each patch."""

import copy
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, layer_norm, normalize

from liveforest.devices import pick_device
from liveforest.errors import Unavailable
from liveforest.limits import PATCH_SIDE, PATCH_WIDTH

from ..batching import Batcher
from ..head import folded
from ..recipe import Recipe
from ..sharing import SHARED, SharedRun
from .cache import shared_trunk
from .cuda import DeviceRun
from .pretrained import MAX_STAGES, Network, load_network
from .runtimes import noise_like

BATCH_TILES = {"cpu": 1, "cuda": 16}


class PatchEmbedder(torch.nn.Module):
    """From a network's middle, which knows textures, and from its end, which knows things. Not thread-safe."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.model, self._normalise = copy.deepcopy(network.model).requires_grad_(False), network.normalising()
        blocks, n = [self.model.get_submodule(name) for name in network.blocks], len(network.blocks)
        if n < 3:
            raise Unavailable("no stages were found in this backbone, so it cannot inspect. Use the default one.")
        norms = [each for each in self.model.modules() if isinstance(each, torch.nn.LayerNorm)]
        self._taps = [blocks[n // 2 - 1], blocks[n * 5 // 6 - 1], *norms[-1:]] if n > MAX_STAGES else blocks[-3:-1]
        self._channels_last = getattr(self.model, "output_fmt", None) == "NHWC"
        self.widths: tuple[int, ...] = ()  # of a patch's two parts, once it has run
        self.eval()

    def forward(self, pixels: Tensor) -> Tensor:
        """For each tile, its patches one after the other."""
        outputs: dict[int, Tensor] = {}

        def note(tap: int, _: Any, given: Any, output: Any) -> None:
            outputs[tap] = (output[0] if isinstance(output, tuple) else output).float()

        with ExitStack() as hooks:
            for tap, module in enumerate(self._taps):
                hooks.enter_context(module.register_forward_hook(partial(note, tap)))
            self.model(self._normalise(pixels.float()))
        side = pixels.shape[-1] // PATCH_SIDE
        middle, *late = (self._patches(each, side, tap < 2) for tap, each in outputs.items() if each.dim() > 2)
        parts = middle, normalize(torch.stack([each for each in late if each.shape == late[0].shape]).sum(0), dim=2)
        self.widths = tuple(int(part.shape[2]) for part in parts)
        return torch.cat(parts, 2).flatten(1)

    def _patches(self, output: Tensor, side: int, is_raw: bool) -> Tensor:
        if output.dim() == 3:  # Any tokens that are no patch come first.
            n = math.isqrt(output.shape[1])
            tokens = layer_norm(output, [int(output.shape[2])]) if is_raw else output
            output = tokens[:, -n * n :].transpose(1, 2).unflatten(2, (n, n))
        elif self._channels_last:
            output = output.permute(0, 3, 1, 2)
        return normalize(adaptive_avg_pool2d(output, (side, side)).flatten(2).transpose(1, 2), dim=2)


class PatchTrunk:
    def __init__(self, recipe: Recipe, device: str, network: Network) -> None:
        self._name = recipe.name
        run: Callable[[list[np.ndarray]], np.ndarray]
        if device.startswith(SHARED):
            run = SharedRun(device, load_patch_trunk, recipe)
            self.widths, self.capacity = run.widths, run.capacity
        else:
            run = self._load(PatchEmbedder(network), pick_device(device))
        self.run = Batcher(run, partial(_fits, self.capacity))

    def _load(self, embedder: PatchEmbedder, device: torch.device) -> Callable[[list[np.ndarray]], np.ndarray]:
        tried = noise_like(torch.zeros(3, 8 * PATCH_SIDE, 8 * PATCH_SIDE, dtype=torch.uint8))
        try:
            embedder.to(device)(tried.to(device))
        except (RuntimeError, ValueError, AssertionError) as error:
            raise Unavailable(f"backbone {self._name!r} cannot inspect, which needs any size: {error}") from None
        self.widths, self.capacity = embedder.widths, BATCH_TILES[device.type]
        if device.type == "cuda":
            on_gpu = DeviceRun(embedder, device, {"pixels": tried.numpy()})
            return lambda tiles: on_gpu({"pixels": np.stack(tiles)})
        return lambda tiles: np.asarray(embedder(torch.from_numpy(np.stack(tiles))))

    def embed(self, tiles: Sequence[np.ndarray]) -> np.ndarray:
        """A row of bytes for each patch of these tiles, which are uint8[3, side, side]. Only its direction counts."""
        runs = [self.run(tiles[at : at + self.capacity]) for at in range(0, len(tiles), self.capacity)]
        rows = np.concatenate(runs).reshape(-1, sum(self.widths))
        if not np.isfinite(rows).all():
            raise FloatingPointError(f"backbone {self._name!r} has given NaN or infinity for an image.")
        points = np.zeros((len(rows), 2, PATCH_WIDTH), np.int8)
        for half, part in enumerate(folded(each, PATCH_WIDTH) for each in np.split(rows, self.widths[:1], axis=1)):
            points[:, half, : part.shape[1]] = np.rint(127 * part / (abs(part).max(axis=1, keepdims=True) + 1e-12))
        return points.reshape(len(rows), -1)


def _fits(capacity: int, tiles: list[np.ndarray]) -> bool:
    return len(tiles) <= capacity and len({tile.shape for tile in tiles}) == 1


def load_patch_trunk(recipe: Recipe, device: str) -> PatchTrunk:
    return shared_trunk(PatchTrunk, replace(recipe, kind="patches"), device, load_network(recipe.name, recipe.pin))
