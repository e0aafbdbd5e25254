"""Short texts that name something."""

import json
from typing import Any

from liveforest.errors import InvalidInput
from liveforest.limits import MAX_TEXT_LENGTH


def parse_text(field: str, given: Any) -> str:
    """A label, an id or a group. A number means the same as its text."""
    if isinstance(given, float) and given.is_integer():
        given = int(given)
    text = json.dumps(given) if isinstance(given, int | float) and given == given else given
    if not isinstance(text, str) or not text.strip():
        problem = "missing" if text is None else "empty" if isinstance(text, str) else "not text"
        raise InvalidInput(f"{field} is {problem}. Send text or a number.")
    if len(text) > MAX_TEXT_LENGTH:
        raise InvalidInput(f"{field} has {len(text)} characters. Send at most {MAX_TEXT_LENGTH}.")
    return text
