"""Finding a network's weights, in the hub's cache before the hub itself, and telling them from other weights."""

import hashlib
import importlib
import logging
import sys
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.utils.tqdm import disable_progress_bars, enable_progress_bars

from liveforest.logs import PROGRESS
from liveforest.spec import Weights

FILE = "model.safetensors"


def cached_file(repository: str, revision: str | None, name: str = FILE) -> Path | None:
    found = huggingface_hub.try_to_load_from_cache(repository, name, revision=revision)
    return Path(found) if isinstance(found, str) else None


def announce_download(name: str) -> None:
    """The hub draws its own bars, which only a terminal should get."""
    logging.getLogger(PROGRESS).info("Downloading the backbone %s. It is kept for later starts.", name)
    (enable_progress_bars if sys.stderr.isatty() else disable_progress_bars)()


def hub_file(repository: str, revision: str | None) -> Path:
    """Its folder is named after the commit."""
    if found := cached_file(repository, revision):
        return found
    announce_download(repository)
    return Path(huggingface_hub.hf_hub_download(repository, FILE, revision=revision))


def weights_in(folder: Path, revision: str | None) -> Weights:
    digest = hashlib.sha256()
    for path in sorted(folder.glob("model*.safetensors")):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return Weights(revision=revision, fingerprint=digest.hexdigest()[:16])


def quiet_transformers() -> Any:
    """It replaces its own module as it loads, and an `import` statement that waited for that would get the old one."""
    transformers = importlib.import_module("transformers")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers
