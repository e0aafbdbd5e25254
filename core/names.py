"""Model names, which go into URLs and Redis keys as they are."""

import re

from .errors import InvalidInput
from .limits import MAX_NAME_LENGTH

_NAME = re.compile(rf"[A-Za-z0-9][A-Za-z0-9._-]{{0,{MAX_NAME_LENGTH - 1}}}")


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InvalidInput(
            f"the model name {name[:80]!r} is not allowed. Use up to {MAX_NAME_LENGTH} ASCII letters, digits, "
            "dots, dashes and underscores, starting with a letter or a digit."
        )
    return name
