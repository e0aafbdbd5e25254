"""Finding the header and the rows of a table, as spreadsheets and people save them."""

import csv
import datetime
import io
import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import chardet

from liveforest.errors import InvalidInput, TooLarge
from liveforest.spec import ColumnType

from ..cells.dates import read_date
from ..cells.numerals import read_numeral
from ..cells.spelling import from_system

DELIMITERS = ",;\t|"
# Each further code page takes some Western files for its own: a lone £ is a letter in most of them.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
PROBED_LINES, TITLE_LINES = 200, 20
_DIGITS = re.compile(r"\d+")
NumberedRows = list[tuple[int, list[Any]]]  # each with its line's number


class Table(NamedTuple):
    """A cell is text, or else a number, a truth or None where the format has those."""

    path: Path
    names: list[str]
    lines: list[int]  # where each row ends in the file
    rows: list[list[Any]]
    delimiter: str = ","
    ragged: Mapping[int, str] = {}  # by line: what is wrong with each row that had to be cut or filled up
    declared: Mapping[str, ColumnType] = {}  # by the format
    texts: Collection[str] = ()  # the columns that it declares to be text
    sheets: Sequence[str] = ()  # of its workbook, its own first
    counted: str = "line"  # what `lines` count

    def find(self, name: str) -> int | None:
        """A column's number, in any letter case."""
        if name in self.names:
            return self.names.index(name)
        folded, name = [column.casefold() for column in self.names], from_system(name).casefold()
        return folded.index(name) if name in folded else None

    def where(self, line: int) -> str:
        return f"{self.path}, {self.counted} {line}"


def as_cell(value: Any) -> Any:
    """From whatever a library has read."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if value is None or type(value).__name__ == "NAType" or value != value:
        return None
    if isinstance(value, int | float):
        return value
    return value.isoformat() if isinstance(value, datetime.date) else str(value)


def cell_text(cell: Any) -> str:
    return "" if cell is None else str(cell)


def check_size(path: Path, n_cells: int, most: int) -> None:
    if n_cells > most:
        raise TooLarge(f"{path} has more than {most:,} cells. Split it, or send it as CSV with `liveforest push`.")


def check_names(where: str, names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise InvalidInput(f"{where}: two columns are named {repeated[0]!r}. Rename one.")


def as_text(path: Path, data: bytes) -> str:
    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS)["encoding"]
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not text in a known encoding. Save it as UTF-8.") from None
    return unicodedata.normalize("NFC", text)  # Systems differ in how they store accents.


def _split(path: Path, lines: Sequence[str], delimiter: str, most: int | None = None) -> NumberedRows:
    """Line numbers and cells, without blank rows. Only the whole file is held to the rules of quoting."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, spans, end = [], [], 0
    try:
        for row in reader:
            cells, start, end = [cell.strip() for cell in row], end, reader.line_num
            if any(cells):
                rows.append((end, cells))
            if end - start > 1:
                spans.append((start, end))
            if len(rows) == most:
                break
    except csv.Error:  # A cell has outgrown the reader's limit.
        if most is None:
            raise _stray_quote(path, end + 1) from None
    if most is None and spans:
        _check_quotes(path, lines, delimiter, rows, spans)
    return rows


def _stray_quote(path: Path, line: int) -> InvalidInput:
    return InvalidInput(
        f"{path}, line {line}: a quote opens here and is not closed in its cell, which would swallow the rows below. "
        'Remove it, or quote the whole cell and write the quote twice, as in """5 inch".'
    )


