"""The libraries that a light install may lack, and what to say when one is needed."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from .errors import LiveForestError

# The extra of liveforest-lite that brings each library. The others come only with liveforest itself.
EXTRAS = {
    "numpy": "files",
    "PIL": "files",
    "pi_heif": "files",
    "openpyxl": "files",
    "pandas": "files",
    "pyarrow": "parquet",
    "redis": "redis",
    "numba": "forest",
    "fastapi": "service",
    "confluent_kafka": "kafka",
}


class MissingLibrary(LiveForestError, ImportError):
    pass


def require(library: str, use: str) -> None:
    if library not in sys.modules and not find_spec(library):
        extra = EXTRAS.get(library)
        fix = f"liveforest-lite with the extra [{extra}]" if extra else "liveforest in place of liveforest-lite"
        raise MissingLibrary(f"{use} needs {library}, which is not installed. Install {fix}.")


class OnDemand:
    """Stands for a module, and imports it when it is first used."""

    def __init__(self, module: str, use: str) -> None:
        self._module, self._use = module, use

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # as asked by doctest and inspect
            raise AttributeError(name)
        require(self._module.partition(".")[0], self._use)
        setattr(self, name, found := getattr(import_module(self._module), name))
        return found


# For code that a client loads. Its annotations must stay unevaluated, or they would import these at once.
if TYPE_CHECKING:
    import numpy as np
    from PIL import Image, ImageOps, ImageSequence
else:
    np = OnDemand("numpy", "working with arrays")
    Image = OnDemand("PIL.Image", "working with images")
    ImageOps = OnDemand("PIL.ImageOps", "working with images")
    ImageSequence = OnDemand("PIL.ImageSequence", "working with images")


def class_if_loaded(module: str, name: str) -> Any:
    """For isinstance. No value is of a class whose module was never imported, so none matches the empty tuple."""
    return getattr(sys.modules.get(module), name, ())
