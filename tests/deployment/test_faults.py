"""Faults of real processes and of a real Redis. Nobody steps in, and samples have no ids that could hide a repeat."""

import resource
import signal
import subprocess
import sys
import time

import pytest
from parts import as_entry, as_samples, blobs
from processes import KEY, ROLES, RedisServer, children_of, deployed, served, wait_until, web
from topologies import sentinel

from liveforest.clients import Client
from liveforest.service.server import serving
from liveforest.settings import Settings
from liveforest.store.checkpoints import Checkpoints
from liveforest.store.connect import connect

TEST = as_samples(*blobs(50, 8, 5, seed=99, noise=2))
ABORTING = """
import os
from liveforest.clients.cli import main
from liveforest.workers.ingest import preparation
read = preparation.read_entry
preparation.read_entry = lambda fields: os.kill(os.getpid(), 9) if fields[b"label"] == b"poison" else read(fields)
main()
"""


@pytest.fixture(autouse=True)
def frequent_checkpoints(monkeypatch):
    monkeypatch.setenv("LIVEFOREST_CHECKPOINT_INTERVAL_S", "0.2")


def some(n, seed=0):
    return as_samples(*blobs(n, 8, 5, seed=seed, noise=2))


def produce(server, samples, name="m"):
    for sample in samples:
        server.client.xadd(f"liveforest:{{{name}}}:samples", as_entry(sample))


def agree_on(n, *clients):
    """Once all have learnt n samples, the predictions that they share."""
    wait_until(
        lambda: all(client.status("m")["lag"] == 0 < client.status("m")["samples_learned"] for client in clients), 60
    )
    wait_until(lambda: [client.status("m")["samples_learned"] for client in clients] == [n] * len(clients), 20)
    first, *others = (client.predict_many("m", TEST) for client in clients)
    assert all(other == first for other in others)
    return first


def is_refused_for_now(url, key=None):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    response = web.post(f"{url}/v1/models/m/samples", json=TEST[0], headers=headers, timeout=60)
    return (response.status_code, response.headers.get("Retry-After")) == (503, "1")


def is_saved(store, name="m"):
    kept = Checkpoints(store.blobs, name).kept()
    return kept and kept[-1].number == store.registry.tail(name).number


@pytest.mark.slow
def test_stopped_processes_are_worked_around_and_do_no_harm_when_they_wake(tmp_path):
    with deployed(tmp_path, [*ROLES, "api 2", "extractor 2", "learner 2"]) as deployment:
        clients, store = (
            (deployment.client, deployment.client_of("api 2")),
            connect(Settings(redis=deployment.redis.url)),
        )
        deployment.wait_until_ready()
        for name in ("m", "other"):
            clients[0].create(name, input="features", forest={"n_trees": 10})
        produce(deployment.redis, some(300), "other")
        for turn in range(2):
            suffix = " 2" if turn else ""
            asleep = [deployment.processes[name] for name in ("tuner", *(role + suffix for role in ROLES[:3]))]
            produce(deployment.redis, some(500, turn))
            for process in asleep:
                process.send_signal(signal.SIGSTOP)
            for seed in (10, 20):  # The other learner saves twice, and so trims what the sleepers have not read.
                produce(deployment.redis, some(250, seed + turn))
                wait_until(lambda awake=clients[1 - turn]: awake.status("m")["lag"] == 0 and is_saved(store), 60)
            for process in asleep:
                process.send_signal(signal.SIGCONT)
            expected = agree_on(1000 * (turn + 1), *clients)

        saved = [{line.get("model") for line in deployment.log(name)} for name in ("learner", "learner 2")]
        assert all(models & {"m", "other"} for models in saved)
        wait_until(lambda: is_saved(store))
        for name in ("api", "learner", "learner 2"):
            deployment.kill(name)
        store.blobs.put("m", f"{Checkpoints(store.blobs, 'm').kept()[-1].key}/0", b"rubbish")
        deployment.start("api")
        assert agree_on(2000, *clients) == expected
        deployment.start("learner")
        produce(deployment.redis, some(1, 30))
        agree_on(2001, *clients)
        lines = (line for name in ("api", "api 2", "learner") for line in deployment.log(name))
        assert any("passing over a checkpoint" in line["message"] for line in lines)


