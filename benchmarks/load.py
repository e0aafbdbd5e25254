"""Load for the service's benchmarks: samples for its stream, and requests for its routes."""

import json
import multiprocessing
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import redis

from tests.support.processes import program

from .data import Rows

SCRIPT = """
local requests, i = {}, 0
function init()
    for body in io.lines("%s") do
        requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
    end
end
function request()
    i = i %% #requests + 1
    return requests[i]
end
function done(summary, latency)
    local errors = summary.errors
    print("figures", summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3,
        latency:percentile(99) / 1e3, errors.status + errors.timeout + errors.read + errors.connect)
end
"""


class Figures(NamedTuple):
    per_second: float
    p50_ms: float
    p99_ms: float


def jittered(rows: Rows, n: int, seed: int = 0, spread: float = 0.1) -> Rows:
    """More rows than there are. Exact copies would be too easy to learn, so each gets a share of a column's spread."""
    rng = np.random.default_rng(seed)
    x, y = rows.take(rng.integers(len(rows.y), size=n))
    return Rows((x + rng.normal(size=x.shape) * rows.x.std(axis=0) * spread).round(4), y)


def entries_of(rows: Rows, binary: bool = False) -> list[dict[str, Any]]:
    if binary:
        return [{"features_f32": x.astype("<f4").tobytes(), "label": str(y)} for x, y in zip(*rows, strict=True)]
    return [{"features": json.dumps(x.tolist()), "label": str(y)} for x, y in zip(*rows, strict=True)]


def send(client: redis.Redis, model: str, entries: Sequence[dict[str, Any]]) -> None:
    for start in range(0, len(entries), 200):
        with client.pipeline(transaction=False) as pipeline:
            for entry in entries[start : start + 200]:
                pipeline.xadd(f"liveforest:{{{model}}}:samples", entry)
            pipeline.execute()


def _produce(url: str, model: str, entries: list[dict[str, Any]], rate: float, n_sent: Any) -> None:
    client, started = redis.Redis.from_url(url), time.monotonic()
    while n_sent.value < len(entries):
        due = int((time.monotonic() - started) * rate) + 1
        send(client, model, entries[n_sent.value : due])
        n_sent.value = due
        time.sleep(0.003)


@contextmanager
def producing(url: str, model: str, entries: list[dict[str, Any]], rate: float) -> Iterator[None]:
    """Whatever is due every few milliseconds, from another process. Fails unless it kept up the rate to the end."""
    context = multiprocessing.get_context("spawn")
    n_sent = context.RawValue("q")
    producer = context.Process(target=_produce, args=(url, model, entries, rate, n_sent))
    producer.start()
    try:
        while not n_sent.value:
            time.sleep(0.01)
        started = time.monotonic()
        yield
        assert n_sent.value > 0.98 * rate * (time.monotonic() - started), "the producer fell behind or ran out"
    finally:
        producer.kill()
        producer.join()


def hammer(url: str, bodies: Sequence[Any], connections: int, seconds: int) -> Figures:
    """With wrk, which takes far less of the machine than a Python client would."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "bodies").write_text("".join(json.dumps(body) + "\n" for body in bodies))
        Path(scratch, "script").write_text(SCRIPT % Path(scratch, "bodies"))
        options = "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", "-s", Path(scratch, "script")
        output = subprocess.check_output([program("wrk"), *options, url], text=True)
    *figures, n_errors = map(float, re.findall(r"figures(.*)", output)[0].split())
    assert not n_errors, output
    return Figures(*figures)
