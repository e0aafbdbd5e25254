"""Choosing the store."""

from liveforest.settings import Settings

from .redis_store import RedisStore
from .sqlite_store import SQLiteStore
from .store import Store


def connect(settings: Settings) -> Store:
    return RedisStore(settings.redis.get_secret_value()) if settings.redis else SQLiteStore(settings.data)
