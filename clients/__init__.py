"""The Python client. Importing it loads neither torch nor numba."""

from .client import Client
from .exported import ExportedModel

__all__ = ["Client", "ExportedModel"]
