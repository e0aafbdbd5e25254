"""How fast the service predicts and learns, each beside the bare part that it is built on."""

import base64
import http.client
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product, takewhile
from pathlib import Path
from statistics import median
from typing import Any

import httpx
import numpy as np

from liveforest.clients import Client
from liveforest.forest import OnlineForestClassifier
from liveforest.settings import DEFAULT_BACKBONE, FAST_BACKBONE
from tests.support.processes import KEY, ROLES, RedisServer, deployed, free_port, served, wait_until

from . import data
from .images import image_set
from .load import Figures, entries_of, hammer, jittered, producing, send
from .report import print_table, seconds_of

RATE = 1000
N_REPEATS = 3
UNSURE, PROBING_S = 0.6, 20


@contextmanager
def one_process(**settings: Any) -> Iterator[tuple[RedisServer, subprocess.Popen[bytes], str]]:
    """`liveforest serve --redis`, with an append-only file."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        RedisServer(Path(scratch), "--appendonly", "yes") as server,
        served("--redis", server.url, **{"stderr": subprocess.DEVNULL, **settings}) as (process, url),
    ):
        yield server, process, url


def wait_to_learn(client: Client, model: str, n: int) -> None:
    wait_until(lambda: client.status(model)["samples_learned"] >= n, 900)


def _middle(runs: list[Figures]) -> Figures:
    return Figures(*map(median, zip(*runs, strict=True)))


def predictions(folder: Path) -> None:
    train, test = data.table(folder, "usps")
    bodies, port, runs = [{"features": x} for x in test.x.tolist()], free_port(), {}
    stream = entries_of(jittered(train, 25 * RATE))
    with (
        subprocess.Popen([sys.executable, "-m", "benchmarks.parse_only", str(port)]) as baseline,
        one_process() as (server, _, url),
    ):
        try:
            send(server.client, "usps", entries_of(train))
            wait_to_learn(Client(url), "usps", len(train.y))
            wait_until(lambda: httpx.get(f"http://127.0.0.1:{port}/docs"))

            def measure(name: str, base: str) -> None:
                for connections in (16, 1):
                    figures = hammer(f"{base}/v1/models/usps/predict", bodies, connections, 3)
                    runs.setdefault((name, connections), []).append(figures)

            for _ in range(N_REPEATS):
                measure("parsing only", f"http://127.0.0.1:{port}")
                measure("liveforest", url)
            with producing(server.url, "usps", stream, RATE):
                for _ in range(N_REPEATS):
                    measure(f"liveforest, learning {RATE:,} a second", url)
                assert Client(url).status("usps")["lag"] < RATE / 2, "it did not keep up"
        finally:
            baseline.kill()
    rows = {}
    for name, connections in sorted(runs, key=lambda key: -key[1]):
        figures, base = _middle(runs[name, connections]), _middle(runs["parsing only", connections])
        share = f"{figures.per_second / base.per_second:.0%}"
        rows[f"{name}; {connections}"] = [f"{figures.per_second:,.0f}", share, *(f"{ms:.2f}" for ms in figures[1:])]
    print_table("usps; connections", ["requests a second", "of the baseline", "p50 ms", "p99 ms"], rows)


def _delays_ms(server: RedisServer, ports: list[int], probes: data.Rows) -> list[float]:
    """Send a sample that the model is unsure of, and ask each API until its class has gained ten points."""
    connections, delays = [http.client.HTTPConnection("127.0.0.1", port) for port in ports], []

    def belief(connection: http.client.HTTPConnection, entry: dict[str, str]) -> float:
        body = f'{{"features": {entry["features"]}}}'.encode()
        connection.request("POST", "/v1/models/m/predict", body, {"Authorization": f"Bearer {KEY}"})
        return json.load(connection.getresponse())["probabilities"][entry["label"]]

    due = time.perf_counter()
    end = due + PROBING_S
    for entry in takewhile(lambda _: time.perf_counter() < end, entries_of(probes)):
        time.sleep(max(0, due - time.perf_counter()))
        if (before := belief(connections[0], entry)) > UNSURE + 0.1:
            continue
        started, waiting = time.perf_counter(), connections
        server.client.xadd("liveforest:{m}:samples", entry)
        while waiting := [connection for connection in waiting if belief(connection, entry) < before + 0.1]:
            assert time.perf_counter() < started + 10, "the prediction never changed"
            time.sleep(0.002)
        delays.append(1000 * (time.perf_counter() - started))
        due += 0.05
    return delays


def _unsure(client: Client, rows: data.Rows) -> data.Rows:
    replies = client.predict_many("m", [{"features": x} for x in rows.x])
    return rows.take([reply["probabilities"][str(y)] < UNSURE for reply, y in zip(replies, rows.y, strict=True)])


def freshness(folder: Path) -> None:
    rows = {}
    layouts = ["api", "extractor", "learner"], ["api", "api 2", "extractor"], ["api", "api 2", *ROLES[1:]]
    for table, names in product(("letter", "usps"), layouts):
        (train, test), apis = data.table(folder, table), [name for name in names if name.startswith("api")]
        with tempfile.TemporaryDirectory() as scratch, deployed(Path(scratch), names) as deployment:
            send(deployment.redis.client, "m", entries_of(train.take(slice(5000))))
            stream = entries_of(jittered(train, (PROBING_S + 5) * RATE))
            deployment.wait_until_ready()
            wait_to_learn(deployment.client, "m", 5000)
            probes = _unsure(deployment.client, jittered(test, 4000))
            time.sleep(1)  # for the other followers to catch up
            with producing(deployment.redis.url, "m", stream, RATE):
                delays = _delays_ms(deployment.redis, [deployment.ports[name] for name in apis], probes)
        figures = (f"{ms:.0f}" for ms in np.percentile(delays, [50, 90, 99]))
        rows[f"{table}; {', '.join(names)}"] = [str(len(delays)), *figures]
    print_table(f"From XADD to every API, at {RATE:,} a second", ["probes", "p50 ms", "p90 ms", "p99 ms"], rows)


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
    with one_process() as (server, _, url), tempfile.TemporaryDirectory() as scratch, deployed(Path(scratch)) as four:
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
    print_table("Samples a second", ["bare forest", "one process", "with features_f32", "four processes"], table)


def images(folder: Path) -> None:
    from liveforest.data.images import decode_image
    from liveforest.encoders.networks.trunk import Trunk
    from liveforest.encoders.recipe import Recipe

    pictures, table = image_set(folder, "scene15")[0], {}
    for backbone, n in ((FAST_BACKBONE, 256), (DEFAULT_BACKBONE, 96)):
        files, trunk = pictures.files[:n], Trunk(Recipe(backbone), "cpu")
        samples = [{"image": file, "label": str(label)} for file, label in zip(files, pictures.labels, strict=False)]
        prepared = [trunk.prepare(decode_image(file)) for file in files]
        bodies = [{"image": base64.b64encode(file).decode()} for file in files]
        with one_process(device="cpu") as (_, _, url), Client(url) as client:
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
