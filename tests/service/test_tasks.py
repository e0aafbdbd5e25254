"""Numbers and sets of labels, through each door of the service."""

import json

import numpy as np
import pytest
from parts import as_samples, friedman, hidden_direction, tagged

from liveforest.clients import Client, ExportedModel
from liveforest.errors import Conflict, InvalidInput
from liveforest.store.formats.entries import read_entry, write_entry

SMALL = {"forest": {"n_trees": 20}, "tuning": {"auto": False}}


@pytest.fixture
def client(url):
    with Client(url) as client:
        yield client


def test_a_number_from_the_first_sample_to_an_export(client, http, tmp_path):
    client.create("price", task="regression", **SMALL)
    x, y = friedman(600)
    rows = [dict(zip("abcdef", row, strict=True)) for row in x.tolist()]
    assert client.predict("price", rows[0])["value"] is None
    client.push("price", [{"features": rows[0], "label": 0, "id": "s0"}], wait=True)
    first = client.predict("price", rows[0])
    assert (first["value"], first["interval"], "too few samples" in first["note"]) == (0, None, True)
    y[77] += 40
    client.push("price", [{"features": row, "label": y[i], "id": f"s{i}"} for i, row in enumerate(rows)], wait=True)

    answer = client.predict("price", rows[5] | {"f": 0.5}, id="late", reasons=True, novelty=True)
    assert (
        answer["interval"][0]
        < client.predict("price", rows[5] | {"f": 0.5}, coverage=0.5)["interval"][0]
        < answer["value"]
    )
    assert answer["reasons"]["baseline"] + sum(answer["reasons"]["features"].values()) == pytest.approx(answer["value"])
    assert [(each["id"], each["served"], each["value"]) for each in client.review("price")] == [
        ("late", *[answer["value"]] * 2)
    ]
    client.label("price", "late", "12,5")
    quality = client.quality("price")
    assert (quality["pairs"][-1], quality["confusion"], "regression" in quality["note"]) == (
        [12.5, answer["value"]],
        None,
        True,
    )
    assert quality["coverage"] == pytest.approx(0.9, abs=0.04)
    assert client.status("price")["rmse"] == quality["rmse"] < y.std()

    suspect = client.suspects("price")[0]
    assert (suspect["id"], suspect["suggested"]) == ("s77", pytest.approx(y[77] - 40, abs=6))
    client.label("price", "s77", -20)
    assert client.predict("price", rows[77])["value"] < -10
    client.delete_sample("price", "s77")
    assert client.predict("price", rows[77])["value"] == pytest.approx(y[77] - 40, abs=6)

    tensor = {"name": "features", "datatype": "FP64", "shape": [1, 6], "data": x[3].tolist()}
    outputs = http.post(f"{http.base_url.join('/')}v2/models/price/infer", json={"inputs": [tensor]}).json()["outputs"]
    served = client.predict("price", rows[3])
    assert {each["name"]: each["data"] for each in outputs} == {
        "value": [served["value"]],
        "interval": served["interval"],
    }
    client.export_model("price", tmp_path / "file")
    client.import_model("price2", tmp_path / "file")
    assert ExportedModel(tmp_path / "file").predict(rows[3]) == client.predict("price2", rows[3]) == served
    assert client.rebuild("price")["promoted"]
    with pytest.raises(InvalidInput, match="regression"):
        client.rename_class("price", "a", "b")


def test_the_coverage_of_a_number_is_that_of_the_intervals_that_were_served(client):
    client.create("served", task="regression", **SMALL)
    x, y = friedman(140)
    client.push("served", x[:100], y[:100], wait=True)
    before = client.quality("served")
    ends = [client.predict("served", x[i], id=f"s{i}", coverage=0.3)["interval"] for i in range(100, 140)]
    for i in range(100, 140):
        client.label("served", f"s{i}", y[i])
    after, n_held = (
        client.quality("served"),
        sum(low <= each <= high for each, (low, high) in zip(y[100:], ends, strict=True)),
    )
    n_known = 90  # The first ten had no interval.
    assert after["coverage"] * (n_known + 40) == pytest.approx(before["coverage"] * n_known + n_held)
    for i in range(100, 140):
        client.label("served", f"s{i}", y[i] + 1)
    assert client.quality("served")["coverage"] == before["coverage"]  # Their hits were of other labels.


def test_a_drift_of_a_number_is_reported(client):
    client.create("drifting", task="regression", **SMALL)
    x, y = friedman(1000)
    client.push("drifting", x, np.where(np.arange(1000) < 700, y, y * np.where(x[:, 5] > 0.5, 3, -3)), wait=True)
    (drift, *_) = client.quality("drifting")["drifts"][::-1]
    assert 700 < drift["sample"] < 850
    assert drift["error_after"] > 3 * drift["error_before"]