def test_redis_restarts_with_its_data_and_then_without(tmp_path):
    with deployed(tmp_path, ["api", "api 2", "extractor", "learner"]) as deployment:
        server, clients = deployment.redis, (deployment.client, deployment.client_of("api 2"))
        url, n = f"http://127.0.0.1:{deployment.ports['api']}", 200
        produce(server, some(n))
        for keeps_its_data in (True, False):
            expected = agree_on(n, *clients)
            server.stop()
            assert is_refused_for_now(url, KEY)
            assert clients[0].predict_many("m", TEST) == expected
            assert web.get(f"{url}/readyz").is_success
            wait_until(lambda: web.get(f"http://127.0.0.1:{deployment.ports['learner']}").status_code == 503, 30)
            for file in () if keeps_its_data else list(server.folder.glob("appendonlydir/*")):
                file.unlink()
            server.start()
            assert bool(server.client.exists("liveforest:{m}:features")) == keeps_its_data
            produce(server, some(100, seed=n))
            n += 100
        expected = agree_on(n, *clients)
        deployment.kill("api")
        deployment.start("api")
        assert agree_on(n, *clients) == expected
        assert server.client.hlen("liveforest:{m}:originals") == n


def test_a_failover_to_a_replica_that_is_behind(tmp_path):
    with sentinel(tmp_path) as (url, (primary,), (replica, _)):
        settings = Settings(redis=url, port=0)
        with serving(settings) as first, serving(settings.model_copy(update={"workers": False})) as second:
            clients = Client(first), Client(second)
            clients[0].push("m", some(200), wait=True)
            wait_until(lambda: replica.client.hget("liveforest:{m}:tail", "embedded") == b"200")
            replica.client.config_set("masteruser", "nobody")  # It cannot connect again.
            replica.client.config_set("masterauth", "wrong")
            primary.client.client_kill_filter(_type="slave")
            clients[0].push("m", some(100, seed=1), wait=True)
            before = agree_on(300, *clients)
            primary.kill()
            assert is_refused_for_now(first)
            assert clients[0].predict_many("m", TEST) == before
            wait_until(lambda: replica.client.info()["role"] == "master" and clients[1].status("m"), 60)
            clients[0].push("m", some(50, seed=2), wait=True)
            with serving(settings) as third:
                agree_on(250, *clients, Client(third))


@pytest.mark.slow
def test_a_redis_at_maxmemory_saves_trims_and_takes_pushes_again(tmp_path):
    with (
        RedisServer(tmp_path) as server,
        serving(Settings(redis=server.url, port=0, checkpoint_interval_s=3600)) as url,
    ):
        client, n, n_refused = Client(url), 0, 0
        client.create("m", forest={"n_trees": 3, "memory_mb": 1})
        server.client.config_set("maxmemory", server.client.info()["used_memory"] + 18_000_000)
        batch = as_samples(*blobs(100, 200))
        while n < 12_000:  # 19 MB of features, and no checkpoint is due
            response = web.post(f"{url}/v1/models/m/samples?wait=true", json={"samples": batch}, timeout=60)
            assert response.status_code in (200, 429)
            n, n_refused = n + 100 * response.is_success, n_refused + response.is_error
            assert n_refused < 1000
            time.sleep(0.05 * response.is_error)
        assert n_refused
        assert client.status("m")["samples_learned"] == n


@pytest.mark.skipif(sys.platform != "linux", reason="it changes another process's limits")
def test_a_disk_that_takes_no_more_refuses_pushes_until_it_does(tmp_path):
    with served("--data", tmp_path, stderr=subprocess.DEVNULL) as (process, url), Client(url) as client:
        client.push("m", some(200), wait=True)
        expected = agree_on(200, client)
        _, most = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        family = [process.pid, *children_of(process.pid)]
        for pid in family:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, most))
        assert is_refused_for_now(url)
        time.sleep(1.5)  # The learner and the directory meet it too.
        assert agree_on(200, client) == expected
        for pid in family:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (most, most))
        client.push("m", some(100, seed=1), wait=True)
        expected = agree_on(300, client)
        process.terminate()
        assert process.wait(60) == 0
    assert is_saved(connect(Settings(data=tmp_path)))
    with serving(Settings(data=tmp_path, port=0)) as url:
        assert agree_on(300, Client(url)) == expected


@pytest.mark.slow
def test_an_entry_that_crashes_every_extractor_becomes_a_dead_letter(tmp_path):
    with deployed(tmp_path, ["api"]) as deployment:
        produce(deployment.redis, [*some(20), TEST[0] | {"label": "poison"}, *some(20, seed=1)])
        starts = []

        def supervise():
            if not starts or deployment.processes["extractor"].poll() is not None:
                starts.append(deployment.start("extractor", (sys.executable, "-c", ABORTING)))
            return deployment.client.status("m")["samples_learned"] == 40

        wait_until(supervise)
        (letter,) = deployment.client.dead_letters("m")
        assert (letter["fields"]["label"], len(starts)) == ("poison", 5)
        assert "crashed on this entry 4 times" in letter["reason"]
