"""The parts of a sample that a network embeds: which of a model's they are, and where their vectors lie."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from liveforest.errors import InvalidInput
from liveforest.limits import MAX_TEXT_COLUMNS

from .inputs import Input, check_length

IMAGE, TEXT = "image", "text"
PartKey = tuple[str, str]  # its type and its name


class Part(NamedTuple):
    type: str
    name: str
    after: int  # plain features, which had come before it

    @property
    def key(self) -> PartKey:
        return self.type, self.name


def _open_to(type: str, contents: Mapping[PartKey, Any], parts: Sequence[Part]) -> list[str]:
    """The names that a sample's `text` or `image` could be short for."""
    own = [part.name for part in parts if part.type == type]
    return [type] if type in own else [name for name in own if not contents.get((type, name))] or [type]


def _named(given: Input, text_columns: Collection[str]) -> dict[PartKey, Any]:
    cells = given.cells or {}
    texts = {name: "" if cells[name] is None else str(cells[name]).strip() for name in text_columns if name in cells}
    for name, text in texts.items():
        check_length(f"feature {name!r}", text)
    return {(TEXT, name): text for name, text in texts.items()}


def contents_of(given: Input, parts: Sequence[Part], text_columns: Collection[str]) -> dict[PartKey, Any]:
    """With "" for an empty cell. A stored sample may be from when the first of several texts was the only one."""
    contents = _named(given, text_columns)
    for type, content in given.parts.items():
        key = type, _open_to(type, contents, parts)[0]
        contents[key] = f"{contents.get(key, '')}\n{content}".strip() if isinstance(content, str) else content
    return contents


def check_short_names(given: Input, parts: Sequence[Part], text_columns: Collection[str]) -> None:
    for type in given.parts:
        if len(names := _open_to(type, _named(given, text_columns), parts)) > 1:
            raise InvalidInput(
                f"{type} could be for {_listed(names, 'or')}. Send each by its name under features, "
                f'such as {{"features": {{"{names[-1]}": "..."}}}}.'
            )


def new_parts(contents: Collection[PartKey], parts: Sequence[Part], after: int) -> list[Part]:
    new = [Part(*key, after) for key in sorted(set(contents) - {part.key for part in parts})]
    if sum(part.type == TEXT for part in [*parts, *new]) > MAX_TEXT_COLUMNS:
        raise InvalidInput(
            f"this makes more than {MAX_TEXT_COLUMNS} columns of text. Join some, or give them the type ignored."
        )
    return new


def _listed(names: Sequence[str], joint: str = "and") -> str:
    return f" {joint} ".join(map(repr, names))


def unmatched(new: Sequence[str], absent: Sequence[str]) -> str:
    """Each would have samples of its own, and would tell the model nothing but which of the two a sample came with."""
    return (
        f"the model has the text {_listed(absent)}, which is not given, and not {_listed(new)}. Use the model's names. "
        f"To add a further text, give {_listed(absent)} too, even empty, or first state its type under `columns`."
    )
