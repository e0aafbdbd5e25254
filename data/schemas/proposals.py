"""Proposing a column's type, and finding how it is written, from its first cells."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from liveforest.spec import ColumnType

from ..cells.dates import read_date
from ..cells.numerals import PLAIN, read_numeral
from ..cells.reading import Column, is_missing
from ..cells.spelling import truth_in

STRAY_SHARE = 0.1  # Up to this share of a column's distinct cells are slips, which are named. More make it text.
ENOUGH_ROWS = 20  # to say anything of how often cells repeat
_DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|day|datetime|timestamp)($|[\W_]))|[a-z]Date$")
_TEXT_NAME = re.compile(r"(?i)(^|[\W_])(text|message|sentence|comment|body|utterance)s?$")
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u4e00-\u9fff]")
SENTENCE, LONG_TEXT = 5, 8  # words
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|no|nr|number|#)\.?|^(index|row|rownames|key|Unnamed: 0))$|[a-z]I[dD]$"
)
_COUNTED_NAME = re.compile(
    r"(?i)(id|idx|index|row|key|num|serial|order|ticket|invoice|record|case|sample|item|customer|user|patient)$"
)
_SERIAL = re.compile(r"[2-5]\d{4}([.,]\d+)?")
_CODE = re.compile(r"0\d+|\d{16,}")  # A number would lose its first or its last digits.


def distinct(cells: Iterable[Any]) -> list[Any]:
    """Without the missing."""
    return [cell.strip() if isinstance(cell, str) else cell for cell in dict.fromkeys(cells) if not is_missing(cell)]


def agreed(marks: Iterable[str | None]) -> str | None:
    found = set(marks) - {None}
    return found.pop() if len(found) == 1 else None


def written_as(type: ColumnType, cells: Iterable[Any]) -> Column:
    """With what these cells prove about their unit, their decimal mark or the order of their dates."""
    texts = [cell for cell in distinct(cells) if isinstance(cell, str)] if type in ("number", "date") else []
    if type == "date":
        return Column(type, first=agreed(date.order for text in texts if (date := read_date(text))))
    numerals = [numeral for text in texts if (numeral := read_numeral(text))]
    units = Counter(numeral.unit for numeral in numerals if numeral.with_point != 0 or numeral.unit)
    unit = units.most_common(1)[0][0] if units else ""
    return Column(type, unit or None, agreed(numeral.decimal for numeral in numerals))


def count_numbers(cells: Sequence[Any], unit: str | None) -> int:
    def is_number(cell: Any) -> bool:
        if not isinstance(cell, str) or PLAIN.fullmatch(cell) or truth_in(cell) is not None:
            return True
        return (numeral := read_numeral(cell)) is not None and numeral.unit in ("", unit)

    return sum(map(is_number, cells))


def _n_words(text: str) -> float:
    """Some scripts have no spaces, and about two characters to a word."""
    return len(text.split()) + (0 if text.isascii() else len(_UNSPACED.findall(text)) / 2)


def is_free_text(cells: Sequence[Any]) -> bool:
    """Whether they are phrases that seldom come again, of which nothing can be learnt as categories."""
    texts = [cell for cell in cells if isinstance(cell, str) and cell]
    different = set(texts)
    if len(texts) < ENOUGH_ROWS or len(different) <= len(texts) / 2:
        return False
    return sum(map(_n_words, different)) >= 3 * len(different)


def _is_prose(name: str, cells: Sequence[Any]) -> bool:
    """Sentences, or phrases that are not names or addresses, whose words begin with capitals."""
    texts = [cell for cell in cells if isinstance(cell, str) and cell]
    different = set(texts)
    n_words, is_varied = sum(map(_n_words, different)) / len(different), len(different) > min(10, len(texts) / 2)
    if n_words >= LONG_TEXT or (n_words >= 2 and _TEXT_NAME.search(name)):
        return True
    words = [word for text in different for word in text.split() if word[0].isalpha()]
    is_lower = sum(not word[0].isupper() for word in words) > 0.4 * len(words)
    return is_lower and (is_free_text(texts) or (is_varied and n_words >= SENTENCE))


def propose(cells: Sequence[Any], is_text: bool = False, name: str = "") -> Column | None:
    """None while all are missing. `is_text` if the source declares them to be, so that digits are codes."""
    if not (found := distinct(cells)):
        return None
    texts, least = [cell for cell in found if isinstance(cell, str)], (1 - STRAY_SHARE) * len(found)
    if not texts:
        return Column("number")
    if sum(read_date(text) is not None for text in texts) >= least:
        return written_as("date", found)
    has_codes = any(map(_CODE.fullmatch, texts)) and not any("." in text or "," in text for text in texts)
    if has_codes or (is_text and all(PLAIN.fullmatch(cell) for cell in cells if cell)):
        return Column("category")
    if count_numbers(found, (column := written_as("number", found)).unit) >= least:
        return column
    return Column("text" if _is_prose(name, cells) else "ignored" if is_free_text(cells) else "category")


def _are_serial_dates(name: str, cells: Sequence[Any]) -> bool:
    """A spreadsheet's counts of days, from 1954 to 2064, in a column that is named for dates."""
    found = distinct(cells) if _DATE_NAME.search(name) else []
    return bool(found) and all(_SERIAL.fullmatch(str(cell)) for cell in found)


