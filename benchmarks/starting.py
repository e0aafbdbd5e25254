"""How long the command and the service take to start."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from liveforest.clients import Client
from tests.support.processes import COMMAND, free_port, served, wait_until

from .report import print_table, seconds_of

N_RUNS = 5


def _serve(folder: str) -> tuple[float, float]:
    """Seconds to the first prediction, and to the first sample learnt."""
    port = free_port()
    with Client(f"http://127.0.0.1:{port}", retries=0) as client:
        started, command = time.perf_counter(), [COMMAND, "serve", "--data", folder, "--port", str(port)]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                wait_until(lambda: client.predict("m", [1, 2])["label"])
                predicted = time.perf_counter() - started
                client.push("m", [[1, 3]], ["a"], wait=True)
                return predicted, time.perf_counter() - started
            finally:
                process.terminate()


def _compile(n_processes: int) -> None:
    with tempfile.TemporaryDirectory() as cache:
        command, empty = [sys.executable, "-m", "liveforest.workers.warming"], os.environ | {"NUMBA_CACHE_DIR": cache}
        running = [subprocess.Popen(command, env=empty, stderr=subprocess.DEVNULL) for _ in range(n_processes)]
        assert not any([each.wait() for each in running])


def starting(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with served("--data", folder) as (_, url), Client(url) as client:
            client.push("m", [[1, 2], [5, 6]], ["a", "b"], wait=True)
        predicted, learnt = zip(*(_serve(folder) for _ in range(N_RUNS)), strict=True)
    times = {
        "`liveforest --help`": [
            seconds_of(subprocess.run, [COMMAND, "--help"], capture_output=True, check=True) for _ in range(N_RUNS)
        ],
        "`serve`, to its first prediction": predicted,
        "`serve`, to its first sample learnt": learnt,
        "compiling for every task, one process": [seconds_of(_compile, 1)],
        "the same, five processes together": [seconds_of(_compile, 5)],
    }
    print_table("Starting", ["seconds"], {name: [f"{statistics.median(each):.2f}"] for name, each in times.items()})
