"""Tuning through the service: its accuracy with default settings, and what a round costs those who use it."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from liveforest.clients import Client
from liveforest.forest import OnlineForestClassifier
from liveforest.settings import FAST_BACKBONE
from tests.support.processes import Deployment, deployed, wait_until

from . import data
from .images import Images, embedded, image_set, joined
from .report import Run, print_table

SPLITS = {
    "default": {},
    "F": {"tests": "feature", "balanced_splits": True},
    "S": {"tests": "svm", "balanced_splits": True},
}


@contextmanager
def _service() -> Iterator[Deployment]:
    with tempfile.TemporaryDirectory() as scratch, deployed(Path(scratch)) as deployment:
        wait_until(deployment.client.status)
        yield deployment


def _sets(run: Run, name: str) -> tuple[Images, Images]:
    """ "pacs-others" learns 500 images of each other domain, and is tested on sketches."""
    if name != "pacs-others":
        return image_set(run.data, name)
    others = (image_set(run.data, f"pacs-{domain}")[0].first(500) for domain in ("photo", "art_painting", "cartoon"))
    train = joined(*others)
    order = np.random.default_rng(0).permutation(len(train.files))
    return Images([train.files[i] for i in order], [train.labels[i] for i in order]), image_set(
        run.data, "pacs-sketch"
    )[1]


def tune_once(run: Run, backbone: str, name: str) -> None:
    (train, test), rows = _sets(run, name), {}

    def accuracy() -> str:
        replies = client.predict_many("m", test.samples(), top_k=1)
        return (
            f"{100 * np.mean([reply['label'] == label for reply, label in zip(replies, test.labels, strict=True)]):.1f}"
        )

    for seed in run.seeds:
        with _service() as deployment:
            client = deployment.client
            client.create("m", backbone=backbone, forest={"seed": seed}, tuning={"auto": False})
            client.push("m", train.samples(), wait=True)
            before, outcome = accuracy(), client.tune("m")
            rows[f"seed {seed}"] = [
                before,
                accuracy(),
                *(str(outcome[key]) for key in ("promoted", "seconds", "reason")),
            ]
    print_table(f"{name}, {backbone}", ["no round", "one round", "promoted", "seconds", "reason"], rows)


def frozen_baselines(run: Run, backbone: str, name: str) -> None:
    images = embedded(run, backbone, name)
    probe = GridSearchCV(LogisticRegression(max_iter=500), {"C": [3, 10, 30, 100, 300]}, cv=3)
    scores = {
        "logistic regression": probe.fit(*images.plain_train).score(*images.plain_test),
        "generation 0": OnlineForestClassifier().partial_fit(*images.train).score(*images.test),
    }
    print_table(f"{name}, frozen", [backbone], {key: [f"{score:.2%}"] for key, score in scores.items()})


def _measure(client: Client, images: Images, rows: np.ndarray, labels: np.ndarray) -> list[str]:
    def latencies(seconds: float, **sample: object) -> str:
        times, end = [], time.monotonic() + seconds
        while (started := time.monotonic()) < end:
            client.predict(**sample)
            times.append(1000 * (time.monotonic() - started))
            time.sleep(0.02)
        return "{:.0f} / {:.0f}".format(*np.percentile(times, [50, 99]))

    def rate(model: str, samples: list[dict[str, object]]) -> str:
        started = time.monotonic()
        return f"{client.push(model, samples, wait=True) / (time.monotonic() - started):.0f}"

    return [
        latencies(5, model="vectors", features=rows[0]),
        latencies(7, model="m", image=images.files[0]),
        rate("vectors", [{"features": x, "label": y} for x, y in zip(rows, labels, strict=True)]),
        rate("m", images.samples()),
    ]


def _cores_used(pid: int, seconds: float) -> str:
    """By the process's children."""

    def used() -> float:
        return sum(sum(child.cpu_times()[:2]) for child in psutil.Process(pid).children())

    before = used()
    time.sleep(seconds)
    return f"{(used() - before) / seconds:.2f}"


def during_a_round(run: Run) -> None:
    (train, test), (table, _) = image_set(run.data, "scene15"), data.table(run.data, "usps")
    x, y, results = table.x[:2000], table.y[:2000], {}
    with _service() as deployment:
        client, tuner = deployment.client, deployment.processes["tuner"].pid
        client.create("m", backbone=FAST_BACKBONE, tuning={"auto": False})
        client.create("vectors", tuning={"auto": False})
        client.push("m", train.first(600).samples(), wait=True)
        client.push("vectors", [{"features": row, "label": label} for row, label in zip(x, y, strict=True)], wait=True)
        client.predict("m", image=test.files[0])
        results["no round"] = [_cores_used(tuner, 1), *_measure(client, test.first(100), x, y)]
        for title, start in {
            "automatic round": lambda: client.create("m", tuning={"auto": True, "interval_s": 1}),
            "round that was asked for": lambda: client.tune("m", wait=False),
        }.items():
            start()
            time.sleep(20)
            results[title] = [_cores_used(tuner, 5), *_measure(client, test.first(100), x, y)]
            assert client.status("m")["tuning_state"] == "running"
    columns = ["cores that it takes when alone", "vector, p50 / p99 ms", "image, p50 / p99 ms", "vectors/s", "images/s"]
    print_table("", columns, results)
