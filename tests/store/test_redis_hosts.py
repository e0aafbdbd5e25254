"""Redis as producers and hosts leave it: trimmed, small, sharded behind a proxy, or without some commands."""

import subprocess
import sys
from contextlib import closing, suppress

import pytest
import redis
from parts import as_entry, as_samples, blobs
from processes import RedisServer, free_port, wait_until
from stepping import Process

from liveforest.errors import Unavailable
from liveforest.records import Edit
from liveforest.service.server import serving
from liveforest.settings import Settings
from liveforest.spec import ModelSpec
from liveforest.store.connect import connect
from liveforest.store.diagnosis import diagnose
from liveforest.store.edits import try_edits
from liveforest.store.redis import scripts, server

pytestmark = pytest.mark.usefixtures("by_hand")
SAMPLES = "liveforest:{m}:samples"


def process_on(url):
    settings = Settings(redis=url)
    process = Process(connect(settings), settings)
    process.create()
    return process


def test_entries_that_a_producer_trims_are_counted_whether_delivered_or_not(redis_url):
    process, client = process_on(redis_url), redis.Redis.from_url(redis_url)
    queue = process.store.queue
    process.learn([*as_samples(*blobs(5), prefix="a"), {"label": "no features"}])
    assert try_edits(process.store, "m", [Edit("delete", id="a0")])
    assert queue.n_trimmed("m") == 0

    process.push(as_samples(*blobs(10, seed=1)))
    taken = [entry.position for entry in queue.take(["m"], "one that dies", 3, 0)["m"]]
    client.xtrim(SAMPLES, 2, approximate=False)
    assert queue.n_trimmed("m") == 5  # Those in hand may yet be learnt.
    client.xautoclaim(SAMPLES, scripts.GROUP, "an heir", 0, taken[0])
    assert process.learn([]).samples_learned == 6
    assert queue.n_trimmed("m") == 8
    process.catalog.reset("m")
    assert queue.n_trimmed("m") == 0


def test_a_queue_from_before_the_count_starts_at_zero(redis_url):
    process = process_on(redis_url)
    process.learn(as_samples(*blobs(5)))
    process.store.queue.new_position("m")
    redis.Redis.from_url(redis_url).hdel("liveforest:{m}:tail", "removed_before", "placed")
    assert process.store.queue.n_trimmed("m") == 0
    process.learn(as_samples(*blobs(5, seed=1)))
    assert process.store.queue.n_trimmed("m") == 0


def test_dead_letters_leave_a_small_redis_room_for_good_samples(tmp_path):
    with RedisServer(tmp_path, "--maxmemory", "20mb") as small:
        process = process_on(small.url)
        for _ in range(20):
            process.push([{"label": "a", "features": "x" * 250_000}] * 4)
            process.extract()
        assert process.store.registry.tail("m").n_dead == 80
        assert 1 < len(process.store.dead_letters.newest("m", 99)) < 10
        assert not process.store.registry.is_nearly_full("m")


def test_a_redis_without_memory_usage_or_config(tmp_path):
    with RedisServer(tmp_path, config='rename-command MEMORY ""\nrename-command CONFIG ""') as bare:
        process = process_on(bare.url)
        process.push([{"label": "a", "features": [0.123456] * 1000}] * 50)
        assert process.store.queue.size_bytes("m") == pytest.approx(50 * 10_000, rel=0.05)
        findings = list(diagnose(process.store))
    assert {finding.level for finding in findings} == {"note"}
    assert any("CONFIG" in finding.text for finding in findings)


def test_no_script_runs_info():
    assert not [name for name, text in vars(scripts).items() if isinstance(text, str) and "'INFO'" in text]


def test_the_service_says_at_its_start_that_redis_would_lose_samples(redis_url, caplog):
    with serving(Settings(redis=redis_url, port=0, workers=False)):
        wait_until(lambda: "a crash of Redis loses everything. Set appendonly yes." in caplog.text, 20)
    assert caplog.text.count("not a safe store") == 1


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """A Cluster of one."""
    with RedisServer(
        tmp_path_factory.mktemp("node"), "--cluster-enabled", "yes", "--cluster-port", free_port()
    ) as node:
        node.client.execute_command("CLUSTER ADDSLOTSRANGE", 0, 16383)
        wait_until(lambda: node.client.execute_command("CLUSTER INFO")["cluster_state"] == "ok")
        yield node


def test_a_process_waits_on_more_models_of_a_cluster_than_it_was_given_files(node):
    program = f"""
import resource
from liveforest.settings import Settings
from liveforest.startup import prepare_process
from liveforest.store.redis.server import Server, redis_key

resource.setrlimit(resource.RLIMIT_NOFILE, (32, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
prepare_process(Settings(), 30)
with (server := Server("{node.url}")).connected() as client:
    def read(start, block_ms):
        return client.xread(dict.fromkeys((redis_key(name, "feed") for name in start), "0"), block=block_ms)

    while client.info("clients")["blocked_clients"] < 100:
        server.read_streams(read, "test", dict.fromkeys(map(str, range(100)), "0"), 50)
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)


def test_a_server_that_looks_single_but_refuses_keys_of_several_slots(node, monkeypatch):
    monkeypatch.setattr(server, "open_client", lambda address: redis.Redis(port=node.port, protocol=2))
    process = process_on(node.url)
    process.catalog.put("other", ModelSpec())
    with closing(process.store):
        process.store.queue.add("other", [as_entry(sample) for sample in as_samples(*blobs(3))])
        with suppress(Unavailable):  # The first refusal tells it, and every worker tries again.
            process.directory.step()
        assert process.learn(as_samples(*blobs(5))).samples_learned == 5
        assert process.store.registry.tail("other").n_embedded == 3
