"""Each row of a file, and each image, is one sample however often it is pushed."""

import random
import shutil

import pytest
from parts import drawing

from liveforest.clients import Client
from liveforest.clients.cli.transfers import push_source
from liveforest.clients.readers.sources import Source
from liveforest.data.tables.samples import ReadOptions
from liveforest.errors import InvalidInput


@pytest.fixture
def client(url):
    with Client(url) as client:
        yield client
        for each in client.status()["models"]:
            client.delete(each["name"])


@pytest.fixture
def name(request):
    return f"m{abs(hash(request.node.name))}"


@pytest.fixture
def push(client, name, tmp_path):
    def push(rows, file="orders.csv", header="grams,cm,shop,label", replace=False, **columns):
        (path := tmp_path / file).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
        tally = push_source(client, name, Source(path, ReadOptions(**columns), shuffle=None), {}, False, replace)
        client._run(client._ask("POST", name, "/compare", b""))  # which waits until all is learnt
        return str(tally), client.status(name)["samples_learned"]

    return push


def orders(n, seed=0):
    rng = random.Random(seed)
    return [[rng.randrange(9000), rng.randrange(900) / 10, rng.choice("abc"), rng.choice("xy")] for _ in range(n)]


def few_kinds(n, seed):
    rng = random.Random(seed)
    return [[rng.randrange(2), rng.randrange(3), rng.choice("ab"), rng.choice("xy")] for _ in range(n)]


def edited(rows, row, column, value):
    rows = [list(each) for each in rows]
    rows[row][column] = value
    return rows


def test_a_table_is_known_again_when_it_is_sorted_renamed_or_grown_at_the_top(push):
    rows = orders(58) + orders(2)  # Two true repeats.
    assert push(rows) == ("60 new, 0 changed, 0 known", 60)
    assert push(sorted(rows)) == ("0 new, 0 changed, 60 known", 60)
    assert push(rows, "orders (1).csv") == ("0 new, 0 changed, 60 known", 60)
    assert push([*orders(1, seed=1), rows[0], *rows]) == ("2 new, 0 changed, 60 known", 62)


@pytest.mark.parametrize(("row", "column", "value"), [(0, 0, 9999), (30, 2, "d"), (59, 1, 99.5), (7, 3, "z")])
def test_an_edited_row_replaces_its_old_self(push, client, name, row, column, value):
    push(rows := orders(60))
    assert push(sorted(fixed := edited(rows, row, column, value)), "fixed.csv") == ("0 new, 1 changed, 59 known", 60)
    newest = client.sample(name, client.samples(name)[0]["id"])
    assert [*newest["features"].values(), newest["label"]] == fixed[row]
    assert push(fixed) == ("0 new, 0 changed, 60 known", 60)
    assert push(rows) == ("0 new, 1 changed, 59 known", 60)


def test_absent_rows_stay_unless_the_file_is_to_replace_its_old_self(push):
    push(orders(20, seed=5), "other.csv")
    push(rows := orders(60))
    assert push(rows[5:]) == ("0 new, 0 changed, 55 known", 80)
    assert push(rows[5:], "orders (1).csv", replace=True) == ("0 new, 0 changed, 55 known, 5 deleted", 75)


@pytest.mark.parametrize("day", [orders, few_kinds])
def test_a_daily_file_that_is_overwritten_loses_nothing(push, day):
    assert [push(day(200, seed))[1] for seed in range(3)] == [200, 400, 600]
    assert push(day(200, 0)) == push(sorted(day(200, 2))) == ("0 new, 0 changed, 200 known", 600)


def test_an_edit_is_found_among_rows_that_repeat(push):
    push(rows := few_kinds(200, 0))
    assert push(edited(rows, 100, 1, 7)) == ("0 new, 1 changed, 199 known", 200)


def test_a_window_that_moves_on_loses_no_day(push):
    days = [[f"2024-{1 + i // 28:02}-{1 + i % 28:02}", *row[1:]] for i, row in enumerate(few_kinds(70, 0))]
    push(days[:60], header="day,cm,shop,label")
    assert push(days[10:], header="day,cm,shop,label") == ("10 new, 0 changed, 50 known", 70)