def _is_whole(cell: Any) -> bool:
    return cell.isascii() and cell.isdigit() if isinstance(cell, str) else not isinstance(cell, bool) and cell % 1 == 0


def counts_rows(cells: Sequence[Any]) -> bool:
    """Whether they are whole numbers that go up by one, in whatever order."""
    numbers = {float(cell) for cell in cells if not is_missing(cell) and _is_whole(cell)}
    return len(numbers) == len(cells) >= ENOUGH_ROWS and max(numbers) - min(numbers) == len(cells) - 1


def _is_ids(name: str, column: Column, cells: Sequence[Any]) -> bool:
    """Nearly every row has its own value, and that is a code, or a whole number under a name that says so."""
    if column.type not in ("number", "category") or (
        column.type == "number" and not (_ID_NAME.search(name) or _COUNTED_NAME.search(name))
    ):
        return False
    found, least = distinct(cells), 1 if name.lower() in ("id", "uuid", "guid") else ENOUGH_ROWS
    if len(found) < max(least, 0.95 * sum(not is_missing(cell) for cell in cells)):
        return False
    if column.type == "number":
        return all(map(_is_whole, found)) if _ID_NAME.search(name) else counts_rows(cells)
    codes = [text for text in map(str, found) if re.search(r"[\d@]", text) and " " not in text]
    return bool(_ID_NAME.search(name)) or len(codes) > len(found) / 2 or len(found) >= 5 * ENOUGH_ROWS


def propose_all(
    cells: Mapping[str, Sequence[Any]],
    stated: Mapping[str, ColumnType],
    texts: Iterable[str] = (),
    declared: Mapping[str, ColumnType] = {},
) -> dict[str, Column]:
    """For each of these columns that has a type or a value. Their source has `declared` some, and `texts` as text."""
    texts, columns = set(texts), dict[str, Column]()
    for name, each in cells.items():
        type = stated.get(name) or declared.get(name) or ("date" if _are_serial_dates(name, each) else None)
        if column := written_as(type, each) if type else propose(each, name in texts, name):
            # A few whole numbers may yet turn out to be codes.
            is_open = column.type == "number" and not type and len(each) < ENOUGH_ROWS
            columns[name] = (
                column._replace(takes="codes") if is_open and all(map(_is_whole, distinct(each))) else column
            )
    ids = {
        name: Column("ignored") for name in columns if name not in stated and _is_ids(name, columns[name], cells[name])
    }
    others = {type for name, type in stated.items() if name not in columns}
    if others | {column.type for column in (columns | ids).values()} != {"ignored"}:
        return columns | ids
    names = {
        name: Column("text") for name, column in columns.items() if column.type == "ignored" and name not in stated
    }
    return columns | ids | names if names else columns  # Free text, or else ids, are all that there is.
