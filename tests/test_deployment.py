"""The compose file's own commands and environment, run as plain processes against a real Redis."""

import json
import os
import random
import re
import subprocess
import sys
import time

import pytest
import redis
from parts import as_entry, as_samples, blobs, drawing, hidden_direction
from processes import ROLES, ROOT, compose_services, deployed, wait_until

from liveforest.clients import Client
from liveforest.errors import Unauthorized


@pytest.fixture
def deployment(tmp_path, monkeypatch):
    monkeypatch.setenv("LIVEFOREST_CHECKPOINT_INTERVAL_S", "0.2")
    with deployed(tmp_path) as deployment:
        yield deployment


def test_redis_is_durable_and_private_and_the_gpu_override_applies():
    services = compose_services("docker-compose.gpu.yml")
    assert set(services) == {"redis", *ROLES}
    assert "--appendonly yes --maxmemory-policy noeviction" in " ".join(services["redis"]["command"])
    assert services["redis"]["volumes"][0]["target"] == "/data"
    assert [role for role, service in services.items() if "ports" in service] == ["api"]
    for role in ("api", "extractor", "tuner"):
        assert services[role]["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
        assert {"LIVEFOREST_REDIS", "LIVEFOREST_DEVICE"} <= services[role]["environment"].keys()


def test_the_composed_processes_learn_tune_and_stop_cleanly(deployment):
    health_check = json.loads(re.search(r"HEALTHCHECK .* CMD (.*)", (ROOT / "Dockerfile").read_text())[1])

    def healthy():
        environment = os.environ | {"LIVEFOREST_PORT": str(deployment.port)}
        return subprocess.run([sys.executable, *health_check[1:]], env=environment, capture_output=True).returncode == 0

    wait_until(healthy)
    with pytest.raises(Unauthorized):
        Client(f"127.0.0.1:{deployment.port}").status()

    client, producer = deployment.client, redis.Redis.from_url(deployment.redis_url)
    for i in range(12):
        shape = ("circle", "stripes")[i % 2]
        producer.xadd("liveforest:{shapes}:samples", {"label": shape, "image": drawing(shape, i)})
    client.push("vectors", as_samples(*hidden_direction(900)))
    assert client.tune("vectors")["promoted"]
    assert client.predict("vectors", [0] * 24)["generation"] == 1
    wait_until(lambda: client.status("shapes")["samples_learned"] == 12)
    assert client.predict("shapes", image=drawing("stripes", 99))["label"] == "stripes"

    for process in deployment.processes.values():
        process.terminate()
    assert [process.wait(60) for process in deployment.processes.values()] == [0] * 4
    assert not healthy()
    assert producer.hexists("liveforest:{shapes}:blobs", "checkpoints")


def test_sigkill_at_random_moments_loses_and_repeats_nothing(deployment):
    rng, producer = random.Random(0), redis.Redis.from_url(deployment.redis_url)
    samples, victims = as_samples(*blobs(3000, 8, 5)), [*ROLES, "extractor", "learner"] * 2
    for turn, role in enumerate(victims):
        time.sleep(rng.uniform(0.5, 2))
        for sample in samples[turn :: len(victims)]:  # without ids, so that no repeat could hide
            producer.xadd("liveforest:{m}:samples", as_entry(sample))
        producer.xadd("liveforest:{m}:samples", {"label": "0", "features": "[1, 2"})
        time.sleep(rng.uniform(0, 0.05))
        deployment.kill(role)
        deployment.start(role)

    client = deployment.client
    wait_until(lambda: client.status("m")["lag"] == 0)
    assert (client.status("m")["samples_learned"], client.status("m")["dead_letters"]) == (3000, len(victims))
    test = as_samples(*blobs(300, 8, 5, seed=1))
    assert [each["label"] for each in client.predict_many("m", test)] == [str(sample["label"]) for sample in test]
