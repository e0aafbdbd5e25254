"""Finding a network's weights, in the hub's cache before the hub itself, and telling them from other weights."""

import hashlib
from pathlib import Path

import huggingface_hub

from liveforest.spec import Weights

FILE = "model.safetensors"


def cached_file(repository: str, revision: str | None, name: str = FILE) -> Path | None:
    found = huggingface_hub.try_to_load_from_cache(repository, name, revision=revision)
    return Path(found) if isinstance(found, str) else None


def hub_file(repository: str, revision: str | None) -> Path:
    """Its folder is named after the commit."""
    return cached_file(repository, revision) or Path(
        huggingface_hub.hf_hub_download(repository, FILE, revision=revision)
    )


def weights_in(folder: Path, revision: str | None) -> Weights:
    digest = hashlib.sha256()
    for path in sorted(folder.glob("model*.safetensors")):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return Weights(revision=revision, fingerprint=digest.hexdigest()[:16])
