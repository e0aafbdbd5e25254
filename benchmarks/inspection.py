"""Inspection through the service: python -m benchmarks.inspection --data FOLDER [PART ...]

Every third test image of a product is set aside. The defaults were chosen on those, and labelled defects are drawn
from them. All figures are on the other two thirds.
"""

import argparse
import hashlib
import json
import os
import random
import statistics
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from PIL import Image, ImageDraw
from sklearn.metrics import roc_auc_score

from liveforest.clients import Client
from liveforest.clients.readers.inspection import MASK_FOLDERS
from liveforest.data.images.files import encode_image
from liveforest.encoders.networks.patch_trunk import PatchTrunk, load_patch_trunk
from liveforest.encoders.recipe import Recipe
from liveforest.service.server import serving
from liveforest.settings import DEFAULT_BACKBONE, Settings
from tests.support.processes import wait_until

from .deployments import durable_redis, memory_mb, one_serve
from .report import Run, parse_arguments, print_table, seconds_of

PRODUCTS = ("bottle", "screw", "tile")
N_FEW, N_DEFECTS, N_CALIBRATED, MAP_SIDE = 16, 10, 100, 256
ASKED = (0.02, 0.1)
COLUMNS = ["image AUROC", "pixel AUROC", "caught", "false alarms"]


class Product(NamedTuple):
    good: list[Path]
    aside: list[Path]
    test: list[Path]

    def drawn(self, seed: int) -> tuple[list[Path], list[Path]]:
        """The good images and the defects that are set aside, each in a random order."""
        rng, defects = random.Random(seed + 1), [path for path in self.aside if path.parent.name != "good"]
        return rng.sample(self.good, len(self.good)), rng.sample(defects, len(defects))


@contextmanager
def unpacked(run: Run, name: str) -> Iterator[Product]:
    with tempfile.TemporaryDirectory() as folder, tarfile.open(run.data / f"inspection/{name}.tar") as archive:
        archive.extractall(folder, filter="data")
        good, test = (sorted(Path(folder, name, part).glob("*/*"), key=str) for part in ("train", "test"))
        yield Product(good, test[::3], [path for i, path in enumerate(test) if i % 3])


def _mask(path: Path) -> np.ndarray:
    found = [
        file for name in MASK_FOLDERS for file in (path.parents[2] / name / path.parent.name).glob(f"{path.stem}.*")
    ]
    mask = Image.open(found[0]).convert("L") if found else Image.new("L", (1, 1))
    return np.asarray(mask.resize((MAP_SIDE, MAP_SIDE), Image.Resampling.BOX)) > 127


def _figures(test: list[Path], answers: list[dict[str, Any]]) -> list[float]:
    is_bad, scores = np.array([path.parent.name != "good" for path in test]), np.array([a["score"] for a in answers])
    maps = [
        Image.fromarray(np.float32(a["map"])).resize((MAP_SIDE, MAP_SIDE), Image.Resampling.BILINEAR) for a in answers
    ]
    by_pixel = roc_auc_score(np.array(list(map(_mask, test))).ravel()[::3], np.array(maps).ravel()[::3])
    return [roc_auc_score(is_bad, scores), by_pixel, np.mean(scores[is_bad] > 1), np.mean(scores[~is_bad] > 1)]


def _teach(client: Client, name: str, paths: list[Path]) -> None:
    client.push(name, paths, [path.parent.name for path in paths])
    wait_until(lambda: not client.status(name)["lag"], 900)


def _cells(runs: list[list[float]]) -> list[str]:
    return [f"{100 * mean:.1f}" for mean in np.mean(runs, axis=0)]


@contextmanager
def service() -> Iterator[Client]:
    """In this process, where the backbone remembers what it has made of each image, so that draws are quick."""
    embed, seen = PatchTrunk.embed, dict[bytes, np.ndarray]()

    def remembering(trunk: PatchTrunk, tiles: list[np.ndarray]) -> np.ndarray:
        if (key := hashlib.blake2b(np.stack(tiles).tobytes()).digest()) not in seen:
            seen[key] = embed(trunk, tiles)
        return seen[key]

    with (
        patch.object(PatchTrunk, "embed", remembering),
        durable_redis() as server,
        serving(Settings(redis=server.url, port=0)) as url,
        Client(url) as client,
    ):
        yield client


def _false_alarms(client: Client, name: str, good: list[Path]) -> list[str]:
    """A score is in units of the threshold, so one image shows how another setting moves them all."""
    scores, shares = np.array([each["score"] for each in client.predict_many(name, good)]), []
    for asked in reversed(ASKED):
        client.create(name, false_alarms=asked)
        shares.insert(0, f"{np.mean(scores * client.predict(name, image=good[0])['score'] / scores[0] > 1):.0%}")
    return shares


def accuracy(run: Run, names: Sequence[str]) -> None:
    """Labelled defects have no box."""
    for title in names:
        with unpacked(run, title) as product, service() as client:
            runs = []
            for seed in run.seeds:
                (good, defects), name = product.drawn(seed), f"few{seed}"
                client.create(name, task="inspection")
                for paths in (good[:N_FEW], defects[:N_DEFECTS]):
                    _teach(client, name, paths)
                    runs.append(_figures(product.test, client.predict_many(name, product.test, map=True)))
                client.delete(name)
            rows = {f"{N_FEW} good": _cells(runs[::2]), f"and {N_DEFECTS} defects": _cells(runs[1::2])}
            print_table(title, COLUMNS, rows)
            client.create("all", task="inspection")
            _teach(client, "all", good[:N_CALIBRATED])
            alarms = _false_alarms(client, "all", good[N_CALIBRATED : 2 * N_CALIBRATED])
            print_table("False alarms on 100 more", (f"{asked:.0%} asked" for asked in ASKED), {title: alarms})
            _teach(client, "all", good[N_CALIBRATED:])
            figures = _figures(product.test, client.predict_many("all", product.test, map=True))
            print_table(title, COLUMNS, {f"all {len(good)} good": _cells([figures])})


