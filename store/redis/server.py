"""The connection that all roles share: running scripts under a fence, and reading many models' streams."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain as flatten
from typing import Any, NamedTuple

import redis
from redis.exceptions import ClusterCrossSlotError, OutOfMemoryError, RedisClusterException

from liveforest.errors import Busy, Unavailable

from ..fences import Fence, Outdated
from ..streams import Entry
from . import scripts
from .client import open_client, parse_address
from .scripts import PARTS
from .standing_reads import STANDING_MS, StandingReads

Read = Callable[[Mapping[str, str], int], list[Any]]  # from names with positions, and milliseconds to wait


def redis_key(name: str, part: str) -> str:
    return f"liveforest:{{{name}}}:{part}"


def name_in(stream: bytes) -> str:
    return stream.decode(errors="replace").removeprefix("liveforest:{").rpartition("}:")[0]


def as_entries(reply: list[Any]) -> list[Entry]:
    # An entry that a producer's MAXLEN trimmed while it was pending comes back with no fields.
    return [Entry(position.decode(), fields or {}) for position, fields in reply]


def counted(items: Iterable[Any]) -> list[Any]:
    items = list(items)
    return [len(items), *items]


def counted_pairs(mapping: Mapping[Any, Any]) -> list[Any]:
    return counted(flatten(*mapping.items()))


class MemoryUse(NamedTuple):
    limit: int  # in bytes; 0 for none
    used: int


class Server:
    def __init__(self, url: str) -> None:
        self._address = parse_address(url)
        self._client: Any = None  # opened at the first use, since the server may be down until then
        self._scripts: dict[str, Any] = {}
        self._by_thread = threading.local()
        self._is_sharded = False  # behind a proxy that looks like one server, as on Redis Enterprise

    @contextmanager
    def connected(self) -> Iterator[Any]:
        try:
            self._client = self._client or open_client(self._address)
            yield self._client
        except OutOfMemoryError as error:
            raise Busy("Redis is full. Wait for the lag to fall, or raise its maxmemory.") from error
        except (redis.RedisError, RedisClusterException) as error:
            self._is_sharded |= isinstance(error, ClusterCrossSlotError)
            raise Unavailable(f"Redis is unavailable: {error}") from error

    def call(self, script: str, keys: Sequence[str], *args: Any) -> Any:
        with self.connected() as server:
            if script not in self._scripts:
                self._scripts[script] = server.register_script(script)
            return self._scripts[script](keys, args)

    def keeps_models_apart(self) -> bool:
        """Whether one command may name only one model's keys."""
        with self.connected() as server:
            return self._is_sharded or isinstance(server, redis.RedisCluster)

    def memory(self, name: str) -> MemoryUse:
        """Of the model's node. It is zeros for a user who may not run INFO, which some hosts refuse in scripts too."""
        info: dict[str, Any] = {}
        with self.connected() as server, suppress(redis.ResponseError):
            if isinstance(server, redis.RedisCluster):
                info = server.info("memory", target_nodes=server.get_node_from_key(redis_key(name, "tail")))
            else:
                info = server.info("memory")
        return MemoryUse(
            info.get("maxmemory", 0), info.get("used_memory", 0) - info.get("mem_not_counted_for_evict", 0)
        )

    def read_streams(self, read: Read, purpose: str, start: Mapping[str, str], block_ms: int) -> dict[str, Any]:
        if not start:
            time.sleep(block_ms / 1000)
            return {}
        if not self.keeps_models_apart():
            replies = [read(start, block_ms)]
        elif block_ms:
            standing = vars(self._by_thread).setdefault(purpose, StandingReads())
            wanted = {pair: partial(read, dict([pair]), STANDING_MS) for pair in start.items()}
            replies = standing.collect(wanted, block_ms)
        else:
            replies = [read(dict([pair]), 0) for pair in start.items()]
        return {name_in(stream): entries for stream, entries in flatten(*replies) if entries}

    def close(self) -> None:
        if self._client:
            self._client.close()


class RedisRole:
    def __init__(self, server: Server, fence: Fence) -> None:
        self._server, self.fence = server, fence

    def _run(self, script: str, name: str, *args: Any, staged: str | None = None) -> Any:
        parts = [*PARTS, *(f"staged:{staged}:{kind}" for kind in ("blobs", "originals") if staged)]
        return self._server.call(script, [redis_key(name, part) for part in parts], *args)

    def _write(self, script: str, name: str, *args: Any) -> Any:
        epoch, block, blobs = self.fence
        equal = {key: value for key, value in blobs.items() if value is not None}
        fence = [epoch, *counted(block or ()), *counted(blobs.keys() - equal), *counted_pairs(equal)]
        try:
            return self._run(script, name, *fence, *args)
        except Unavailable as error:
            if str(error.__cause__).startswith(scripts.OUTDATED):
                raise Outdated(name) from None
            raise
