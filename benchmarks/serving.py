"""How fast the service predicts, idle and while it learns, and how soon a sample counts."""

import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import takewhile
from pathlib import Path
from statistics import median
from typing import Any

import httpx
import numpy as np

from liveforest.clients import Client
from tests.support.processes import COMMAND, KEY, ROLES, RedisServer, deployed, free_port, served, wait_until

from . import data
from .deployments import cpu_shares, memory_mb, on_cores, one_serve, wait_to_learn, workers
from .load import Figures, entries_of, hammer, jittered, producing, send
from .report import print_table

RATE = 1000
N_REPEATS = 3
UNSURE, PROBING_S = 0.6, 20


def _middle(runs: list[Figures]) -> Figures:
    return Figures(*map(median, zip(*runs, strict=True)))


def _hammer_both(url: str, bodies: list[Any], runs: dict[Any, list[Figures]], name: str) -> None:
    for connections in (16, 1):
        runs.setdefault((name, connections), []).append(hammer(f"{url}/v1/models/m/predict", bodies, connections, 3))


def _idle_and_learning(server: RedisServer, url: str, train: data.Rows, bodies: list[Any]) -> dict[Any, list[Figures]]:
    """Each run while learning has an idle one before it, on a model of about the same size."""
    runs, lags = dict[Any, list[Figures]](), []
    send(server.client, "m", entries_of(train))
    wait_to_learn(Client(url), "m", len(train.y))
    for turn in range(N_REPEATS):
        stream = entries_of(jittered(train, 8 * RATE, seed=turn))
        _hammer_both(url, bodies, runs, "idle")
        with producing(server.url, "m", stream, RATE):
            _hammer_both(url, bodies, runs, f"learning {RATE:,} a second")
            lags.append(Client(url).status("m")["lag"])
        wait_until(lambda: not Client(url).status("m")["lag"])
    print(f"\nSamples not yet learnt at the end of each run: {lags}")
    return runs


def _print_rates(title: str, runs: dict[Any, list[Figures]]) -> None:
    rows = {}
    for name, connections in sorted(runs, key=lambda key: -key[1]):
        figures, idle = _middle(runs[name, connections]), _middle(runs["idle", connections])
        share = f"{figures.per_second / idle.per_second:.0%}"
        rows[f"{name}; {connections}"] = [f"{figures.per_second:,.0f}", share, *(f"{ms:.2f}" for ms in figures[1:])]
    print_table(f"{title}; connections", ["requests a second", "of idle", "p50 ms", "p99 ms"], rows)


def predictions(folder: Path) -> None:
    train, test = data.table(folder, "usps")
    bodies, port = [{"features": x} for x in test.x.tolist()], free_port()
    with one_serve() as (server, _, url):
        runs = _idle_and_learning(server, url, train, bodies)
    with subprocess.Popen([sys.executable, "-m", "benchmarks.parse_only", str(port)]) as baseline:
        try:
            wait_until(lambda: httpx.get(f"http://127.0.0.1:{port}/docs"))
            for _ in range(N_REPEATS):
                _hammer_both(f"http://127.0.0.1:{port}", bodies, runs, "parsing only")
        finally:
            baseline.kill()
    _print_rates("One `serve`", runs)


def own_core(folder: Path) -> None:
    """The API has one core, and the store, the workers and the load share the others."""
    train, test = data.table(folder, "usps")
    first, *others = sorted(os.sched_getaffinity(0))
    with (
        on_cores(others),
        one_serve("--no-workers", launcher=("taskset", "-c", first, COMMAND)) as (server, _, url),
        workers(server, "extractor", "learner"),
    ):
        runs = _idle_and_learning(server, url, train, [{"features": x} for x in test.x.tolist()])
    _print_rates("An API with its own core", runs)


def processes(folder: Path) -> None:
    """Memory is the APIs' proportional set size, which counts a shared page once."""
    train, test = data.table(folder, "usps")
    bodies, rows = [{"features": x} for x in test.x.tolist()], {}
    with one_serve() as (server, _, url):
        send(server.client, "m", entries_of(jittered(train, 30_000), binary=True))
        wait_to_learn(Client(url), "m", 30_000)
        time.sleep(5)
        for n in (1, 2):
            with served("--redis", server.url, "--no-workers", "--processes", n, stderr=subprocess.DEVNULL) as (
                api,
                other,
            ):
                time.sleep(4 * n)
                rate = _middle(
                    [hammer(f"{other}/v1/models/m/predict", bodies, 32, 3) for _ in range(N_REPEATS)]
                ).per_second
                Client(other).suspects("m")  # which reads all of the model
                rows[str(n)] = [f"{rate:,.0f}", f"{memory_mb(api.pid):,.0f}"]
    print_table("--processes", ["requests a second", "MB"], rows)


def reading(folder: Path) -> None:
    """What each process spends on a sample, beyond what it spends when idle, and what the feed carries for one."""
    train, rows = data.table(folder, "usps")[0], {}
    with tempfile.TemporaryDirectory() as scratch, deployed(Path(scratch)) as four:
        four.wait_until_ready()
        send(four.redis.client, "m", entries_of(train))
        wait_to_learn(four.client, "m", len(train.y))
        pids = [four.redis.process.pid, *(process.pid for process in four.processes.values())]
        time.sleep(3)
        idle = cpu_shares(pids, 4)
        for rate in (RATE, 20):
            with producing(four.redis.url, "m", entries_of(jittered(train, 14 * rate, seed=rate)), rate):
                first = int(four.redis.client.hget("liveforest:{m}:tail", "feed_number"))
                spent = dict(zip(["Redis", *four.processes], (cpu_shares(pids, 10) - idle) / rate * 1e6, strict=True))
                entries = four.redis.client.xrevrange("liveforest:{m}:feed", min=f"{first}-0", count=100)
                n_changes = int(four.redis.client.hget("liveforest:{m}:tail", "feed_number")) - first
            size = np.mean([len(fields[b"data"]) for _, fields in entries]) * n_changes / 10 / rate
            figures = [f"{max(0, spent[name]):.0f}" for name in ("learner", "api", "extractor", "tuner", "Redis")]
            rows[f"{rate:,}"] = [*figures, f"{spent['api'] / spent['learner']:.0%}", f"{size / 1e3:.0f}"]
    print_table(
        "Samples a second",
        ["learner µs", "API µs", "extractor µs", "tuner µs", "Redis µs", "API / learner", "feed kB"],
        rows,
    )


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
    names = ["api", "api 2", *ROLES[1:]]
    for table in ("letter", "usps"):
        (train, test), apis = data.table(folder, table), [name for name in names if name.startswith("api")]
        with tempfile.TemporaryDirectory() as scratch, deployed(Path(scratch), names) as deployment:
            send(deployment.redis.client, "m", entries_of(train.take(slice(5000))))
            stream = entries_of(jittered(train, (PROBING_S + 5) * RATE))
            deployment.wait_until_ready()
            wait_to_learn(deployment.client, "m", 5000)
            probes = _unsure(deployment.client, jittered(test, 4000))
            time.sleep(1)  # for the other API to catch up
            with producing(deployment.redis.url, "m", stream, RATE):
                delays = _delays_ms(deployment.redis, [deployment.ports[name] for name in apis], probes)
        figures = (f"{ms:.0f}" for ms in np.percentile(delays, [50, 90, 99]))
        rows[table] = [str(len(delays)), *figures]
    print_table(f"From XADD to both APIs, at {RATE:,} a second", ["probes", "p50 ms", "p90 ms", "p99 ms"], rows)