def other_kinds(run: Run, names: Sequence[str]) -> None:
    """What ten defects of half of the kinds do to the other kinds."""
    rows = {}
    for title in names:
        with unpacked(run, title) as product, service() as client:
            good, defects = product.drawn(0)
            taught = sorted({path.parent.name for path in defects})[::2]
            others, row = [path for path in product.test if path.parent.name not in taught], []
            client.create("m", task="inspection")
            for paths in (good[:N_FEW], [path for path in defects if path.parent.name in taught][:N_DEFECTS]):
                _teach(client, "m", paths)
                row += _cells([_figures(others, client.predict_many("m", others, map=True))[:1]])
            rows[title] = row
    print_table("Image AUROC of the other kinds", ["before", "after"], rows)


def _marked(path: Path, rng: random.Random, is_marked: bool) -> tuple[bytes, list[float]]:
    """Enlarged to 2,000 pixels, with a grey dot of 20 somewhere in its middle half."""
    image, place = Image.open(path).convert("RGB").resize((2000, 2000)), [rng.uniform(0.25, 0.75) for _ in range(2)]
    if is_marked:
        level = image.convert("L").getpixel(centre := (int(2000 * place[0]), int(2000 * place[1])))
        ImageDraw.Draw(image).circle(centre, 10, (level + 100 if level < 128 else level - 100,) * 3)
    return encode_image(image, "JPEG", quality=90), place


def marks(run: Run, names: Sequence[str]) -> None:
    rows = {}
    with unpacked(run, names[0]) as product, service() as client:
        for resolution in (448, 896):
            good, rng, name = product.drawn(0)[0], random.Random(0), f"at{resolution}"
            client.create(name, task="inspection", resolution=resolution)
            client.push(name, [_marked(path, rng, False)[0] for path in good[:8]], ["good"] * 8, wait=True)
            files, places = zip(*(_marked(path, rng, True) for path in good[8:18]), strict=True)
            boxes = [[region["box"] for region in each["regions"][:1]] for each in client.predict_many(name, files)]
            pairs = [(np.array(box), np.array(at)) for each, at in zip(boxes, places, strict=True) for box in each]
            n_found = sum(((box[:2] - 0.01 < at) & (at < box[2:] + 0.01)).all() for box, at in pairs)
            rows[str(resolution)] = [f"{n_found} of {len(files)}"]
    print_table("Resolution", ["marks in the worst box"], rows)


def speed(run: Run, names: Sequence[str]) -> None:
    """Beside anomalib's PatchCore, if BENCHMARK_ANOMALIB names the Python of an environment that has it."""
    for title in names:
        with unpacked(run, title) as product, one_serve() as (_, process, url), Client(url) as client:
            good, trunk = product.drawn(0)[0], load_patch_trunk(Recipe(DEFAULT_BACKBONE), "cpu")
            client.create("m", task="inspection")
            client.push("m", good[:3], ["good"] * 3, wait=True)
            learning_s = seconds_of(_teach, client, "m", good[3:N_FEW]) / (N_FEW - 3)
            auroc = _auroc(product.test, [each["score"] for each in client.predict_many("m", product.test)])
            tile = [np.zeros((3, 448, 448), np.uint8)]
            pairs = [(seconds_of(trunk.embed, tile), seconds_of(client.predict, "m", image=each)) for each in good[-9:]]
            label_s = statistics.median(seconds_of(_teach, client, "m", [each]) for each in good[-5:])
            (bare_s, predicting_s), mb = np.median(pairs, axis=0), memory_mb(process.pid)
            rows = {"liveforest": [auroc, f"{learning_s * N_FEW:.1f}", f"{predicting_s:.2f}", f"{mb:.0f}"]}
            print(f"\nThe bare backbone takes {bare_s:.2f} s, and a label counts after {label_s:.2f} s.")
            if python := os.environ.get("BENCHMARK_ANOMALIB"):
                rows["PatchCore"] = _patchcore(python, good[:N_FEW], product.test)
        print_table(f"{title}, {N_FEW} good", ["image AUROC", "learning, s", "a prediction, s", "MB"], rows)


def _auroc(test: list[Path], scores: list[float]) -> str:
    return f"{100 * roc_auc_score([path.parent.name != 'good' for path in test], scores):.1f}"


def _patchcore(python: str, good: list[Path], test: list[Path]) -> list[str]:
    """Unless large arrays are mapped one by one, choosing its coreset scatters the heap over many gigabytes."""
    paths, script = (
        json.dumps([list(map(str, each)) for each in (good, test)]),
        Path(__file__).with_name("patchcore.py"),
    )
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": str(2**22)}
    peer = json.loads(
        subprocess.check_output([python, "-P", script], input=paths.encode(), env=environment).splitlines()[-1]
    )
    return [_auroc(test, peer["scores"]), f"{peer['fit_s']:.1f}", f"{peer['each_s']:.2f}", f"{peer['mb']:.0f}"]


PARTS = {part.__name__: part for part in (accuracy, other_kinds, marks, speed)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--product", action="append", help="in place of the usual")
    given = parse_arguments(parser, PARTS, "inspection/")
    for part in given.parts or PARTS:
        PARTS[part](Run(given.data, given.out, range(given.seeds), range(1)), given.product or PRODUCTS)


if __name__ == "__main__":
    main()
