"""fastText's format: a text on each line, with each of its labels as a word that starts with __label__."""

import io
from pathlib import Path
from typing import Any

from liveforest.errors import InvalidInput

from .table import DELIMITERS, Table

PREFIX = "__label__"


def is_fasttext(text: str) -> bool:
    """By its first lines. A table whose labels merely have the prefix begins with a header of separated names."""
    lines = [line for line in text[: 2**16].splitlines() if line.strip()][:5]
    marked = [any(word.startswith(PREFIX) for word in line.split()) for line in lines]
    return any(marked) and (marked[0] or not any(mark in lines[0] for mark in DELIMITERS))


def read_fasttext(path: Path, text: str) -> Table:
    """If any line has several labels, each line's are a list."""
    lines, rows = [], list[list[Any]]()
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if words := line.split():
            labels = [word.removeprefix(PREFIX) for word in words if word.startswith(PREFIX) and word != PREFIX]
            rows.append([" ".join(word for word in words if not word.startswith(PREFIX)), sorted(set(labels))])
            lines.append(number)
    if all(len(labels) < 2 for _, labels in rows):
        rows = [[text, "".join(labels)] for text, labels in rows]
    return Table(path, ["text", "label"], lines, rows, declared={"text": "text"})


def lines_table(path: Path, text: str) -> Table:
    """Texts without labels, one on each line."""
    found = {n: line.strip() for n, line in enumerate(io.StringIO(text, newline=None), 1) if line.strip()}
    if not found:
        raise InvalidInput(f"{path} has no text.")
    return Table(path, ["text"], list(found), [[text] for text in found.values()], declared={"text": "text"})
