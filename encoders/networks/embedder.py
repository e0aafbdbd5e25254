"""The torch module that a recipe describes: from prepared pixels to a vector."""

import copy
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate, layer_norm, normalize

from ..recipe import Recipe
from .pretrained import Network

SUMMED_SHARE = 0.4  # which leaves the sum about as long as the output


def _main_output(output: Any) -> Tensor:
    tensor: Tensor = output[0] if isinstance(output, tuple) else output
    return tensor


def _pool(output: Tensor, channels_last: bool) -> list[Tensor]:
    """Vectors of length 1: one of a map's upper and lower half, or the first token and the mean of the others."""
    if output.dim() == 3:
        tokens = layer_norm(output.float(), [int(output.shape[-1])])
        return [normalize(tokens[:, 0]), normalize(tokens[:, 1:].mean(1))]
    maps = (output.permute(0, 3, 1, 2) if channels_last else output).float()
    height = int(maps.shape[2])
    halves = torch.cat([maps[:, :, : (height + 1) // 2].mean((2, 3)), maps[:, :, height // 2 :].mean((2, 3))], 1)
    # About the signed root, which keeps a few strong channels from ruling, but with a finite slope at 0.
    halves = normalize(halves)
    return [normalize(halves / (halves.abs() + 1e-4).sqrt())]


class Embedder(torch.nn.Module):
    """Not thread-safe. With several scales, the vector is the mean of each scale's."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        super().__init__()
        self.model = copy.deepcopy(network.model).requires_grad_(False)
        for name, weight in recipe.weights.items():
            self.model.get_parameter(name).copy_(torch.tensor(weight))
        self.last_stage = [self.model.get_submodule(name) for name in network.last_stage()]
        self.widths: tuple[int, ...] = ()  # of the vector's parts, once it has run
        self._with_output = not recipe.pooled
        pooled = network.worth_pooling() if recipe.embedding != "output" and not recipe.pooled else recipe.pooled
        self._pooled = [self.model.get_submodule(name) for name in pooled]
        self._scales = recipe.scales
        self._is_compact = recipe.embedding == "compact"
        self._normalise = network.normalising() if self._is_compact else None
        self._channels_last = getattr(self.model, "output_fmt", None) == "NHWC"
        self._arguments: dict[tuple[int, int], tuple[Sequence[Any], dict[str, Any]]] = {}  # by scale and block
        self.eval()

    def forward(self, pixels: Tensor, keep: bool = False) -> tuple[Tensor, ...]:
        """The vectors and, with `keep`, what the last stage was given at each scale."""
        vectors, kept = [], list[Tensor]()
        if self._normalise:
            pixels = self._normalise(pixels.float())
        for scale, size in enumerate(self._scales or [0]):
            scaled = interpolate(pixels, (size, size), mode="bicubic") if size else pixels
            with ExitStack() as hooks:
                for i, block in enumerate(self.last_stage if keep else ()):
                    hooks.enter_context(block.register_forward_pre_hook(self._noting(scale, i, kept), with_kwargs=True))
                parts = self._parts(self.model, scaled)
            self.widths = tuple(int(part.shape[1]) for part in parts)
            vectors.append(torch.cat(parts, 1))
        return torch.stack(vectors).mean(0), *kept

    def resume(self, vectors: Tensor, kept: Sequence[Tensor]) -> Tensor:
        """The vectors, with the parts that come from the last stage worked out again."""

        def last_stage(scale: int, x: Tensor) -> Tensor:
            for i, block in enumerate(self.last_stage):
                positional, named = self._arguments[scale, i]
                x = _main_output(block(x, *positional, **named))
            return x

        fresh = torch.stack([torch.cat(self._parts(last_stage, *each), 1) for each in enumerate(kept)]).mean(0)
        return torch.cat([vectors[:, : vectors.shape[1] - fresh.shape[1]], fresh], 1)

    def _noting(self, scale: int, block: int, kept: list[Tensor]) -> Callable[..., None]:
        def note(_: Any, positional: Sequence[Any], named: dict[str, Any]) -> None:
            if not torch.jit.is_tracing():
                self._arguments[scale, block] = positional[1:], dict(named)
            kept.extend(positional[:1] if block == 0 else ())

        return note

    def _parts(self, run: Callable[..., Tensor], *inputs: Any) -> list[Tensor]:
        parts: list[Tensor] = []

        def pool(_: Any, given: Any, output: Any) -> None:
            parts.extend(_pool(_main_output(output), self._channels_last))

        with ExitStack() as hooks:
            for module in self._pooled:
                hooks.enter_context(module.register_forward_hook(pool))
            output = run(*inputs)
        if not self._with_output:
            return parts
        # The output gets a third of the say. With less, the stages' textures drown it while labels are few.
        output = normalize(output.float()) * max(1, len(parts) / 2) ** 0.5
        if self._is_compact and len({int(part.shape[1]) for part in parts}) == 1:
            # A transformer's blocks all add to the same channels, so its stages can be summed and lose little.
            return [torch.stack(parts).sum(0) / (SUMMED_SHARE * len(parts)) ** 0.5, output]
        return [*parts, output]
