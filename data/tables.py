"""Finding the header and the rows in a delimited text file, as spreadsheets and people save them."""

import csv
import io
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from liveforest.errors import InvalidInput

DELIMITERS = ",;\t|"
PROBED_LINES = 200


class Table(NamedTuple):
    path: Path
    delimiter: str
    names: list[str]
    lines: list[int]  # where each row ends in the file
    rows: list[list[str]]

    def find(self, name: str) -> int | None:
        """A column's number, in any letter case."""
        folded = [column.casefold() for column in self.names]
        if name in self.names:
            return self.names.index(name)
        return folded.index(name.casefold()) if name.casefold() in folded else None


def as_text(path: Path, data: bytes) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text. Save the table as CSV UTF-8.") from None
    return unicodedata.normalize("NFC", text)  # Systems differ in how they store accents.


def _split(path: Path, text: str, delimiter: str, most: int | None = None) -> list[tuple[int, list[str]]]:
    """Line numbers and cells, without blank rows. Only the whole file is held to the rules of quoting."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                rows.append((reader.line_num, cells))
            if len(rows) == most:
                break
    except csv.Error as error:
        if most is None:
            raise InvalidInput(
                f"{path}, line {reader.line_num}: {error}. Look for a quote that is not closed."
            ) from None
    return rows


def _usual_width(rows: list[tuple[int, list[str]]]) -> tuple[int, int]:
    """How many rows have the commonest number of cells above one, and that number."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?|-\d+", cell))


def parse_table(path: Path, data: bytes) -> Table:
    text = as_text(path, data)
    # Decimal commas can be as regular as the delimiter, but the header has none, so they fit one row fewer.
    delimiter = max(DELIMITERS, key=lambda each: _usual_width(_split(path, text, each, PROBED_LINES)))
    rows = _split(path, text, delimiter)
    width = _usual_width(rows[:PROBED_LINES])[1]

    # A title above the header fills far fewer cells than the table's rows do.
    filled = [sum(map(bool, cells)) for _, cells in rows[:PROBED_LINES]]
    enough = max(min(2, max(filled, default=0)), max(filled, default=0) - 1)
    start = next((i for i, n in enumerate(filled) if n >= enough and not rows[i][1][0].startswith("sep=")), 0)
    while start + 1 < len(filled) and rows[start][1][0].startswith("#") and len(rows[start][1]) != width:
        start += 1
    if len(rows) < start + 2:
        raise InvalidInput(f"{path} has no rows. Give a table with a header line and a row for each sample.")
    (header_line, names), body = rows[start], [row for row in rows[start + 1 :] if row[1] != rows[start][1]]
    if any(map(_is_number, names)):
        raise InvalidInput(
            f"{path}, line {header_line}: this should be the header, but holds numbers. Add a header line."
        )
    if repeated := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise InvalidInput(f"{path}, line {header_line}: two columns are named {repeated[0]!r}. Rename one.")

    named = [i for i, name in enumerate(names) if name]  # A column without a name is a row index, or padding.
    for line, cells in body:
        if len(cells) <= named[-1] or any(cells[len(names) :]):
            raise InvalidInput(
                f"{path}, line {line}: {len(cells)} cells, but the header on line {header_line} has {len(names)}. "
                "Complete or remove that line."
            )
    rows_kept = [[cells[i] for i in named] for _, cells in body]
    return Table(path, delimiter, [names[i] for i in named], [line for line, _ in body], rows_kept)
