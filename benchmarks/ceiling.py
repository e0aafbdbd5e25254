"""The most images that the service could learn if its backbone ran on a GPU: python -m benchmarks.ceiling --data FOLDER

No GPU is used. The backbone's forward pass is replaced by a wait of the length that a fast one would take, and returns
real vectors that were computed beforehand. All else is the service, on a real Redis. It uses so little of the
project's insides that a copy of this file also measures an older commit.
"""

import argparse
import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

from liveforest.clients import Client
from liveforest.data.images.files import decode_image, encode_image
from liveforest.data.schemas.preprocessing import Preprocessing
from liveforest.encoders.image import ImageEncoder
from liveforest.encoders.networks import trunk
from liveforest.service.processes import serving_apart
from liveforest.settings import DEFAULT_BACKBONE, Settings
from liveforest.spec import ModelSpec

from .data import Rows
from .deployments import durable_redis, wait_to_learn
from .images import image_set
from .live import taught
from .load import jittered, send
from .report import print_table, seconds_of

LAUNCH_S, IMAGE_S = 0.002, 0.0001  # for a batch, and for each image of it: about 10,000 a second
GPU_BATCH = 128
N_CLASSES, N_REAL, N_WARMING = 10, 160, 200
SIZES = (640, 480), (1920, 1080)


class Waiting:
    """In place of `fastest`. It runs the real network until it `is_replaying`, and then gives the rows of `replay`."""

    def __init__(self, fastest: Callable[..., Any]) -> None:
        self._fastest, self.rows, self.replay = fastest, list[np.ndarray](), iter(())
        self.is_replaying = False

    def __call__(self, *arguments: Any, **named: Any) -> Callable[[torch.Tensor], list[np.ndarray]]:
        real = self._fastest(*arguments, **named)

        def run(pixels: torch.Tensor) -> list[np.ndarray]:
            if not self.is_replaying:
                self.rows += list((outputs := real(pixels))[0])
                return outputs
            time.sleep(LAUNCH_S + IMAGE_S * len(pixels))
            return [np.stack(list(itertools.islice(self.replay, len(pixels))))]

        return run


def _photo(file: bytes, size: tuple[int, int], rng: np.random.Generator) -> bytes:
    """With a sensor's noise, without which an enlarged image would be too quick to decode."""
    pixels = np.asarray(decode_image(file).resize(size, Image.Resampling.BICUBIC)) + rng.normal(0, 3, (*size[::-1], 3))
    return encode_image(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), "JPEG", quality=85)


def _cpu_ms(encoder: ImageEncoder, photos: list[bytes]) -> float:
    started = time.process_time()
    for _ in range(5):
        encoder.embed(Preprocessing(), [encoder.prepare(each)[0] for each in photos])
    return (time.process_time() - started) / (5 * len(photos)) * 1000


def _ingest_rate(waiting: Waiting, photos: list[bytes], rows: Rows) -> float:
    entries = [{"image": file, "label": str(y)} for file, y in zip(itertools.cycle(photos), rows.y)]
    with durable_redis() as server, serving_apart(Settings(redis=server.url, port=0)) as url, Client(url) as client:
        for name, some in (("warm", entries[:N_WARMING]), ("m", entries)):
            client.create(name, input="image", tuning={"auto": False})
            time.sleep(2)
            waiting.replay, started = itertools.cycle(rows.x.astype(np.float32)), time.perf_counter()
            send(server.client, name, some)
            wait_to_learn(client, name, len(some))
        return len(entries) / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--images", type=int, default=3000)
    given, rng = parser.parse_args(), np.random.default_rng(0)
    train = image_set(given.data, "scene15")[0]
    classes = np.unique(train.labels, return_inverse=True)[1]
    files, y = [train.files[i] for i in np.flatnonzero(classes < N_CLASSES)[:N_REAL]], classes[classes < N_CLASSES]
    with patch.object(trunk, "fastest", waiting := Waiting(trunk.fastest)):
        encoder = ImageEncoder(ModelSpec(input="image", backbone=DEFAULT_BACKBONE), None, "auto")
        vectors = encoder.embed(Preprocessing(), files)
        rows = jittered(Rows(np.array(waiting.rows), y[:N_REAL]), given.images, spread=0.7)
        waiting.is_replaying, waiting.replay = True, itertools.cycle(waiting.rows)
        encoder._trunk.capacity = GPU_BATCH
        photos = {size: [_photo(file, size, rng) for file in files[:32]] for size in SIZES}
        table = {f"CPU ms for a JPEG of {w} x {h}": f"{_cpu_ms(encoder, photos[w, h]):.1f}" for w, h in SIZES}
        learnt = jittered(Rows(vectors.astype(float), y[:N_REAL]), given.images, spread=0.7)
        taught(learnt.take(slice(N_WARMING)), 0)
        table["ms to learn a vector"] = f"{seconds_of(taught, learnt, 0) / given.images * 1000:.2f}"
        table["ceiling, images a second"] = f"{_ingest_rate(waiting, photos[SIZES[0]], rows):.0f}"
    print_table(f"With no GPU; vectors of {vectors.shape[1]}", ["measured"], {k: [v] for k, v in table.items()})


if __name__ == "__main__":
    main()
