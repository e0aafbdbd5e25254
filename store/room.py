"""Whether a producer that writes to the store itself should wait."""

from liveforest.settings import Settings

from .roles import Store


def is_full(store: Store, name: str, settings: Settings) -> bool:
    return store.queue.size_bytes(name) > settings.max_queue_mb * 1e6 or store.registry.is_nearly_full(name)
