"""A sentence encoder whose last layers, or all of them, are being trained on a fixed list of texts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from liveforest.devices import mixed_precision, pick_device
from liveforest.tuning_options import CannotTune

from ..networks.sentences import load_sentence_network
from ..networks.stages import first_list
from ..networks.text_embedder import TextChunks, TextEmbedder, joined
from ..networks.text_trunk import BATCH_TOKENS
from ..recipe import Recipe
from ..scripts import Scripts, with_emoji_named
from .tunable import Tunable

RATE = 1e-4
TRAINED_PIECES = 2  # of a long text, drawn anew at each step


class TunableTexts(Tunable):
    """The words' own vectors stay as they are, since they are most of the weights and a round meets few of them."""

    is_light = True
    batch_size = 128

    def __init__(self, recipe: Recipe, texts: Sequence[str], device: str, with_ngrams: bool) -> None:
        if recipe.scales:
            raise CannotTune("scales are for images. Leave them out")
        network, self.device = load_sentence_network(recipe.name, recipe.pin), pick_device(device)
        self.embedder = TextEmbedder(network, recipe).to(self.device)
        self._pieces = TextChunks(network, list(map(with_emoji_named, texts)) if with_ngrams else texts)
        self._texts, self._scripts = texts, Scripts(network.tokenizer) if with_ngrams else None
        self.pretrained = network.model
        self._starts = self._pieces.owners.searchsorted(np.arange(len(texts) + 1))
        self._layers = [self.embedder.model.get_submodule(name) for name in first_list(self.embedder.model, "")]
        self.has_stages = bool(self._layers)
        self.frozen = np.empty((len(texts), self.vectors(np.arange(1), training=False).shape[1]), np.float32)
        self.recipe = replace(recipe, widths=self.embedder.widths, pin=network.pin)

    def embed_frozen(self) -> Iterator[int]:
        for rows in self.batches(np.arange(len(self.frozen))):
            self.frozen[rows] = self.vectors(rows, training=False).cpu().numpy()
            yield int(rows[-1]) + 1

    def unfreeze(self, whole: bool, augment: bool) -> list[tuple[list[torch.nn.Parameter], float]]:
        layers = self._layers if whole else self._layers[-max(1, len(self._layers) // 3) :]
        return [([parameter.requires_grad_() for layer in layers for parameter in layer.parameters()], RATE)]

    def vectors(self, rows: np.ndarray, training: bool) -> Tensor:
        own = [np.arange(*self._starts[row : row + 2].tolist()) for row in rows.tolist()]
        if training:
            own = [each[torch.randperm(len(each))[:TRAINED_PIECES].numpy()] for each in own]
        batches = list(self._pieces.batches(np.concatenate(own), BATCH_TOKENS[self.device.type]))
        place = {int(piece): i for i, each in enumerate(own) for piece in each}
        owners = torch.tensor([place[piece] for batch in batches for piece in batch.tolist()], device=self.device)
        self.embedder.train(training)  # for its dropout
        with torch.set_grad_enabled(training), mixed_precision(self.device, training):
            inputs = (self._pieces.padded(batch).values() for batch in batches)
            pieces = [self.embedder(*(torch.from_numpy(each).to(self.device) for each in given)) for given in inputs]
            return self._with_ngrams(joined(torch.cat(pieces), owners, len(rows)), rows)

    def _with_ngrams(self, vectors: Tensor, rows: np.ndarray) -> Tensor:
        if self._scripts is None:
            return vectors
        ngrams = self._scripts.ngrams([self._texts[row] for row in rows], vectors.shape[1])
        kept, added = (torch.from_numpy(each).to(self.device) for each in ngrams)
        mixed: Tensor = kept * vectors + added * vectors.norm(dim=1, keepdim=True)
        return mixed
