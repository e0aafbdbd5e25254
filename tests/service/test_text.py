"""Text, and samples with several parts, through each door of the service."""

import json

import numpy as np
import pandas as pd
import pytest
from parts import drawing, tickets

from liveforest.clients import Client, ExportedModel
from liveforest.errors import InvalidInput, TooLarge
from liveforest.limits import MAX_TEXT_CHARACTERS
from liveforest.settings import DEFAULT_TEXT_BACKBONE

SMALL = {"forest": {"n_trees": 10}, "tuning": {"auto": False}}
ASKED = {"I want my money back": "billing", "still waiting for the box": "delivery", "reset my passcode": "login"}


@pytest.fixture
def client(url):
    with Client(url) as client:
        yield client


def answers(client, model):
    return [each["label"] for each in client.predict_many(model, list(ASKED))]


def test_text_has_all_that_images_have(client, http, tmp_path):
    client.create("tickets", **SMALL)
    client.push(
        "tickets", [*tickets(84), {"id": "slip", "text": "charged twice on my bill", "label": "login"}], wait=True
    )
    status = client.status("tickets")
    assert (status["input"], status["backbone"]) == ("text", DEFAULT_TEXT_BACKBONE)
    assert answers(client, "tickets") == list(ASKED.values())
    answer = client.predict("tickets", text="<b>my parcel is lost</b>", id="w", reasons=True)
    assert all(each["text"] and each["label"] == "delivery" for each in answer["reasons"]["samples"])
    assert [each["text"] for each in client.review("tickets")] == ["<b>my parcel is lost</b>"]
    client.label("tickets", "w", "lost")
    assert client.predict("tickets", "<b>my parcel is lost</b>")["label"] == "lost"
    assert {each["text"] for each in client.suspects("tickets", limit=2)} == {
        "charged twice on my bill",
        "<b>my parcel is lost</b>",
    }

    client.create("tickets", abstain={"novelty": 0.9})
    strange, usual = client.predict_many("tickets", ["a recipe for plum jam", "the package is late"])
    assert (strange["label"], strange["abstained"], usual["label"]) == (None, True, "delivery")
    tensor = {"name": "text", "datatype": "BYTES", "shape": [1], "data": ["the package is late"]}
    assert http.post(f"{http.base_url.join('/')}v2/models/tickets/infer", json={"inputs": [tensor]}).json()["outputs"][
        0
    ]["data"] == ["delivery"]
    assert http.post("tickets/predict", files={"text": (None, "the package is late")}).json()["label"] == "delivery"

    client.delete_sample("tickets", "slip")
    client.push("tickets", [each | {"id": None, "text": f"Hello, {each['text']}"} for each in tickets(84)])
    outcome = client.tune("tickets", force=True, depth="whole", budget_s=10)
    assert (outcome["promoted"], outcome["depth"]) == (True, "whole"), outcome["reason"]
    client.create("tickets", abstain={})
    client.export_model("tickets", tmp_path / "file")
    served, offline = (
        client.predict("tickets", "where is my refund"),
        ExportedModel(tmp_path / "file").predict(text="where is my refund"),
    )
    assert offline == served | {"probabilities": pytest.approx(served["probabilities"], abs=1e-3)}
    assert client.rollback("tickets")["promoted"]
    assert answers(client, "tickets")[::2] == ["billing", "login"]


def test_a_long_text_is_read_to_its_end_and_a_longer_one_is_refused(client):
    filler = "We hope that this message finds you well. " * 60
    client.push("long", [each | {"text": filler + (each["text"] + ". ") * 8} for each in tickets(9)], wait=True)
    assert [client.predict("long", filler + (text + ". ") * 8)["label"] for text in ASKED] == list(ASKED.values())
    with pytest.raises(TooLarge, match="32,768"):
        client.predict("long", "a" * (MAX_TEXT_CHARACTERS + 1))
    for sample, cause in [({"text": " "}, "empty"), ({"text": 5}, "not text"), ({"features": [1]}, "takes text")]:
        with pytest.raises(InvalidInput, match=cause):
            client.push("long", [sample | {"label": "x"}])


@pytest.mark.parametrize("form", ["csv", "jsonl", "fasttext", "folders", "frame"])
def test_each_file_of_texts_teaches_the_same(command, client, tmp_path, form):
    samples, path = tickets(12), tmp_path / {"fasttext": "in.txt", "folders": "in"}.get(form, f"in.{form}")
    frame = pd.DataFrame(samples).drop(columns="id").rename(columns={"text": "Message"})
    if form == "folders":
        for each in samples:
            (path / each["label"]).mkdir(parents=True, exist_ok=True)
            (path / each["label"] / f"{each['id']}.TXT").write_text(f"\ufeff{each['text']}\r\n")
    elif form == "fasttext":
        path.write_text("\n\n".join(f"__label__{each['label']} {each['text']}" for each in samples))
    else:
        path.write_text(frame.to_csv(index=False) if form == "csv" else "\n".join(map(json.dumps, samples)))
    client.create(form, **SMALL)
    for _ in range(2 - (form == "frame")):
        client.push(form, frame, wait=True) if form == "frame" else command("push", form, path, "--wait")
    assert sorted(each["text"] for each in client.samples(form)) == sorted(each["text"] for each in samples)
    assert (client.status(form)["input"], answers(client, form)) == ("text", list(ASKED.values()))
    (asked := tmp_path / "asked.txt").write_text("\n".join(ASKED))
    assert [json.loads(line)["label"] for line in command("predict", form, asked).splitlines()] == list(ASKED.values())
    assert [each["label"] for each in client.predict_many(form, pd.DataFrame({"other": list(ASKED)}))] == list(
        ASKED.values()
    )


