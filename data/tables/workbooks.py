"""Reading a sheet of an Excel workbook."""

import io
import re
import warnings
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

from liveforest.errors import InvalidInput, TooLarge
from liveforest.optional import require

from ..cells.spelling import from_system
from .table import NumberedRows, Table, as_cell, check_size, table_of

BYTES_PER_CELL = 100  # of a workbook's XML, generously
MAX_ROWS = 2**20  # Excel's own limit
_PADDED = re.compile("00+")  # the format in which a spreadsheet keeps codes such as 007

warnings.filterwarnings("ignore", module="openpyxl")  # They are about styles and charts, which do not matter here.


def read_workbook(path: Path, data: bytes, sheet: str | None, most_cells: int) -> Table:
    """Without `sheet`, the first visible one that has a table. A formula gives the value that was saved with it."""
    require("openpyxl", "a workbook")
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(each.file_size for each in archive.infolist()) > BYTES_PER_CELL * most_cells:
                raise TooLarge(f"{path} is too large once unzipped. Save it as CSV, and use `liveforest push`.")
        with closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as book:
            return _read_sheet(path, book.worksheets, sheet, most_cells)
    except InvalidInput:
        raise
    except Exception as error:  # A damaged file can make the library raise nearly anything.
        raise InvalidInput(
            f"{path} is not a whole .xlsx workbook ({error}). Save it again, with no password."
        ) from None


def _read_sheet(path: Path, sheets: list[Any], wanted: str | None, most_cells: int) -> Table:
    visible = [each for each in sheets if each.sheet_state == "visible"]
    names = [each.title for each in visible]
    if wanted is not None:
        visible = [each for each in sheets if each.title.casefold() == from_system(wanted).casefold()]
        if not visible:
            raise InvalidInput(f"{path} has no sheet {wanted!r}. Give --sheet one of: {', '.join(names)}")
    for each in visible:
        rows = _rows(path, each, most_cells)
        if each is visible[-1] or sum(sum(cell is not None for cell in row) > 1 for _, row in rows) > 1:
            others = [name for name in names if name != each.title]
            return table_of(path, rows)._replace(sheets=[each.title, *others], counted="row")
    return table_of(path, [])


def _rows(path: Path, sheet: Any, most_cells: int) -> NumberedRows:
    sheet.reset_dimensions()  # Some programs write wrong ones.
    rows, n_cells, width = [], 0, 0
    for number, cells in zip(range(1, MAX_ROWS + 1), sheet.iter_rows(), strict=False):
        row = list(map(_value, cells))
        while row and row[-1] is None:
            row.pop()
        if row:
            rows.append((number, row))
        n_cells, width = n_cells + len(cells), max(width, len(row))
        check_size(path, max(n_cells, width * len(rows)), most_cells)
    return [(number, row + [None] * (width - len(row))) for number, row in rows]


def _value(cell: Any) -> Any:
    if type(cell.value) is int and _PADDED.fullmatch(cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))
    value = as_cell(cell.value)
    return None if value == "" else value
