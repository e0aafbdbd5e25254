"""Feeding a model from a topic. The broker is librdkafka's own mock cluster, which speaks the protocol on loopback."""

import json
import os
import subprocess
from itertools import count

import confluent_kafka
import pytest
from processes import COMMAND, wait_until

from liveforest.clients import Client
from liveforest.errors import InvalidInput, Unavailable
from liveforest.service.server import serving
from liveforest.settings import Settings
from liveforest.store.fences import Outdated
from liveforest.store.offsets import Offsets
from liveforest.workers.kafka import KafkaFeeder

QUICK = {"session.timeout.ms": "3000", "heartbeat.interval.ms": "100", "fetch.wait.max.ms": "20"}
N_PARTITIONS = 4


class Topic:
    def __init__(self):
        self._producer = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 3})
        (broker,) = self._producer.list_topics("m", timeout=30).brokers.values()
        self.brokers, self._numbers = f"{broker.host}:{broker.port}", count()

    def send(self, *values):
        for i, value in enumerate(values):
            self._producer.produce("m", value, partition=i % N_PARTITIONS)
        assert self._producer.flush(30) == 0

    def send_samples(self, n):
        """Without ids, which would hide a repeat."""
        self.send(*(json.dumps({"features": [next(self._numbers)], "label": i % 2}) for i in range(n)))


@pytest.fixture
def topic():
    return Topic()


def feeder(settings, topic, group="g", **more):
    given = {"kafka_brokers": topic.brokers, "kafka_topic": "m", "kafka_options": QUICK | {"group.id": group}}
    return KafkaFeeder(Settings(redis=settings.redis, data=settings.data, **given, **more))


def step_until(store, n_queued, *feeders):
    wait_until(lambda: [each.step() for each in feeders] and store.registry.tail("m").n_queued >= n_queued, 60)
    for each in feeders * 3:
        each.step()
    assert store.registry.tail("m").n_queued == n_queued


def test_offsets_move_with_the_samples_and_only_from_where_they_were_read(store):
    mine, theirs, entry = Offsets(store, "m", "t"), Offsets(store, "m", "t"), {b"label": b"a", b"features": b"[1]"}
    store.queue.add("m", [entry])
    assert mine.read(0) is theirs.read(0) is None
    mine.add([entry], {0: 1})
    with pytest.raises(Outdated):
        theirs.add([entry, entry], {0: 2})
    assert (theirs.read(0), store.registry.tail("m").n_queued) == (1, 2)


def test_nothing_is_repeated_or_lost_when_a_reply_is_lost_or_two_read_one_partition(
    settings, store, topic, monkeypatch
):
    add, losses = Offsets.add, iter(["before", "after"])

    def failing(self, *batch):
        if (loss := next(losses, None)) != "before":
            add(self, *batch)
        if loss:
            raise Unavailable("the store did not answer")

    monkeypatch.setattr(Offsets, "add", failing)
    with feeder(settings, topic) as first, feeder(settings, topic, group="which has committed nothing") as second:
        for total in (40, 80, 120):
            topic.send_samples(40)
            step_until(store, total, first, second)
    entries = store.queue.take(["m"], "test", 1000, 0)["m"]
    assert next(losses, None) is None
    assert sorted(json.loads(entry.fields[b"features"])[0] for entry in entries) == list(range(120))


def test_a_full_queue_pauses_it(settings, store, topic):
    with feeder(settings, topic, max_queue_mb=1e-4) as small:
        topic.send_samples(20)
        wait_until(lambda: small.step() or store.registry.tail("m").n_queued)
        n_taken = store.registry.tail("m").n_queued
        topic.send_samples(20)
        step_until(store, n_taken, small)
        with serving(settings) as url, Client(url) as client:
            wait_until(lambda: small.step() or client.status("m")["samples_learned"] == 40, 60)


def test_the_command_through_a_kill_and_a_rebalance_with_bad_messages(topic, tmp_path):
    def start():
        arguments = ["worker", "kafka", "--brokers", topic.brokers, "--topic", "m", "--data", tmp_path]
        return subprocess.Popen([COMMAND, *arguments], env=os.environ | {"LIVEFOREST_KAFKA_OPTIONS": json.dumps(QUICK)})

    with serving(Settings(data=tmp_path, port=0)) as url, Client(url) as client, start() as first:
        try:
            topic.send_samples(200)
            wait_until(lambda: client.status("m")["samples_learned"])
            second = start()
            topic.send_samples(200)
        finally:
            first.kill()
        with second:
            try:
                topic.send(b"\xff not JSON", None, b'{"features": [1]}', b'{"features": [1, 2], "label": "a"}')
                topic.send_samples(200)
                wait_until(lambda: (s := client.status("m"))["samples_learned"] >= 600 and s["dead_letters"] == 3)
            finally:
                second.terminate()
        assert (second.returncode, client.status("m")["lag"]) == (0, 0)
        assert client.status("m")["samples_learned"] == 600
        reasons = sorted(each["reason"] for each in client.dead_letters("m"))
        assert "takes 1" in reasons[0]
        assert reasons[1].startswith("m, partition 0, offset 100") and "JSON" in reasons[1]
        assert "label" in reasons[2]


def test_bad_options_are_named(tmp_path):
    with pytest.raises(InvalidInput, match="--brokers and --topic"):
        KafkaFeeder(Settings(data=tmp_path))
    with pytest.raises(InvalidInput, match="No such configuration property"):
        KafkaFeeder(Settings(data=tmp_path, kafka_brokers="x", kafka_topic="m", kafka_options={"no.such": "1"}))
