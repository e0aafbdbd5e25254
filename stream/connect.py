"""Choosing the store."""

from liveforest.settings import Settings

from .redis_store import RedisStore
from .sqlite_file import Database
from .sqlite_store import SQLiteStore
from .store import Store


def connect(settings: Settings) -> Store:
    max_dead_bytes = int(settings.max_dead_mb * 1e6)
    if settings.redis:
        return RedisStore(settings.redis.get_secret_value(), max_dead_bytes)
    return SQLiteStore(Database(settings.data), max_dead_bytes)
