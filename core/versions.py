"""The rule for every stored format's version."""

from typing import Any

from .errors import DamagedFile


def check_version(kind: str, found: Any, known: int) -> None:
    """A release reads every version up to the one that it writes."""
    if found not in range(1, known + 1):
        raise DamagedFile(
            f"this {kind} has format version {found!r}, but this release reads up to {known}. Upgrade liveforest."
        )
