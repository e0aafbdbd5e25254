"""Real processes for tests and benchmarks: a Redis server, and the compose file's services without Docker."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import httpx
import redis

from liveforest.clients import Client
from liveforest.errors import LiveForestError
from liveforest.settings import FAST_BACKBONE

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools/bin", ROOT / ".tools/valkey/bin"
COMMAND = str(Path(sys.executable).with_name("liveforest"))
web = httpx.Client(limits=httpx.Limits(max_keepalive_connections=0))  # Each new client would read all certificates.


def program(name):
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, TOOLS)]))
    assert path, f"{name} is not installed. `make test` installs it."
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, patience_s=180):
    deadline, last_error = time.monotonic() + patience_s, None
    while time.monotonic() < deadline:
        try:
            if result := condition():
                return result
        except (httpx.TransportError, redis.ConnectionError, LiveForestError) as error:
            last_error = error
        time.sleep(0.05)
    raise TimeoutError(f"still false after {patience_s} s; the last error was {last_error!r}") from last_error


def children_of(pid):
    return [int(child) for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()]


class RedisServer:
    def __init__(self, folder, *options, executable="redis-server", config=None):
        self.port, self.folder = free_port(), folder
        self.url = f"redis://127.0.0.1:{self.port}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "redis.conf").write_text(config or "")
        address = ["--port", self.port, "--bind", "127.0.0.1"]
        self._command = [program(executable), folder / "redis.conf", *address, "--dir", folder, *options]
        if "--sentinel" not in options:
            self._command += ["--save", ""]

    def start(self):
        self.process = subprocess.Popen(list(map(str, self._command)), stdout=subprocess.DEVNULL)
        self.client = redis.Redis.from_url(self.url)
        wait_until(self.client.ping, 30)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()


KEY = "a key for this test"
ROLES = ("api", "extractor", "learner", "tuner")


def compose_services(*files):
    options = [part for file in ("docker-compose.yml", *files) for part in ("-f", ROOT / file)]
    environment = os.environ | {"LIVEFOREST_API_KEY": KEY, "LIVEFOREST_BACKBONE": FAST_BACKBONE}
    command = [program("docker-compose"), *options, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, env=environment))["services"]


class Deployment:
    """Only addresses and paths differ from the compose file, so that nothing listens beyond loopback.

    A process is named for its role, with a suffix such as "api 2" for another of it.
    """

    def __init__(self, services, redis, folder):
        self.services, self.redis, self.folder = services, redis, folder
        self.processes, self.ports = {}, defaultdict(free_port)
        self.client = self.client_of("api")

    def client_of(self, name):
        return Client(f"127.0.0.1:{self.ports[name]}", api_key=KEY)

    def environment(self, name):
        given = self.services[name.split()[0]]["environment"]
        assert given["LIVEFOREST_REDIS"] == "redis://redis:6379"
        ours = {
            "LIVEFOREST_REDIS": self.redis.url,
            "LIVEFOREST_HOST": "127.0.0.1",
            "LIVEFOREST_HEALTH_PORT" if "LIVEFOREST_HEALTH_PORT" in given else "LIVEFOREST_PORT": str(self.ports[name]),
        }
        if "LIVEFOREST_KEYS_FILE" in given:
            ours["LIVEFOREST_KEYS_FILE"] = str(self.folder / "keys.json")
        return os.environ | given | ours

    def start(self, name, launcher=(COMMAND,)):
        command, *arguments = self.services[name.split()[0]]["command"]
        assert command == "liveforest"
        with (self.folder / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen([*launcher, *arguments], env=self.environment(name), stderr=log)

    def log(self, name):
        return [json.loads(line) for line in (self.folder / f"{name}.log").read_text().splitlines()]

    def wait_until_ready(self):
        for name in self.processes:
            wait_until(lambda port=self.ports[name]: web.get(f"http://127.0.0.1:{port}/readyz").is_success)

    def kill(self, name):
        self.processes[name].kill()
        self.processes[name].wait()


@contextmanager
def deployed(folder, names=ROLES):
    services = compose_services()
    with RedisServer(folder / "redis", *services["redis"]["command"][1:]) as server:
        deployment = Deployment(services, server, folder)
        try:
            for name in names:
                deployment.start(name)
            yield deployment
        finally:
            for name in deployment.processes:
                deployment.kill(name)


@contextmanager
def served(*arguments, launcher=(COMMAND,), stderr=None, **settings):
    """`liveforest serve` as a process, with its URL."""
    environment = os.environ | {f"LIVEFOREST_{name.upper()}": str(value) for name, value in settings.items()}
    command = [*launcher, "serve", "--port", port := free_port(), *arguments]
    with subprocess.Popen(list(map(str, command)), env=environment, stderr=stderr) as process:
        try:
            wait_until(lambda: web.get(f"http://127.0.0.1:{port}/readyz").is_success)
            yield process, f"http://127.0.0.1:{port}"
        finally:
            process.kill()
