"""The parts of a sample that a network embeds, and where each one's vector lies among the plain columns."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from liveforest.errors import InvalidInput
from liveforest.limits import MAX_TEXT_COLUMNS

from .samples import Input, check_length

IMAGE, TEXT = "image", "text"


class Part(NamedTuple):
    kind: str  # IMAGE or TEXT
    name: str  # A sample's own `text` is the column of that name.
    after: int  # plain features, which had come before it


def texts_of(given: Input, parts: Sequence[Part], text_columns: Collection[str]) -> dict[str, str]:
    """By the names of their parts, with "" for an empty cell. A model with one text takes `text` for that one."""
    cells = given.cells or {}
    texts = {name: "" if cells[name] is None else str(cells[name]).strip() for name in text_columns if name in cells}
    for name, text in texts.items():
        check_length(f"feature {name!r}", text)
    if given.text is not None:
        names = [part.name for part in parts if part.kind == TEXT]
        name = names[0] if len(names) == 1 and not texts.get(names[0]) else TEXT
        texts[name] = f"{texts.get(name, '')}\n{given.text}".strip()
    return texts


def new_parts(given: Input, parts: Sequence[Part], text_columns: Collection[str], after: int) -> list[Part]:
    wanted = [(IMAGE, IMAGE)] * (given.image is not None)
    wanted += [(TEXT, name) for name in sorted(texts_of(given, parts, text_columns))]
    new = [Part(*each, after) for each in wanted if not any(part[:2] == each for part in parts)]
    if sum(part.kind == TEXT for part in [*parts, *new]) > MAX_TEXT_COLUMNS:
        raise InvalidInput(
            f"this makes more than {MAX_TEXT_COLUMNS} columns of text. Join some, or give them the type ignored."
        )
    return new
