"""How fast the service learns, beside the bare part that it is built on."""

import base64
import os
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from liveforest.clients import Client
from liveforest.forest import OnlineForestClassifier
from liveforest.settings import DEFAULT_BACKBONE, FAST_BACKBONE, Settings
from liveforest.store.catalog import Catalog
from liveforest.store.connect import connect
from liveforest.workers.directory import LEARNER, Directory
from liveforest.workers.learning.learner import Learner
from tests.support.processes import RedisServer, deployed, wait_until

from . import data
from .deployments import durable_redis, on_cores, one_serve, wait_to_learn, workers
from .images import image_set
from .load import entries_of, hammer, jittered, send
from .report import print_table, seconds_of

N_REPEATS = 3


def _ingest_rate(server: RedisServer, client: Client, entries: list[dict[str, Any]]) -> float:
    client.create("m", input="features")
    time.sleep(2)  # Every process has found the model, and has caught up with the last run.
    started = time.perf_counter()
    send(server.client, "m", entries)
    wait_to_learn(client, "m", len(entries))
    rate = len(entries) / (time.perf_counter() - started)
    client.delete("m")
    return rate


def _bare_rate(rows: data.Rows) -> float:
    OnlineForestClassifier().partial_fit(*rows.take(slice(100)))
    return len(rows.y) / seconds_of(OnlineForestClassifier().partial_fit, *rows)


def ingest(folder: Path) -> None:
    table = {}
    with one_serve() as (server, _, url), tempfile.TemporaryDirectory() as scratch, deployed(Path(scratch)) as four:
        four.wait_until_ready()
        for name, n in (("usps", 10_000), ("letter", 25_000)):
            rows = jittered(data.table(folder, name)[0], n)
            text, binary = entries_of(rows), entries_of(rows, binary=True)
            runs = [
                (
                    _bare_rate(rows),
                    _ingest_rate(server, Client(url), text),
                    _ingest_rate(server, Client(url), binary),
                    _ingest_rate(four.redis, four.client, text),
                )
                for _ in range(N_REPEATS)
            ]
            bare, *rates = map(median, zip(*runs, strict=True))
            table[name] = [f"{bare:,.0f}", *(f"{rate:,.0f} ({rate / bare:.0%})" for rate in rates)]
    print_table("Samples a second", ["bare forest", "one `serve`", "with features_f32", "four processes"], table)


def _learner_rate(server: RedisServer, n_threads: int, n: int) -> float:
    """From the log's beginning, with publishing."""
    settings = Settings(redis=server.url, learner_threads=n_threads)
    store = connect(settings)
    directory = Directory(store.registry, store.leases, Catalog(store, settings), [LEARNER])
    learner, started = Learner(store, directory, settings), time.perf_counter()
    store.blobs.delete("m", ["learner"])
    directory.step()
    while "m" not in learner.claims or learner.claims["m"].replay.model.samples_learned < n:
        learner.step(0)
        for claimed in learner.claims.values():
            claimed.publication.publish(claimed.store())  # as if the blocks were arriving only now
    directory.leave()
    return n / (time.perf_counter() - started)


def cores(folder: Path, n: int = 10_000) -> None:
    entries, rates = (
        entries_of(jittered(data.table(folder, "usps")[0], n)),
        {"four processes": [], "the learner alone": []},
    )
    available = sorted(os.sched_getaffinity(0))
    for n_cores in (1, 2):
        with on_cores(available[:n_cores]), tempfile.TemporaryDirectory() as scratch, deployed(Path(scratch)) as four:
            four.wait_until_ready()
            rates["four processes"].append(
                median(_ingest_rate(four.redis, four.client, entries) for _ in range(N_REPEATS))
            )
    with durable_redis() as server:
        with workers(server, "extractor"):
            send(server.client, "m", entries)
            wait_until(lambda: not server.client.xlen("liveforest:{m}:samples"))
        runs = [[_learner_rate(server, n_threads, n) for n_threads in (1, 2)] for _ in range(N_REPEATS)]
        rates["the learner alone"] = list(map(median, zip(*runs, strict=True)))
    rows = {name: [f"{one:,.0f}", f"{two:,.0f}", f"{two / one:.2f}"] for name, (one, two) in rates.items()}
    print_table("usps, samples a second", ["one core", "two cores", "ratio"], rows)


def images(folder: Path) -> None:
    from liveforest.data.images.files import decode_image
    from liveforest.encoders.networks.trunk import Trunk
    from liveforest.encoders.recipe import Recipe

    pictures, table = image_set(folder, "scene15")[0], {}
    for backbone, n in ((FAST_BACKBONE, 256), (DEFAULT_BACKBONE, 96)):
        files, trunk = pictures.files[:n], Trunk(Recipe(backbone, embedding="compact"), "cpu")
        samples = [{"image": file, "label": str(label)} for file, label in zip(files, pictures.labels, strict=False)]
        prepared = [trunk.prepare(decode_image(file)) for file in files]
        bodies = [{"image": base64.b64encode(file).decode()} for file in files]
        with one_serve(device="cpu") as (_, _, url), Client(url) as client:
            client.create("m", backbone=backbone)
            client.push("m", samples[:16], wait=True)

            runs = []
            for _ in range(N_REPEATS):
                bare, pushes = (
                    n / seconds_of(trunk.embed, prepared),
                    n / seconds_of(client.push, "m", samples, wait=True),
                )
                runs.append((bare, pushes, hammer(f"{url}/v1/models/m/predict", bodies, 16, 10).per_second))
                client.predict("m", image=files[0])  # It waits behind those that wrk left unanswered.
        bare, *rates = map(median, zip(*runs, strict=True))
        table[backbone] = [f"{bare:.1f}", *(f"{rate:.1f} ({rate / bare:.0%})" for rate in rates)]
    print_table("Images a second", ["bare backbone", "pushes", "predictions, 16 at a time"], table)
