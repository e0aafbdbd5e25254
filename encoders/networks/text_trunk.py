"""Turning texts into vectors, as a recipe says."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch

from liveforest.devices import pick_device

from ..batching import Batcher
from ..recipe import Recipe
from ..scripts import Scripts
from ..sharing import SHARED, SharedRun
from .cache import shared_trunk
from .cuda import DeviceRun
from .runtimes import checked_session, graph_name
from .sentences import SentenceNetwork, load_sentence_network
from .text_embedder import TextChunks, TextEmbedder, joined, padded

BATCH_TOKENS = {"cpu": 512, "cuda": 16384}
LENGTH_STEP = 32  # tokens. A GPU records its work for each length.
EXAMPLES = ["Two texts", "of different lengths, so that one is padded", "and a third"]

Run = Callable[[list[list[int]]], np.ndarray]


class TextTrunk:
    def __init__(self, recipe: Recipe, device: str, network: SentenceNetwork) -> None:
        self._name, self._network, self.scripts = recipe.name, network, Scripts(network.tokenizer)
        run: Run
        if device.startswith(SHARED):
            run = SharedRun(device, load_text_trunk, recipe)
            self.widths, self.capacity = run.widths, run.capacity
        else:
            run = self._load(recipe, pick_device(device))
        self.run = Batcher(run, partial(_fits, self.capacity))

    def _load(self, recipe: Recipe, device: torch.device) -> Run:
        network, embedder = self._network, TextEmbedder(self._network, recipe).to(device)
        examples = TextChunks(network, [*EXAMPLES, "Short."])
        pad = partial(padded, network, examples.n_unpooled)

        def with_torch(pieces: list[list[int]]) -> np.ndarray:
            with torch.no_grad():
                return np.asarray(embedder(*(torch.from_numpy(x).to(device) for x in pad(pieces).values())).cpu())

        tried, traced = examples.tokens[:3], examples.tokens[::3]
        expected, self.widths, self.capacity = with_torch(tried), embedder.widths, BATCH_TOKENS[device.type]
        if device.type == "cuda":
            on_gpu = DeviceRun(embedder, device, pad(tried, LENGTH_STEP))
            return lambda pieces: on_gpu(pad(pieces, LENGTH_STEP))
        name = graph_name(recipe, network.pin)
        if session := checked_session(embedder, pad(traced), pad(tried), expected, name, n_free_axes=2):
            return lambda pieces: np.asarray(session.run(None, pad(pieces))[0])
        return with_torch

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        pieces = TextChunks(self._network, texts)
        rows = np.empty((len(pieces.owners), sum(self.widths)), np.float32)
        for batch in pieces.batches(np.arange(len(rows)), self.capacity):
            rows[batch] = self.run([pieces.tokens[piece] for piece in batch])
        if len(rows) > len(texts):
            rows = joined(torch.from_numpy(rows), torch.from_numpy(pieces.owners), len(texts)).numpy()
        if not np.isfinite(vectors := rows.astype(np.float16)).all():
            raise FloatingPointError(f"backbone {self._name!r} has given NaN or infinity for a text.")
        return vectors


def _fits(capacity: int, pieces: list[list[int]]) -> bool:
    return len(pieces) * max(map(len, pieces)) <= capacity


def load_text_trunk(recipe: Recipe, device: str) -> TextTrunk:
    return shared_trunk(TextTrunk, recipe, device, load_sentence_network(recipe.name, recipe.pin))
