"""The demo: stream labelled samples through a running service, and tell what happens."""

import math
import socket
from pathlib import Path

from liveforest.data.tables.samples import ReadOptions
from liveforest.limits import ACCURACY_WINDOW
from liveforest.logs import printable
from liveforest.settings import DEFAULT_TEXT_BACKBONE, FAST_BACKBONE, Settings
from liveforest.spec import INSPECTION

from ..client import Client
from ..readers.sources import Source
from .demo_data import Material
from .evaluation import EVALUATIONS
from .terminal import console, tracked
from .transfers import predict_source, push_source, wait_until_learnt

MODEL = "demo"
TUNING_BUDGET_S = 90
FIRST_STAGE = 10  # samples; each later stage doubles the total


def demo_settings(data: Path, port: int | None, backbone: str = FAST_BACKBONE) -> Settings:
    """On loopback and its own store, whatever the environment says, and on a free port if 8000 is taken."""
    settings = Settings.load(data=data, port=port, host="127.0.0.1", workers=True, backbone=backbone)
    if "port" not in settings.model_fields_set:
        try:
            socket.create_server((settings.host, settings.port)).close()
        except OSError:
            settings.port = 0
    settings.redis, settings.text_backbone, settings.root_path = None, DEFAULT_TEXT_BACKBONE, ""
    return settings


def _show_learning(client: Client, material: Material) -> None:
    heading = f"{material.noun} learnt"
    print(f"\nEach is predicted just before it is learnt:\n\n  {heading:>13}   estimated accuracy", flush=True)
    done = 0
    while done < len(material.learn):
        stage = material.learn[done : done + min(ACCURACY_WINDOW, max(FIRST_STAGE, done))]
        client.push(MODEL, material.read(tracked(stage, "Pushing")))
        now = wait_until_learnt(client, MODEL, math.inf)  # This process says what it compiles or downloads.
        done += len(stage)
        if (accuracy := now["accuracy"]) is not None:
            print(f"  {now['samples_learned']:13}   {accuracy:4.0%} {'#' * round(40 * accuracy)}", flush=True)


def _test_accuracy(client: Client, material: Material) -> float:
    samples = [sample | {"id": None} for sample in material.read(material.test)]
    predictions = client.predict_many(MODEL, tracked(samples, "Testing"))
    right = sum(str(sample["label"]) == answer["label"] for sample, answer in zip(samples, predictions, strict=True))
    return right / max(1, len(samples))


def run_demo(url: str, material: Material, keyed: bool) -> None:
    tested = f"{len(material.test)} {material.noun}"
    with Client(url) as client:
        client.create(MODEL, tuning={"auto": False})
        print(f"Streaming {len(material.learn)} {material.noun} through {material.backbone}.")
        _show_learning(client, material)
        print(f"\nAccuracy on {tested} that it has not seen: {_test_accuracy(client, material):.1%}", flush=True)
        with console.status("Tuning on triplets from the forest's leaves"):
            outcome = client.tune(MODEL, budget_s=TUNING_BUDGET_S)
        verdict = f"promoted generation {outcome['generation']}" if outcome["promoted"] else "kept the model as it was"
        print(f"\nTuning {verdict}: {outcome['reason']}.", flush=True)
        if outcome["promoted"]:
            print(f"Accuracy on the same {tested} now: {_test_accuracy(client, material):.1%}")
    arguments, label = material.example
    key = ' -H "Authorization: Bearer $LIVEFOREST_API_KEY"' if keyed else ""
    print(f"\nThe service runs until you press Ctrl-C. In another terminal, try one of class {printable(label)}:\n")
    print(f"curl{key} {arguments} {url}/v1/models/{MODEL}/predict")
    print(f"\nDashboard: {url}/  All routes: {url}/docs", flush=True)


def run_inspection_demo(url: str, folder: Path) -> None:
    """The test images stay in the review queue, to be tried in the dashboard."""
    with Client(url) as client:
        train = Source(folder, ReadOptions(task=INSPECTION))
        print(f"Learning from {push_source(client, MODEL, train, {}, False, False).n_pushed} parts.", flush=True)
        wait_until_learnt(client, MODEL, math.inf)
        answers = predict_source(client, MODEL, Source(folder, part="test"), labelled=True, keep=True)
        print(f"\n{EVALUATIONS[INSPECTION](MODEL, answers).as_text()}")
    print(
        f"\nThe service runs until you press Ctrl-C. See the defects, and teach it: {url}/#/models/{MODEL}/review",
        flush=True,
    )
