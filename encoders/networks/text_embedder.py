"""The torch module that a recipe for text describes, and cutting texts into the pieces that it takes."""

import copy
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear, normalize

from ..recipe import Recipe
from .sentences import SentenceNetwork

# The words' own vectors keep what a sentence's leaves out, such as a "thanks" or a "sorry" beside the topic.
WORDS_WEIGHT = 0.5


def _pool(mode: str, tokens: Tensor, mask: Tensor) -> Tensor:
    if mode == "cls":
        return tokens[:, 0]
    if mode == "max":
        return (tokens - 1e9 * (1 - mask)).amax(1)
    if mode == "lasttoken":
        mask = mask * (mask.cumsum(1) == mask.sum(1, keepdim=True))
    if mode == "weightedmean":
        mask = mask * torch.ones_like(mask).cumsum(1)
    count = mask.sum(1).clamp(min=1e-9)
    return (tokens * mask).sum(1) / (count.sqrt() if mode == "mean_sqrt_len_tokens" else count)


class TextEmbedder(torch.nn.Module):
    def __init__(self, network: SentenceNetwork, recipe: Recipe) -> None:
        super().__init__()
        self.model = copy.deepcopy(network.model).requires_grad_(False)
        for name, weight in recipe.weights.items():
            self.model.get_parameter(name).copy_(torch.tensor(weight))
        for name, tensor in network.dense.items():
            self.register_buffer(name.replace(".", "_"), tensor)
        self._declared, self._with_words = network.declared, recipe.embedding != "output"
        self.widths: tuple[int, ...] = ()  # of the vector's parts, once it has run
        self.eval()

    def forward(self, ids: Tensor, mask: Tensor, pooled: Tensor) -> Tensor:
        """`mask` is 0 for padding, and `pooled` also for a prefix that is not pooled."""
        output = self.model(input_ids=ids, attention_mask=mask, output_hidden_states=True)
        tokens, pooled = output.last_hidden_state.float(), pooled[..., None].float()
        vectors = torch.cat([_pool(mode, tokens, pooled) for mode in self._declared.poolings], 1)
        for i, layer in enumerate(self._declared.layers):
            vectors = normalize(vectors) if layer == "Normalize" else self._dense(i, layer, vectors)
        parts = [vectors.float()]
        if self._with_words:
            words = normalize(_pool("mean", output.hidden_states[0].float(), pooled))
            parts.append(WORDS_WEIGHT * vectors.norm(dim=1, keepdim=True) * words)
        self.widths = tuple(int(part.shape[1]) for part in parts)
        return torch.cat(parts, 1)

    def _dense(self, i: int, activation: str, vectors: Tensor) -> Tensor:
        bias, residual = getattr(self, f"{i}_bias", None), getattr(self, f"{i}_residual", None)
        output: Tensor = getattr(torch.nn, activation)()(linear(vectors, self.get_buffer(f"{i}_weight"), bias))
        return output if residual is None else output + linear(vectors, residual)


class TextChunks:
    """Texts as runs of tokens that fit the network's window. Each has the prefix, and the network's own marks."""

    def __init__(self, network: SentenceNetwork, texts: Sequence[str]) -> None:
        declared, tokenizer, self._network = network.declared, network.tokenizer, network
        marked = tokenizer.encode("a")
        n_before, n_after = marked.special_tokens_mask.index(0), marked.special_tokens_mask[::-1].index(0)
        before, after = marked.ids[:n_before], marked.ids[len(marked.ids) - n_after :]
        prefix, *whole = (text.lower() if declared.lower_case else text for text in (declared.prefix, *texts))
        n_prefix = len(tokenizer.encode(prefix.strip(), add_special_tokens=False).ids)
        self.n_unpooled = 0 if declared.pools_prefix or not n_prefix else n_before + n_prefix
        self.tokens, owners, room = list[list[int]](), [], declared.window - n_before - n_after - n_prefix
        for i, text in enumerate(whole):
            ids = tokenizer.encode(prefix + text, add_special_tokens=False).ids
            n_pieces = max(1, -(-(len(ids) - n_prefix) // room))
            edges = [n_prefix + (len(ids) - n_prefix) * k // n_pieces for k in range(n_pieces + 1)]
            self.tokens += [(before + ids[:n_prefix] + ids[a:b] + after) or [network.pad] for a, b in pairwise(edges)]
            owners += [i] * n_pieces
        self.owners = np.array(owners)  # each piece's text

    def batches(self, pieces: np.ndarray, most_tokens: int) -> Iterator[np.ndarray]:
        """Of about one length each, so that little is padded."""
        batch: list[int] = []
        for piece in sorted(pieces.tolist(), key=lambda piece: len(self.tokens[piece])):
            if batch and (len(batch) + 1) * len(self.tokens[piece]) > most_tokens:
                yield np.array(batch)
                batch = []
            batch.append(piece)
        yield np.array(batch)

    def padded(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        return padded(self._network, self.n_unpooled, [self.tokens[piece] for piece in batch])


def padded(
    network: SentenceNetwork, n_unpooled: int, pieces: Sequence[list[int]], step: int = 1
) -> dict[str, np.ndarray]:
    """The embedder's arguments. Their length is a multiple of `step`, or the window."""
    longest = max(map(len, pieces))
    ids = np.full((len(pieces), max(longest, min(-(-longest // step) * step, network.declared.window))), network.pad)
    mask = np.zeros_like(ids)
    for row, tokens in enumerate(pieces):
        ids[row, : len(tokens)], mask[row, : len(tokens)] = tokens, 1
    return {"ids": ids, "mask": mask, "pooled": mask * (np.arange(ids.shape[1]) >= n_unpooled)}


def joined(pieces: Tensor, owners: Tensor, n_texts: int) -> Tensor:
    """Each text's vector: the mean direction of its pieces', at their mean length."""
    sums = pieces.new_zeros(n_texts, pieces.shape[1]).index_add(0, owners, pieces)
    lengths = pieces.new_zeros(n_texts).index_add(0, owners, pieces.norm(dim=1)) / owners.bincount()
    return normalize(sums) * lengths[:, None]
