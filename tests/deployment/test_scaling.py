"""Models spread over learners and over a Cluster, and what `doctor` says of a Redis."""

import subprocess
from collections import Counter

import pytest
from parts import as_entry, as_samples, blobs, hidden_direction
from processes import COMMAND, RedisServer, wait_until
from redis import RedisCluster
from topologies import cluster, guarded

from liveforest.clients import Client
from liveforest.errors import InvalidInput
from liveforest.service.server import serving
from liveforest.settings import Settings
from liveforest.store.checkpoints import Checkpoints
from liveforest.store.connect import connect
from liveforest.store.diagnosis import diagnose
from liveforest.store.redis.client import parse_address
from liveforest.workers.directory import share_out
from liveforest.workers.runtime import Runtime


def test_shares_are_even_and_few_models_move_when_a_worker_joins():
    names = [f"m{i}" for i in range(100)]
    before, after = share_out(names, "abcd"), share_out(names, "abcde")
    assert set(Counter(after.values()).values()) == {20}
    assert sum(before[name] != after[name] for name in names) < 40


def test_each_learner_holds_only_its_share_and_takes_over_from_one_that_leaves(redis_url):
    settings, names = Settings(redis=redis_url, port=0, checkpoint_interval_s=0.1), set("abcdef")
    with serving(settings.model_copy(update={"workers": False})) as url, Runtime(settings, ["extractor"]):
        for name in names:
            Client(url).push(name, as_samples(*blobs(10)), wait=True)
        with Runtime(settings, ["learner"]) as first:
            with Runtime(settings, ["learner"]) as second:
                wait_until(lambda: [len(each.learner.claims) for each in (first, second)] == [3, 3], 30)
                assert {*first.learner.claims, *second.learner.claims} == names
                wait_until(lambda: all(Checkpoints(first.store.blobs, name).kept() for name in names), 30)
            wait_until(lambda: set(first.learner.claims) == names, 30)


def test_the_whole_service_runs_on_a_cluster_and_outlives_a_nodes_restart(tmp_path):
    with cluster(tmp_path) as (redis_url, nodes, _), serving(Settings(redis=redis_url, port=0)) as url:
        client, producer, names = Client(url), RedisCluster.from_url(nodes[0].url), [f"m{i}" for i in range(9)]

        def produce(n_after):
            for name in names:
                for sample in as_samples(*blobs(10)):
                    wait_until(lambda: producer.xadd(f"liveforest:{{{name}}}:samples", as_entry(sample)))  # noqa: B023
            wait_until(lambda: [each["samples_learned"] for each in client.status()["models"]] == [n_after] * 9, 60)

        produce(10)
        assert all(node.client.keys("*:features") for node in nodes)
        nodes[1].stop()  # the one in the URL
        assert all(client.predict(name, [0] * 4)["label"] for name in names)
        nodes[1].start()
        wait_until(lambda: nodes[1].client.execute_command("CLUSTER INFO")["cluster_state"] == "ok")
        produce(20)

        client.create("tuned", forest={"n_trees": 15})
        client.push("tuned", as_samples(*hidden_direction(600)))
        assert client.tune("tuned", force=True)["promoted"]
        client.export_model("tuned", tmp_path / "file")
        client.delete("tuned")
        assert client.import_model("tuned", tmp_path / "file")["generation"] == 1
        findings = [text for _, text in diagnose(connect(Settings(redis=redis_url)))]
        assert sum("CONFIG GET is not allowed" in text for text in findings) == 3


def test_the_service_runs_over_tls_as_a_restricted_user_even_without_info(tmp_path):
    with guarded(tmp_path) as (redis_url, (server,), _):
        server.client.execute_command("ACL SETUSER liveforest -info")
        with serving(Settings(redis=redis_url, port=0)) as url:
            assert Client(url).push("m", as_samples(*blobs(10)), wait=True) == 10
        (finding,) = diagnose(connect(Settings(redis=redis_url)))
        assert "+info" in finding.text


@pytest.mark.parametrize("url", ["localhost:6379", "redis://:hunter2@host:port", "redis+sentinel://:hunter2@a,b"])
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(InvalidInput, match="not valid") as caught:
        parse_address(url)
    assert "hunter2" not in str(caught.value)


def test_urls_of_every_kind_are_understood(tmp_path):
    hosts, primary, options = parse_address("rediss+sentinel://u:p%40@a,[::1]:5/main/2?sentinel_password=s")
    assert (hosts, primary) == ([("a", 26379), ("::1", 5)], "main")
    assert options == {"username": "u", "password": "p@", "db": 2, "sentinel_password": "s", "ssl": True}
    with RedisServer(tmp_path, "--unixsocket", "socket") as server:
        for url, db in ((f"unix://{tmp_path}/socket?db=1", "db1"), (f"{server.url}/2", "db2")):
            connect(Settings(redis=url)).registry.create("m", "e")
            assert db in server.client.info("keyspace")


def test_doctor_names_each_unsafe_setting_and_passes_a_safe_redis(tmp_path):
    with RedisServer(tmp_path, "--maxmemory-policy", "allkeys-lru") as server:

        def doctor(**config):
            for name, value in config.items():
                server.client.config_set(name.replace("_", "-"), value)
            done = subprocess.run([COMMAND, "doctor", "--redis", server.url], capture_output=True, text=True)
            unsafe = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("UNSAFE")]
            assert done.returncode == bool(unsafe), done.stderr
            return unsafe, done.stdout

        assert doctor()[0] == ["appendonly", "maxmemory-policy"]
        assert doctor(appendonly="yes", appendfsync="no", maxmemory_policy="noeviction")[0] == ["appendfsync"]
        unsafe, output = doctor(appendfsync="always")
        assert not unsafe
        assert "a 202 means" in output
