"""What each of the service's processes sets up first."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from .logs import start_logging
from .settings import Settings

SWITCH_S = 0.001  # that a thread may keep the interpreter from another. The default is five times as long.
MACOS_FILES = 10_240  # It states no limit, but may refuse more.


def prepare_process(settings: Settings, level: int) -> None:
    start_logging(settings.log_format, level)
    sys.setswitchinterval(SWITCH_S)
    _allow_many_files()


def _allow_many_files() -> None:
    """The usual 1,024 are too few: each model takes connections on a Redis Cluster, and files if processes share it."""
    if sys.platform != "win32":
        import resource

        now, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = max(now, MACOS_FILES) if most == resource.RLIM_INFINITY else most
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))


@contextmanager
def importing() -> Iterator[None]:
    """Libraries make many objects and little garbage, so collecting meanwhile only costs time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
