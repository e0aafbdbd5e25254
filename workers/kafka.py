"""Feeding a model from a Kafka topic, each message once.

The store's offsets decide where reading starts. The group's follow them, for monitors of lag and for a model that has
none of its own, as after a reset.
"""

import logging
import time
from contextlib import suppress
from typing import Any, Self

from liveforest.data.items import parse_samples
from liveforest.data.samples import parse_json
from liveforest.errors import InvalidInput, LiveForestError, NotFound, TooLarge
from liveforest.limits import MAX_BATCH, MAX_BODY_BYTES
from liveforest.logs import about, noted
from liveforest.optional import OnDemand
from liveforest.settings import Settings
from liveforest.spec import ModelSpec, check_name
from liveforest.store.catalog import Catalog
from liveforest.store.connect import connect
from liveforest.store.formats.entries import refused_entry, write_entries
from liveforest.store.offsets import Offsets
from liveforest.store.room import is_full
from liveforest.store.streams import Fields

log = logging.getLogger(__name__)
kafka = OnDemand("confluent_kafka", "the Kafka worker")
POLL_S = 0.25
BATCH_BYTES = 4 * 2**20
FIXED = {"enable.auto.commit": False, "partition.assignment.strategy": "range", "group.protocol": "classic"}


def entry_of(value: bytes, source: str) -> Fields:
    """A message is one sample, in the JSON that the service takes."""
    try:
        if len(value) > MAX_BODY_BYTES:
            raise TooLarge(f"the message is larger than {MAX_BODY_BYTES} bytes. Send a smaller image.")
        items = [parse_json("the message", value)]
        return write_entries(parse_samples(items), items)[0]
    except InvalidInput as error:
        return refused_entry(f"{source}: {error}", value)


class KafkaFeeder:
    def __init__(self, settings: Settings) -> None:
        if not (settings.kafka_brokers and settings.kafka_topic):
            raise InvalidInput("the Kafka worker needs --brokers and --topic.")
        self._settings, self._topic = settings, settings.kafka_topic
        self.name = check_name(settings.kafka_model or self._topic)
        self.complaint: str | None = None
        self._offsets: Offsets | None = None  # None while the consumer's positions are not to be trusted
        self._batch: list[Any] = []
        self._is_paused = False
        options = {"group.id": f"liveforest-{self.name}", "auto.offset.reset": "earliest"}
        options |= {key: value.get_secret_value() for key, value in settings.kafka_options.items()}
        try:
            self._consumer = kafka.Consumer(options | FIXED | {"bootstrap.servers": settings.kafka_brokers}, logger=log)
        except kafka.KafkaException as error:
            raise InvalidInput(f"LIVEFOREST_KAFKA_OPTIONS: {error.args[0].str()}") from None
        self._store = connect(settings)
        self._catalog = Catalog(self._store, settings)
        self._consumer.subscribe([self._topic], on_assign=self._forget, on_revoke=self._forget)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._consumer.close()
        self._store.close()

    def step(self) -> None:
        """It polls even while it cannot store, or the group would take it for dead."""
        try:
            self._gather()
            if self._offsets is None:
                self._rewind()
            elif self._batch:
                self._store_batch(self._offsets)
            self._pause(is_full(self._store, self.name, self._settings))
        except (LiveForestError, kafka.KafkaException) as error:
            self.complaint = noted(log, "will read from the stored offsets again", self.name, error, self.complaint)
            self._forget()
            time.sleep(POLL_S)

    def _forget(self, *rebalance: object) -> None:
        self._offsets, self._batch = None, []

    def _gather(self) -> None:
        n_bytes = 0
        while len(self._batch) < MAX_BATCH and n_bytes < BATCH_BYTES:
            if (message := self._consumer.poll(0 if self._batch else POLL_S)) is None:
                return
            if message.error():
                raise kafka.KafkaException(message.error())
            self._batch.append(message)
            n_bytes += len(message)

    def _rewind(self) -> None:
        """Assigning again drops whatever has been fetched from elsewhere."""
        self._batch = []
        try:
            card = self._catalog.look(self.name)
        except NotFound:
            card = self._catalog.put(self.name, ModelSpec(), revive=False)
        offsets, partitions = Offsets(card.store, self.name, self._topic), self._consumer.assignment()
        for each in partitions:
            stored = offsets.read(each.partition)
            each.offset = kafka.OFFSET_STORED if stored is None else stored
        if partitions:
            self._consumer.assign(partitions)
            self._offsets, self._is_paused, self.complaint = offsets, False, None
            self._consumer.resume(partitions)

    def _store_batch(self, offsets: Offsets) -> None:
        batch, self._batch = self._batch, []
        entries = [
            entry_of(each.value(), f"{self._topic}, partition {each.partition()}, offset {each.offset()}")
            for each in batch
            if each.value() is not None  # A tombstone holds no sample.
        ]
        reached = {each.partition(): each.offset() + 1 for each in batch}
        offsets.add(entries, reached)
        with suppress(kafka.KafkaException):
            self._consumer.commit(offsets=[kafka.TopicPartition(self._topic, *each) for each in reached.items()])

    def _pause(self, paused: bool) -> None:
        if paused != self._is_paused:
            (self._consumer.pause if paused else self._consumer.resume)(self._consumer.assignment())
            log.info("paused, since the queue is full" if paused else "reading again", extra=about(self.name))
        self._is_paused = paused
