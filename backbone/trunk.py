"""Turning images into vectors, as a recipe says."""

import itertools
import threading
from collections.abc import Iterable
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
import torch
from PIL import Image

from .device import pick_device
from .embedder import Embedder
from .inference import fastest
from .networks import load_network
from .recipe import Recipe


def batch_size(device: torch.device) -> int:
    return 32 if device.type == "cuda" else 8


class Trunk:
    def __init__(self, recipe: Recipe, device: str) -> None:
        network, self._device = load_network(recipe.name), pick_device(device)
        self.prepare = network.prepare
        self._run = fastest(Embedder(network, recipe), self.prepare(Image.new("RGB", (8, 8))).shape, self._device)
        self._dtype = np.float16 if recipe.pooled else np.float32  # Pooled vectors are long, and each is stored.
        self._lock = threading.Lock()  # One batch already uses every core.

    def embed(self, prepared: Iterable[torch.Tensor]) -> np.ndarray:
        """A row for each prepared image. Holds one batch of them at a time."""
        rows, images = [], iter(prepared)
        while batch := list(itertools.islice(images, batch_size(self._device))):
            with self._lock:
                rows.append(self._run(torch.stack(batch))[0].astype(self._dtype))
        return np.concatenate(rows)


_loaded = WeakValueDictionary[tuple[str, str, str], Trunk]()
_in_use = WeakKeyDictionary[Recipe, Trunk]()  # A tuned trunk stays loaded while anything holds its recipe.
_untuned: set[Trunk] = set()
_loading = threading.Lock()


def load_trunk(recipe: Recipe, device: str) -> Trunk:
    """One copy for each process, shared by all its models and threads."""
    key = recipe.name, recipe.key, device
    if (trunk := _loaded.get(key)) is None:
        with _loading:
            trunk = _loaded[key] = _loaded.get(key) or Trunk(recipe, device)
    if recipe.key:
        _in_use[recipe] = trunk
    else:
        _untuned.add(trunk)
    return trunk
