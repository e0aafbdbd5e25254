"""All roles on one Redis."""

from ..fences import NO_FENCE, Fence
from ..roles import Store
from .blobs import RedisBlobs, RedisWaitingPredictions
from .log import RedisFeed, RedisLog
from .queue import RedisDeadLetters, RedisQueue
from .registry import RedisLeases, RedisRegistry
from .server import Server


class RedisStore(Store):
    def __init__(self, server: Server, max_dead_bytes: int, fence: Fence = NO_FENCE) -> None:
        self.server, self.fence, self._max_dead_bytes = server, fence, max_dead_bytes
        self.registry = RedisRegistry(server, fence)
        self.queue = RedisQueue(server, fence)
        self.log = RedisLog(server, fence, max_dead_bytes)
        self.feed = RedisFeed(server, fence)
        self.dead_letters = RedisDeadLetters(server, fence)
        self.waiting = RedisWaitingPredictions(server, fence)
        self.blobs = RedisBlobs(server, fence, "blobs")
        self.originals = RedisBlobs(server, fence, "originals")
        self.leases = RedisLeases(server, fence)

    def fenced(self, fence: Fence) -> Store:
        return RedisStore(self.server, self._max_dead_bytes, fence)

    def close(self) -> None:
        self.server.close()
