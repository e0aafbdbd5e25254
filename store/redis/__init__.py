"""The store on Redis 7 or later, or on Valkey."""

from liveforest.optional import require

require("redis", "the store")
