"""Texts that mean the same, or look as if they should."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable

from liveforest.errors import InvalidInput

TRUTHS = ("true", "false")
_LOCAL_TRUTHS = dict.fromkeys(("WAHR", "VRAI", "VERDADERO", "VERDADEIRO", "VERO", "WAAR"), True)
_LOCAL_TRUTHS |= dict.fromkeys(("FALSCH", "FAUX", "FALSO", "ONWAAR"), False)
MAX_COMPARED = 20  # names of each side
_COUNTER = re.compile(r"\d+|(?<![^\W\d_])[^\W\d_](?![^\W\d_])")  # as in x2 and sensor_b


def truth_in(text: str) -> bool | None:
    """Also as a spreadsheet writes one in another language."""
    return text.lower() == "true" if text.lower() in TRUTHS else _LOCAL_TRUTHS.get(text)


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


def _is_slip(name: str, known: str) -> bool:
    name, known = name.casefold(), known.casefold()
    if _COUNTER.findall(name) != _COUNTER.findall(known):
        return False
    return sorted(name) == sorted(known) or difflib.SequenceMatcher(None, name, known).ratio() >= 0.75


def check_spelling(given: Collection[str], learnt: Collection[str], known: Collection[str]) -> None:
    """Refuse a name that is not `known`, and that looks like a `learnt` one which is not given.

    Rows that lack most of many columns are sparse, as counts of words are, and like names are usual in those.
    """
    if not (new := [name for name in given if name not in known and name not in learnt]):
        return
    present = set(given)
    if len(absent := [name for name in learnt if name not in present]) > max(len(given), 10):
        return
    for name in new[:MAX_COMPARED]:
        if meant := next((each for each in absent[:MAX_COMPARED] if _is_slip(name, each)), None):
            raise InvalidInput(
                f"the model has no feature {name!r}, and its {meant!r} is not given. Correct the name. If it is "
                f"another feature, give {meant!r} too, even empty."
            )
