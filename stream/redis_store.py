"""The store contract on Redis 7 or later, or on Valkey."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain as flatten
from typing import Any

import redis
from redis.exceptions import OutOfMemoryError, RedisClusterException

from liveforest.errors import Busy, Unavailable
from liveforest.limits import MAX_DEAD_LETTERS

from . import redis_scripts as scripts
from .redis_client import open_client, parse_address
from .redis_scripts import GROUP, PARTS
from .standing_reads import STANDING_MS, StandingReads
from .store import STAGING_LIFE_S, Batch, Blobs, Block, Entry, Fields, Outdated, Shelf, Store, Tail, Waiting, block_hash

FULL_SHARE = 0.75  # of maxmemory; the rest is for blocks and checkpoints
WORKERS = "liveforest:workers"
Read = Callable[[Mapping[str, str], int], list[Any]]  # from names with positions, and milliseconds to wait


def redis_key(name: str, part: str) -> str:
    return f"liveforest:{{{name}}}:{part}"


def _name_in(stream: bytes) -> str:
    return stream.decode(errors="replace").removeprefix("liveforest:{").rpartition("}:")[0]


def _entries(reply: list[Any]) -> list[Entry]:
    # An entry that a producer's MAXLEN trimmed while it was pending comes back with no fields.
    return [Entry(position.decode(), fields or {}) for position, fields in reply]


def _block(id: bytes, fields: Fields) -> Block:
    return Block(int(id.partition(b"-")[0]), fields[b"previous"].decode(), fields[b"chain"].decode(), fields[b"data"])


def _counted(items: Iterable[Any]) -> list[Any]:
    items = list(items)
    return [len(items), *items]


def _pairs(mapping: Mapping[Any, Any]) -> list[Any]:
    return _counted(flatten(*mapping.items()))


def _has_no_group(error: redis.ResponseError) -> bool:
    return any(code in str(error) for code in ("NOGROUP", "UNBLOCKED", "no such key"))


class RedisStore(Store):
    def __init__(self, url: str, max_dead_bytes: int) -> None:
        self._address = parse_address(url)
        self._max_dead_bytes = max_dead_bytes
        self._clients: list[Any] = []  # filled at the first use, since the server may be down until then
        self._scripts: dict[str, Any] = {}
        self._by_thread = threading.local()

    @contextmanager
    def connected(self) -> Iterator[Any]:
        try:
            if not self._clients:
                self._clients.append(open_client(self._address))
            yield self._clients[0]
        except OutOfMemoryError as error:
            raise Busy("Redis is full. Wait for the lag to fall, or raise its maxmemory.") from error
        except (redis.RedisError, RedisClusterException) as error:
            raise Unavailable(f"Redis is unavailable: {error}") from error

    def _call(self, script: str, keys: Sequence[str], *args: Any) -> Any:
        with self.connected() as server:
            if script not in self._scripts:
                self._scripts[script] = server.register_script(script)
            return self._scripts[script](keys, args)

    def _run(self, script: str, name: str, *args: Any, staged: str | None = None) -> Any:
        parts = [*PARTS, *(f"staged:{staged}:{shelf}" for shelf in ("blobs", "originals") if staged)]
        return self._call(script, [redis_key(name, part) for part in parts], *args)

    def _write(self, script: str, name: str, *args: Any) -> Any:
        epoch, block, blobs = self.fence
        equal = {key: value for key, value in blobs.items() if value is not None}
        fence = [epoch, *_counted(block or ()), *_counted(blobs.keys() - equal), *_pairs(equal)]
        try:
            return self._run(script, name, *fence, *args)
        except Unavailable as error:
            if str(error.__cause__).startswith(scripts.OUTDATED):
                raise Outdated(name) from None
            raise

    def _is_cluster(self) -> bool:
        with self.connected() as server:
            return isinstance(server, redis.RedisCluster)

    def _read_streams(self, read: Read, purpose: str, start: Mapping[str, str], block_ms: int) -> dict[str, Any]:
        if not start:
            time.sleep(block_ms / 1000)
            return {}
        if not self._is_cluster():
            replies = [read(start, block_ms)]
        elif block_ms:
            standing = vars(self._by_thread).setdefault(purpose, StandingReads())
            wanted = {pair: partial(read, dict([pair]), STANDING_MS) for pair in start.items()}
            replies = standing.collect(wanted, block_ms)
        else:
            replies = [read(dict([pair]), 0) for pair in start.items()]
        return {_name_in(stream): entries for stream, entries in flatten(*replies) if entries}

    def models(self) -> list[str]:
        with self.connected() as server:
            return sorted(set(map(_name_in, server.scan_iter(redis_key("*", "samples"), 1000, "stream"))))

    def survey(self, names: Sequence[str], keys: Sequence[str]) -> dict[str, tuple[Tail, Blobs]]:
        size, found = 1 if self._is_cluster() else 128, {}
        for start in range(0, len(names), size):
            some = names[start : start + size]
            parts = [redis_key(name, part) for name in some for part in ("tail", "samples", "blobs")]
            for name, reply in zip(some, self._call(scripts.SURVEY, parts, *keys), strict=True):
                generation, number, chain, n_dead, n_embedded, epoch, deleted, n_queued, oldest, values = reply
                tail = Tail(
                    generation.decode(),
                    int(number or 0),
                    (chain or b"").decode(),
                    n_queued,
                    oldest and oldest.decode(),
                    int(n_dead or 0),
                    int(n_embedded or 0),
                    (epoch or b"").decode(),
                    bool(deleted),
                )
                found[name] = tail, {key: value for key, value in zip(keys, values, strict=True) if value is not None}
        return found

    def create(self, name: str, epoch: str, revive: bool = False) -> None:
        self._run(scripts.CREATE, name, epoch, int(revive))

    def erase(self, name: str) -> None:
        self._run(scripts.ERASE, name)

    def reset(self, name: str, epoch: str, blobs: Blobs) -> None:
        self._write(scripts.RESET, name, epoch, *_pairs(blobs))

    def stage(self, name: str, token: str, shelf: Shelf, items: Blobs) -> None:
        self._run(scripts.STAGE, name, int(shelf == "originals"), STAGING_LIFE_S, *_pairs(items), staged=token)

    def unstage(self, name: str, token: str) -> None:
        self._run(scripts.UNSTAGE, name, staged=token)

    def install(self, name: str, token: str, n_staged: int, tail: Tail, revive: bool) -> bool:
        fields = {key: getattr(tail, key) for key in ("generation", "number", "chain", "epoch")}
        fields["embedded"] = tail.n_embedded
        return bool(self._run(scripts.INSTALL, name, n_staged, int(revive), *_pairs(fields), staged=token))

    def add_samples(self, name: str, entries: Sequence[Fields]) -> list[str]:
        return [position.decode() for position in self._write(scripts.ADD, name, *flatten(*map(_pairs, entries)))]

    def new_position(self, name: str) -> str:
        return str(self._write(scripts.NEW_POSITION, name).decode())

    def queue_bytes(self, name: str) -> int:
        return int(self._run(scripts.QUEUE_BYTES, name))

    def is_nearly_full(self, name: str, reserve_bytes: int = 0) -> bool:
        limit, used, uncounted = map(int, self._run(scripts.MEMORY, name))
        return limit > 0 and used - uncounted > min(limit * FULL_SHARE, limit - reserve_bytes)

    def _read_group(self, consumer: str, count: int, start: Mapping[str, str], block_ms: int) -> list[Any]:
        streams = {redis_key(name, "samples"): position for name, position in start.items()}
        with self.connected() as server:
            try:
                return server.xreadgroup(GROUP, consumer, streams, count, block_ms or None) or []
            except redis.ResponseError as error:
                if not _has_no_group(error):
                    raise
        if there := {name: position for name, position in start.items() if self._run(scripts.JOIN, name)}:
            return self._read_group(consumer, count, there, block_ms)
        time.sleep(min(block_ms / 1000, 0.1))
        return []

    def take_samples(self, names: Sequence[str], consumer: str, count: int, block_ms: int) -> dict[str, list[Entry]]:
        read = partial(self._read_group, consumer, count)
        found = self._read_streams(read, consumer, dict.fromkeys(names, ">"), block_ms)
        return {name: _entries(entries) for name, entries in found.items()}

    def reclaim_samples(self, name: str, consumer: str, count: int, idle_ms: int) -> list[Entry]:
        cursor, stream = b"0-0", redis_key(name, "samples")
        if not (own := self._read_group(consumer, count, {name: "0"}, 0)):
            return []  # There is no stream.
        entries = own[0][1]
        with self.connected() as server:
            while not entries:
                cursor, entries, *_ = server.xautoclaim(stream, GROUP, consumer, idle_ms, cursor, count)
                if cursor == b"0-0":
                    self._run(scripts.DROP_IDLE_CONSUMERS, name)
                    break
        return _entries(entries)

    def touch_samples(self, name: str, consumer: str, positions: Sequence[str]) -> None:
        with self.connected() as server:
            server.xclaim(redis_key(name, "samples"), GROUP, consumer, 0, list(positions), justid=True)

    def commit(self, name: str, generation: str, batch: Batch) -> bool:
        block = batch.block or b""
        args = [generation, *_counted(batch.positions), block_hash(block), block, batch.n_embedded]
        args += [*_pairs(batch.originals), MAX_DEAD_LETTERS, self._max_dead_bytes]
        return bool(self._write(scripts.COMMIT, name, *args, *flatten(*map(_pairs, batch.dead_letters))))

    def promote(self, name: str, chain: str, generation: str, block: bytes) -> bool:
        return bool(self._write(scripts.PROMOTE, name, chain, generation, block_hash(block), block))

    def read_blocks(self, after: Mapping[str, int], count: int, block_ms: int) -> dict[str, list[Block]]:
        def read(start: Mapping[str, str], block_ms: int) -> list[Any]:
            with self.connected() as server:
                streams = {redis_key(name, "features"): position for name, position in start.items()}
                return server.xread(streams, count, block_ms or None) or []

        found = self._read_streams(read, "blocks", {name: f"{number}-0" for name, number in after.items()}, block_ms)
        return {name: [_block(*entry) for entry in entries] for name, entries in found.items()}

    def reaches(self, name: str, number: int, chain: str) -> bool:
        return bool(self._run(scripts.REACHES, name, number, chain))

    def trim_blocks(self, name: str, through: int) -> None:
        self._write(scripts.TRIM, name, f"{through + 1}-0")

    def dead_letters(self, name: str, count: int, through: str | None = None) -> list[Entry]:
        with self.connected() as server:
            return _entries(server.xrevrange(redis_key(name, "dead"), through or "+", count=count))

    def settle_letters(self, name: str, letters: Mapping[str, Fields | None]) -> int:
        args = ([position, *_pairs(entry or {})] for position, entry in letters.items())
        return int(self._write(scripts.SETTLE, name, *flatten(*args)))

    def keep_waiting(self, name: str, items: Mapping[str, Waiting], life_s: float, max_bytes: int) -> None:
        self._write(scripts.KEEP_WAITING, name, life_s, max_bytes, *flatten(*((id, *w) for id, w in items.items())))

    def list_waiting(self, name: str, count: int) -> dict[str, int]:
        with self.connected() as server:
            newest = server.zrange(redis_key(name, "waiting:order"), 0, count - 1, desc=True, withscores=True)
        return {id.decode(): int(added_at) for id, added_at in newest}

    def count_waiting(self, name: str) -> int:
        with self.connected() as server:
            return int(server.zcard(redis_key(name, "waiting:order")))

    def read_waiting(self, name: str, ids: Sequence[str], images: bool) -> dict[str, Waiting]:
        parts = "si" if images else "s"
        with self.connected() as server:
            values = server.hmget(redis_key(name, "waiting"), [p + id for id in ids for p in parts]) if ids else []
        found = (Waiting(*values[at : at + len(parts)]) for at in range(0, len(values), len(parts)))
        return {id: each for id, each in zip(ids, found, strict=True) if each.summary}

    def drop_waiting(self, name: str, ids: Sequence[str]) -> int:
        return int(self._write(scripts.DROP_WAITING, name, *ids))

    def get_many(self, name: str, shelf: Shelf, keys: Sequence[str]) -> list[bytes | None]:
        with self.connected() as server:
            return list(server.hmget(redis_key(name, shelf), keys)) if keys else []

    def put(self, name: str, key: str, value: bytes) -> None:
        self._write(scripts.PUT, name, key, value)

    def swap(self, name: str, key: str, old: bytes | None, new: bytes) -> bool:
        return bool(self._write(scripts.SWAP, name, key, *_counted([] if old is None else [old]), new))

    def delete(self, name: str, shelf: Shelf, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), 5000):  # so that Redis answers others in between
            self._write(scripts.DELETE, name, *_counted(keys[start : start + 5000]), shelf)

    def keys(self, name: str, shelf: Shelf) -> list[str]:
        with self.connected() as server:
            return [field.decode() for field in server.hkeys(redis_key(name, shelf))]

    def acquire(self, name: str, lease: str, owner: str, ttl_ms: int) -> bool:
        return bool(self._call(scripts.ACQUIRE, [redis_key(name, f"lease:{lease}")], owner, ttl_ms))

    def release(self, name: str, lease: str, owner: str) -> None:
        self._call(scripts.RELEASE, [redis_key(name, f"lease:{lease}")], owner)

    def attend(self, members: Sequence[str] = (), ttl_ms: int = 0) -> list[str]:
        return sorted(member.decode() for member in self._call(scripts.ATTEND, [WORKERS], ttl_ms, *members))

    def close(self) -> None:
        for client in self._clients:
            client.close()
