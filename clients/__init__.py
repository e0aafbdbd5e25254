"""The Python clients. Importing them loads neither torch nor numba."""

from .client import AsyncClient, Client
from .exported import ExportedModel
from .producer import RedisProducer

__all__ = ["AsyncClient", "Client", "ExportedModel", "RedisProducer"]
