"""The queue and its dead letters, as Redis streams."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain as flatten
from typing import Any

import redis

from ..roles import DeadLetters, Queue
from ..streams import BlobsByKey, Entry, Fields
from . import scripts
from .scripts import GROUP
from .server import RedisRole, as_entries, counted_pairs, redis_key

LONG_AGO_MS = 3_600_000


def _has_no_group(error: redis.ResponseError) -> bool:
    return any(code in str(error) for code in ("NOGROUP", "UNBLOCKED", "no such key"))


class RedisQueue(RedisRole, Queue):
    def _read_group(self, consumer: str, count: int, start: Mapping[str, str], block_ms: int) -> list[Any]:
        streams = {redis_key(name, "samples"): position for name, position in start.items()}
        with self._server.connected() as client:
            try:
                return client.xreadgroup(GROUP, consumer, streams, count, block_ms or None) or []
            except redis.ResponseError as error:
                if not _has_no_group(error):
                    raise
        if there := {name: position for name, position in start.items() if self._run(scripts.JOIN, name)}:
            return self._read_group(consumer, count, there, block_ms)
        time.sleep(min(block_ms / 1000, 0.1))
        return []

    def add(self, name: str, entries: Sequence[Fields], blobs: BlobsByKey | None = None) -> list[str]:
        lists = counted_pairs(blobs or {}), *map(counted_pairs, entries)
        return [position.decode() for position in self._write(scripts.ADD, name, *flatten(*lists))]

    def new_position(self, name: str) -> str:
        return str(self._write(scripts.NEW_POSITION, name).decode())

    def size_bytes(self, name: str) -> int:
        return int(self._run(scripts.QUEUE_BYTES, name))

    def n_trimmed(self, name: str) -> int:
        return int(self._run(scripts.N_TRIMMED, name))

    def take(self, names: Sequence[str], consumer: str, count: int, block_ms: int) -> dict[str, list[Entry]]:
        read = partial(self._read_group, consumer, count)
        found = self._server.read_streams(read, consumer, dict.fromkeys(names, ">"), block_ms)
        return {name: as_entries(entries) for name, entries in found.items()}

    def reclaim(self, name: str, consumer: str, count: int, idle_ms: int) -> list[Entry]:
        cursor, stream = b"0-0", redis_key(name, "samples")
        if not (own := self._read_group(consumer, count, {name: "0"}, 0)):
            return []  # There is no stream.
        entries = own[0][1]
        with self._server.connected() as client:
            while not entries:  # It also lets go of entries that are no longer there, which `n_trimmed` counts.
                cursor, entries, *_ = client.xautoclaim(stream, GROUP, consumer, idle_ms, cursor, count)
                if cursor == b"0-0":
                    self._run(scripts.DROP_IDLE_CONSUMERS, name)
                    break
        return as_entries(entries)

    def touch(self, name: str, consumer: str, positions: Sequence[str]) -> None:
        with self._server.connected() as client:
            client.xclaim(redis_key(name, "samples"), GROUP, consumer, 0, list(positions), justid=True)

    def release(self, name: str, positions: Sequence[str]) -> None:
        with self._server.connected() as client:
            client.xclaim(
                redis_key(name, "samples"), GROUP, "nobody", 0, list(positions), idle=LONG_AGO_MS, justid=True
            )


class RedisDeadLetters(RedisRole, DeadLetters):
    def newest(self, name: str, count: int, through: str | None = None) -> list[Entry]:
        with self._server.connected() as client:
            return as_entries(client.xrevrange(redis_key(name, "dead"), through or "+", count=count))

    def settle(self, name: str, letters: Mapping[str, Fields | None]) -> int:
        args = ([position, *counted_pairs(entry or {})] for position, entry in letters.items())
        return int(self._write(scripts.SETTLE, name, *flatten(*args)))
