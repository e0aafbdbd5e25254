"""Where things are kept that can be made again, such as compiled kernels and exported networks."""

import os
from pathlib import Path


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "liveforest")
