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
from pathlib import Path
from statistics import median
from typing import Any

import httpx
import numpy as np

from liveforest.clients import Client
from liveforest.forest import OnlineForestClassifier
from liveforest.settings import DEFAULT_BACKBONE, FAST_BACKBONE
from tests.processes import KEY, ROLES, RedisServer, deployed, free_port, served, wait_until

from . import data
from .images import image_set
from .load import Figures, entries_of, hammer, jittered, producing, send
from .report import print_table

RATE = 1000
N_REPEATS = 3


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


def _delays_ms(server: RedisServer, ports: list[int], point: list[float], n: int) -> list[float]:
    """Correct one sample's label again and again, and ask each API until it has noticed."""
    connections = [http.client.HTTPConnection("127.0.0.1", port) for port in ports]
    body, delays = json.dumps({"features": point}).encode(), []

    def has_noticed(connection: http.client.HTTPConnection, label: str) -> bool:
        connection.request("POST", "/v1/models/usps/predict", body, {"Authorization": f"Bearer {KEY}"})
        return bool(json.load(connection.getresponse())["probabilities"].get(label))

    for i in range(n):
        label, waiting = f"probe {i % 2}", connections
        assert not any(has_noticed(connection, label) for connection in connections)
        started = time.perf_counter()
        server.client.xadd("liveforest:{usps}:samples", {"id": "probe", "features": json.dumps(point), "label": label})
        while waiting := [connection for connection in waiting if not has_noticed(connection, label)]:
            time.sleep(0.002)
        delays.append(1000 * (time.perf_counter() - started))
        time.sleep(max(0, started + 0.05 - time.perf_counter()))
    return delays


def freshness(folder: Path) -> None:
    (train, test), rows = data.table(folder, "usps"), {}
    stream = entries_of(jittered(train, 70 * RATE))
    with tempfile.TemporaryDirectory() as scratch, deployed(Path(scratch), [*ROLES, "api 2"]) as deployment:
        server, ports = deployment.redis, [deployment.ports[name] for name in ("api", "api 2")]
        deployment.wait_until_ready()
        send(server.client, "usps", entries_of(train))
        for name in ("api", "api 2"):
            wait_to_learn(deployment.client_of(name), "usps", len(train.y))
        time.sleep(3)  # for the learner and the tuner to catch up too
        rows["idle"] = _delays_ms(server, ports, test.x[0].tolist(), 200)
        with producing(server.url, "usps", stream, RATE):
            rows[f"{RATE:,} samples a second"] = _delays_ms(server, ports, test.x[0].tolist(), 900)
    cells = {name: [f"{ms:.1f}" for ms in np.percentile(delays, [50, 99, 100])] for name, delays in rows.items()}
    print_table("From XADD to both APIs", ["p50 ms", "p99 ms", "worst ms"], cells)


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
    started = time.perf_counter()
    OnlineForestClassifier().partial_fit(*rows)
    return len(rows.y) / (time.perf_counter() - started)


def ingest(folder: Path) -> None:
    table = {}
    with one_process() as (server, _, url), tempfile.TemporaryDirectory() as scratch, deployed(Path(scratch)) as four:
        four.wait_until_ready()
        for name, n in (("usps", 15_000), ("letter", 40_000)):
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
    from liveforest.backbone.recipe import Recipe
    from liveforest.backbone.trunk import Trunk
    from liveforest.images import decode_image

    pictures, table = image_set(folder, "scene15")[0], {}
    for backbone, n in ((FAST_BACKBONE, 320), (DEFAULT_BACKBONE, 128)):
        files, trunk = pictures.files[:n], Trunk(Recipe(backbone), "cpu")
        samples = [{"image": file, "label": str(label)} for file, label in zip(files, pictures.labels, strict=False)]
        prepared = [trunk.prepare(decode_image(file)) for file in files]
        bodies = [{"image": base64.b64encode(file).decode()} for file in files]
        with one_process(device="cpu") as (_, _, url), Client(url) as client:
            client.create("m", backbone=backbone)
            client.push("m", samples[:16], wait=True)

            def rate_of(work: Any, *arguments: Any, n: int = n, **named: Any) -> float:
                started = time.perf_counter()
                work(*arguments, **named)
                return n / (time.perf_counter() - started)

            runs = [
                (
                    rate_of(trunk.embed, prepared),
                    rate_of(client.push, "m", samples, wait=True),
                    hammer(f"{url}/v1/models/m/predict", bodies, 16, 12).per_second,
                    client.predict("m", image=files[0]) and 0,  # after those that wrk left unanswered
                )[:3]
                for _ in range(N_REPEATS)
            ]
        bare, *rates = map(median, zip(*runs, strict=True))
        table[backbone] = [f"{bare:.1f}", *(f"{rate:.1f} ({rate / bare:.0%})" for rate in rates)]
    print_table("Images a second", ["bare backbone", "pushes", "predictions, 16 at a time"], table)
