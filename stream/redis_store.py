"""The store contract on Redis 7 or later."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain as flatten
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from liveforest.errors import InvalidInput, Unavailable
from liveforest.limits import MAX_DEAD_LETTERS

from . import redis_scripts as scripts
from .store import FIRST_GENERATION, PAUSE, Batch, Block, Entry, Fields, Shelf, Store, Tail, block_hash

GROUP = "extractors"
FULL_SHARE = 0.75  # of maxmemory; the rest is for blocks and checkpoints
CONSUMER_LIFE_MS = 3_600_000


def redis_key(name: str, part: str) -> str:
    return f"liveforest:{{{name}}}:{part}"


def _name_in(stream: bytes) -> str:
    return stream.decode(errors="replace").removeprefix("liveforest:{").rpartition("}:")[0]


def _entries(reply: list[Any]) -> list[Entry]:
    # An entry that a producer's MAXLEN trimmed while it was pending comes back with no fields.
    return [Entry(position.decode(), fields or {}) for position, fields in reply]


def _counted(items: Any) -> list[Any]:
    items = list(items)
    return [len(items), *items]


class RedisStore(Store):
    def __init__(self, url: str) -> None:
        try:
            # No retries, because a retried XADD can append twice. Protocol 2 fixes the shape of replies.
            self._redis: Any = redis.Redis.from_url(
                url, protocol=2, retry=Retry(NoBackoff(), 0), socket_timeout=30, socket_connect_timeout=2
            )
        except ValueError as error:
            raise InvalidInput(f"the Redis URL is not valid: {error}") from None
        self._scripts: dict[str, Any] = {}

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        try:
            yield self._redis
        except redis.RedisError as error:
            raise Unavailable(f"Redis is unavailable: {error}") from error

    def _run(self, script: str, name: str, parts: Sequence[str], *args: Any) -> Any:
        with self._connected() as server:
            if script not in self._scripts:
                self._scripts[script] = server.register_script(script)
            return self._scripts[script]([redis_key(name, part) for part in parts], args)

    def models(self) -> list[str]:
        with self._connected() as server:
            return sorted(set(map(_name_in, server.scan_iter(redis_key("*", "samples"), 1000, "stream"))))

    def open_queue(self, name: str) -> None:
        self._run(scripts.OPEN_QUEUE, name, ["samples"], GROUP)

    def is_nearly_full(self) -> bool:
        with self._connected() as server:
            memory = server.info("memory")
        return bool(0 < memory.get("maxmemory", 0) * FULL_SHARE < memory["used_memory"])

    def add_samples(self, name: str, entries: Sequence[Fields]) -> list[str]:
        with self._connected() as server, server.pipeline(transaction=True) as transaction:
            for fields in entries:
                transaction.xadd(redis_key(name, "samples"), fields)
            return [position.decode() for position in transaction.execute()]

    def queue_bytes(self, name: str) -> int:
        with self._connected() as server:
            stream = redis_key(name, "samples")
            return int(server.memory_usage(stream, samples=20) or 0) if server.xlen(stream) else 0

    def _read_group(self, start: dict[str, str], consumer: str, count: int, block_ms: int) -> dict[str, list[Entry]]:
        streams = {redis_key(name, "samples"): position for name, position in start.items()}
        with self._connected() as server:
            try:
                reply = server.xreadgroup(GROUP, consumer, streams, count, block_ms or None)
            except redis.ResponseError as error:
                if "NOGROUP" not in str(error):
                    raise
                for name in start:
                    self.open_queue(name)
                reply = server.xreadgroup(GROUP, consumer, streams, count)
        return {_name_in(stream): _entries(entries) for stream, entries in reply or () if entries}

    def take_samples(self, names: Sequence[str], consumer: str, count: int, block_ms: int) -> dict[str, list[Entry]]:
        if not names:
            time.sleep(block_ms / 1000)
            return {}
        return self._read_group(dict.fromkeys(names, ">"), consumer, count, block_ms)

    def reclaim_samples(self, name: str, consumer: str, count: int, idle_ms: int) -> list[Entry]:
        if own := self._read_group({name: "0"}, consumer, count, 0):
            return own[name]
        cursor = b"0-0"
        with self._connected() as server:
            while True:
                cursor, entries, *_ = server.xautoclaim(
                    redis_key(name, "samples"), GROUP, consumer, idle_ms, cursor, count
                )
                if entries or cursor == b"0-0":
                    break
        self._run(scripts.DROP_IDLE_CONSUMERS, name, ["samples"], GROUP, CONSUMER_LIFE_MS)
        return _entries(entries)

    def touch_samples(self, name: str, consumer: str, positions: Sequence[str]) -> None:
        with self._connected() as server:
            server.xclaim(redis_key(name, "samples"), GROUP, consumer, 0, list(positions), justid=True)

    def commit(self, name: str, generation: str, batch: Batch) -> bool:
        block = batch.block or b""
        args = [
            GROUP,
            generation,
            FIRST_GENERATION,
            MAX_DEAD_LETTERS,
            block_hash(block),
            block,
            batch.n_embedded,
        ]
        args += _counted(batch.positions) + _counted(flatten(*batch.originals.items()))
        for letter in batch.dead_letters:
            args += _counted(flatten(*letter.items()))
        parts = ["samples", "tail", "features", "originals", "dead", f"lease:{PAUSE}"]
        return bool(self._run(scripts.COMMIT, name, parts, *args))

    def promote(self, name: str, chain: str, generation: str, block: bytes) -> bool:
        return bool(self._run(scripts.PROMOTE, name, ["tail", "features"], chain, generation, block_hash(block), block))

    def read_blocks(self, after: Mapping[str, int], count: int, block_ms: int) -> dict[str, list[Block]]:
        if not after:
            time.sleep(block_ms / 1000)
            return {}
        with self._connected() as server:
            streams = {redis_key(name, "features"): f"{number}-0" for name, number in after.items()}
            reply = server.xread(streams, count, block_ms or None)
        return {
            _name_in(stream): [
                Block(
                    int(id.partition(b"-")[0]),
                    block[b"previous"].decode(),
                    block[b"chain"].decode(),
                    block[b"data"],
                )
                for id, block in blocks
            ]
            for stream, blocks in reply or ()
        }

    def trim_blocks(self, name: str, through: int) -> None:
        with self._connected() as server:
            server.xtrim(redis_key(name, "features"), minid=f"{through + 1}-0", approximate=False)

    def tail(self, name: str) -> Tail:
        generation, number, chain, n_dead, n_embedded, n_queued, oldest = self._run(
            scripts.TAIL, name, ["tail", "samples"]
        )
        return Tail(
            generation.decode() if generation else FIRST_GENERATION,
            int(number or 0),
            (chain or b"").decode(),
            n_queued,
            oldest and oldest.decode(),
            int(n_dead or 0),
            int(n_embedded or 0),
        )

    def dead_letters(self, name: str, count: int) -> list[Fields]:
        with self._connected() as server:
            return [fields for _, fields in server.xrevrange(redis_key(name, "dead"), count=count)]

    def get_many(self, name: str, shelf: Shelf, keys: Sequence[str]) -> list[bytes | None]:
        with self._connected() as server:
            return list(server.hmget(redis_key(name, shelf), keys)) if keys else []

    def put(self, name: str, key: str, value: bytes) -> None:
        self._run(scripts.PUT, name, ["blobs"], key, value)

    def swap(self, name: str, key: str, old: bytes | None, new: bytes) -> bool:
        return bool(self._run(scripts.SWAP, name, ["blobs"], key, int(old is not None), old or b"", new))

    def delete(self, name: str, shelf: Shelf, keys: Sequence[str]) -> None:
        if keys:
            with self._connected() as server:
                server.hdel(redis_key(name, shelf), *keys)

    def keys(self, name: str, shelf: Shelf) -> list[str]:
        with self._connected() as server:
            return [field.decode() for field in server.hkeys(redis_key(name, shelf))]

    def acquire(self, name: str, lease: str, owner: str, ttl_ms: int) -> bool:
        return bool(self._run(scripts.ACQUIRE, name, [f"lease:{lease}"], owner, ttl_ms))

    def release(self, name: str, lease: str, owner: str) -> None:
        self._run(scripts.RELEASE, name, [f"lease:{lease}"], owner)

    def close(self) -> None:
        self._redis.close()
