"""A column has one type, and a row means the same through every door."""

import csv
import datetime
import gzip
import io
import json

import openpyxl
import pandas as pd
import pytest
import redis
from processes import wait_until, web
from typer.testing import CliRunner

from liveforest.clients import Client, ExportedModel, RedisProducer
from liveforest.clients.cli.commands import app
from liveforest.errors import Conflict, InvalidInput, NotFound
from liveforest.service.server import serving
from liveforest.settings import Settings

ROWS = [
    {
        "day": f"{13 + i % 15}/{1 + i % 6:02}/2024",
        "urgent": ["true", "FALSE"][i % 2],
        "code": ["007", "07", "7"][i % 3],
        "region": ["NA", "EU", "", "AS", "EU"][i % 5],
        "price": f"${1000 + 250 * (i % 7):,}.00",
        "weight": f"{i % 4} kg",
    }
    for i in range(60)
]
LABELS = ["abc"[(i + (i % 11 == 0)) % 3] for i in range(60)]
TYPES = dict(zip(ROWS[0], ["date", "number", "category", "category", "number", "number"], strict=True))
FRAME = pd.DataFrame(ROWS).assign(kind=LABELS)


@pytest.fixture
def client(url):
    with Client(url) as client:
        yield client


@pytest.fixture
def command(url):
    def run(*arguments):
        return CliRunner().invoke(app, [*map(str, arguments), "--url", url], catch_exceptions=False)

    return run


def written(path, frame=FRAME):
    path.parent.mkdir(exist_ok=True)
    frame.to_csv(path, index=False)
    return path


def test_every_door_teaches_the_same_model_and_gets_the_same_answers(redis_url, tmp_path):
    path, asked = written(tmp_path / "t.csv"), [{"features": row} for row in ROWS]
    FRAME.to_excel(tmp_path / "t.xlsx", index=False)
    FRAME.to_parquet(tmp_path / "t.parquet")
    with serving(Settings(redis=redis_url, port=0)) as url, Client(url) as client, RedisProducer(redis_url) as producer:
        doors = {"csv": path, "xlsx": tmp_path / "t.xlsx", "parquet": tmp_path / "t.parquet", "frame": FRAME}
        for name, given in doors.items():
            client.push(name, given, "kind")
        client.push("json", asked, LABELS)
        client.create("producer")
        producer.push("producer", path, "kind")
        client.create("xadd")
        with redis.Redis.from_url(redis_url) as raw, raw.pipeline() as together:
            for row, label in zip(ROWS, LABELS, strict=True):
                together.xadd("liveforest:{xadd}:samples", {"features": json.dumps(row), "label": label})
            together.execute()
        read = web.post(f"{url}/v1/models/page/read-table?file=t.csv&label=kind", content=path.read_bytes()).json()
        client.create("page", columns=read["types"], label_column="kind")
        client.push("page", read["samples"])

        wait_until(lambda: all(each["samples_learned"] == 60 for each in client.status()["models"]))
        expected = client.predict_many("csv", asked)
        for status in client.status()["models"]:
            assert status["columns"] == TYPES, status["name"]
            assert status["formats"] == client.status("csv")["formats"], status["name"]
            assert client.predict_many(status["name"], asked) == expected, status["name"]
        client.export_model("csv", tmp_path / "export")
        offline = ExportedModel(tmp_path / "export")
        for given in (asked, *doors.values()):
            assert client.predict_many("csv", given) == offline.predict_many(given) == expected
        native = {"day": datetime.date(2024, 1, 13), "urgent": True, "price": 1000, "weight": 0}
        assert client.predict("csv", ROWS[0] | native) == client.predict("csv", ROWS[0] | {"day": 45304}) == expected[0]


def test_a_cell_that_does_not_fit_is_named_at_every_door(client, tmp_path):
    client.push("fit", FRAME, "kind", wait=True)
    bad = pd.DataFrame([ROWS[0], ROWS[1] | {"weight": "2 lb"}]).assign(kind="a")
    for attempt, where in (
        (lambda: client.predict("fit", {"weight": "2 lb"}), "feature 'weight'"),
        (lambda: client.push("fit", [{"features": {"weight": w}, "label": "a"} for w in bad.weight]), r"samples\[1\]"),
        (lambda: client.predict_many("fit", bad), "position 1, column 'weight'"),
        (lambda: client.predict_many("fit", written(tmp_path / "t.csv", bad)), "line 3, column 'weight': '2 lb'"),
    ):
        with pytest.raises(InvalidInput, match=where):
            attempt()
    assert client.status("fit")["samples_learned"] == 60


