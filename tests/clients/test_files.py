"""Tables and folders as people really save them."""

import datetime
import gzip
import io
import json
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from parts import blobs, drawing, write_drawings

from liveforest.clients import Client
from liveforest.clients.cli.output import as_typed, safe_cell
from liveforest.clients.readers import archives
from liveforest.clients.readers.folders import find_labelled, read_samples
from liveforest.clients.readers.sources import Source, opened
from liveforest.data.tables.samples import ReadOptions
from liveforest.errors import InvalidInput

CLEAN = "mass,shade,day,label\n1.5,dark,2024-01-31,a\n,light,2024-02-01,b\n-1200.25,dark,2024-02-02,a\n"
EXPECTED = (
    [
        {"mass": 1.5, "shade": "dark", "day": "2024-01-31"},
        {"mass": None, "shade": "light", "day": "2024-02-01"},
        {"mass": -1200.25, "shade": "dark", "day": "2024-02-02"},
    ],
    ["a", "b", "a"],
)


def read(tmp_path, content, name="table.csv", **options):
    """For a model whose columns are named but have no types yet."""
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    status = {"features": ["mass", "shade", "day"], "n_features": 3, "formats": {}}
    with opened(Source(tmp_path / name, **options), lambda: status, True, print) as found:
        samples = [sample for _, sample in found.samples]
    return [each["features"] for each in samples], [each["label"] for each in samples]


def dates(*spellings):
    return (
        CLEAN.replace("2024-01-31", spellings[0])
        .replace("2024-02-01", spellings[1])
        .replace("2024-02-02", spellings[2])
    )


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "Excel's CSV on Windows": CLEAN.replace("1.5", "1.5 €").encode("cp1252"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Weighings, February\n\n" + CLEAN,
    "padded title": "Weighings,,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "header case": CLEAN.replace("mass,shade,day,label", "Mass,SHADE,Day,Label"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "row index": "\n".join(f"{i or ''},{line}" for i, line in enumerate(CLEAN.splitlines())),
    "missing as N/A": CLEAN.replace("\n,", "\nN/A,"),
    "spreadsheet error": CLEAN.replace("\n,", "\n#DIV/0!,"),
    "full-width digits": CLEAN.replace("1.5", "\uff11\uff0e\uff15"),
    "day first": dates("31/01/2024", "01/02/2024", "02/02/2024"),
    "month first": dates("1/31/2024", "2/1/2024", "2/2/2024"),
    "thousands": CLEAN.replace("-1200.25", '"-1,200.25"'),
    "German thousands": CLEAN.replace(",", ";").replace("1.5", "1,5").replace("1200.25", "1.200,25"),
    "French thousands": CLEAN.replace(",", ";").replace("1.5", "1,5").replace("1200.25", "1\u202f200,25"),
    "currency": CLEAN.replace("1.5", "$1.50").replace("-1200.25", '"($1,200.25)"'),
    "a unit": CLEAN.replace("1.5", "1.5 kg").replace("1200.25", "1200.25kg"),
    "percent": CLEAN.replace("1.5", "150%").replace("1200.25", "120025%"),
    "a note beside it": CLEAN.replace("\n", ",,\n").replace("b,,", "b,checked,twice"),
    "a title of two cells": "Exported by,Ann\nSite,North\n" + CLEAN,
    "month names": dates("31 Jan 2024", "1-Feb-2024", '"February 2, 2024"'),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, variant):
    assert read(tmp_path, VARIANTS[variant]) == EXPECTED


def test_bad_rows_are_skipped_and_listed_when_asked(tmp_path, capsys):
    content = CLEAN + "2,dark,2024-02-03,\n1,dark\ninf,dark,2024-02-03,a\nTotal,,,\n"
    assert read(tmp_path, content, columns=ReadOptions(skip_bad_rows=True)) == EXPECTED
    assert re.findall(r"line (\d) ", capsys.readouterr().out.replace("on line", "")) == ["5", "6", "7", "8"]


