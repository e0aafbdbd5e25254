"""Starting from names and an unlabelled pile, and noticing a new class."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from parts import ENDINGS, TOPICS, drawing, tickets
from processes import wait_until

from liveforest.clients import Client, ExportedModel
from liveforest.errors import Conflict, InvalidInput
from liveforest.model.insight.groups import new_groups, unit
from liveforest.service.server import serving
from liveforest.settings import FAST_BACKBONE

BROKEN = [
    f"the {thing} arrived broken and cracked {ending}" for thing in ("vase", "lamp", "mirror") for ending in ENDINGS
]


@pytest.fixture
def client(url):
    with Client(url) as client:
        yield client


def said(client, name, *texts):
    return [each["label"] for each in client.predict_many(name, texts)]


def test_names_answer_before_any_label_and_are_no_samples(client, tmp_path):
    client.create("named", classes=["billing", "parcel_delivery"])
    first = client.predict("named", "where is my package?")
    assert (first["label"], "guessing from the names" in first["note"]) == ("parcel_delivery", True)
    status = client.create("named", classes={"login": "I cannot sign in, or forgot my password"})
    assert (status["classes"], status["samples_learned"]) == (["billing", "login", "parcel_delivery"], 0)

    client.rename_class("named", "parcel_delivery", "delivery")
    client.push("named", [{"text": "where is my refund?", "label": "delivery", "id": "odd"}], wait=True)
    asked = "where is my refund?", "my invoice is too high", "my password is wrong"
    assert said(client, "named", *asked) == ["delivery", "billing", "login"]
    assert client.quality("named")["classes"].keys() == {"delivery"}
    client.export_model("named", tmp_path / "named")
    assert ExportedModel(tmp_path / "named").predict(asked[1]) == client.predict("named", asked[1])

    client.delete_sample("named", "odd")
    client.remove_class("named", "login")
    assert client.status("named")["classes"] == ["billing", "delivery"]


def test_labels_take_over_a_class_is_added_later_and_meaningless_names_do_no_harm(client):
    asked = ["charged two times", "no parcel yet", "locked out"]
    codes = dict(zip(TOPICS, ["A7", "B2", "C9"], strict=True))
    client.create("codes", classes=list(codes.values()))
    client.push("codes", [each | {"label": codes[each["label"]]} for each in tickets(6)], wait=True)
    assert said(client, "codes", *asked) == list(codes.values())

    for name, settings in {"grown": {"classes": list(TOPICS)}, "plain": {}}.items():
        client.create(name, **settings)
        client.push(name, tickets(60), wait=True)
    assert client.predict_many("grown", asked) == client.predict_many("plain", asked)
    client.create("grown", classes=["broken item"])
    assert said(client, "grown", BROKEN[0], *asked) == ["broken item", *TOPICS]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"backbone": FAST_BACKBONE}, "Create a model with the backbone google/siglip"),
        ({"input": "features"}, "text or image"),
        ({"task": "regression"}, "classes does not apply"),
    ],
)
def test_names_that_cannot_be_read_are_refused(client, settings, words):
    with pytest.raises(InvalidInput, match=words):
        client.create("unread", classes=["cat", "dog"], **settings)


@pytest.mark.slow
def test_images_start_from_names_through_a_text_side(client):
    assert "siglip" in client.create("shapes", input="image", classes=["circle", "stripes"])["backbone"]
    assert said(client, "shapes", drawing("circle", 0), drawing("stripes", 0)) == ["circle", "stripes"]


def test_a_pile_is_reviewed_grouped_searched_labelled_and_written_back(client, command, tmp_path):
    rows = "".join(
        f'{i},"{each["text"]}"\n' for i, each in enumerate(sorted(tickets(48), key=lambda each: each["label"]))
    )
    (tmp_path / "pile.csv").write_text(f"ticket,message\n{rows}")
    command("create", "pile", *(word for name in TOPICS for word in ("--class", name)))
    for _ in range(2):
        assert "Pushed 48" in command("push", "pile", tmp_path / "pile.csv", "--unlabelled", "--id", "ticket", "--wait")
    assert [client.status("pile")[key] for key in ("input", "waiting", "samples_learned")] == ["text", 48, 0]
    assert {int(each["id"]) // 16 for each in client.review("pile", limit=4)} == {0, 1, 2}
    assert [len(client.unlabelled("pile", words=words)) for words in ("PASSWORD my", "nothing")] == [4, 0]
    assert "courier" in client.unlabelled("pile", about="the driver")[0]["text"]
    assert client.unlabelled("pile", like="40")[0]["id"] == "40"

    group = next(each for each in client.groups("pile") if "password" in each["words"])
    assert (group["label"], group["new"], {int(id) // 16 for id in group["ids"]}) == ("login", False, {2})
    command("groups", "pile", "--like", group["ids"][0], "--label", "account")
    assert [client.status("pile")[key] for key in ("input", "waiting")] == ["text", 48 - len(group["ids"])]
    client.unlabel("pile", group["ids"])
    assert [client.status("pile")[key] for key in ("waiting", "samples_learned", "classes")] == [48, 0, list(TOPICS)]

    written = list(csv.DictReader(io.StringIO(command("unlabelled", "pile", "--csv"))))
    assert list(written[0]) == ["id", "message", "predicted_label", "probability"]
    assert np.mean([each["predicted_label"] == list(TOPICS)[int(each["id"]) // 16] for each in written]) > 0.8


def test_the_stream_takes_them_within_their_room_and_erasing_finds_them(settings, store):
    with (
        serving(settings.model_copy(update={"max_waiting_mb": 0.005, "max_unlabelled_mb": 0.005})) as url,
        Client(url) as client,
    ):
        client.push("m", [[0, 1], [9, 8]], ["a", "b"], wait=True)
        entries = [{b"features": b"[%d, 1]" % i, b"unlabelled": b"1", b"id": b"u%d" % i} for i in range(30)]
        store.queue.add("m", [{b"features": b"[1, 2, 3]", b"unlabelled": b"1"}, *entries])
        status = wait_until(lambda: not (now := client.status("m"))["lag"] and now)
        assert (status["waiting"] + status["dead_letters"], status["displaced"]) == (31, 0)
        assert ["no room" in each["reason"] for each in client.dead_letters("m")][-2:] == [True, False]
        with pytest.raises(Conflict, match="no room"):
            client.push_unlabelled("m", [[5, 5]])
        assert client.erase("m", ["u0"])["predictions"] == 1
        client.label("m", "u1", "a")
        assert client.sample("m", "u1")["features"] == [1, 1]
        client.predict_many("m", [[i, 2] for i in range(30)], keep=True)
        client.unlabel("m", ["u1"])
        assert "u1" in [each["id"] for each in client.unlabelled("m")]


def test_a_pile_outlasts_predictions_that_fill_their_room_or_grow_old(settings):
    limits = {"max_waiting_mb": 0.005, "waiting_life_s": 1}
    with serving(settings.model_copy(update=limits)) as url, Client(url) as client:
        client.push("m", [[0, 1], [9, 8]], ["a", "b"], wait=True)
        for id in ("u0", "u1"):
            client.predict_many("m", [[i, 2] for i in range(30)], keep=True)
            client.push_unlabelled("m", [{"id": id, "features": [5, 5]}], wait=True)
        wait_until(lambda: [each["id"] for each in client.unlabelled("m")] == ["u0", "u1"])
        client.label("m", "u0", "a")
        assert client.sample("m", "u0")["features"] == [5, 5]


def test_a_new_kind_of_ticket_is_marked_and_naming_it_makes_it_a_class(client, http, url):
    client.push("line", tickets(42), wait=True)
    client.push_unlabelled("line", tickets(84)[42:], wait=True)
    assert not any(each["new"] for each in client.groups("line"))
    client.predict_many("line", BROKEN, keep=True)
    wait_until(lambda: client.status("line")["new_groups"] == 1)
    assert 'liveforest_new_groups{model="line"} 1.0' in http.get(f"{url}/metrics").text
    new = client.groups("line", typical=30)[0]
    assert (new["new"], "broken" in new["words"]) == (True, True)
    assert {each["text"] for each in new["typical"]} <= set(BROKEN)
    client.label_many("line", dict.fromkeys(new["ids"], "damage"))
    assert said(client, "line", "my plate came cracked") == ["damage"]
    assert not client.groups("line")[0]["new"]


def test_a_burst_of_a_known_class_is_no_new_group():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(9, 32))

    def around(classes):
        return unit(centres[classes] + 0.5 * rng.normal(size=(len(classes), 32)))

    labelled, usual = around(classes := np.arange(400) % 8), np.arange(200) % 8
    assert [len(new_groups(around([*usual, *[c] * n]), labelled, classes)) for c, n in ((0, 600), (8, 20))] == [0, 1]


def test_a_pile_keeps_its_stated_types_and_is_refused_if_names_could_not_read_it(client, command, tmp_path):
    rows = "".join(f'"{each["text"]}",{"ab"[i % 2]}\n' for i, each in enumerate(tickets(12)))
    (tmp_path / "pile.csv").write_text(f"message,customer\n{rows}")
    client.create("typed", classes=list(TOPICS))
    with pytest.raises(InvalidInput, match="this has message, customer"):
        client.push_unlabelled("typed", pd.read_csv(tmp_path / "pile.csv"))
    push = "push", "typed", tmp_path / "pile.csv", "--unlabelled", "--column", "customer=ignored", "--wait"
    command(*push)
    first = client.unlabelled("typed")[0]
    assert (first["label"], list(first["features"]), first["metadata"]["file_line"]) == ("billing", ["message"], 2)
    client.label("typed", first["id"], "billing")
    command(*push)
    assert (len(client.unlabelled("typed")), client.status("typed")["input"]) == (11, "text")
