"""One made-up sheet, as LibreOffice 7.4 saved it in two locales. The German CSV has semicolons and Windows-1252."""

from pathlib import Path

import pytest

from liveforest.clients.readers.data_files import read_data
from liveforest.data.tables.samples import ReadOptions
from liveforest.errors import InvalidInput

FOLDER = Path(__file__).with_name("libreoffice")
TYPES = {"day": "date", "weight": "number", "share": "number", "price": "number", "town": "category", "paid": "number"}
ROWS = [
    ["2024-03-14", 1234.5, 0.125, 129.99, "Köln", True],
    ["2024-12-01", 7.25, 0.5, 1299, "Ayr; UK", False],
    ["2025-01-02", -98765.43, 1, 0.5, 'The "Hague", NL', True],
]


def read(name):
    return read_data(FOLDER / name, ReadOptions(), {}, True, None, None)


@pytest.mark.parametrize("name", ["en-US.csv", "en-US.xlsx", "de-DE.csv", "de-DE.xlsx"])
def test_each_gives_the_same_samples(name):
    batch = read(name)
    assert [list(each["features"].values()) for each in batch.samples] == ROWS
    assert ([each["label"] for each in batch.samples], batch.origin["columns"]) == (["ok", "late", "ok"], TYPES)
    assert [each["id"] for each in batch.samples] == [each["id"] for each in read("en-US.xlsx").samples]


def test_its_own_format_is_refused_with_what_to_do():
    with pytest.raises(InvalidInput, match=r"Save it as \.xlsx"):
        read("en-US.ods")
