"""Turning texts into vectors, as a recipe says."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from liveforest.devices import pick_device

from ..recipe import Recipe
from ..scripts import Scripts
from .cache import shared_trunk
from .runtimes import checked_session, graph_name
from .sentences import SentenceNetwork, load_sentence_network
from .text_embedder import TextChunks, TextEmbedder, joined

BATCH_TOKENS = {"cpu": 512, "cuda": 16384}
EXAMPLES = ["Two texts", "of different lengths, so that one is padded", "and a third"]


class TextTrunk:
    def __init__(self, recipe: Recipe, device: str, network: SentenceNetwork) -> None:
        self._name, self._network, self._device = recipe.name, network, pick_device(device)
        self._embedder: TextEmbedder | None = (embedder := TextEmbedder(network, recipe).to(self._device))
        self.scripts = Scripts(network.tokenizer)
        self._session: Any = None
        self._lock = threading.Lock()  # One batch already uses every core.
        examples = TextChunks(network, [*EXAMPLES, "Short."])
        traced, tried = examples.padded(np.array([0, 3])), examples.padded(np.arange(3))
        expected, self.widths = self._run(tried), embedder.widths
        if self._device.type == "cpu":
            name = graph_name(recipe, network.pin)
            self._session = checked_session(embedder, traced, tried, expected, name, n_free_axes=2)
            self._embedder = None if self._session else embedder

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        pieces = TextChunks(self._network, texts)
        rows = np.empty((len(pieces.owners), sum(self.widths)), np.float32)
        for batch in pieces.batches(np.arange(len(rows)), BATCH_TOKENS[self._device.type]):
            with self._lock:
                rows[batch] = self._run(pieces.padded(batch))
        if len(rows) > len(texts):
            rows = joined(torch.from_numpy(rows), torch.from_numpy(pieces.owners), len(texts)).numpy()
        if not np.isfinite(vectors := rows.astype(np.float16)).all():
            raise FloatingPointError(f"backbone {self._name!r} has given NaN or infinity for a text.")
        return vectors

    def _run(self, inputs: dict[str, np.ndarray], halved: bool = True) -> np.ndarray:
        """On a GPU in mixed precision, and again in full if that overflows."""
        if self._embedder is None:
            return np.asarray(self._session.run(None, inputs)[0])
        halved = halved and self._device.type == "cuda"
        with torch.no_grad(), torch.autocast(self._device.type, torch.float16, enabled=halved):
            rows = self._embedder(*(torch.from_numpy(each).to(self._device) for each in inputs.values())).cpu().numpy()
        return self._run(inputs, halved=False) if halved and not np.isfinite(rows).all() else np.asarray(rows)


def load_text_trunk(recipe: Recipe, device: str) -> TextTrunk:
    return shared_trunk(TextTrunk, recipe, device, load_sentence_network(recipe.name, recipe.pin))
