"""Turning images into vectors, as a recipe says."""

import itertools
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import torch
from PIL import Image

from liveforest.devices import pick_device
from liveforest.limits import MAX_FEATURES

from ..batching import Batcher
from ..head import folded
from ..recipe import Recipe
from ..sharing import SHARED, SharedRun
from .cache import shared_trunk
from .cuda import DeviceRun
from .embedder import Embedder
from .pretrained import Network, load_network
from .runtimes import fastest, graph_name, noise_like

BATCH_IMAGES = {"cpu": 8, "cuda": 128}


class Trunk:
    def __init__(self, recipe: Recipe, device: str, network: Network | None = None) -> None:
        network = network or load_network(recipe.name, recipe.pin)
        self.pin, self._name, self.embed_words = network.pin, recipe.name, network.embed_words
        self.prepare = partial(network.prepare, embedding=recipe.embedding)
        self.least_side = network.least_side(recipe.embedding)
        run: Callable[[list[np.ndarray]], np.ndarray]
        if device.startswith(SHARED):
            run = SharedRun(device, load_trunk, recipe)
            self.widths, self.capacity = run.widths, run.capacity
        else:
            run = self._load(network, recipe, pick_device(device))
        self.run = Batcher(run, partial(_fits, self.capacity))
        is_folded = recipe.embedding != "output" and not recipe.pooled  # No head makes it narrower.
        self.width = min(sum(self.widths), MAX_FEATURES) if is_folded else sum(self.widths)
        self._dtype = np.float16 if recipe.pooled or is_folded else np.float32  # Pooled vectors are long.

    def _load(self, network: Network, recipe: Recipe, device: torch.device) -> Callable[[list[np.ndarray]], np.ndarray]:
        embedder, example = Embedder(network, recipe), self.prepare(Image.new("RGB", (8, 8)))
        run: Callable[[np.ndarray], np.ndarray]
        if device.type == "cuda":
            embedder.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            on_gpu = DeviceRun(lambda pixels: embedder(pixels)[0], device, {"pixels": noise_like(example).numpy()})
            run = lambda pixels: on_gpu({"pixels": pixels})  # noqa: E731
        else:
            on_cpu = fastest(embedder, example, device, name=graph_name(recipe, network.pin))
            run = lambda pixels: on_cpu(torch.from_numpy(pixels))[0]  # noqa: E731
        self.widths, self.capacity = embedder.widths, BATCH_IMAGES[device.type]
        return lambda images: run(np.stack(images))

    def embed(self, prepared: Iterable[torch.Tensor]) -> np.ndarray:
        """A row for each prepared image. Holds one batch of them at a time."""
        rows, images = [], (each.numpy() for each in prepared)
        while batch := list(itertools.islice(images, self.capacity)):
            rows.append(folded(self.run(batch), self.width).astype(self._dtype))
            if not np.isfinite(rows[-1]).all():
                raise FloatingPointError(f"backbone {self._name!r} has given NaN or infinity for an image.")
        return np.concatenate(rows)


def _fits(capacity: int, images: list[np.ndarray]) -> bool:
    return len(images) <= capacity


def load_trunk(recipe: Recipe, device: str) -> Trunk:
    return shared_trunk(Trunk, recipe, device, load_network(recipe.name, recipe.pin))