def test_declared_types_are_kept(client, tmp_path):
    frame = pd.DataFrame({"zip": ["10115", "20095"], "line": pd.Categorical([1, 2]), "n": [1, 2], "label": ["a", "b"]})
    frame["day"] = pd.to_datetime(["1971-05-01", None])
    frame.to_parquet(tmp_path / "t.parquet")
    for name, given in (("declared", tmp_path / "t.parquet"), ("framed", frame)):
        client.push(name, given)
        assert client.status(name)["columns"] == {"zip": "category", "line": "category", "n": "number", "day": "date"}
    with pytest.raises(InvalidInput, match="two columns are named 'n'"):
        client.push("twice", frame.rename(columns={"zip": "n"}))
    with pytest.raises(InvalidInput, match="'n' holds a list"):
        client.push("nested", frame.assign(n=[[1], [2]]))


def test_a_type_can_change_until_it_is_learnt_and_then_the_message_says_how_to_start_over(client, command, tmp_path):
    path = written(tmp_path / "t.csv")
    command("create", "stated", "--column", "urgent=date", "--column", "price=ignored")
    client.create("stated", columns={"urgent": "category"})
    command("push", "stated", path, "--label", "kind", "--column", "Code=number", "--wait")
    status = client.status("stated")
    assert status["columns"] == TYPES | {"urgent": "category", "price": "ignored", "code": "number"}
    assert (status["label_column"], "price" in status["features"]) == ("kind", False)
    assert client.predict("stated", ROWS[0] | {"price": "free"}) == client.predict("stated", ROWS[0])
    with pytest.raises(Conflict, match=r"liveforest reset stated`.*--column urgent=number"):
        client.create("stated", columns={"urgent": "number"})
    with pytest.raises(Conflict, match="liveforest create stated --column code=category"):
        command("push", "stated", path, "--column", "code=category")
    before = client.predict("stated", ROWS[0])
    client.create("stated", columns={"code": "category"})
    client.push("stated", [{"features": {"code": "no code"}, "label": "a"}], wait=True)
    assert client.predict("stated", ROWS[0])["label"] == before["label"]
    client.reset("stated")
    command("push", "stated", path, "--label", "kind", "--column", "code=category")
    assert client.status("stated")["columns"] == TYPES


def test_a_column_gets_its_type_from_its_first_value_and_features_come_back_as_given(client):
    client.push("late", [{"features": {"n": 1, "shade": None, "day": datetime.date(2024, 1, 31)}, "label": "a"}])
    given = [{"id": shade, "features": {"n": 1, "shade": shade}, "label": shade} for shade in ["007", "7"] * 10]
    client.push("late", [each | {"id": f"{each['id']}-{i}"} for i, each in enumerate(given)], wait=True)
    assert client.status("late")["columns"] == {"n": "number", "day": "date", "shade": "category"}
    assert [client.predict("late", each["features"])["label"] for each in given[:2]] == ["007", "7"]
    assert client.sample("late", "007-0")["features"] == {"n": 1, "shade": "007", "day": None}
    client.push("late", [given[1] | {"id": "007-0", "label": "007"}], wait=True)  # no repeat, though 007 is 7 too
    assert client.sample("late", "007-0")["features"]["shade"] == "7"
    client.predict("late", {"shade": "7", "day": datetime.date(2024, 2, 1)}, id="waits")
    assert client.review("late")[0]["features"] == {"shade": "7", "day": "2024-02-01"}


def test_truths_are_one_label_and_lookalikes_are_pointed_out(client, caplog):
    client.push("truths", [[0], [1], [2], [3]], ["True", True, "TRUE", "no"], wait=True)
    client.label("truths", client.samples("truths")[0]["id"], "true")
    assert (client.status("truths")["classes"], client.status("truths")["warnings"]) == (["True"], [])
    client.push("truths", [[4], [5]], ["wet paint", "Wet  paint "], wait=True)
    assert "liveforest classes merge truths 'Wet  paint ' 'wet paint'" in caplog.text
    assert "are two classes" in client.status("truths")["warnings"][0]
    client.rename_class("truths", "Wet  paint ", "wet paint", merge=True)
    assert client.status("truths")["warnings"] == []


def test_two_files_of_one_name_are_both_learnt_once(client, tmp_path):
    monday = written(tmp_path / "mon/data.csv", FRAME[:30])
    tuesday = written(tmp_path / "tue/data.csv", pd.concat([FRAME[:10].assign(kind="c"), FRAME[40:]]))
    for path in (monday, tuesday, monday, tuesday, written(tmp_path / "copy/data.csv", FRAME[:30])):
        client.push("days", path, "kind", wait=True)
    assert client.status("days")["samples_learned"] == 60 - LABELS[:10].count("c")  # Those are in both, label and all.


