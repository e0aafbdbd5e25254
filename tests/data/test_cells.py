"""What a cell means under each type, and which type is proposed."""

import math
from pathlib import Path

import pytest

from liveforest.data.cells.reading import BadCell, Column, read_cell
from liveforest.data.schemas.cautions import column_warnings, quantity_warning
from liveforest.data.schemas.proposals import propose, propose_all
from liveforest.data.tables.table import parse_table

NUMBER, CATEGORY, DATE = Column("number"), Column("category"), Column("date")
DAY = 1706659200.0  # 31 January 2024


@pytest.mark.parametrize(
    ("column", "cells", "value"),
    [
        (NUMBER, [1200.5, "1200.5", "1,200.5", "1.200,5", "1 200,5", "1'200.5", "$1200.5", "1.2005e3 "], 1200.5),
        (NUMBER, ["-1200", "\u22121200", "(1200)", "1200-", "-$1,200", "$-1,200.00"], -1200),
        (NUMBER, [True, "true", "TRUE", 1], 1),
        (Column("number", decimal=","), ["1.200", 1200, "1200,0"], 1200),
        (Column("number", decimal="."), ["1,200", "1200"], 1200),
        (Column("number", "%"), ["7%", "7 %", 0.07], 0.07),
        (Column("number", "kg"), ["2 kg", "2kg", "2"], 2),
        (DATE, ["2024-01-31", "31/01/2024", "1/31/24", "31.1.2024", "Jan 31, 2024", "2024-01-31T01:00+01:00"], DAY),
        (DATE, ["2024-01-30 19:00 EST", "2024-01-31 03:00 GMT+3", "30/01/2024 7:00 PM UTC-05:00"], DAY),
        (DATE, ["2024-01-31T00:00:00.000Z", "2024-01-31 01:00 Europe/Berlin", "2024-01-31 05:30 +0530 IST"], DAY),
        (DATE, ["Wed Jan 31 2024 01:00:00 GMT+0100 (CET)", "2024-01-30 16:00 pst", "2024-01-31 03:00GMT +3"], DAY),
        (DATE, [DAY, 45322, "45322", "20240131"], DAY),
        (Column("date", first="day"), ["01/02/2024", "2024-02-01"], DAY + 86400),
    ],
)
def test_spellings_of_one_value(column, cells, value):
    assert [read_cell(column, cell) for cell in cells] == [value] * len(cells)


def test_codes_are_text():
    def n_different(*cells):
        return len({read_cell(CATEGORY, cell) for cell in cells})

    assert n_different("007", "07", "7", "NA", "12e450", "1,2,3") == 6
    assert n_different(7, 7.0, "7", " 7", "7.0") == n_different(True, "true", "TRUE") == 1
    assert all(math.isnan(read_cell(CATEGORY, cell)) for cell in ("", None, math.nan, "#N/A"))
    assert math.isnan(read_cell(NUMBER, "NA"))
    assert not math.isnan(read_cell(CATEGORY, "NA"))


@pytest.mark.parametrize(
    ("column", "cell", "words"),
    [
        (NUMBER, "about 3", "text in a column of numbers"),
        (NUMBER, "1,200", "Write it as 1200, or as 1.2000"),
        (NUMBER, "12e450", "beyond float32"),
        (NUMBER, "2%", "has plain numbers"),
        (Column("number", "kg"), "2 lb", "is in lb, but the column is in kg"),
        (Column("number", "$"), "€2", "is in €"),
        (DATE, "01/02/2024", "day or the month first"),
        (NUMBER, "413.900 €", "Write it as 413900, or as 413.9000"),
        (DATE, "2024-01-31 10:00 IST", "time zone IST"),
        (DATE, "2024-02-30", "not a date"),
        (DATE, DAY * 1000, "not a date"),
        (DATE, True, "not a date"),
    ],
)
def test_a_cell_that_does_not_fit_never_becomes_something_else(column, cell, words):
    with pytest.raises(BadCell, match=words):
        read_cell(column, cell)


@pytest.mark.parametrize(
    ("cells", "column"),
    [
        (["1", "NA", 2.5], NUMBER),
        (["true", "FALSE"], NUMBER),
        (["$950", "$1,250.00"], Column("number", "$", ".")),
        (["31/01/2024", "01/02/2024"], Column("date", first="day")),
        (["007", "7"], CATEGORY),
        (["9f3a1c", "12e450", "123456"], CATEGORY),
        (["12A", "14A"], CATEGORY),
        (["10.1.10.5", "192.168.100.200"], CATEGORY),
        (["1.2.10", "1.3.11"], CATEGORY),
        (["12345678901234567", "12345678901234568"], CATEGORY),
        (["3 days", "2 weeks"], CATEGORY),
        ([f"it broke after day {i}" for i in range(30)], Column("text")),
        (["", None, "NA"], None),
    ],
)
def test_a_type_is_proposed(cells, column):
    assert propose(cells) == column


def test_columns_that_cannot_work_are_named():
    labels = ["a", "b"] * 60
    cells = {
        "count": list(range(120)),
        "fair": [i % 7 for i in range(120)],
        "constant": [1] * 120,
        "measured": [i * 1.37 for i in range(120)],
        "smell": [f"code {i % 6}" for i in range(120)],
        "score": [i % 2 + i / 200 for i in range(120)],
        "tag": [f"{i * 7919:x}z" for i in range(120)],
        "notes": [f"it broke after day {i}" for i in range(120)],
        "buyer": [f"Smith, Mr. John {i}" for i in range(120)],
    }
    warnings = column_warnings(cells, propose_all(cells, {}), labels)
    assert [" ".join(text.split()[1:4]) for text in warnings] == [
        "'count' counts the",
        "'smell' decides the",
        "'score' decides the",
        "'buyer' looks like",
    ]


def test_a_price_is_a_quantity_and_numbered_classes_are_not():
    assert "200 different numbers" in quantity_warning({str(1e5 + 1371.5 * i): 1 for i in range(200)})
    assert quantity_warning({f"${100 * i}": 30 for i in range(30)})
    assert quantity_warning({str(age): 10 for age in range(18, 80)})
    assert quantity_warning({str(i): 5 for i in range(100)}) is None
    assert quantity_warning({"0.5": 50, "1.5": 50}) is None


@pytest.mark.parametrize("padding", ["", ",,"])
@pytest.mark.parametrize("row", ["{0},{0},small", "wide{0},tall{0},small{0}"])
def test_a_note_never_makes_a_row_the_header(row, padding):
    lines = [f"width,height,label{padding}", *(row.format(i) + padding for i in range(40))]
    lines[16] = row.format(15) + ",checked,twice"
    table = parse_table(Path("t.csv"), "\n".join(lines))
    assert (table.names, len(table.rows)) == (["width", "height", "label"], 40)
    assert list(table.ragged) == ([] if padding else [17])