def _check_quotes(
    path: Path, lines: Sequence[str], delimiter: str, rows: NumberedRows, spans: list[tuple[int, int]]
) -> None:
    """A cell may have several lines, if it is closed properly, and unless those lines are rows like the others."""
    ends, width = {end for _, end in spans}, _usual_width(rows)[1]
    met = {
        (i, _DIGITS.sub("0", cell)) for end, cells in rows if end not in ends for i, cell in enumerate(cells) if cell
    }
    padding = re.compile(rf'" +(?=[{re.escape(delimiter)}\r\n]|$)')

    def is_row(line: str) -> bool:
        cells = [_DIGITS.sub("0", cell.strip().strip('"')) for cell in line.split(delimiter)]
        return len(cells) == width and not met.isdisjoint(enumerate(cells))

    for start, end in spans:
        own = [padding.sub('"', line) for line in lines[start:end]]
        try:
            list(csv.reader(own, delimiter=delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            raise _stray_quote(path, start + 1) from None
        if all(map(is_row, filter(str.strip, own))):
            raise _stray_quote(path, start + 1)


def _usual_width(rows: NumberedRows) -> tuple[int, int]:
    """How many rows have the commonest number of cells above one, and that number."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _is_decimal(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?|-\d+", cell))


def parse_table(path: Path, text: str) -> Table:
    lines = list(io.StringIO(text, newline=""))
    # Decimal commas can be as regular as the delimiter, but the header has none, so they fit one row fewer.
    delimiter = max(DELIMITERS, key=lambda each: _usual_width(_split(path, lines, each, PROBED_LINES)))
    return table_of(path, _split(path, lines, delimiter))._replace(delimiter=delimiter)


def _could_be_header(cells: list[str], below: list[list[str]]) -> bool:
    """Names are words, which do not come again in their columns."""
    if any(read_numeral(cell) or read_date(cell) for cell in cells):
        return False
    return not any(cell and cell == other for row in below if row != cells for cell, other in zip(cells, row))  # noqa: B905


def _header_row(rows: NumberedRows) -> int:
    """The first that is about as full as most, unless it is a title above one that names more of the table's columns.

    A note beside the table makes its row fuller than any, so the fullest says nothing.
    """
    texts, width = [list(map(cell_text, cells)) for _, cells in rows], _usual_width(rows)[1]
    filled = [{i for i, cell in enumerate(cells) if cell} for cells in texts]
    usual = statistics.median_high(map(len, filled[len(filled) // 4 :]))
    enough = max(min(2, usual), usual // 2)
    start = next((i for i, each in enumerate(filled) if len(each) >= enough and not texts[i][0].startswith("sep=")), 0)
    while start + 1 < len(rows) and texts[start][0].startswith("#") and len(texts[start]) != width:
        start += 1
    for i in range(start + 1, min(start + TITLE_LINES, len(rows) - 1)):
        in_use = Counter(column for each in filled[i + 1 :] for column in each)
        columns = {column for column, count in in_use.items() if count > (len(rows) - i - 1) / 2}
        if len(filled[i] & columns) > len(filled[start] & columns) and _could_be_header(texts[i], texts[i + 1 :]):
            # Unless this is only a row of a table whose first column, its index, has no name.
            is_row = columns - filled[start] == {0} and _could_be_header(texts[start], texts[start + 1 :])
            start = start if is_row else i
    return start


def table_of(path: Path, rows: NumberedRows) -> Table:
    """From all rows that are not blank."""
    start = _header_row(rows[:PROBED_LINES]) if rows else 0
    body = [row for row in rows[start + 1 :] if row[1] != rows[start][1]]
    if not body:
        raise InvalidInput(f"{path} has no rows. Give a table with a header line and a row for each sample.")
    header_line, names = rows[start][0], list(map(cell_text, rows[start][1]))
    if any(map(_is_decimal, names)):
        raise InvalidInput(
            f"{path}, line {header_line}: this should be the header, but holds numbers. Add a header line."
        )
    check_names(f"{path}, line {header_line}", names)
    named = [i for i, name in enumerate(names) if name]  # A column without a name is a row index, notes or padding.
    ragged = {
        line: f"{len(cells)} cells, but the header on line {header_line} has {len(names)}. Complete or remove the row."
        for line, cells in body
        if len(cells) <= named[-1] or any(cells[len(names) :])
    }
    kept = [[cells[i] if i < len(cells) else "" for i in named] for _, cells in body]
    return Table(path, [names[i] for i in named], [line for line, _ in body], kept, ragged=ragged)