def test_the_first_push_says_what_it_found_and_the_status_keeps_the_warnings(client, command, tmp_path):
    frame = FRAME.assign(owner=[f"Unit Of Hall {i}" for i in range(60)], result=FRAME.kind.str.upper())
    path = written(tmp_path / "t.csv", frame)
    with pytest.raises(InvalidInput, match=r"'result' gives the label away.*--column result=ignored"):
        command("push", "told", path, "--label", "kind")
    said = command("push", "told", path, "--label", "kind", "--column", "result=category").stderr
    warnings = client.status("told")["warnings"]
    assert [text.split(",")[0][:23] for text in warnings] == ["column 'owner' looks li", "column 'result' decides"]
    assert all(text in said for text in ("Dates: day", "Ignored: owner", "Classes: ", *warnings))
    assert command("push", "told", tmp_path / "t.csv").stderr == ""


def test_a_quantity_stops_a_first_push_until_classes_are_meant(client, command, tmp_path):
    path = written(tmp_path / "t.csv", FRAME.assign(label=[1e5 + 1371.5 * i for i in range(60)]))
    for push in (lambda: command("push", "prices", path), lambda: client.push("prices", path)):
        with pytest.raises(InvalidInput, match=r"looks like a quantity.*--task classification"):
            push()
    with pytest.raises(NotFound):
        client.status("prices")
    assert "Pushed 60" in command("push", "prices", path, "--task", "classification").stdout
    client.create("meant", task="classification")
    client.push("meant", path, wait=True)
    assert (client.status("meant")["samples_learned"], client.status("meant")["warnings"]) == (60, [])


def test_the_input_comes_back_with_predictions_and_takes_labels(client, command, tmp_path):
    client.push("used", FRAME, "kind", wait=True)
    path = written(tmp_path / "t.csv", FRAME[:3].assign(**{"=ticket": ["=1", "t2", "t3"]}))
    printed = command("predict", "used", path, "--table", "--keep", "--id", "=ticket").stdout
    rows, expected = list(csv.DictReader(io.StringIO(printed))), client.predict("used", ROWS[0])
    assert list(rows[0]) == [*FRAME, "'=ticket", "predicted_label", "probability", "prediction_id"]
    assert (rows[0]["code"], rows[0]["'=ticket"], rows[0]["predicted_label"]) == ("007", "'=1", expected["label"])
    assert float(rows[0]["probability"]) == max(expected["probabilities"].values())

    (tmp_path / "labels.csv").write_text("ticket,truth\n'=1,a\ngone,b\nt3,c\n")
    label = ("label", "used", "--file", tmp_path / "labels.csv", "--id", "ticket", "--label", "truth")
    with pytest.raises(NotFound, match="--skip-unknown"):
        command(*label)
    result = command(*label, "--skip-unknown")
    assert (result.stdout, "Skipped 'gone'" in result.stderr) == ("Labelled 2 samples.\n", True)
    assert client.sample("used", "t3")["features"].keys() == TYPES.keys()
    scored = command("evaluate", "used", written(path, FRAME[1:5]), "--report", tmp_path / "r.json").stdout
    assert "commonest class, 'b', would score 50.0%" in scored


def test_the_dashboard_gets_a_preview_and_then_samples(http):
    def read(content, **query):
        return http.post("/page/read-table", params=query, content=content)

    FRAME.assign(kind=[None, *LABELS[1:]]).to_excel(file := io.BytesIO(), index=False, sheet_name="Orders")
    reply = read(file.getvalue(), file="t.xlsx").json()
    assert reply.keys() == {
        "columns",
        "types",
        "preview",
        "understood",
        "ambiguous",
        "sheets",
        "label_choices",
        "label_guesses",
    }
    assert (reply["sheets"], reply["preview"][1]) == (["Orders"], [*ROWS[1].values(), "b"])
    assert "row 2: the label is empty" in read(file.getvalue(), file="t.xlsx", label="kind").json()["detail"]
    query = {"label": "kind", "skip_bad_rows": True, "columns": '{"code": "ignored"}'}
    reply = read(file.getvalue(), file="t.xlsx", **query).json()
    assert (reply["types"], reply["skipped"][0]["line"]) == (TYPES | {"code": "ignored"}, 2)
    assert http.post("/page/samples", json={"samples": reply["samples"]}).json()["accepted"] == 59
    assert http.get("/page").json()["label_column"] == "kind"

    book = openpyxl.Workbook()
    for row in range(1, 200):
        book.active.cell(row, 16384, "far")
    book.save(file := io.BytesIO())
    assert read(file.getvalue(), file="t.xlsx").status_code == 413
    assert read(gzip.compress(b"," * 3_000_000), file="t.csv.gz").status_code == 413


