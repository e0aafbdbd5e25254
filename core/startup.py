"""What each of the service's processes sets up first."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from .logs import start_logging
from .settings import Settings

SWITCH_S = 0.001  # that a thread may keep the interpreter from another. The default is five times as long.


def prepare_process(settings: Settings, level: int) -> None:
    start_logging(settings.log_format, level)
    sys.setswitchinterval(SWITCH_S)


@contextmanager
def importing() -> Iterator[None]:
    """Libraries make many objects and little garbage, so collecting meanwhile only costs time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
