"""Feeding a model from a Kafka topic, each message once.

The store's offsets decide where reading starts. The group's follow them, for monitors of lag and for a model that has
none of its own, as after a reset. Reading resumes one message early: if that is not the message that was read last, the
topic has been made again.
"""

import logging
import time
from contextlib import suppress
from typing import Any, Self

from liveforest.data.samples.inputs import parse_json
from liveforest.data.samples.items import parse_samples
from liveforest.errors import InvalidInput, LiveForestError, NotFound, TooLarge, Unavailable
from liveforest.limits import MAX_BATCH, MAX_BODY_BYTES
from liveforest.logs import about, noted
from liveforest.optional import OnDemand
from liveforest.settings import Settings
from liveforest.spec import ModelSpec, check_name
from liveforest.store.catalog import Catalog
from liveforest.store.connect import connect
from liveforest.store.formats.entries import refused_entry, write_entries
from liveforest.store.offsets import Offsets, Position
from liveforest.store.room import is_full
from liveforest.store.streams import Fields
from liveforest.timers import Every

log = logging.getLogger(__name__)
kafka = OnDemand("confluent_kafka", "the Kafka worker")
POLL_S = 0.25
BATCH_BYTES = 4 * 2**20
PATIENCE_S = 5  # for a broker's answer
CHECK_S = 5  # between two checks that a broker is there
FIXED = {
    "enable.auto.commit": False,
    "partition.assignment.strategy": "range",
    "group.protocol": "classic",
    "auto.offset.reset": "error",  # The library must never move a position by itself.
}
FROM_START, FROM_END = ("earliest", "smallest", "beginning", "error"), ("latest", "largest", "end")


def entry_of(value: bytes, source: str) -> Fields:
    """A message is one sample, in the JSON that the service takes."""
    try:
        if len(value) > MAX_BODY_BYTES:
            raise TooLarge(f"the message is larger than {MAX_BODY_BYTES} bytes. Send a smaller image.")
        items = [parse_json("the message", value)]
        return write_entries(parse_samples(items), items)[0]
    except InvalidInput as error:
        return refused_entry(f"{source}: {error}", value)


def position_after(message: Any) -> Position:
    """Its mark holds nothing of the value, which the store must be able to forget."""
    return Position(message.offset() + 1, f"{message.timestamp()[1]} ms, {len(message)} bytes")