def test_a_spreadsheets_count_of_days_is_a_date(tmp_path):
    content = dates("45322", "45323", "45324")
    assert read(tmp_path, content) == EXPECTED
    rows, _ = read(tmp_path, content.replace("day", "due"), columns=ReadOptions(types={"due": "date"}))
    assert rows[0]["due"] == "2024-01-31"


def test_a_workbook_gives_its_dates_and_codes_from_the_sheet_that_is_named(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About these weighings"])
    table, codes = book.create_sheet("Weighings"), book.create_sheet("Codes")
    for row in [["February"], [], ["mass", "shade", "day", "label"]]:
        table.append(row)
    for row, label in zip(*EXPECTED, strict=True):
        table.append([row["mass"], row["shade"], datetime.date.fromisoformat(row["day"]), label])
    for row in [["zip", "label"], [501, 1], [90210, 2]]:
        codes.append(row)
    codes["A2"].number_format = codes["A3"].number_format = "00000"
    book.save(file := io.BytesIO())
    assert read(tmp_path, file.getvalue(), "t.xlsx") == EXPECTED
    assert read(tmp_path, file.getvalue(), "t.xlsx", sheet="codes") == (
        [{"zip": "00501"}, {"zip": "90210"}],
        ["1", "2"],
    )
    with pytest.raises(InvalidInput, match="--sheet one of: Sheet, Weighings, Codes"):
        read(tmp_path, file.getvalue(), "t.xlsx", sheet="March")


def test_a_gzipped_table(tmp_path):
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "table.csv.gz") == EXPECTED


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "no rows"),
        (CLEAN.replace(",b", ',"b'), "line 3: a quote opens here"),
        (CLEAN.replace("1.5,dark", '1.5,"dark').replace("25,dark", '25,"dark'), "line 2: a quote opens here"),
        (CLEAN.replace(",b", ',"b') + '2,dark,2024-02-03,a"\n', "line 3: a quote opens here"),
        (CLEAN.replace(",b", ",#N/A"), "line 3: the label '#N/A' stands for a missing value"),
        (CLEAN + ",,,a\n", "line 5: all of its features are empty"),
        (CLEAN + "1,dark\n", "line 5: 2 cells"),
        (CLEAN + "1,dark,2024-02-03,\n", "line 5: the label is empty"),
        (CLEAN.replace("shade", "mass"), "two columns are named 'mass'"),
        (CLEAN.partition("\n")[2], "Add a header"),
        ("mass,label\n" + "".join(f"{i},a\n" for i in range(20)) + "about 3,a\n", "line 22.*text in a column"),
        (CLEAN.replace("1.5", "inf"), "line 2, column 'mass'"),
        (CLEAN.replace("-1200.25", '"1,200"').replace("1.5", "15"), "thousands separator"),
        ("width;mass;label\n1;980;a\n2;1.232;b\n", "line 3, column 'mass'.*--decimal comma"),
        (CLEAN + "Total,,,a\n", "line 5: this looks like a row of totals.*--skip-bad-rows"),
        (CLEAN.replace(",b", ",b,checked,twice"), "line 3: 6 cells, but the header on line 1 has 4"),
        (dates("03/01/2024", "01/02/2024", "02/02/2024"), "day or the month first"),
    ],
)
def test_an_unclear_table_names_the_cause(tmp_path, content, words):
    with pytest.raises(InvalidInput, match=words):
        read(tmp_path, content)


def test_a_folder_is_shuffled_and_its_strays_are_named(tmp_path):
    write_drawings(tmp_path, 10)
    (tmp_path / "circle/UPPER.PNG").write_bytes(drawing("circle", 77))
    for stray in ("circle/.DS_Store", "circle/notes.txt", "circle/broken.png", "loose.png"):
        (tmp_path / stray).write_bytes(b"no picture")
    (tmp_path / "circle/loop").symlink_to(tmp_path)
    skipped = []

    def skip(path, reason):
        skipped.append(path.name)

    labels = [sample["label"] for sample in read_samples(find_labelled(tmp_path, skip), skip)]
    assert sorted(labels) == ["circle"] * 11 + ["stripes"] * 10 != labels
    assert sorted(skipped) == [".DS_Store", "broken.png", "loose.png", "notes.txt"]


