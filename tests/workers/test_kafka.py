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
from liveforest.spec import ModelSpec
from liveforest.store.catalog import Catalog
from liveforest.store.fences import Outdated
from liveforest.store.offsets import Offsets, Position
from liveforest.workers.ingest.kafka import KafkaFeeder, kafka

QUICK = {"session.timeout.ms": "3000", "heartbeat.interval.ms": "100", "fetch.wait.max.ms": "20"}
N_PARTITIONS = 4
on_one_store = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)


class Topic:
    def __init__(self, first_number=0):
        self._producer = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 3})
        (broker,) = self._producer.list_topics("m", timeout=30).brokers.values()
        self.brokers, self._numbers = f"{broker.host}:{broker.port}", count(first_number)

    def send(self, *values):
        for i, value in enumerate(values):
            self._producer.produce("m", value, partition=i % N_PARTITIONS)
        assert self._producer.flush(30) == 0

    def send_samples(self, n):
        """Without ids, which would hide a repeat."""
        self.send(*(json.dumps({"features": [next(self._numbers)], "label": i % 2}) for i in range(n)))

    def stop_broker(self):
        del self._producer


@pytest.fixture
def topic():
    return Topic()


def feeder(settings, topic, group="g", start="earliest", **more):
    options = QUICK | {"group.id": group, "auto.offset.reset": start}
    given = {"kafka_brokers": topic.brokers, "kafka_topic": "m", "kafka_options": options}
    return KafkaFeeder(Settings(redis=settings.redis, data=settings.data, **given, **more))


def step_until(store, n_queued, *feeders):
    wait_until(lambda: [each.step() for each in feeders] and store.registry.tail("m").n_queued >= n_queued, 60)
    for each in feeders * 3:
        each.step()
    assert store.registry.tail("m").n_queued == n_queued


def queued_numbers(store):
    entries = store.queue.take(["m"], "test", 1000, 0)["m"]
    return sorted(json.loads(entry.fields[b"features"])[0] for entry in entries)


def test_offsets_move_with_the_samples_and_only_from_where_they_were_read(store):
    mine, theirs, entry = Offsets(store, "m", "t"), Offsets(store, "m", "t"), {b"label": b"a", b"features": b"[1]"}
    store.queue.add("m", [entry])
    assert mine.read(0) is theirs.read(0) is None
    mine.add([entry], {0: Position(1, "a")})
    with pytest.raises(Outdated):
        theirs.add([entry, entry], {0: Position(2, "b")})
    assert (theirs.read(0), store.registry.tail("m").n_queued) == ((1, "a"), 2)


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
    assert next(losses, None) is None
    assert queued_numbers(store) == list(range(120))


@on_one_store
def test_messages_below_the_stored_offset_are_dropped(settings, store, topic, monkeypatch):
    class FromTheStart(confluent_kafka.Consumer):
        def assign(self, partitions):
            super().assign([confluent_kafka.TopicPartition("m", each.partition, 0) for each in partitions])

    monkeypatch.setattr(kafka, "Consumer", FromTheStart)
    topic.send_samples(40)
    Catalog(store, settings).put("m", ModelSpec())
    for partition in range(N_PARTITIONS):
        store.blobs.put("m", f"kafka:m:{partition}", b'{"version": 1, "offset": 5}')  # as the first release wrote it
    with feeder(settings, topic) as reader:
        step_until(store, 20, reader)
    assert queued_numbers(store) == list(range(20, 40))


@on_one_store
def test_starting_at_the_latest_loses_nothing_that_is_sent_during_a_restart(settings, store, topic):
    topic.send_samples(8)
    with feeder(settings, topic, "second", start="latest") as second:  # It reads nothing before its first step.
        with feeder(settings, topic, start="latest") as first:
            wait_until(lambda: first.step() or "kafka:m:0" in store.blobs.keys("m"), 60)
            topic.send_samples(1)
            step_until(store, 1, first)
        topic.send_samples(40)
        step_until(store, 41, second)
    assert queued_numbers(store) == list(range(8, 49))


@on_one_store
def test_a_topic_that_was_made_again_is_read_from_its_start(settings, store, topic):
    again = Topic(first_number=40)
    topic.send_samples(40)
    for n in [N_PARTITIONS] * 9 + [2, 1]:  # One partition is longer than before, one as long, and two are shorter.
        again.send_samples(n)
    with feeder(settings, topic) as before, feeder(settings, again) as after:
        step_until(store, 40, before)
        step_until(store, 79, after)
    assert queued_numbers(store) == list(range(79))


@on_one_store
def test_it_is_well_only_while_a_broker_answers(settings, topic, by_hand, monkeypatch):
    with feeder(settings, topic) as reader:
        assert reader.complaint
        wait_until(lambda: reader.step() or not reader.complaint, 60)
        topic.stop_broker()
        monkeypatch.setattr("liveforest.workers.ingest.kafka.PATIENCE_S", 0.1)
        assert topic.brokers in wait_until(lambda: reader.step() or reader.complaint, 10)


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
    with pytest.raises(InvalidInput, match="earliest or latest"):
        KafkaFeeder(Settings(kafka_brokers="x", kafka_topic="m", kafka_options={"auto.offset.reset": "last"}))
