"""A sample's free metadata. It is kept as canonical JSON text, which is small and can be compared."""

import hashlib
import json
import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from liveforest.errors import InvalidInput, TooLarge
from liveforest.limits import MAX_METADATA_BYTES

from ..cells.spelling import from_system

FILE, FILE_LINE = PLACE = "file", "file_line"  # the keys that say where a sample was read


def parse_metadata(given: Any) -> str | None:
    if given is None or given == {}:
        return None
    if not isinstance(given, dict):
        raise InvalidInput('metadata is not an object. Send one such as {"camera": "left", "batch": 7}.')
    try:
        text = json.dumps(given, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    except ValueError:
        raise InvalidInput("metadata holds NaN or infinity. Send null in its place.") from None
    if (size := len(text.encode())) > MAX_METADATA_BYTES:
        raise TooLarge(f"metadata takes {size} bytes as JSON. Send at most {MAX_METADATA_BYTES}.")
    return sys.intern(text)


def with_file(given: Any, name: str) -> Any:
    """With a file's name as `file`, unless the sender has used that key, or all the room."""
    if not isinstance(given, dict | None):
        return given
    named = {FILE: from_system(name)} | (given or {})
    return named if len(json.dumps(named, default=str)) <= MAX_METADATA_BYTES else given


def with_line(sample: dict[str, Any], line: int) -> dict[str, Any]:
    """Of a table's row."""
    given = sample.get("metadata") or {}
    has_room = isinstance(given, dict) and len(json.dumps(given, default=str)) < MAX_METADATA_BYTES / 2
    return sample | {"metadata": {FILE_LINE: line} | given} if has_room else sample


def as_object(metadata: str | None) -> dict[str, Any]:
    return json.loads(metadata) if metadata else {}


def as_text(value: Any) -> str:
    """What a filter compares, so that 7, 7.0 and "7" are the same."""
    whole = isinstance(value, float) and value.is_integer()
    return value if isinstance(value, str) else json.dumps(int(value) if whole else value)


@lru_cache(4096)
def _texts(metadata: str | None) -> dict[str, str]:
    return {key: as_text(value) for key, value in as_object(metadata).items()}


def matches(metadata: str | None, wanted: Mapping[str, str]) -> bool:
    return not wanted or wanted.items() <= _texts(metadata).items()


def _hash(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=12).hexdigest()


def hashed(wanted: Mapping[str, str] | None) -> dict[str, str]:
    """A filter as it is stored. It may name the very thing that is to be forgotten, such as an address."""
    return {key: _hash(text) for key, text in (wanted or {}).items()}


def matches_hashed(metadata: str | None, wanted: Mapping[str, str]) -> bool:
    texts = _texts(metadata)
    return all(key in texts and _hash(texts[key]) == hash for key, hash in wanted.items())
