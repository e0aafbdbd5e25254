"""The service over time: through kills, a million samples, and a hundred models."""

import json
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil

from liveforest.clients import Client
from tests.support.processes import ROLES, deployed, served, wait_until

from . import data
from .load import entries_of, jittered, send
from .report import print_table
from .serving import one_process, wait_to_learn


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


def million(folder: Path, step: int = 10_000, n_steps: int = 20) -> None:
    """Every sample has an id, so that the ledger fills too."""
    train, rows, n = data.table(folder, "letter")[0], {}, 0
    with tempfile.NamedTemporaryFile() as log, one_process(stderr=log, log_format="json") as (server, process, url):
        while n < 1_200_000:
            peak_mb, redis_mb, started = 0.0, 0.0, time.perf_counter()
            for _ in range(n_steps):
                entries = entries_of(jittered(train, step, seed=n))
                send(server.client, "m", [{"id": f"sample-{n + i}", **entry} for i, entry in enumerate(entries)])
                wait_to_learn(Client(url), "m", n)  # The last step is still in the queue, so learning never waits.
                n += step
                peak_mb = max(peak_mb, psutil.Process(process.pid).memory_info().rss / 1e6)
                redis_mb = max(redis_mb, server.client.info("memory")["used_memory"] / 1e6)
            wait_to_learn(Client(url), "m", n)
            rate, started = step * n_steps / (time.perf_counter() - started), time.perf_counter()
            with served("--redis", server.url, "--no-workers", stderr=subprocess.DEVNULL) as (follower, other):
                restart_s, api_mb = time.perf_counter() - started, psutil.Process(follower.pid).memory_info().rss / 1e6
                assert Client(other).status("m")["samples_learned"] == n
            saves = [line for line in map(json.loads, Path(log.name).read_text().splitlines()) if "seconds" in line]
            save_s = f"{saves[-1]['seconds']:.1f}" if saves else ""
            rows[f"{n:,}"] = [
                *(f"{each:,.0f}" for each in (rate, peak_mb, api_mb, redis_mb)),
                save_s,
                f"{restart_s:.1f}",
            ]
    columns = ["a second", "process MB", "API alone MB", "Redis MB", "checkpoint s", "restart s"]
    print_table("Samples of letter", columns, rows)


def _idle_share(pids: list[int], seconds: float = 15) -> list[str]:
    def spent() -> np.ndarray:
        return np.array([sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids])

    before = spent()
    time.sleep(seconds)
    return [f"{share:.1%}" for share in (spent() - before) / seconds]


def models(folder: Path) -> None:
    train, rows = data.table(folder, "letter")[0], {}
    with (
        tempfile.TemporaryDirectory() as scratch,
        one_process(checkpoint_interval_s=1) as (server, *on_redis),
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
            *shares, redis_share = _idle_share([*pids, server.process.pid])
            for store, pid, share in zip(("Redis", "SQLite"), pids, shares, strict=True):
                memory = f"{psutil.Process(pid).memory_info().rss / 1e6:.0f}"
                rows[f"{names[-1] + 1} on {store}"] = [memory, share, redis_share if store == "Redis" else ""]
    print_table("Idle models of 200 samples", ["process MB", "process, of one core", "Redis, of one core"], rows)
