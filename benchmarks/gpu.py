"""The forest and the backbone on a GPU, beside one CPU core: python -m benchmarks.gpu [--device cuda]

It needs no data, and ends with status 1 if the two disagree.
"""

import argparse
import sys
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_digits

from liveforest.devices import pick_device
from liveforest.encoders.networks.trunk import load_trunk
from liveforest.encoders.recipe import Recipe
from liveforest.errors import LiveForestError
from liveforest.forest import OnlineForestClassifier, TensorForest
from liveforest.settings import DEFAULT_BACKBONE

from .report import print_table

T = TypeVar("T")
N_CLASSES, N_TESTED = 20, 5000
LEAST_AGREEMENT, MOST_LOSS = 0.98, 0.02  # Half precision may turn a few close calls.


def timed(device: torch.device, work: Callable[[], T]) -> tuple[T, float]:
    started, result = time.perf_counter(), work()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return result, time.perf_counter() - started


def forest(device: torch.device, n_rows: int, n_features: int) -> bool:
    rng, settings = np.random.default_rng(0), {"memory_mb": 4096}
    y = rng.integers(N_CLASSES, size=n_rows + N_TESTED)
    x = (0.35 * rng.normal(size=(N_CLASSES, n_features))[y] + rng.normal(size=(len(y), n_features))).astype(np.float32)
    (x, x_test), (y, y_test) = np.split(x, [n_rows]), np.split(y, [n_rows])
    rows, labels = torch.tensor(x, device=device), torch.tensor(y, device=device)
    (first := OnlineForestClassifier(2).fit(x[:99], y[:99])).predict_proba(x[:99])  # Both sides start warm.
    TensorForest(first, device).partial_fit(rows[:99], labels[:99]).predict_proba(rows[:99])

    compiled, grow_s = timed(device, lambda: OnlineForestClassifier(**settings).fit(x, y))
    expected, predict_s = timed(device, lambda: compiled.predict_proba(x))
    twin = TensorForest(compiled, device)
    found, twin_predict_s = timed(device, lambda: twin.predict_proba(rows))
    grown, twin_grow_s = timed(
        device, lambda: TensorForest(OnlineForestClassifier(**settings), device).partial_fit(rows, labels)
    )
    times = {"growing": (grow_s, twin_grow_s), "predicting": (predict_s, twin_predict_s)}
    cells = {name: [f"{ours:.2f} s", f"{twins:.2f} s", f"{ours / twins:.2f}"] for name, (ours, twins) in times.items()}
    accuracies = [each.score(x_test, y_test) for each in (compiled, grown.to_classifier())]
    cells["test accuracy"] = [*(f"{each:.3f}" for each in accuracies), ""]
    print_table(
        f"{n_rows:,} x {n_features}, 100 trees", ["one core, compiled", f"torch on {device}", "speed-up"], cells
    )
    same_leaves = np.array_equal(twin.apply(rows[:N_TESTED]).cpu(), compiled.apply(x[:N_TESTED]))
    gap = np.abs(found.cpu().numpy() - expected).max()
    print(f"\nThe same leaves for one forest: {same_leaves}. Its probabilities differ by {gap:.1g}.")
    return same_leaves and gap < 1e-6 and accuracies[1] > accuracies[0] - MOST_LOSS


def backbone(device: torch.device, name: str, n_images: int) -> bool:
    digits, cells, vectors = load_digits(), {}, []
    images = [
        Image.fromarray((pixels * 255 / 16).astype(np.uint8)).convert("RGB") for pixels in digits.images[:n_images]
    ]
    for where in ("cpu", str(device)):
        trunk = load_trunk(Recipe(name, embedding="compact"), where)
        prepared = [trunk.prepare(image) for image in images]
        trunk.embed(prepared)  # A GPU records its work for each size of batch.
        embedded, seconds = timed(device, lambda: trunk.embed(prepared))  # noqa: B023
        vectors.append(embedded.astype(float))
        cells[where] = [f"{n_images / seconds:.0f}"]
    print_table(name, ["images a second"], cells)
    half = n_images // 2
    model = OnlineForestClassifier().fit(vectors[0][:half], digits.target[:half])
    agreement = (model.predict(vectors[0][half:]) == model.predict(vectors[1][half:])).mean()
    print(f"\nUnseen images that get the same label from the embeddings of the CPU and of {device}: {agreement:.1%}")
    return bool(agreement >= LEAST_AGREEMENT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--features", type=int, default=512)
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument("--images", type=int, default=1000)
    given = parser.parse_args()
    try:
        device = pick_device(given.device)
    except LiveForestError as error:
        parser.error(str(error))
    sys.exit(not all([forest(device, given.rows, given.features), backbone(device, given.backbone, given.images)]))


if __name__ == "__main__":
    main()
