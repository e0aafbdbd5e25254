"""What a sentence encoder has too few tokens to read: other scripts, and emoji.

Their character n-grams are hashed to a direction that is mixed into the text's vector. So the vector keeps its width,
a text without them keeps its vector, and nothing has to be learnt before they first come.
"""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

EMOJI = "EMOJI"
FIRST_EMOJI = "\u2300"  # Symbols before it, such as ° and ™, are those of plain text.
LEAST_TOKENS = 1000  # of a script, with which a tokenizer has more than its alphabet
# The lengths of the n-grams, and how many Latin letters one character says as much as.
OF_LETTERS, OF_SYLLABLES, OF_EMOJI = ((2, 3), 1), ((1, 2), 3), ((1,), 6)
_VARIANTS = dict.fromkeys([0x200D, 0xFE0E, 0xFE0F, *range(0x1F3FB, 0x1F400)])  # joiners, styles and skin tones


@lru_cache(2**16)
def _script_of(character: str) -> str | None:
    """None for Latin letters, and for what all scripts share."""
    category = unicodedata.category(character)
    if category in ("So", "Cn"):  # An emoji may be newer than this Python.
        return EMOJI if character >= FIRST_EMOJI else None
    script = unicodedata.name(character, "CJK").partition(" ")[0].partition("-")[0]
    return script if category[0] in "LM" and script not in ("LATIN", "COMBINING", "MODIFIER", "VARIATION") else None


def with_emoji_named(text: str) -> str:
    """So that the encoder can tell which are alike."""
    if text.isascii():
        return text
    named = {each: unicodedata.name(each, "").lower() for each in set(text) if _script_of(each) == EMOJI}
    return text.translate({ord(each): f" {name} " for each, name in named.items()} | _VARIANTS) if named else text


def _direction(ngrams: set[str], width: int) -> np.ndarray:
    """The sum of a fixed vector of signs for each, at length 1. Whole numbers add up alike on every machine."""
    bits = b"".join(hashlib.shake_128(each.encode()).digest(-(-width // 8)) for each in ngrams)
    ones = np.unpackbits(np.frombuffer(bits, np.uint8).reshape(len(ngrams), -1), axis=1, count=width)
    total = 2 * ones.sum(axis=0, dtype=np.int64) - len(ngrams)
    direction: np.ndarray = total / np.sqrt(max(1, total @ total))
    return direction


class Ngrams(NamedTuple):
    """A text's vector becomes `kept` times itself, plus `added` times its length."""

    kept: np.ndarray  # float32[texts, 1]
    added: np.ndarray  # float32[texts, width]


class Scripts:
    """Those that one tokenizer reads."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    @cached_property
    def _read(self) -> set[str | None]:
        tokens = self._tokenizer.decode_batch([[id] for id in range(self._tokenizer.get_vocab_size())])
        counts = Counter(script for token in tokens if not token.isascii() for script in set(map(_script_of, token)))
        return {script for script, count in counts.items() if count >= LEAST_TOKENS}

    def _kind_of(self, character: str) -> tuple[tuple[int, ...], int] | None:
        if (script := _script_of(character)) == EMOJI:
            return OF_EMOJI
        if script is None or script in self._read:
            return None
        return OF_SYLLABLES if unicodedata.east_asian_width(character) == "W" else OF_LETTERS

    def _unread(self, text: str) -> tuple[set[str], float]:
        """The n-grams of what it cannot read, and what share of the text that is."""
        ngrams, n_unread, n_read = set[str](), 0, 0
        for kind, run in groupby(unicodedata.normalize("NFKC", text).lower().translate(_VARIANTS), self._kind_of):
            if kind is None:
                n_read += sum(map(str.isalnum, run))
                continue
            (lengths, worth), word = kind, "".join(run)
            n_unread += worth * len(word)
            word = f" {word} " if kind is OF_LETTERS else word
            ngrams.update(word[i : i + n] for n in lengths for i in range(len(word) - n + 1))
        return ngrams, n_unread / max(1, n_unread + n_read)

    def ngrams(self, texts: Sequence[str], width: int) -> Ngrams:
        kept, added = np.ones((len(texts), 1), np.float32), np.zeros((len(texts), width), np.float32)
        for i, text in enumerate(texts):
            ngrams, share = (None, 0) if text.isascii() else self._unread(text)
            if ngrams:
                kept[i], added[i] = np.sqrt(1 - share), np.sqrt(share) * _direction(ngrams, width)
        return Ngrams(kept, added)
