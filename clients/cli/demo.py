"""The demo: stream labelled images through a running service, and tell what happens."""

import json
import math
import shlex
import socket
from pathlib import Path

from liveforest.errors import InvalidInput
from liveforest.limits import ACCURACY_WINDOW
from liveforest.logs import printable
from liveforest.settings import FAST_BACKBONE, Settings

from ..client import Client
from ..readers.folders import LabelledFile, find_labelled, read_image, read_samples
from .terminal import console, report_skipped, tracked
from .transfers import wait_until_learnt

MODEL = "demo"
N_DIGITS = 900
MAX_TEST_IMAGES = 150
TUNING_BUDGET_S = 90
FIRST_STAGE = 10  # images; each later stage doubles the total


def write_digits(folder: Path) -> Path:
    """Handwritten digits that scikit-learn ships (Alpaydin and Kaynak, UCI), as a folder of class folders."""
    from PIL import Image
    from sklearn.datasets import load_digits

    digits = load_digits()
    for i, (pixels, label) in enumerate(zip(digits.images[:N_DIGITS], digits.target, strict=False)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 - pixels * 255 / 16).astype("uint8")).save(folder / str(label) / f"{i}.png")
    return folder


def demo_settings(data: Path, port: int | None) -> Settings:
    """On loopback and its own store, whatever the environment says, and on a free port if 8000 is taken."""
    settings = Settings.load(data=data, port=port, host="127.0.0.1", workers=True, backbone=FAST_BACKBONE)
    if "port" not in settings.model_fields_set:
        try:
            socket.create_server((settings.host, settings.port)).close()
        except OSError:
            settings.port = 0
    settings.redis = None
    return settings


def split_folder(folder: Path) -> tuple[list[LabelledFile], list[LabelledFile]]:
    """Images to learn, and images to test on."""
    if not folder.is_dir():
        raise InvalidInput(f"{folder} is not a folder. Give one that holds a folder of images for each class.")
    files = find_labelled(folder, report_skipped)
    if len(files) < 2:
        raise InvalidInput(f"{folder} has only one image. The demo needs some to learn and some to test on.")
    n_test = max(1, min(MAX_TEST_IMAGES, len(files) // 5))
    return files[n_test:], files[:n_test]


def _show_learning(client: Client, files: list[LabelledFile]) -> None:
    print(
        "\nEach image is predicted just before it is learnt:\n\n  images learnt   right, of the latest",
        flush=True,
    )
    done = 0
    while done < len(files):
        stage = files[done : done + min(ACCURACY_WINDOW, max(FIRST_STAGE, done))]
        before = client.status(MODEL)
        client.push(MODEL, read_samples(tracked(stage, "Pushing"), report_skipped))
        after = wait_until_learnt(client, MODEL, math.inf)  # This process says what it compiles or downloads.
        done += len(stage)
        n, n_new = after["samples_learned"], after["samples_learned"] - before["samples_learned"]
        if n_new:
            right = after["accuracy"] * n - (before["accuracy"] or 0) * (n - n_new)
            accuracy = right / n_new if n <= ACCURACY_WINDOW else after["accuracy"]
            print(f"  {n:13}   {accuracy:4.0%} {'#' * round(40 * accuracy)}", flush=True)


def _test_accuracy(client: Client, files: list[LabelledFile]) -> float:
    samples = list(read_samples(files, report_skipped))
    predictions = client.predict_many(MODEL, tracked(samples, "Testing"))
    right = sum(sample["label"] == answer["label"] for sample, answer in zip(samples, predictions, strict=True))
    return right / max(1, len(samples))


def run_demo(url: str, learn: list[LabelledFile], test: list[LabelledFile], keyed: bool) -> None:
    with Client(url) as client:
        client.create(MODEL, backbone=FAST_BACKBONE, tuning={"auto": False})
        print(f"Streaming {len(learn)} images through {FAST_BACKBONE}.")
        _show_learning(client, learn)
        print(
            f"\nAccuracy on {len(test)} images that it has not seen: {_test_accuracy(client, test):.1%}",
            flush=True,
        )
        with console.status("Tuning on triplets from the forest's leaves"):
            outcome = client.tune(MODEL, budget_s=TUNING_BUDGET_S)
        verdict = f"promoted generation {outcome['generation']}" if outcome["promoted"] else "kept the model as it was"
        print(f"\nTuning {verdict}: {outcome['reason']}.", flush=True)
        if outcome["promoted"]:
            print(f"Accuracy on the same {len(test)} images now: {_test_accuracy(client, test):.1%}")
    path, label, _ = next((file for file in test if read_image(file.path, lambda *_: None)), test[0])
    # Quoted once for curl, to which commas and semicolons are special, and once for the shell.
    name = str(path.resolve())
    upload = shlex.quote(
        f"image=@{name}"
        if shlex.quote(name) == name and "," not in name
        else f"image=@{json.dumps(name, ensure_ascii=False)}"
    )
    key = ' -H "Authorization: Bearer $LIVEFOREST_API_KEY"' if keyed else ""
    print(
        f"\nThe service runs until you press Ctrl-C. In another terminal, try an image of class {printable(label)}:\n"
    )
    print(
        f"curl{key} -F {upload} {url}/v1/models/{MODEL}/predict\n\nDashboard: {url}/  All routes: {url}/docs",
        flush=True,
    )