def test_train_and_test_are_not_taken_for_classes(tmp_path):
    for part in ("train", "test"):
        write_drawings(tmp_path / part, 1)
    with pytest.raises(InvalidInput, match="split into sets"):
        find_labelled(tmp_path, print)


def samples_in(path, skipped=None, **options):
    with opened(Source(path, **options), dict, True, lambda file, _: skipped.append(file.name)) as found:
        return [sample for _, sample in found.samples]


def test_every_format_gives_the_same_samples(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN), parse_dates=["day"])
    frame.set_axis([7, 3, 9]).to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl.gz", orient="records", lines=True, date_format="iso")
    frame.iloc[:, ::-1].to_csv(tmp_path / "t.tsv", sep="\t", index=False)
    frame.to_json(tmp_path / "t.json", orient="records", date_format="iso", indent=2)
    nested = [json.dumps({"features": row, "label": label}) for row, label in zip(*EXPECTED, strict=True)]
    (tmp_path / "t.ndjson").write_text("\r\n\r\n".join(nested))
    for path in tmp_path.iterdir():
        samples = samples_in(path)
        assert ([each["features"] for each in samples], [each["label"] for each in samples]) == EXPECTED, path
        assert samples == samples_in(path)


def test_an_array_takes_its_labels_from_another_file(tmp_path):
    np.save(tmp_path / "x.npy", np.eye(2))
    (tmp_path / "y.txt").write_text("a\nb\n\n")
    samples = samples_in(tmp_path / "x.npy", labels=tmp_path / "y.txt")
    assert [(each["features"].tolist(), each["label"]) for each in samples] == [([1, 0], "a"), ([0, 1], "b")]
    with pytest.raises(InvalidInput, match="--labels"):
        samples_in(tmp_path / "x.npy")
    np.save(tmp_path / "x.npy", np.array([{}, {}]))
    with pytest.raises(InvalidInput, match="numbers or text"):
        samples_in(tmp_path / "x.npy", labels=tmp_path / "y.txt")


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl", "t.xlsx", "t.xls", "t.npy", "t.zip", "t.tar.gz", "t.csv.gz"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"[not what it says")
    with pytest.raises(InvalidInput, match=name):
        samples_in(tmp_path / name)


@pytest.mark.parametrize("format", ["zip", "gztar"])
def test_an_archive_gives_what_its_folder_does(tmp_path, format):
    folder, skipped = write_drawings(tmp_path / "all/photos", 4), []
    expected = samples_in(folder)
    (folder / ".DS_Store").write_bytes(b"no picture")
    archive = Path(shutil.make_archive(tmp_path / "a", format, tmp_path / "all"))
    assert samples_in(archive, skipped) == samples_in(archive / "photos", []) == expected
    assert skipped == [".DS_Store"]


def test_an_archive_writes_nothing_outside_its_folder_and_not_without_end(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for i, name in enumerate(["a/1.png", "b/1.png", f"../../../../..{tmp_path}/up.png", f"{tmp_path}/root.png"]):
            archive.writestr(name, drawing("circle", i))
        archive.writestr("a/zeros.png", bytes(10**7))
    samples_in(tmp_path / "a.zip", [])
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]
    monkeypatch.setattr(archives, "FREE_BYTES", 0)
    with pytest.raises(InvalidInput, match="times its size"):
        samples_in(tmp_path / "a.zip", [])


def test_reordered_columns_give_the_same_model(url, tmp_path):
    frame = pd.DataFrame(blobs(200, noise=3)[0], columns=list("abcd")).assign(label=blobs(200)[1])
    with Client(url) as client:
        for name, order in (("clean", slice(None)), ("reordered", slice(None, None, -1))):
            frame.iloc[:, order].to_csv(tmp_path / f"{name}.csv", index=False)
            client.push(name, tmp_path / f"{name}.csv", wait=True)
        assert client.predict_many("clean", frame) == client.predict_many("reordered", frame)


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "'=1"])
def test_a_cell_is_never_a_formula(text):
    assert safe_cell(text) == f"'{text}"
    assert as_typed(safe_cell(text)) == text
    assert (safe_cell("-1"), safe_cell("cat")) == ("-1", "cat")