@pytest.mark.parametrize("cause", ["column", "notes"])
def test_columns_are_neither_lost_beside_a_text_nor_drown_it(client, cause):
    rng = np.random.default_rng(0)
    frame = (
        pd.DataFrame(rng.normal(size=(84, 12)) * 1000)
        .add_prefix("n")
        .assign(notes=[each["text"] for each in tickets(84)])
    )
    labels = (
        np.where(frame["n3"] > 0, "up", "down")
        if cause == "column"
        else np.array([each["label"] for each in tickets(84)])
    )
    client.push(cause, frame[:60], labels[:60], wait=True)
    assert client.status(cause)["columns"]["notes"] == "text"
    predictions = client.predict_many(cause, frame[60:], reasons=True)
    assert np.mean([each["label"] for each in predictions] == labels[60:]) > 0.85
    parts = pd.DataFrame(each["reasons"]["parts"] for each in predictions).mean()
    assert parts.idxmax() == {"column": "columns", "notes": "notes"}[cause]


def test_any_part_may_be_missing_and_a_model_takes_a_new_one(client, tmp_path):
    shapes = ["circle", "stripes"] * 4
    client.create("mixed", input="image", **SMALL)
    client.push("mixed", [{"image": drawing(shape, i), "label": shape} for i, shape in enumerate(shapes)], wait=True)
    words = {"circle": "a round ring", "stripes": "thin straight lines"}
    parts = [
        {
            "image": drawing(shape, 20 + i),
            "text": f"{words[shape]} {i}",
            "features": {"bars": 9 * (shape == "stripes") + i / 9},
        }
        for i, shape in enumerate(shapes * 2)
    ]
    samples = [
        {key: part[key] for key in part if key != [None, *part][i // 2 % 4]} | {"id": i} for i, part in enumerate(parts)
    ]
    client.push("mixed", samples, shapes * 2, wait=True)
    status = client.status("mixed")
    assert (status["input"], status["parts"], status["features"]) == ("mixed", ["image", "text"], ["bars"])
    alone = [{key: part[key]} for part in parts[:2] for key in part]
    served = client.predict_many("mixed", alone)
    assert [each["label"] for each in served] == ["circle"] * 3 + ["stripes"] * 3
    assert client.predict("mixed", **parts[0], id="w", reasons=True)["reasons"]["parts"].keys() == {
        "image",
        "text",
        "columns",
    }
    client.export_model("mixed", tmp_path / "file")
    for offline, online in zip(ExportedModel(tmp_path / "file").predict_many(alone), served, strict=True):
        assert offline["probabilities"] == pytest.approx(online["probabilities"], abs=1e-3)
    client.label("mixed", "w", "circle")
    assert {key: client.sample("mixed", "w")[key] for key in ("text", "features")} == {
        key: parts[0][key] for key in ("text", "features")
    }
    assert client.rebuild("mixed")["promoted"]
    assert [each["label"] for each in client.predict_many("mixed", alone)] == [each["label"] for each in served]


def test_a_table_gains_a_text_after_its_head_was_tuned_and_is_tuned_again(client):
    rng, samples = np.random.default_rng(0), tickets(84)
    rows = [
        each | {"features": {"a": i % 3 + rng.normal(), "b": rng.normal(), "c": rng.normal()}}
        for i, each in enumerate(samples)
    ]
    client.create("grown", **SMALL)
    client.push("grown", [each | {"text": None, "id": None} for each in rows])
    assert client.tune("grown", force=True)["promoted"]
    client.push("grown", rows, wait=True)
    asked = [{"text": f"Hello, {each['text']}", "features": {"a": rng.normal(1), "b": 0, "c": 0}} for each in samples]
    right = [
        said["label"] == each["label"] for said, each in zip(client.predict_many("grown", asked), samples, strict=True)
    ]
    assert np.mean(right) > 0.7  # Their columns say nothing.
    asked = [{"text": each["text"]} for each in asked[:3]]
    assert client.tune("grown", force=True)["depth"] == "head"
    assert [each["label"] for each in client.predict_many("grown", asked)] == list(ASKED.values())


def saved(folder, n=30, **columns):
    """`columns` gives each one's cell from a ticket."""
    rows = [{name: cell(i, each) for name, cell in columns.items()} for i, each in enumerate(tickets(n))]
    pd.DataFrame(rows).to_csv(path := folder / f"{'-'.join(columns)}.csv", index=False)
    return path


CELLS = {
    "id": lambda i, ticket: i,
    "subject": lambda i, ticket: f"a question about my order, number {i}",
    "message": lambda i, ticket: f"{ticket['text']}, as I wrote on day {i}",
    "label": lambda i, ticket: ticket["label"],
}


@pytest.mark.parametrize("names", [["id", "message", "label"], ["subject", "message", "label"]])
def test_a_files_texts_are_matched_to_the_one_that_was_typed(client, command, tmp_path, names):
    client.create(model := f"typed-{names[0]}", **SMALL)
    client.push(model, tickets(3), wait=True)
    path = saved(tmp_path, **{name: CELLS[name] for name in names})
    said = command("push", model, path, "--wait")
    status = client.status(model)
    assert (status["input"], status["parts"], status["samples_learned"]) == ("text", ["text"], 33)
    assert ("'subject' and 'message' are joined" if "subject" in names else "column 'message' is read as") in said
    assert answers(client, model) == list(ASKED.values())
    assert "Accuracy 100.0%" in command("evaluate", model, path)
    client.push(model, path, wait=True)
    assert client.status(model)["samples_learned"] == 33


def test_a_text_that_could_be_either_of_two_is_asked_about(client, command, tmp_path):
    client.create("two", **SMALL)
    command("push", "two", saved(tmp_path, **{name: CELLS[name] for name in ("subject", "message", "label")}), "--wait")
    for ask in (lambda: client.predict("two", text="my parcel is lost"), lambda: client.push("two", tickets(3))):
        with pytest.raises(InvalidInput, match="text could be for 'message' or 'subject'"):
            ask()
    with pytest.raises(InvalidInput, match="the model has the text 'message' and 'subject', which is not given"):
        client.push("two", saved(tmp_path, body=CELLS["message"], label=CELLS["label"]))
    beside = {"subject": "a question about my order"}
    assert client.predict("two", beside, text="my parcel is lost") == client.predict(
        "two", beside | {"message": "my parcel is lost"}
    )
    assert client.status("two")["parts"] == ["message", "subject"]


def test_a_second_text_must_come_beside_the_first_or_be_stated(client):
    client.create("one", **SMALL)
    client.push("one", tickets(3), wait=True)
    note = {"note": "the customer has called twice about this matter already"}
    with pytest.raises(InvalidInput, match="the model has the text 'text', which is not given, and not 'note'"):
        client.push("one", [{"features": note, "label": "login"}])
    client.push("one", [{"features": note | {"text": None}, "label": "login"}], wait=True)
    client.create("one", columns={"reply": "text"})
    client.push("one", [{"features": {"reply": "we are on it"}, "label": "login"}], wait=True)
    assert client.status("one")["parts"] == ["text", "note", "reply"]


@pytest.mark.parametrize("name", ["text", "message"])
def test_a_new_model_of_text_keeps_an_unlabelled_file(client, command, tmp_path, name):
    client.create(model := f"new-{name}", input="text", **SMALL)
    command("predict", model, saved(tmp_path, 6, id=CELLS["id"], **{name: CELLS["message"]}), "--keep")
    waiting = client.review(model)
    assert len(waiting) == 6
    client.label(model, waiting[0]["id"], "billing")
    assert [each["text"] for each in client.samples(model)] == [waiting[0]["text"]]
    assert client.status(model)["input"] == "text"


def test_no_text_is_lost_or_doubled_by_its_name(client, command, tmp_path):
    client.create("named", **SMALL)
    by_name = {"features": {"message": "I cannot sign in to my account"}, "label": "login"}
    with pytest.raises(InvalidInput, match="which is not given"):
        client.push("named", [*tickets(3), by_name])
    client.push("named", tickets(3), wait=True)

    def priority(i, _):
        return ["low", "high"][i % 2]

    with pytest.raises(InvalidInput, match="takes text"):
        client.push("named", saved(tmp_path, id=CELLS["id"], priority=priority, label=CELLS["label"]))
    client.push("named", saved(tmp_path, message=CELLS["message"], priority=priority, label=CELLS["label"]), wait=True)
    with pytest.raises(InvalidInput, match="the model has the text 'text', which is not given, and not 'message'"):
        client.predict("named", by_name["features"] | {"priority": "low"})


def test_a_waiting_text_can_be_labelled_once_the_model_has_a_second(client, tmp_path):
    client.create("grown", **SMALL)
    client.push("grown", saved(tmp_path, message=CELLS["message"], label=CELLS["label"]), wait=True)
    client.predict("grown", text="my parcel is lost", id="t")
    client.push("grown", saved(tmp_path, **{name: CELLS[name] for name in ("subject", "message", "label")}), wait=True)
    client.label("grown", "t", "delivery")
    assert client.sample("grown", "t")["text"] == "my parcel is lost"
