"""Turning images into vectors, as a recipe says."""

import itertools
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from PIL import Image

from liveforest.devices import pick_device
from liveforest.limits import MAX_FEATURES

from ..head import folded
from ..recipe import Recipe
from .cache import shared_trunk
from .embedder import Embedder
from .pretrained import Network, load_network
from .runtimes import fastest, graph_name


def batch_size(device: torch.device) -> int:
    return 32 if device.type == "cuda" else 8


@dataclass(eq=False)
class _Request:
    images: list[torch.Tensor]
    rows: np.ndarray | None = None


class Trunk:
    def __init__(self, recipe: Recipe, device: str, network: Network | None = None) -> None:
        network = network or load_network(recipe.name, recipe.pin)
        self.pin, self._name = network.pin, recipe.name
        self.prepare, self._device = partial(network.prepare, embedding=recipe.embedding), pick_device(device)
        self._is_folded = recipe.embedding == "stages" and not recipe.pooled  # No head makes it narrower.
        embedder, shape = Embedder(network, recipe), self.prepare(Image.new("RGB", (8, 8))).shape
        self._run = fastest(embedder, shape, self._device, name=graph_name(recipe, network.pin))
        self.width = min(sum(embedder.widths), MAX_FEATURES) if self._is_folded else sum(embedder.widths)
        # Pooled vectors are long, and each is stored.
        self._dtype = np.float16 if recipe.pooled or self._is_folded else np.float32
        self._lock = threading.Lock()  # One batch already uses every core.
        self._waiting = deque[_Request]()

    def embed(self, prepared: Iterable[torch.Tensor]) -> np.ndarray:
        """A row for each prepared image. Holds one batch of them at a time."""
        rows, images = [], iter(prepared)
        while batch := list(itertools.islice(images, batch_size(self._device))):
            self._waiting.append(request := _Request(batch))
            with self._lock:
                if request.rows is None:
                    self._serve(request)
            rows.append(request.rows)
        return np.concatenate(rows)  # type: ignore[arg-type]

    def _serve(self, request: _Request) -> None:
        """Fill the batch with other threads' images. If it fails, each of them tries for itself."""
        with suppress(ValueError):
            self._waiting.remove(request)
        served, images = [request], list(request.images)
        while self._waiting and len(images) + len(self._waiting[0].images) <= batch_size(self._device):
            served.append(self._waiting.popleft())
            images += served[-1].images
        rows = self._run(torch.stack(images))[0]
        rows = (folded(rows) if self._is_folded else rows).astype(self._dtype)
        if not np.isfinite(rows).all():
            raise FloatingPointError(f"backbone {self._name!r} has given NaN or infinity for an image.")
        for each in served:
            each.rows, rows = rows[: len(each.images)], rows[len(each.images) :]


def load_trunk(recipe: Recipe, device: str) -> Trunk:
    return shared_trunk(Trunk, recipe, device, load_network(recipe.name, recipe.pin))
