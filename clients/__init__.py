"""The Python client. Importing it loads neither torch nor numba."""

from .client import Client

__all__ = ["Client"]
