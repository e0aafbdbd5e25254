"""The log and the feed, as Redis streams."""

from collections.abc import Mapping
from itertools import chain as flatten
from typing import Any

from liveforest.limits import MAX_DEAD_LETTERS

from ..fences import Fence
from ..roles import DEAD_SHARE, FeatureLog, Feed
from ..streams import Batch, Block, Fields, Mark, block_hash
from . import scripts
from .server import RedisRole, Server, counted, counted_pairs, redis_key


def _block(id: bytes, fields: Fields) -> Block:
    return Block(int(id.partition(b"-")[0]), fields[b"previous"].decode(), fields[b"chain"].decode(), fields[b"data"])


class _Blocks(RedisRole):
    _part: str  # of the model's keys

    def read(self, after: Mapping[str, int], count: int, block_ms: int) -> dict[str, list[Block]]:
        def read(start: Mapping[str, str], block_ms: int) -> list[Any]:
            with self._server.connected() as client:
                streams = {redis_key(name, self._part): position for name, position in start.items()}
                return client.xread(streams, count, block_ms or None) or []

        start = {name: f"{number}-0" for name, number in after.items()}
        found = self._server.read_streams(read, self._part, start, block_ms)
        return {name: [_block(*entry) for entry in entries] for name, entries in found.items()}

    def trim(self, name: str, through: int) -> None:
        self._write(scripts.TRIM, name, self._part, f"{through + 1}-0")


class RedisLog(_Blocks, FeatureLog):
    _part = "features"

    def __init__(self, server: Server, fence: Fence, max_dead_bytes: int) -> None:
        super().__init__(server, fence)
        self._max_dead_bytes = max_dead_bytes

    def commit(self, name: str, generation: str, batch: Batch) -> bool:
        block = batch.block or b""
        args = [generation, *counted(batch.positions), block_hash(block), block, batch.n_embedded, batch.n_unlabelled]
        args += [*counted_pairs(batch.originals), MAX_DEAD_LETTERS, self._dead_bytes(name) if batch.dead_letters else 0]
        return bool(self._write(scripts.COMMIT, name, *args, *flatten(*map(counted_pairs, batch.dead_letters))))

    def _dead_bytes(self, name: str) -> int:
        limit, used = self._server.memory(name)
        share = DEAD_SHARE if used < limit / 2 else DEAD_SHARE / 10  # so that those of many models leave room too
        return min(self._max_dead_bytes, int(limit * share)) if limit else self._max_dead_bytes

    def promote(self, name: str, chain: str, generation: str, block: bytes) -> bool:
        return bool(self._write(scripts.PROMOTE, name, chain, generation, block_hash(block), block))

    def reaches(self, name: str, number: int, chain: str) -> bool:
        return bool(self._run(scripts.REACHES, name, self._part, number, chain))


class RedisFeed(_Blocks, Feed):
    _part = "feed"

    def append(self, name: str, previous: str, chain: str, data: bytes) -> int | None:
        number: int | None = self._write(scripts.PUBLISH, name, previous, chain, data)
        return number

    def reaches(self, name: str, mark: Mark) -> bool:
        return bool(self._run(scripts.REACHES, name, self._part, *mark))
