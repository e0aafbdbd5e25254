"""The whole service with its backbone on a GPU: python -m benchmarks.gpu_service --data FOLDER [PART ...]

Each part teaches a model through `liveforest serve`, runs one round and asks again. It ends with status 1 if a round
or a rebuild fails.
"""

import argparse
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from liveforest.clients import Client
from liveforest.encoders.networks.text_trunk import load_text_trunk
from liveforest.encoders.recipe import Recipe
from liveforest.settings import DEFAULT_BACKBONE, DEFAULT_TEXT_BACKBONE
from tests.support.processes import served

from .images import frozen_features, image_set
from .report import Run, parse_arguments, print_table, seconds_of
from .text import split

N_WARMING, N_TIMED = 64, 200
COLUMNS = [
    "learnt a second",
    "one prediction, ms",
    "logistic regression, %",
    "no round, %",
    "rebuilt, %",
    "one round, %",
    "its seconds",
]


@contextmanager
def service(device: str) -> Iterator[Client]:
    settings = {"device": device, "forest_device": device, "backbone": DEFAULT_BACKBONE}
    with (
        tempfile.TemporaryDirectory() as folder,
        served("--data", folder, **settings) as (_, url),
        Client(url) as client,
    ):
        yield client


def _measure(
    device: str, samples: Sequence[Any], asked: Sequence[Any], truth: Sequence[str], rival: float
) -> list[str]:
    def accuracy() -> str:
        said = [each["label"] for each in client.predict_many("m", asked, top_k=1)]
        return f"{100 * np.mean(said == np.array(truth)):.1f}"

    with service(device) as client:
        for _ in range(8):  # so that each process that may embed has loaded the backbone
            client.push("warm", samples[:N_WARMING], wait=True)
        client.create("m", tuning={"auto": False})
        row = [f"{len(samples) / seconds_of(client.push, 'm', samples, wait=True):,.0f}"]
        before = accuracy()
        one_s = statistics.median(seconds_of(client.predict, "m", **each) for each in asked[:N_TIMED])
        row += [f"{1000 * one_s:.1f}", f"{100 * rival:.1f}", before]
        for job in (lambda: client.rebuild("m"), lambda: client.tune("m", force=True)):
            outcome = job()
            assert outcome["promoted"], outcome["reason"]
            row.append(accuracy())
    return [*row, f"{outcome['seconds']:.0f}"]


def images(run: Run, device: str) -> list[str]:
    train, test = image_set(run.data, "pacs-sketch")
    x, new = (frozen_features(run.out / "cache", DEFAULT_BACKBONE, each) for each in (train, test))
    rival = LogisticRegression(C=30, max_iter=300).fit(x, train.labels).score(new, test.labels)
    return _measure(device, train.samples(), [{"image": file} for file in test.files], test.labels, rival)


def texts(run: Run, device: str) -> list[str]:
    train, test = split(run, "banking77-train")
    trunk = load_text_trunk(Recipe(DEFAULT_TEXT_BACKBONE, embedding="output", kind="text"), device)
    x, new = (trunk.embed(each["text"].tolist()).astype(float) for each in (train, test))
    rival = LogisticRegression(C=30, max_iter=300).fit(x, train["label"]).score(new, test["label"])
    return _measure(device, train.to_dict("records"), test[["text"]].to_dict("records"), test["label"], rival)


PARTS = {each.__name__: each for each in (images, texts)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    given = parse_arguments(parser, PARTS, "images/ and text/")
    for part in given.parts or PARTS:
        row = PARTS[part](Run(given.data, given.out, range(given.seeds), range(1)), given.device)
        print_table(f"The service on {given.device}", COLUMNS, {part: row})


if __name__ == "__main__":
    main()
