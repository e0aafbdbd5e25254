"""Matching a table's columns of text to a model's, which may go by other names."""

from collections.abc import Mapping, Sequence
from typing import Any

from liveforest.errors import InvalidInput

from ..cells.reading import Column
from ..samples.parts import TEXT, unmatched
from .table import Table, cell_text


def match_texts(table: Table, types: Mapping[str, Column], status: Mapping[str, Any], labelled: bool) -> dict[str, str]:
    """The columns to read as the one text of the model's that the table lacks, each with that one's name."""
    known, takes_text = status.get("columns") or {}, status.get("input") == TEXT
    own = [name for name in status.get("parts", ()) if takes_text or known.get(name) == TEXT]
    absent = [name for name in own or [TEXT] * (takes_text and not labelled) if name not in types]
    new = [name for name, column in types.items() if column.type == TEXT and name not in known]
    if not (new and absent):
        return {}
    if len(absent) > 1:
        raise InvalidInput(f"{table.path}: {unmatched(new, absent)}")
    return dict.fromkeys(new, absent[0])


def with_texts_joined(row: Mapping[str, Any], matches: Mapping[str, str]) -> dict[str, Any]:
    joined = "\n".join(filter(None, (cell_text(row[name]) for name in matches))) or None
    return {matches.get(name, name): joined if name in matches else cell for name, cell in row.items()}


def said_of(matches: Mapping[str, str]) -> list[str]:
    names = " and ".join(map(repr, matches))
    subject = f"columns {names} are joined, and" if len(matches) > 1 else f"column {names} is"
    return [f"{subject} read as the model's text {own!r}."[:2000] for own in set(matches.values())]


def is_few_words(cells: Sequence[Any]) -> bool:
    """Whether a few single words or numbers come again and again, as a category's do."""
    values = set(map(cell_text, cells))
    return 2 * len(values) < len(cells) and all(len(value.split()) < 2 for value in values)