def test_an_ignored_id_tells_equal_rows_apart(push):
    def day(first):
        return [[f"A-{first + i}", *row] for i, row in enumerate(few_kinds(60, 0))]

    said = {"header": "order,grams,cm,shop,label", "types": {"order": "ignored"}}
    assert [push(day(first), **said)[1] for first in (1000, 2000, 1000)] == [60, 120, 120]
    assert push(edited(day(2000), 9, 1, 5), **said) == ("0 new, 1 changed, 59 known", 120)


def test_a_new_column_doubles_nothing(push):
    push(rows := orders(30))
    wider = [[i * 7 % 5, *row] for i, row in enumerate(rows)]
    assert push(wider, header="age,grams,cm,shop,label") == ("0 new, 30 changed, 0 known", 30)


def test_rows_with_their_own_ids_are_counted_too(push):
    rows, said = [[f"r{i}", *row] for i, row in enumerate(orders(30))], {"header": "no,grams,cm,shop,label", "id": "no"}
    push(rows[:28], **said)
    assert push(edited(rows, 3, 1, 1)[1:], replace=True, **said) == ("2 new, 1 changed, 26 known, 1 deleted", 29)


def test_pushing_again_leaves_a_correction_and_a_renamed_class_alone(push, client, name):
    push(rows := orders(30))
    client.label(name, id := client.samples(name, label="x")[0]["id"], "y")
    client.rename_class(name, "x", "small")
    assert push(rows + orders(5, seed=1)) == ("5 new, 0 changed, 30 known", 35)
    assert (client.sample(name, id)["label"], client.status(name)["classes"]) == ("y", ["small", "y"])


def test_evicted_rows_are_not_learnt_again(push, client, name):
    client.create(name, forest={"n_trees": 5, "memory_mb": 1, "ridge": False})
    push(rows := orders(8000))
    assert client.status(name)["samples_remembered"] < 8000
    assert push(rows[::-1]) == ("0 new, 0 changed, 8000 known", 8000)


def test_typing_a_known_row_corrects_it(push, client, name, http):
    rows = [[f"A-{i}", *row] for i, row in enumerate(orders(30))]
    push(rows, header="order,grams,cm,shop,label", types={"order": "ignored"})
    typed = {"features": {"shop": rows[4][3], "cm": str(rows[4][2]), "grams": rows[4][1]}, "label": "z"}
    assert http.post(f"/{name}/dashboard-teach", json=typed).json() == {"learned": True, "corrected": True}
    assert (client.status(name)["samples_learned"], len(client.samples(name, label="z"))) == (30, 1)
    typed["features"]["grams"] += 1
    assert http.post(f"/{name}/dashboard-teach", json=typed).json() == {"learned": True, "corrected": False}
    assert http.get(f"/{name}/files").json() == {"files": {"orders.csv": 30}}


def test_an_image_is_one_sample_through_every_door(client, name, tmp_path, caplog):
    files = {f"{shape}/{i}.png": drawing(shape, i) for shape in ("circle", "stripes") for i in range(3)}
    for file, data in files.items():
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_bytes(data)
    client.create(name, input="image", crop=[0, 0, 0.9, 0.9])  # so that what is kept differs from the file
    client.push(name, [{"id": "mine", "image": files["circle/0.png"], "label": "stripes"}], wait=True)
    client.predict(name, image=files["circle/1.png"], id="reviewed")
    client.label(name, "reviewed", "stripes")
    shutil.copy(tmp_path / "stripes/2.png", tmp_path / "circle/twin.png")
    assert client.push(name, tmp_path, metadata={"batch": "bad"}, wait=True) == 5
    assert "twin.png: it is also in another class folder" in caplog.text
    assert [client.sample(name, id)["label"] for id in ("mine", "reviewed")] == ["circle", "circle"]
    client.push(name, [{"id": "auto-0123456789abcdef", "image": files["stripes/0.png"], "label": "odd"}], wait=True)
    assert (client.status(name)["samples_learned"], len(client.samples(name, label="odd"))) == (5, 1)

    undone = client.delete_samples(name, metadata={"batch": "bad"})
    assert (undone["deleted"], undone["restored"]) == (3, 2)
    assert {each["id"]: each["label"] for each in client.samples(name)} == {"mine": "stripes", "reviewed": "stripes"}
    with pytest.raises(InvalidInput, match="only a named file"):
        client.push(name, tmp_path, replace=True)
