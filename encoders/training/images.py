"""A pretrained network whose last stage, or all of it, is being trained on a fixed list of images."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import median

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision import transforms

from liveforest.data.images.files import decode_image
from liveforest.data.images.windows import NO_WINDOWS, Windows
from liveforest.devices import mixed_precision, pick_device
from liveforest.tuning_options import CannotTune

from ..networks.embedder import Embedder
from ..networks.pretrained import load_network
from ..networks.runtimes import fastest, with_torch
from ..recipe import Recipe
from .tunable import Tunable

BATCH_IMAGES = {"cpu": 8, "cuda": 32}
MAX_CACHE_BYTES = 2 * 2**30
RATE = 0.008  # of the weights' usual size, which differs tenfold between networks
EARLY_RATE = 0.1  # of the last stage's
TOKENS_KEPT, COLUMNS_KEPT = 0.25, 0.7


def _thinned(x: Tensor) -> Tensor:
    """A random part of each input to the last stage. It trains faster, and sees something new each time."""
    if x.dim() == 3:
        order = torch.rand(x.shape[:2], device=x.device)
        order[:, 0] = -1  # the class token
        chosen = order.argsort(1)[:, : 1 + round(TOKENS_KEPT * x.shape[1])]
        return x.gather(1, chosen[..., None].expand(-1, -1, x.shape[2]))
    width = max(1, round(COLUMNS_KEPT * x.shape[3]))
    lefts = torch.randint(x.shape[3] - width + 1, (len(x),)).tolist()
    return torch.stack([each[..., left : left + width] for each, left in zip(x, lefts, strict=True)])


class TunableImages(Tunable):
    """Batch norm stays fixed."""

    def __init__(
        self, recipe: Recipe, images: Sequence[bytes], device: str, cache: bool = True, windows: Windows = NO_WINDOWS
    ) -> None:
        self.device = pick_device(device)
        self.frozen = np.zeros((0, 0), np.float32)  # each image's vector before training
        self._network, self._images, self._windows = load_network(recipe.name, recipe.pin), images, windows
        recipe = replace(recipe, pooled=self._network.worth_pooling(), pin=self._network.pin)
        self.embedder = Embedder(self._network, recipe)
        self.has_stages, self.batch_size = bool(recipe.pooled), BATCH_IMAGES[self.device.type]
        self._cache: list[np.ndarray] = []  # what the last stage is given, at each scale
        self._kept_pixels: dict[int, Tensor] = {}  # by row, for training without that cache
        self._augment, self.pretrained = False, self._network.model
        self._decoding = ThreadPoolExecutor(torch.get_num_threads())

        pixels = self._network.prepare(Image.new("RGB", (8, 8), "teal"), recipe.embedding).expand(3, -1, -1, -1)
        try:
            vectors, *kept = with_torch(self.embedder, self.device, keep=True)(pixels)
        except (RuntimeError, ValueError, AssertionError) as error:
            raise CannotTune(f"{recipe.name} does not run at the scales {list(recipe.scales)}: {error}") from None
        self.recipe = replace(recipe, widths=self.embedder.widths)
        inputs = [torch.from_numpy(each[:2]).to(self.device) for each in kept]
        self._can_thin = self._resume(vectors[:2], [_thinned(each) for each in inputs]) is not None
        self.suits_ridge = all(each.dim() == 4 for each in inputs)  # A quarter of the tokens are not near enough.
        resumed = self._resume(vectors[:2], inputs)
        fits = len(images) * sum(each[0].size for each in kept) * 2 <= MAX_CACHE_BYTES
        if cache := cache and fits and resumed is not None and np.allclose(resumed, vectors[:2], atol=1e-2):
            self._cache = [np.empty((len(images), *each.shape[1:]), np.float16) for each in kept]
        self._run = fastest(self.embedder, pixels[0], self.device, keep=cache)

    def embed_frozen(self) -> Iterator[int]:
        self.frozen = np.empty((len(self._images), sum(self.recipe.widths)), np.float32)
        for rows in self.batches(np.arange(len(self._images))):
            self.frozen[rows], *kept = self._run(self._pixels(rows))
            for cache, each in zip(self._cache, kept, strict=True):
                cache[rows] = each
            yield int(rows[-1]) + 1

    def unfreeze(self, whole: bool, augment: bool) -> list[tuple[list[torch.nn.Parameter], float]]:
        self.embedder.model.load_state_dict(self._network.model.state_dict())
        self._augment = augment
        if whole or augment:
            self._cache = []
        last = [parameter for block in self.embedder.last_stage for parameter in block.parameters()]
        early = [each for each in self.embedder.parameters() if whole and not any(each is other for other in last)]
        for parameter in last + early:
            parameter.requires_grad_()
        rate = RATE * median(float(each.detach().std()) for each in last if each.dim() > 1)
        return [(last, rate), (early, rate * EARLY_RATE)]

    def vectors(self, rows: np.ndarray, training: bool) -> Tensor:
        with torch.set_grad_enabled(training), mixed_precision(self.device, training):
            if not self._cache:
                pixels = self._training_pixels(rows) if training else self._pixels(rows)
                vectors: Tensor = self.embedder(pixels.to(self.device, memory_format=torch.channels_last))[0]
                return vectors
            kept = [torch.from_numpy(cache[rows]).to(self.device) for cache in self._cache]
            kept = [(_thinned(x) if training and self._can_thin else x).float() for x in kept]
            kept = [x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x for x in kept]
            return self.embedder.resume(torch.from_numpy(self.frozen[rows]).to(self.device), kept)

    def _prepare(self, row: int) -> Tensor:
        return self._network.prepare(decode_image(self._images[row], windows=self._windows), self.recipe.embedding)

    def _pixels(self, rows: np.ndarray) -> Tensor:
        return torch.stack(list(self._decoding.map(self._prepare, rows.tolist())))

    def _training_pixels(self, rows: np.ndarray) -> Tensor:
        """Each image is decoded once, as long as there is room to keep it."""
        kept, new = self._kept_pixels, [row for row in rows.tolist() if row not in self._kept_pixels]
        fresh = {row: each.half() for row, each in zip(new, self._decoding.map(self._prepare, new), strict=True)}
        kept |= {row: each for row, each in fresh.items() if len(kept) * each.nbytes < MAX_CACHE_BYTES}
        prepared = [(fresh[row] if row in fresh else kept[row]).float() for row in rows.tolist()]
        if self._augment:
            crop = transforms.RandomResizedCrop(prepared[0].shape[1:], scale=(0.6, 1))
            prepared = [transforms.RandomHorizontalFlip()(crop(each)) for each in prepared]
        return torch.stack(prepared)

    def _resume(self, vectors: np.ndarray, kept: list[Tensor]) -> np.ndarray | None:
        """None if the last stage cannot run by itself on these, as when it has windows or relative positions."""
        try:
            with torch.no_grad():
                return self.embedder.resume(torch.from_numpy(vectors).to(self.device), kept).cpu().numpy()
        except (RuntimeError, ValueError, TypeError, AssertionError):
            return None
