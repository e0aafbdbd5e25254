"""Starting the service's processes for a benchmark, and measuring them."""

import os
import subprocess
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from liveforest.clients import Client
from tests.support.processes import COMMAND, RedisServer, served, wait_until


@contextmanager
def durable_redis() -> Iterator[RedisServer]:
    with tempfile.TemporaryDirectory() as scratch, RedisServer(Path(scratch), "--appendonly", "yes") as server:
        yield server


@contextmanager
def one_serve(*flags: str, **settings: Any) -> Iterator[tuple[RedisServer, subprocess.Popen[bytes], str]]:
    """`liveforest serve --redis`."""
    settings = {"stderr": subprocess.DEVNULL, **settings}
    with durable_redis() as server, served("--redis", server.url, *flags, **settings) as (process, url):
        yield server, process, url


@contextmanager
def workers(server: RedisServer, *roles: str) -> Iterator[None]:
    running = [
        subprocess.Popen([COMMAND, "worker", role, "--redis", server.url], stderr=subprocess.DEVNULL) for role in roles
    ]
    try:
        wait_until(lambda: all(f"{role}:" in str(server.client.zrange("liveforest:workers", 0, -1)) for role in roles))
        yield
    finally:
        for process in running:
            process.kill()
            process.wait()


@contextmanager
def on_cores(cores: Collection[int]) -> Iterator[None]:
    """This thread, and all that it starts meanwhile."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def wait_to_learn(client: Client, model: str, n: int) -> None:
    wait_until(lambda: client.status(model)["samples_learned"] >= n, 900)


def _family(pid: int) -> list[psutil.Process]:
    return [psutil.Process(pid), *psutil.Process(pid).children()]


def memory_mb(pid: int) -> float:
    """With its children. A page that several processes share counts in parts."""
    return sum(each.memory_full_info().pss for each in _family(pid)) / 1e6


def cpu_shares(pids: list[int], seconds: float) -> np.ndarray:
    """Of one core, for each process with its children."""

    def spent() -> np.ndarray:
        return np.array([sum(sum(each.cpu_times()[:2]) for each in _family(pid)) for pid in pids])

    before = spent()
    time.sleep(seconds)
    return (spent() - before) / seconds
