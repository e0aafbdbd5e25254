"""The compose file's own commands and environment, run as plain processes against a real Redis."""

import json
import os
import random
import re
import subprocess
import sys
import time
import tomllib

import pytest
from packaging.requirements import Requirement
from parts import as_entry, as_samples, blobs, drawing, hidden_direction
from processes import KEY, ROLES, ROOT, compose_services, deployed, free_port, program, wait_until, web

from liveforest.clients import Client
from liveforest.errors import Unauthorized
from liveforest.service.server import serving
from liveforest.settings import Settings


@pytest.fixture
def deployment(tmp_path, monkeypatch):
    monkeypatch.setenv("LIVEFOREST_CHECKPOINT_INTERVAL_S", "0.2")
    with deployed(tmp_path) as deployment:
        yield deployment


def test_redis_is_durable_and_private_and_the_gpu_override_applies():
    services = compose_services("docker-compose.gpu.yml")
    assert set(services) == {"redis", "proxy", *ROLES}
    assert "--appendonly yes --appendfsync always --maxmemory-policy noeviction --maxmemory 4gb" in " ".join(
        services["redis"]["command"]
    )
    assert services["redis"]["volumes"][0]["target"] == "/data"
    assert [role for role, service in services.items() if "ports" in service] == [
        "proxy"
    ]  # so that any other can be scaled
    assert all(service["restart"] == "unless-stopped" for service in services.values())
    for role in ("api", "extractor", "tuner"):
        assert services[role]["build"]["args"] == {"TORCH": "cuda"}
        assert "/home/liveforest/.cache" in [volume["target"] for volume in services[role]["volumes"]]
        assert services[role]["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
        assert {"LIVEFOREST_REDIS", "LIVEFOREST_DEVICE"} <= services[role]["environment"].keys()


def test_the_composed_processes_learn_tune_and_stop_cleanly(deployment):
    health_check = json.loads(re.search(r"HEALTHCHECK .* CMD (.*)", (ROOT / "Dockerfile").read_text())[1])

    def healthy(role):
        environment = deployment.environment(role)
        return subprocess.run([sys.executable, *health_check[1:]], env=environment, capture_output=True).returncode == 0

    wait_until(lambda: all(map(healthy, ROLES)))
    with pytest.raises(Unauthorized):
        Client(f"127.0.0.1:{deployment.ports['api']}").status()

    client, producer = deployment.client, deployment.redis.client
    for i in range(12):
        shape = ("circle", "stripes")[i % 2]
        producer.xadd("liveforest:{shapes}:samples", {"label": shape, "image": drawing(shape, i)})
    client.create("vectors", forest={"ridge": False})
    client.push("vectors", as_samples(*hidden_direction(900)))
    assert client.tune("vectors")["promoted"]
    assert client.predict("vectors", [0] * 24)["generation"] == 1
    wait_until(lambda: client.status("shapes")["samples_learned"] == 12)
    assert client.predict("shapes", image=drawing("stripes", 99))["label"] == "stripes"

    for process in deployment.processes.values():
        process.terminate()
    assert [process.wait(60) for process in deployment.processes.values()] == [0] * 4
    assert not any(map(healthy, ROLES))
    assert producer.hexists("liveforest:{shapes}:blobs", "checkpoints")
    assert not producer.zcard("liveforest:workers")
    logs = {role: deployment.log(role) for role in ROLES}  # Every line is JSON.
    assert any(line.get("model") == "vectors" and line.get("promoted") for line in logs["tuner"])
    assert KEY not in json.dumps(logs)


@pytest.mark.slow
def test_sigkill_at_random_moments_loses_and_repeats_nothing(deployment):
    rng, producer = random.Random(0), deployment.redis.client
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


def test_the_lock_pins_every_dependency_within_its_bounds_and_has_no_cuda():
    pins = dict(line.split("==") for line in (ROOT / "deploy/requirements.txt").read_text().split())
    for requirement in map(
        Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    ):
        assert {bound.operator for bound in requirement.specifier} - {"<"} == {">="}
        assert pins[requirement.name] in requirement.specifier
    assert not [name for name in pins if re.match("nvidia|cuda|triton", name)]


def test_the_proxy_spreads_requests_and_passes_over_an_api_that_is_gone(tmp_path, redis_url):
    settings, port = Settings(redis=redis_url, port=0), free_port()
    with serving(settings) as first, serving(settings) as second:
        servers = "".join(f"server {url[7:]};" for url in (first, second, f"http://127.0.0.1:{free_port()}"))
        config = (ROOT / "deploy/nginx.conf").read_text().replace("listen 8000", f"listen 127.0.0.1:{port}")
        (tmp_path / "nginx.conf").write_text(config.replace("server api:8000 resolve;", servers))
        user = "user root;" if os.getuid() == 0 else ""
        options = "-c", tmp_path / "nginx.conf", "-g", f"daemon off; master_process off; pid {tmp_path}/pid; {user}"
        with subprocess.Popen([program("nginx"), *options]) as proxy, Client(f"127.0.0.1:{port}") as client:
            try:
                wait_until(client.status, 30)
                client.push("m", as_samples(*blobs(1000, 100)), wait=True)  # more than nginx takes by default
                wait_until(lambda: all(Client(url).status("m")["lag"] == 0 for url in (first, second)))
                assert all(client.predict("m", [0] * 100)["label"] for _ in range(10))
            finally:
                proxy.terminate()
        for url in (first, second):
            assert 'liveforest_requests_total{scope="predict",status="200"}' in web.get(f"{url}/metrics").text
