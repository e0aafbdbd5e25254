"""Choosing the store."""

from liveforest.settings import Settings

from .redis.server import Server
from .redis.store import RedisStore
from .roles import Store
from .sqlite.database import Database
from .sqlite.store import SQLiteStore


def connect(settings: Settings) -> Store:
    max_dead_bytes = int(settings.max_dead_mb * 1e6)
    if settings.redis:
        return RedisStore(Server(settings.redis.get_secret_value()), max_dead_bytes)
    return SQLiteStore(Database(settings.data), max_dead_bytes)
