"""Real processes for tests and benchmarks: a Redis server, and the compose file's services without Docker."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import redis

from liveforest.clients import Client
from liveforest.errors import LiveForestError
from liveforest.settings import FAST_BACKBONE

ROOT = Path(__file__).parent.parent
COMMAND = str(Path(sys.executable).with_name("liveforest"))


def program(name):
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], str(ROOT / ".tools/bin")]))
    assert path, f"{name} is not installed. `make test` installs it."
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, patience_s=180):
    deadline = time.monotonic() + patience_s
    while time.monotonic() < deadline:
        try:
            if result := condition():
                return result
        except (httpx.TransportError, redis.ConnectionError, LiveForestError):
            pass
        time.sleep(0.05)
    raise TimeoutError(f"still false after {patience_s} s")


class RedisServer:
    def __init__(self, folder, *options):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self._arguments = [
            "--port",
            str(self.port),
            "--bind",
            "127.0.0.1",
            "--dir",
            str(folder),
            "--save",
            "",
            *options,
        ]

    def start(self):
        self._process = subprocess.Popen([program("redis-server"), *self._arguments], stdout=subprocess.DEVNULL)
        with redis.Redis.from_url(self.url) as client:
            wait_until(client.ping, 30)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()


KEY = "a key for this test"
ROLES = ("api", "extractor", "learner", "tuner")


def compose_services(*files):
    options = [part for file in ("docker-compose.yml", *files) for part in ("-f", ROOT / file)]
    environment = os.environ | {"LIVEFOREST_API_KEY": KEY, "LIVEFOREST_BACKBONE": FAST_BACKBONE}
    command = [program("docker-compose"), *options, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, env=environment))["services"]


class Deployment:
    """Only addresses differ from the compose file, so that nothing listens beyond loopback."""

    def __init__(self, services, redis_url):
        self.services, self.redis_url, self.port = services, redis_url, free_port()
        self.processes = {}
        self.client = Client(f"127.0.0.1:{self.port}", api_key=KEY)

    def start(self, role):
        service = self.services[role]
        assert service["command"][0] == "liveforest"
        assert service["environment"]["LIVEFOREST_REDIS"] == "redis://redis:6379"
        addresses = {
            "LIVEFOREST_REDIS": self.redis_url,
            "LIVEFOREST_HOST": "127.0.0.1",
            "LIVEFOREST_PORT": str(self.port),
        }
        environment = os.environ | service["environment"] | addresses
        self.processes[role] = subprocess.Popen([COMMAND, *service["command"][1:]], env=environment)

    def kill(self, role):
        self.processes[role].kill()
        self.processes[role].wait()


@contextmanager
def deployed(folder):
    services = compose_services()
    with RedisServer(folder, *services["redis"]["command"][1:]) as server:
        deployment = Deployment(services, server.url)
        try:
            for role in ROLES:
                deployment.start(role)
            yield deployment
        finally:
            for role in deployment.processes:
                deployment.kill(role)
