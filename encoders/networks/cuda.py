"""Running a network fast on a GPU. Each means is checked against float32 first, and left out if it fails."""

import logging
import threading
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from liveforest.devices import full_precision

log = logging.getLogger(__name__)

Inputs = dict[str, np.ndarray]  # the module's arguments, in order, with a row for each item
Forward = Callable[..., Tensor]

PIECES = 2  # of a large batch, so that one is copied while the other is computed
LEAST_PIECE = 32
TOLERANCE = 0.01  # of a vector's length
_capturing = threading.Lock()


def _agree(found: np.ndarray, expected: np.ndarray) -> bool:
    return bool((np.linalg.norm(found - expected, axis=1) <= TOLERANCE * np.linalg.norm(expected, axis=1)).all())


def _in_full(forward: Forward, *tensors: Tensor) -> Tensor:
    with torch.no_grad(), full_precision(tensors[0].device):
        return forward(*tensors)


def _in_half(forward: Forward, *tensors: Tensor) -> Tensor:
    with torch.no_grad(), torch.autocast(tensors[0].device.type, torch.float16, cache_enabled=False):
        return forward(*tensors).float()


class _Graphs:
    """Replays the kernels that were recorded for a shape, which saves launching each from Python."""

    def __init__(self, forward: Forward) -> None:
        self._forward = forward
        self._recorded: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def __call__(self, *tensors: Tensor) -> Tensor:
        n = len(tensors[0])
        rows = torch.arange(1 << (n - 1).bit_length(), device=tensors[0].device).clamp(max=n - 1)  # so few shapes
        padded = [each[rows] for each in tensors]
        if (shapes := tuple(each.shape for each in padded)) not in self._recorded:
            self._recorded[shapes] = self._record(padded)
        graph, inputs, output = self._recorded[shapes]
        for fixed, given in zip(inputs, padded, strict=True):
            fixed.copy_(given)
        graph.replay()
        return output[:n].clone()  # The graphs share their memory.

    def _record(self, inputs: list[Tensor]) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]:
        with _capturing, torch.cuda.device(inputs[0].device):
            if not self._recorded:
                self._stream, self._pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._forward(*inputs)  # Libraries set themselves up at first, which cannot be recorded.
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                output = self._forward(*inputs)
        return graph, inputs, output


class DeviceRun:
    """`forward` gives a vector for each row, on the device. Not thread-safe."""

    def __init__(self, forward: Forward, device: torch.device, tried: Inputs) -> None:
        self._device, self._most_rows = device, 2**31
        self._copying = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._exact = self._fast = partial(_in_full, forward)
        self.means: list[str] = []  # that have passed
        self._try("half precision", partial(_in_half, forward), tried)
        self._try("CUDA graphs", _Graphs(self._fast), tried)

    def __call__(self, inputs: Inputs) -> np.ndarray:
        rows = self._halving(self._fast, list(inputs.values()))
        if len(overflowed := np.flatnonzero(~np.isfinite(rows).all(axis=1))):
            rows[overflowed] = self._halving(self._exact, [each[overflowed] for each in inputs.values()])
        return rows

    def _try(self, name: str, way: Forward, tried: Inputs) -> None:
        """In both orders, since a recording may have kept something of its first inputs."""
        try:
            for step in (1, -1):
                arrays = [each[::step].copy() for each in tried.values()]
                if not _agree(self._halving(way, arrays), self._halving(self._exact, arrays)):
                    raise ValueError("it gives other vectors")
        except (RuntimeError, ValueError, AssertionError) as error:
            log.warning("Embedding without %s: %.200s", name, error)
        else:
            self._fast, self.means = way, [*self.means, name]  # type: ignore[assignment]

    def _halving(self, way: Forward, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Out of memory, it takes half as many rows at a time from then on."""
        n = len(arrays[0])
        while True:
            step = min(n, self._most_rows, max(LEAST_PIECE, -(-n // PIECES)))
            try:
                pieces = [way(*(self._upload(each[at : at + step]) for each in arrays)) for at in range(0, n, step)]
                return torch.cat(pieces).cpu().numpy()
            except torch.OutOfMemoryError:
                if step == 1:
                    raise
            self._most_rows = step // 2
            log.warning("The GPU is out of memory, so a batch now has at most %d rows.", self._most_rows)
            torch.cuda.empty_cache()

    def _upload(self, array: np.ndarray) -> Tensor:
        if self._copying is None:
            return torch.from_numpy(array)
        with torch.cuda.stream(self._copying):
            tensor = torch.from_numpy(array).pin_memory().to(self._device, non_blocking=True)
        (computing := torch.cuda.current_stream(self._device)).wait_stream(self._copying)
        tensor.record_stream(computing)
        return tensor
