"""Texts that mean the same, or look as if they should."""

import unicodedata
from collections.abc import Collection, Iterable

TRUTHS = ("true", "false")


def from_system(text: str) -> str:
    """A file's name or a command's argument as UTF-8, which Python does not take them for in an ASCII locale."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def spelt_as(label: str, known: Collection[str]) -> str:
    """True, true and TRUE are one label, which keeps the spelling that came first."""
    if label in known or (lower := label.lower()) not in TRUTHS:
        return label
    return next((each for each in known if each.lower() == lower), label)


def _look(text: str) -> str:
    """The same for spellings that may be slips for each other. A single letter's case is taken as meant."""
    text = "".join(unicodedata.normalize("NFKC", text).split())
    return text.casefold().rstrip(".") if len(text) > 1 else text


def lookalikes(texts: Iterable[str]) -> list[tuple[str, str]]:
    """Each later spelling, after the first one that it looks like."""
    first: dict[str, str] = {}
    return [(other, text) for text in texts if (other := first.setdefault(_look(text), text)) != text]
