"""The service over time: through kills, a million samples, and a hundred models."""

import http.client
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np

from liveforest.clients import Client
from tests.support.processes import COMMAND, ROLES, RedisServer, deployed, free_port, served, wait_until, web

from . import data
from .deployments import cpu_shares, memory_mb, one_serve, wait_to_learn
from .load import entries_of, jittered, send
from .report import print_table, seconds_of


def kills(folder: Path) -> None:
    train, test = data.table(folder, "usps")
    rng = random.Random(0)
    victims = rng.sample(ROLES * 6, 6 * len(ROLES))
    malformed = [{"features": "[1, 2"}, {"features": "[1, 2]", "label": "3"}, {"features_f32": "abc", "label": "3"}]
    with (
        patch.dict(os.environ, LIVEFOREST_CHECKPOINT_INTERVAL_S="1"),  # so that kills fall among checkpoints and trims
        tempfile.TemporaryDirectory() as scratch,
        deployed(Path(scratch)) as deployment,
    ):
        for turn, role in enumerate(victims):
            time.sleep(rng.uniform(0.5, 4))
            entries = entries_of(train.take(slice(turn, None, len(victims))))
            send(deployment.redis.client, "usps", [*entries, malformed[turn % 3]])
            time.sleep(rng.uniform(0, 0.1))
            deployment.kill(role)
            deployment.start(role)
        wait_until(lambda: deployment.client.status("usps")["lag"] == 0)
        status = deployment.client.status("usps")
        predictions = deployment.client.predict_many("usps", [{"features": x} for x in test.x])
    rows = {
        "samples": [str(len(train.y)), str(status["samples_learned"])],
        "malformed entries and dead letters": [str(len(victims)), str(status["dead_letters"])],
        "test accuracy": ["", f"{np.mean([int(each['label']) for each in predictions] == test.y):.2%}"],
    }
    print_table(f"usps through {len(victims)} SIGKILLs", ["sent", "in the end"], rows)


def _slowest_ms(url: str, row: np.ndarray, work: Callable[[], object]) -> list[str]:
    """Of predictions sent one after another while the work goes on, and how long that took."""
    connection, times = http.client.HTTPConnection(url.removeprefix("http://")), []
    body = json.dumps({"features": row.tolist()})

    def predict() -> None:
        connection.request("POST", "/v1/models/m/predict", body)
        assert json.load(connection.getresponse())["label"]

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(seconds_of, work)
        while not working.done():
            times.append(1000 * seconds_of(predict))
            time.sleep(0.002)
    return [f"{working.result():.1f}", f"{np.percentile(times, 99):.1f}", f"{max(times):.0f}"]


def _stalls(server: RedisServer, url: str, train: data.Rows) -> None:
    def checkpoint() -> None:
        manifest = server.client.hget("liveforest:{m}:blobs", "checkpoints")
        client.push("m", [{"features": train.x[0], "label": 0, "metadata": {"batch": 1}}] * 100)
        wait_until(lambda: server.client.hget("liveforest:{m}:blobs", "checkpoints") != manifest, 600)

    with Client(url) as client, tempfile.TemporaryDirectory() as scratch:
        works = {
            "nothing": lambda: time.sleep(5),
            "until the next checkpoint is saved": checkpoint,
            "an export": lambda: client.export_model("m", Path(scratch, "m")),
            "`/suspects`": lambda: client.suspects("m"),
            "a deletion by metadata": lambda: web.delete(f"{url}/v1/models/m/samples?metadata.batch=1", timeout=60),
        }
        rows = {name: _slowest_ms(url, train.x[1], work) for name, work in works.items()}
    print_table("During", ["seconds", "p99 ms", "slowest ms"], rows)


def _restart_s(server: RedisServer, row: np.ndarray, stack: ExitStack) -> tuple[subprocess.Popen[bytes], str, float]:
    port, started = free_port(), time.perf_counter()
    command = [COMMAND, "serve", "--redis", server.url, "--port", str(port)]
    stack.callback((process := subprocess.Popen(command, stderr=subprocess.DEVNULL)).kill)
    url, body = f"http://127.0.0.1:{port}", {"features": row.tolist()}
    wait_until(lambda: web.post(f"{url}/v1/models/m/predict", json=body, timeout=90).json()["label"])
    return process, url, time.perf_counter() - started


def million(folder: Path, step: int = 10_000, n_steps: int = 20) -> None:
    """Every sample has an id, so that the ledger fills too. The service is killed as it learns, and restarted."""
    train, rows, n = data.table(folder, "usps")[0], {}, 0
    with one_serve() as (server, process, url), ExitStack() as stack:
        while n < 1_000_000:
            peak_mb, redis_mb, started = 0.0, 0.0, time.perf_counter()
            for _ in range(n_steps):
                entries = entries_of(jittered(train, step, seed=n), binary=True)
                send(server.client, "m", [{"id": f"sample-{n + i}", **entry} for i, entry in enumerate(entries)])
                wait_to_learn(Client(url), "m", n)  # The last step is still in the queue, so learning never waits.
                n += step
                peak_mb = max(peak_mb, memory_mb(process.pid))
                redis_mb = max(redis_mb, server.client.info("memory")["used_memory"] / 1e6)
            process.kill()
            rate, started = step * (n_steps - 1) / (time.perf_counter() - started), time.perf_counter()
            process, url, restart_s = _restart_s(server, train.x[0], stack)
            wait_to_learn(Client(url), "m", n)
            assert Client(url).status("m")["samples_learned"] == n
            sizes = (f"{each:,.0f}" for each in (rate, peak_mb, redis_mb))
            rows[f"{n:,}"] = [*sizes, f"{restart_s:.1f}", f"{time.perf_counter() - started:.0f}"]
            print(f"{n:,}", *rows[f"{n:,}"], file=sys.stderr)
        print_table("Samples", ["a second", "service MB", "Redis MB", "first prediction, s", "caught up, s"], rows)
        _stalls(server, url, train)


def models(folder: Path) -> None:
    train, rows = data.table(folder, "letter")[0], {}
    with (
        tempfile.TemporaryDirectory() as scratch,
        one_serve(checkpoint_interval_s=1) as (server, *on_redis),
        served("--data", scratch, checkpoint_interval_s=1, stderr=subprocess.DEVNULL) as embedded,
    ):
        for names in (range(1), range(1, 100)):
            for _, url in (on_redis, embedded):
                for i in names:
                    x, y = train.take(slice(100 * i, 100 * i + 200))
                    samples = [{"features": row, "label": int(label)} for row, label in zip(x, y, strict=True)]
                    Client(url).push(f"m{i}", samples, wait=i == names[-1])
            time.sleep(15)  # for the checkpoints
            pids = [on_redis[0].pid, embedded[0].pid]
            *shares, redis_share = (f"{share:.1%}" for share in cpu_shares([*pids, server.process.pid], 15))
            for store, pid, share in zip(("Redis", "SQLite"), pids, shares, strict=True):
                memory = f"{memory_mb(pid):.0f}"
                rows[f"{names[-1] + 1} on {store}"] = [memory, share, redis_share if store == "Redis" else ""]
    print_table("Idle models of 200 samples", ["service MB", "service, of one core", "Redis, of one core"], rows)
