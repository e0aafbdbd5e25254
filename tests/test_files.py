"""Tables and folders as people really save them."""

import gzip

import pytest
from parts import drawing, write_drawings

from liveforest.clients.cells import read_features, read_labels
from liveforest.clients.folders import find_labelled, read_samples
from liveforest.clients.tables import read_table
from liveforest.errors import InvalidInput

CLEAN = "mass,shade,day,label\n1.5,dark,2024-01-31,a\n,light,2024-02-01,b\n-1200.25,dark,2024-02-02,a\n"
DAY = 1706659200.0
EXPECTED = (
    [
        {"mass": 1.5, "shade": "dark", "day": DAY},
        {"mass": None, "shade": "light", "day": DAY + 86400},
        {"mass": -1200.25, "shade": "dark", "day": DAY + 2 * 86400},
    ],
    ["a", "b", "a"],
)


def read(tmp_path, content, name="table.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table(tmp_path / name)
    label = table.find("label")
    return read_features(table, {label}, ["mass", "shade", "day"]), read_labels(table, label)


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
    "month names": dates("31 Jan 2024", "1-Feb-2024", '"February 2, 2024"'),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, variant):
    assert read(tmp_path, VARIANTS[variant]) == EXPECTED


def test_a_gzipped_table(tmp_path):
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "table.csv.gz") == EXPECTED


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "no rows"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN + "1,dark\n", "line 5: 2 cells"),
        (CLEAN + "1,dark,2024-02-03,\n", "line 5: the label is empty"),
        (CLEAN.replace("shade", "mass"), "two columns are named 'mass'"),
        (CLEAN.partition("\n")[2], "Add a header"),
        ("mass,label\n" + "".join(f"{i},a\n" for i in range(20)) + "about 3,a\n", "line 22.*text in a column"),
        (CLEAN.replace("1.5", "inf"), "line 2, column 'mass'"),
        (CLEAN.replace("-1200.25", '"1,200"'), "thousands separator"),
        (CLEAN.replace("-1200.25", '"-1,200.25"'), "formatted number"),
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
    assert sorted(skipped) == ["broken.png", "loose.png", "notes.txt"]


def test_train_and_test_are_not_taken_for_classes(tmp_path):
    for part in ("train", "test"):
        write_drawings(tmp_path / part, 1)
    with pytest.raises(InvalidInput, match="split into sets"):
        find_labelled(tmp_path, print)