class KafkaFeeder:
    def __init__(self, settings: Settings) -> None:
        if not (settings.kafka_brokers and settings.kafka_topic):
            raise InvalidInput("the Kafka worker needs --brokers and --topic.")
        self._settings, self._topic = settings, settings.kafka_topic
        self.name = check_name(settings.kafka_model or self._topic)
        self.complaint: str | None = "no broker has answered yet"
        self._partitions: list[int] = []  # that the group has given us
        self._offsets: Offsets | None = None  # None while nothing is being fetched
        self._positions: dict[int, Position] = {}
        self._batch: list[Any] = []
        self._is_paused, self._checking = False, Every(CHECK_S)
        options = {"group.id": f"liveforest-{self.name}", "auto.offset.reset": "earliest"}
        options |= {key: value.get_secret_value() for key, value in settings.kafka_options.items()}
        if (start := options["auto.offset.reset"].lower()) not in FROM_START + FROM_END:
            raise InvalidInput(f"LIVEFOREST_KAFKA_OPTIONS: auto.offset.reset is {start!r}. Use earliest or latest.")
        self._starts_at_end = start in FROM_END
        try:
            self._consumer = kafka.Consumer(options | FIXED | {"bootstrap.servers": settings.kafka_brokers}, logger=log)
        except kafka.KafkaException as error:
            raise InvalidInput(f"LIVEFOREST_KAFKA_OPTIONS: {error.args[0].str()}") from None
        self._store = connect(settings)
        self._catalog = Catalog(self._store, settings)
        self._consumer.subscribe([self._topic], on_assign=self._on_assign, on_revoke=self._on_revoke)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._consumer.close()
        self._store.close()

    def step(self) -> None:
        """It polls even while it cannot store, or the group would take it for dead."""
        try:
            self._gather()
            if self.complaint or self._checking.due():
                self._count_partitions()
            if self._offsets and self._batch:
                self._store_batch(self._offsets)
            self._pause(is_full(self._store, self.name, self._settings))
            if self._partitions and not (self._offsets or self._is_paused):
                self._start_fetching()
            self.complaint = None
        except (LiveForestError, kafka.KafkaException) as error:
            self.complaint = noted(log, "will read from the stored offsets again", self.name, error, self.complaint)
            self._stop_fetching()
            time.sleep(POLL_S)

    def _on_assign(self, consumer: object, partitions: list[Any]) -> None:
        """Unless this assigns, the library starts at the group's offsets, and may go there after a later `assign`."""
        self._partitions = [each.partition for each in partitions]
        self._stop_fetching()

    def _on_revoke(self, *rebalance: object) -> None:
        self._partitions, self._offsets, self._batch = [], None, []

    def _stop_fetching(self) -> None:
        self._offsets, self._batch = None, []
        self._consumer.assign([])

    def _gather(self) -> None:
        n_bytes = 0
        while len(self._batch) < MAX_BATCH and n_bytes < BATCH_BYTES:
            if (message := self._consumer.poll(0 if self._batch else POLL_S)) is None:
                return
            if message.error():
                raise kafka.KafkaException(message.error())
            self._batch.append(message)
            n_bytes += len(message)

    def _count_partitions(self) -> int:
        """A poll is as quiet without a broker as without messages, so this is also the check of health."""
        brokers = self._settings.kafka_brokers
        try:
            topic = self._consumer.list_topics(self._topic, timeout=PATIENCE_S).topics[self._topic]
        except kafka.KafkaException:
            raise Unavailable(f"no broker answers at {brokers}. Check them, and LIVEFOREST_KAFKA_OPTIONS.") from None
        if topic.error:
            raise Unavailable(
                f"the topic {self._topic} cannot be read: {topic.error.str()}. Check its name and rights."
            )
        return len(topic.partitions)

    def _range_of(self, partition: int) -> tuple[int, int]:
        """Its first offset, and the one after its last."""
        found = self._consumer.get_watermark_offsets(kafka.TopicPartition(self._topic, partition), timeout=PATIENCE_S)
        if not found:
            raise Unavailable(f"the leader of partition {partition} does not answer. Check the brokers.")
        return found[0], found[1]

    def _find_starts(self) -> list[int]:
        partitions = [kafka.TopicPartition(self._topic, number) for number in range(self._count_partitions())]
        starts = []
        for each in self._consumer.committed(partitions, timeout=PATIENCE_S):
            if each.error:
                raise kafka.KafkaException(each.error)
            starts.append(each.offset if each.offset >= 0 else self._range_of(each.partition)[self._starts_at_end])
        return starts

    def _start_fetching(self) -> None:
        try:
            info = self._catalog.look(self.name)
        except NotFound:
            info = self._catalog.put(self.name, ModelSpec(), revive=False)
        offsets = Offsets(info.store, self.name, self._topic)
        starts, assignment = dict(enumerate(offsets.starts(self._find_starts))), []
        for partition in self._partitions:
            position = offsets.read(partition) or Position(starts.get(partition, 0))
            first, end = self._range_of(partition)
            if position.offset > end:
                position = self._start_over(offsets, partition)
            elif position.offset < first:
                message = "Kafka has deleted offsets %d to %d of partition %d unread. Raise the topic's retention."
                log.warning(message, position.offset, first - 1, partition, extra=about(self.name))
            self._positions[partition] = position
            assignment.append(kafka.TopicPartition(self._topic, partition, max(first, position.offset - 1)))
        self._consumer.assign(assignment)
        self._offsets = offsets

    def _start_over(self, offsets: Offsets, partition: int) -> Position:
        offsets.add([], {partition: (start := Position(0))})
        log.warning("partition %d has been made again, and is read from its start", partition, extra=about(self.name))
        return start

    def _store_batch(self, offsets: Offsets) -> None:
        batch, self._batch = self._batch, []
        entries, reached = [], {}
        for message in batch:
            partition, after = message.partition(), position_after(message)
            position = self._positions[partition]
            if after.offset < position.offset or after == position:
                continue
            if after.offset == position.offset and position.mark:
                self._start_over(offsets, partition)
                return self._stop_fetching()
            if after.offset > position.offset and message.value() is not None:  # A tombstone holds no sample.
                source = f"{self._topic}, partition {partition}, offset {message.offset()}"
                entries.append(entry_of(message.value(), source))
            reached[partition] = self._positions[partition] = after
        if reached:
            offsets.add(entries, reached)
            commits = [kafka.TopicPartition(self._topic, partition, each.offset) for partition, each in reached.items()]
            with suppress(kafka.KafkaException):
                self._consumer.commit(offsets=commits)

    def _pause(self, paused: bool) -> None:
        if paused != self._is_paused:
            self._stop_fetching()
            log.info("paused, since the queue is full" if paused else "reading again", extra=about(self.name))
        self._is_paused = paused