def test_a_typed_number_is_read_as_the_file_was_and_a_json_number_as_itself(client, tmp_path):
    (path := tmp_path / "t.csv").write_text("area;rent;price\n129,5;900;413.900 €\n", encoding="cp1252")
    client.create("flats", task="regression")
    client.push("flats", path, "price")
    labels = {"typed": "413.912", "dressed": "413.912 €", "number": 413.912}
    client.push("flats", [{"id": id, "features": {"rent": "1.200"}, "label": y} for id, y in labels.items()], wait=True)
    assert [client.sample("flats", id)["label"] for id in labels] == [413912, 413912, 413.912]
    client.label_many("flats", {"typed": 1.234, "number": "1.234"})
    assert [client.sample("flats", id)["label"] for id in ("typed", "number")] == [1.234, 1234]
    assert client.predict("flats", {"rent": "1.200"}) == client.predict("flats", {"rent": 1200})


def test_a_format_can_be_stated_at_every_door(client, command, http, tmp_path):
    frame = pd.DataFrame({"due": ["1/1/2021", "2/1/2021"], "label": ["a", "b"]})
    command("push", "flag", path := written(tmp_path / "t.csv", frame), "--first", "month", "--wait")
    for name, given in (("put", frame), ("sent", [{"features": {"due": "2/1/2021"}, "label": "b"}])):
        client.create(name, formats={"due": {"first": "month"}})
        client.push(name, given, wait=True)
    for name in ("flag", "put", "sent"):
        assert client.predict(name, {"due": "2/1/2021"}) == client.predict(name, {"due": "2021-02-01"})
    assert client.samples("put")[0]["label"] == client.predict("put", {"due": "2021-02-01"})["label"] == "b"
    unstated = http.post("/new/read-table?preview_only=true", content=path.read_bytes()).json()
    assert (unstated["ambiguous"], list(unstated["understood"][1][0])) == ({"due": "first"}, ["problem"])
    stated = http.post("/new/read-table?first=month", content=path.read_bytes()).json()
    assert (stated["ambiguous"], stated["understood"][1]) == ({}, ["2021-02-01", "b"])


def test_the_preview_keeps_lists_of_labels_whole(http):
    content = '{"n": 1, "moods": ["joy", "love"]}\n{"n": 2, "moods": []}'
    assert http.post("/new/read-table?file=t.jsonl", content=content).json()["label_choices"] == ["n", "moods"]
    reply = http.post("/new/read-table?file=t.jsonl&label=moods", content=content).json()
    assert [each["label"] for each in reply["samples"]] == [["joy", "love"], []]


def test_what_would_spoil_a_model_is_refused_over_http(client):
    def push(features, label):
        client.push("asked", [{"features": features, "label": label}], wait=True)

    for label, words in ((129.5, "--task regression"), ("dent;rust", "--task multilabel"), ("#N/A", "missing value")):
        with pytest.raises(InvalidInput, match=words):
            push({"code": 12}, label)
    for code, label in [(12, "dent"), ("12B", "rust")] * 4:
        push({"code": code, "grams": 5}, label)
    assert [client.predict("asked", {"code": code})["label"] for code in ("12", "12B")] == ["dent", "rust"]
    for attempt, words in (
        (lambda: push({"code": 12}, "dent;rust"), "--task multilabel"),
        (lambda: push({"code": "", "grams": None}, "dent"), "nothing to learn"),
        (lambda: push({"code": 12, "gramms": 5}, "dent"), "no feature 'gramms'"),
        (lambda: client.predict("asked", {"code": 12, "gramms": 5}), "no feature 'gramms'"),
    ):
        with pytest.raises(InvalidInput, match=words):
            attempt()


def test_a_table_that_is_sorted_by_label_is_shuffled_unless_its_order_is_meant(client, command, tmp_path):
    path = written(tmp_path / "t.csv", frame := FRAME.sort_values("kind"))
    client.push("frame", frame, "kind", wait=True)
    command("push", "file", path, "--label", "kind", "--wait")
    command("push", "kept", path, "--label", "kind", "--wait", "--no-shuffle")
    learnt = {name: [each["label"] for each in client.samples(name)[::-1]] for name in ("frame", "file", "kept")}
    assert learnt["frame"] == learnt["file"] != learnt["kept"] == sorted(LABELS)


def test_an_ignored_cell_is_kept_nowhere(client, tmp_path):
    client.create("private", columns={"mail": "ignored"})
    client.predict("private", {"n": 1, "mail": "ann@example.org"}, id="early")
    client.push("private", [{"id": "s", "features": {"n": 1, "mail": "ann@example.org"}, "label": "a"}], wait=True)
    client.create("private", columns={"phone": "ignored"})
    client.predict("private", {"n": 2, "mail": "ann@example.org", "phone": "555-0100"}, id="late")
    client.create("private", columns={"mail": "category", "phone": "category"})  # so that nothing is merely hidden
    client.push("private", [{"features": {"n": 3, "mail": "bob", "phone": "x"}, "label": "b"}], wait=True)
    shown = [client.sample("private", "s"), *client.review("private")]
    assert (len(shown), "ann@" in str(shown), "555-0100" in str(shown)) == (3, False, False)
