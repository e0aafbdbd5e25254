"""A table is read as it was meant, or the reader asks. Ordinary tables go in as they are."""

import random
from pathlib import Path

import pytest

from liveforest.data.cells.reading import read_cell
from liveforest.data.cells.spelling import check_spelling
from liveforest.data.cells.values import text_code
from liveforest.data.schemas.cautions import label_warnings
from liveforest.data.schemas.questions import task_question
from liveforest.data.schemas.upgrades import stored_schema
from liveforest.data.tables.files import parse_file
from liveforest.data.tables.order import is_sorted_by_label
from liveforest.data.tables.samples import ReadOptions, table_samples
from liveforest.errors import InvalidInput

NOISE = random.Random(0).choices(range(9), k=120)


def read(content, **said):
    data = content if isinstance(content, bytes) else content.encode()
    return table_samples(parse_file(Path("t.csv"), data), ReadOptions(**said), {}, True)


def table(**columns):
    return "\n".join(",".join(map(str, row)) for row in [columns, *zip(*columns.values(), strict=False)])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-8"])
@pytest.mark.parametrize("label", ["süd", "£", "20 °C", "Tromsø"])
def test_an_accent_is_the_same_in_each_encoding(encoding, label):
    assert read(f"size,label\r\n1,{label}\r\n2,b\r\n".encode(encoding)).samples[0]["label"] == label


def test_a_cell_may_have_several_lines():
    samples = read('text,label\n"Hello, team\nthanks" ,a\nA 5" nail,a\n"One\n\nTwo, three",b\n').samples
    assert [each["features"]["text"] for each in samples] == ["Hello, team\nthanks", 'A 5" nail', "One\n\nTwo, three"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("area;price\n129,5;413.900 €", {}),
        ('area,price\n129.5,"413,900"', {}),
        ("area;price\n129;413.900 €", {"decimal": ","}),
        ('area,price\n129,"413,900"', {"decimal": "."}),
    ],
)
def test_a_label_and_a_feature_are_read_by_one_rule(content, said):
    assert read(content, label="price", task="regression", **said).samples[0]["label"] == 413900
    assert read(content, label="area", task="regression", **said).samples[0]["features"] == {"price": 413900}


def test_a_date_with_two_meanings_is_never_skipped_but_stated_or_settled_by_another_column():
    days = ["1/1/2021", "2/1/2021"]
    with pytest.raises(InvalidInput, match=r"line 3.*--first month"):
        read(table(due=days, label="ab"), skip_bad_rows=True)
    for batch in (
        read(table(due=days, label="ab"), first="month"),
        read(table(due=days, paid=["1/31/2021"] * 2, label="ab")),
    ):
        assert batch.samples[1]["features"]["due"] == "2021-02-01"


def test_ids_are_ignored_unless_they_are_stated_or_all_that_there_is():
    ids = {"order": range(1001, 1041), "customer_id": range(0, 280, 7), "ref": [f"r-{i}x" for i in range(40)]}
    measures = {"day": range(40), "grams": range(100, 140), "heat_index": [i * 1.5 for i in range(40)]}
    content = table(**ids, **measures, label=NOISE)
    assert read(content).origin["columns"] == dict.fromkeys(ids, "ignored") | dict.fromkeys(measures, "number")
    assert read(content, types={"order": "number"}).origin["columns"]["order"] == "number"
    assert read(table(ref=ids["ref"], label=NOISE)).origin["columns"] == {"ref": "category"}


@pytest.mark.parametrize("leak", [["won", "lost"] * 60, [i if i % 2 else "" for i in range(120)], [0, 1] * 60])
def test_a_column_that_is_the_label_in_other_words_stops_a_first_push(leak):
    with pytest.raises(InvalidInput, match="'leak' gives the label away"):
        read(table(size=NOISE, leak=leak, label="ab" * 60))
    assert len(read(table(leak=[cell or 0 for cell in leak], label="ab" * 60)).samples) == 120


@pytest.mark.parametrize("good", [["foul", "none", "fishy", "almond"] * 30, [i % 2 + i / 200 for i in range(120)]])
def test_a_feature_that_is_only_very_good_goes_in(good):
    assert len(read(table(size=NOISE, good=good, label="ab" * 60)).samples) == 120


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (["129.5"], "regression"),
        (["250000"], "regression"),
        (["dent;rust"], "multilabel"),
        (["a,b", "b,c", "a,c"], "multilabel"),
        (["3"], None),
        (["404", "500"], None),
        (["Smith, Ann", "Jones, Bob"], None),
        ([str(i) for i in range(0, 96, 3)], None),
    ],
)
def test_first_labels_that_are_no_classes_ask_for_the_task(labels, task):
    assert (task_question(labels, are_all=False) or [None])[-1] == task


@pytest.mark.parametrize(
    ("columns", "task", "is_sorted"),
    [
        ({"size": NOISE, "label": "a" * 60 + "b" * 60}, None, True),
        ({"size": NOISE, "label": range(120, 0, -1)}, "regression", True),
        ({"size": NOISE, "label": ("a" * 30 + "b" * 30) * 2}, None, False),
        ({"at": [f"{1900 + i}-01-01" for i in range(120)], "label": "a" * 60 + "b" * 60}, None, False),
        ({"size": NOISE, "elapsed": range(120), "label": range(0, 240, 2)}, "regression", False),
    ],
)
def test_only_a_table_that_is_sorted_by_its_label_and_not_by_time_is_shuffled(columns, task, is_sorted):
    batch = read(table(**columns), task=task)
    assert is_sorted_by_label(batch.samples, batch.origin, {"task": task}) == is_sorted


def test_a_name_is_a_slip_only_if_it_stands_in_for_a_like_one():
    learnt = ["grams", "skin", "sensor_1", "sensor_a"]
    for slip in ("gramms", "Grams", "garms"):
        with pytest.raises(InvalidInput, match=f"no feature '{slip}', and its 'grams' is not given"):
            check_spelling([slip, "skin"], learnt, ())
    for given in (["grams", "gramms"], ["colour"], ["sensor_2", "sensor_b"]):
        check_spelling(given, learnt, ())


def test_the_rarer_spelling_is_merged_into_the_commoner():
    assert label_warnings("m", {"Dent": 1, "dent": 40})[0].endswith("merge m Dent dent")


def test_an_upgraded_column_keeps_the_meaning_of_what_it_has_learnt():
    learnt = {"filed": 1.0, "sent": text_code("true"), "code": text_code(" x"), "mixed": 7.0}
    rows = [list(learnt.values()), [0.0, text_code("false"), text_code("y"), text_code("none")]]
    types = stored_schema({"columns": list(learnt), "named": True}, rows).columns.types
    for name in ("filed", "sent"):
        assert {read_cell(types[name], cell) for cell in ("true", "TRUE", True)} == {learnt[name]}
    assert [read_cell(types["code"], cell) for cell in (" x", "007", 7)] == [*map(text_code, (" x", "007", "7"))]
    assert [read_cell(types["mixed"], cell) for cell in ("7", "none")] == [7, text_code("none")]
