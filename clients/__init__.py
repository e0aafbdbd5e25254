"""The Python clients. Importing them loads neither torch nor numba."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from liveforest.optional import require

if TYPE_CHECKING:
    from .client import AsyncClient, Client
    from .exported import ExportedModel
    from .producer import RedisProducer

__all__ = ["AsyncClient", "Client", "ExportedModel", "RedisProducer"]
_MODULES = {"AsyncClient": ".client", "Client": ".client", "ExportedModel": ".exported", "RedisProducer": ".producer"}


def __getattr__(name: str) -> Any:
    # Lazily, since the command's help needs none of them.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "RedisProducer":
        require("redis", name)
    return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
