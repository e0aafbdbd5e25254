"""The image sets, and their frozen embeddings."""

import hashlib
import random
import tarfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from liveforest.data.images.files import decode_image
from liveforest.encoders.head import folded
from liveforest.encoders.recipe import Recipe
from liveforest.spec import Embedding

from .data import Rows
from .report import Run

MAX_TESTED = 1000


class Images(NamedTuple):
    files: list[bytes]
    labels: list[str]

    def samples(self) -> list[dict[str, object]]:
        return [{"image": file, "label": label} for file, label in zip(*self, strict=True)]

    def digests(self) -> list[str]:
        return [hashlib.blake2b(file, digest_size=8).hexdigest() for file in self.files]

    def first(self, n: int) -> "Images":
        return Images(self.files[:n], self.labels[:n])


def joined(*sets: Images) -> Images:
    return Images([file for each in sets for file in each.files], [label for each in sets for label in each.labels])


def image_set(folder: Path, name: str) -> tuple[Images, Images]:
    """Training and test images, each in a fixed random order."""
    with tarfile.open(folder / f"images/{name}.tar") as archive:
        files = {member.name: file.read() for member in archive if (file := archive.extractfile(member))}
    parts = []
    for part in ("train", "test"):
        paths = sorted(path for path in files if path.split("/")[-3] == part)
        random.Random(0).shuffle(paths)
        parts.append(Images([files[path] for path in paths], [path.split("/")[-2] for path in paths]))
    return parts[0], parts[1].first(MAX_TESTED)


def embed(recipe: Recipe, images: Images) -> np.ndarray:
    from liveforest.encoders.networks.trunk import load_trunk

    trunk = load_trunk(recipe, "auto")
    return trunk.embed(trunk.prepare(decode_image(file)) for file in images.files)


def _both_embeddings(backbone: str, images: Images) -> dict[str, np.ndarray]:
    """From one pass, so that the rivals see the same pixels. The output is the last part of the stages' vector."""
    import torch

    from liveforest.devices import pick_device
    from liveforest.encoders.networks.embedder import Embedder
    from liveforest.encoders.networks.pretrained import load_network
    from liveforest.encoders.networks.runtimes import fastest

    network = load_network(backbone)
    embedder = Embedder(network, Recipe(backbone, embedding="compact"))

    def pixels(files: list[bytes]) -> torch.Tensor:
        return torch.stack(
            [network.prepare(decode_image(file, network.least_side("compact")), "compact") for file in files]
        )

    embedder(example := pixels(images.files[:1]))
    n_outputs, run = embedder.widths[-1], fastest(embedder, example[0], pick_device("auto"))
    rows = np.concatenate([run(pixels(images.files[at : at + 8]))[0] for at in range(0, len(images.files), 8)])
    return {"compact": folded(rows).astype(np.float16), "output": normalize(rows[:, -n_outputs:])}


def frozen_features(cache: Path, backbone: str, images: Images, embedding: Embedding = "output") -> np.ndarray:
    """The backbone's own output, or with "compact" what generation 0 sees. It is kept on disk for the next time."""
    key = repr([backbone, "compact", images.digests()])
    path = cache / f"{hashlib.blake2b(key.encode(), digest_size=8).hexdigest()}.npz"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        np.savez(path, **_both_embeddings(backbone, images))
    return np.load(path)[embedding].astype(float)


class Embedded(NamedTuple):
    """An image set twice over: as liveforest sees it, and as the rivals do."""

    train: Rows
    test: Rows
    plain_train: Rows
    plain_test: Rows


def embedded(run: Run, backbone: str, name: str) -> Embedded:
    images = image_set(run.data, name)
    classes, embeddings = sorted(set(images[0].labels)), list[Embedding](["compact", "output"])
    return Embedded(
        *(
            Rows(frozen_features(run.out / "cache", backbone, each, embedding), np.searchsorted(classes, each.labels))
            for embedding in embeddings
            for each in images
        )
    )