def test_several_labels_from_the_first_sample_to_an_export(client, tmp_path):
    x, labels = tagged(400)
    client.create("tags", **SMALL)
    client.push("tags", [{"features": x[i], "label": labels[i][::-1], "id": i} for i in range(400)], wait=True)
    assert (client.status("tags")["task"], client.status("tags")["classes"]) == ("multilabel", ["a", "b", "c"])
    assert client.predict("tags", [0.1, 0.1, 0.1, 0.5], id="none")["labels"] == []
    assert sorted(client.predict("tags", [0.9, 0.9, 0.1, 0.5], novelty=True, reasons=True)["labels"]) == ["a", "b"]
    assert client.review("tags")[0]["labels"] == []
    client.label("tags", "none", ["c", "b", "a"])
    assert client.suspects("tags")[0]["id"] == "none"
    client.change_labels("tags", "none", add="d", remove=["a", "b"])
    assert [each["label"] for each in client.samples("tags", label="d")] == [["c", "d"]]

    client.create("tags", thresholds={"b": 0})
    assert "b" in client.predict("tags", [0.9, 0.1, 0.1, 0.5])["labels"]
    client.rename_class("tags", "b", "B")
    client.rename_class("tags", "d", "a", merge=True)
    client.remove_class("tags", "c")
    quality = client.quality("tags")
    assert (list(quality["classes"]), quality["classes"]["B"]["threshold"], quality["confusion"]) == (
        ["B", "a"],
        0,
        None,
    )
    assert (client.sample("tags", "none")["label"], client.status("tags")["samples_learned"]) == (["a"], 401)
    client.export_model("tags", tmp_path / "file")
    assert ExportedModel(tmp_path / "file").predict_many(x[:5]) == client.predict_many("tags", x[:5])


@pytest.mark.parametrize(
    ("task", "good", "bad"),
    [("regression", 1.5, ["cheap", ["a"], True]), ("multilabel", [], ["a", 1.5]), ("classification", "a", [["a"]])],
)
def test_a_label_of_the_wrong_kind_is_refused_with_the_task(client, task, good, bad):
    client.create(task, task=task, **SMALL)
    for _ in range(2):  # before and after the first sample
        for label in bad:
            with pytest.raises(InvalidInput, match=f"task is {task}"):
                client.push(task, [{"features": [1], "label": label}])
        client.push(task, [{"features": [1], "label": good, "id": "s"}], wait=True)
    with pytest.raises(InvalidInput, match=f"task is {task}"):
        client.label(task, "s", bad[0])
    with pytest.raises(Conflict, match=task):
        client.create(task, task="regression" if task != "regression" else "multilabel")
    assert client.sample(task, "s")["label"] == good


def test_a_stream_entry_keeps_a_list_of_labels():
    sample = read_entry({b"features": b"[1]", b"labels": b'["b", "a"]', b"text": "né".encode()})
    again = read_entry(write_entry(sample, [1]))
    assert (again.label, again.parts, again.fields) == (["a", "b"], {"text": "né"}, ["features", "text"])


def test_the_command_reads_and_scores_both(command, client, tmp_path):
    (path := tmp_path / "prices.csv").write_text(
        "rooms;price\n" + "".join(f"{i % 50};1.{i % 50:03},50 €\n" for i in range(150))
    )
    with pytest.raises(InvalidInput, match="--task regression"):
        command("push", "flats", path, "--label", "price")
    assert "from 1000.5 to 1049.5" in command(
        "push", "flats", path, "--label", "price", "--task", "regression", "--wait"
    )
    assert "RMSE" in command("evaluate", "flats", path, "--report", tmp_path / "report.json")
    assert json.loads((tmp_path / "report.json").read_text())["r2"] > 0.99
    assert command("predict", "flats", path, "--table").startswith('"rooms","price","predicted_value","interval_low"')

    x, labels = tagged(200)
    lines = (
        f"{a},{b},{c},{';'.join(each[:: 1 if i % 2 else -1])}\n"
        for i, ((a, b, c, _), each) in enumerate(zip(x, labels, strict=True))
    )
    (path := tmp_path / "parts.csv").write_text("p,q,r,label\n" + "".join(lines))
    with pytest.raises(InvalidInput, match="--task multilabel"):
        command("push", "as-classes", path, "--skip-bad-rows")
    assert "200 samples with 3 labels" in command("push", "defects", path, "--task", "multilabel", "--wait")
    assert "Macro F1 1.000" in command("evaluate", "defects", path, "--report", tmp_path / "report.html")
    command("label", "defects", id := client.samples("defects")[0]["id"], "b|new")
    command("label", "defects", id, "--remove", "b")
    assert client.sample("defects", id)["label"] == ["new"]


@pytest.mark.parametrize("task", ["regression", "multilabel"])
def test_a_round_goes_to_the_gate_and_its_generation_goes_on_learning(client, task):
    x, y = hidden_direction(400)
    samples = (
        as_samples(x, y)
        if task == "regression"
        else [{"features": row, "label": [c, "any"]} for row, c in zip(x, y, strict=True)]
    )
    client.create(name := f"tuned-{task}", task=task, **SMALL)
    client.push(name, samples[:390])
    outcome = client.tune(name, force=True)
    assert (outcome["promoted"], "squared error" in outcome["reason"], outcome["accuracy_after"] > 0.6) == (
        True,
        True,
        True,
    )
    client.push(name, samples[390:], wait=True)
    assert (client.status(name)["samples_learned"], client.predict(name, x[0])["generation"]) == (400, 1)
