"""All roles in one SQLite file."""

from ..fences import NO_FENCE, Fence
from ..roles import Store
from .blobs import SQLiteBlobs, SQLiteWaitingPredictions
from .database import Database
from .log import SQLiteFeed, SQLiteLog
from .queue import SQLiteDeadLetters, SQLiteQueue
from .registry import SQLiteLeases, SQLiteRegistry


class SQLiteStore(Store):
    def __init__(self, database: Database, max_dead_bytes: int, fence: Fence = NO_FENCE) -> None:
        self.database, self.fence, self._max_dead_bytes = database, fence, max_dead_bytes
        self.registry = SQLiteRegistry(database, fence)
        self.queue = SQLiteQueue(database, fence)
        self.log = SQLiteLog(database, fence, max_dead_bytes)
        self.feed = SQLiteFeed(database, fence)
        self.dead_letters = SQLiteDeadLetters(database, fence)
        self.waiting = SQLiteWaitingPredictions(database, fence)
        self.blobs = SQLiteBlobs(database, fence, "blobs")
        self.originals = SQLiteBlobs(database, fence, "originals")
        self.leases = SQLiteLeases(database, fence)

    def fenced(self, fence: Fence) -> Store:
        return SQLiteStore(self.database, self._max_dead_bytes, fence)

    def close(self) -> None:
        self.database.close()
