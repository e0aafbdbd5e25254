"""Deciding alone within a stated error, rare classes, and what the traffic shows, through a running service."""

import json
from itertools import count

import numpy as np
import pytest
from processes import web

from liveforest.clients import Client, ExportedModel
from liveforest.errors import InvalidInput
from liveforest.service.server import serving

SMALL = {"forest": {"n_trees": 10}, "tuning": {"auto": False}}
_ids = count()


def sides(x):
    return ["right" if each > 0 else "left" for each in x[:, 0] + 0.3 * x[:, 2]]


def rows(n, seed, label_of=sides):
    """The model does not see the last column, so it is unsure near the border."""
    x = np.random.default_rng(seed).normal(size=(n, 3))
    return [
        {"id": f"r{next(_ids)}", "features": {"width": width, "depth": depth}, "label": label}
        for (width, depth, _), label in zip(x.tolist(), label_of(x), strict=True)
    ]


def answer_of(prediction):
    return (
        None
        if prediction.get("abstained")
        else prediction.get("label", prediction.get("labels", prediction.get("value")))
    )


def work(client, samples, every=100):
    """People label what is passed on or audited. Returns the samples that were answered, each with its answer."""
    answered = []
    for start in range(0, len(samples), every):
        pairs = list(zip(some := samples[start : start + every], client.predict_many("m", some), strict=True))
        client.label_many(
            "m", {each["id"]: each["label"] for each, said in pairs if said["abstained"] or said["audit"]}
        )
        answered += [(each, answer_of(said)) for each, said in pairs if not said["abstained"]]
    return answered


@pytest.fixture(autouse=True)
def seeded_audits(monkeypatch):
    monkeypatch.setattr("liveforest.model.automation.serving._random", np.random.default_rng(0))


@pytest.fixture
def client(url):
    with Client(url) as client:
        client.create("m", **SMALL)
        yield client
        client.delete("m")


@pytest.fixture
def trusted(client):
    client.push("m", rows(1500, 0), wait=True)
    client.create("m", abstain={"max_error": 0.04})
    return client


def test_a_queue_goes_from_all_manual_to_mostly_automatic_and_back_after_a_drift(client):
    client.create("m", abstain={"max_error": 0.05})
    first = client.predict("m", {"width": 1, "depth": 0})
    assert (first["label"], first["abstained"], first["audit"], "too few" in first["note"]) == (None, True, False, True)
    assert [each["id"] for each in client.review("m")] == [first["id"]]
    work(client, rows(1000, 0))
    answered, report = work(client, rows(1000, 1)), client.quality("m")
    assert len(answered) > 600 and np.mean([each["label"] != said for each, said in answered]) < 0.06
    assert report["automation"]["share"] == pytest.approx(len(answered) / 1000, abs=0.15)
    assert report["automation"]["error"] < report["automation"]["error_bound"] <= 0.05
    assert report["accuracy"] == pytest.approx(0.9, abs=0.04) and report["scored_accuracy"] < report["accuracy"]

    assert len(work(client, rows(500, 2, lambda x: sides(-x)))) < 350
    assert client.quality("m")["automation"]["reason"] == "drift"


def test_audits_lead_the_review_and_must_be_answered(trusted):
    said = trusted.predict_many("m", samples := rows(200, 1))
    audits, passed = ([each["id"] for each in said if each[key]] for key in ("audit", "abstained"))
    review = trusted.review("m", limit=200)
    assert {each["id"] for each in review[: len(audits)] if each["audit"]} == {*audits}
    assert {each["id"] for each in review[len(audits) :]} == {*passed}
    assert 0 < len(audits) < 50 and 0 < len(passed) < 100
    report = trusted.quality("m")["automation"]
    assert (report["audits"], report["passed"]) == (len(audits), len(passed))

    trusted.predict_many("m", more := rows(1000, 2))
    trusted.predict_many("m", last := rows(1000, 3))
    report = trusted.quality("m")["automation"]
    assert (report["share"], report["reason"]) == (0, "unanswered_audits")
    labels = {each["id"]: each["label"] for each in samples + more + last}
    trusted.label_many("m", {each["id"]: labels[each["id"]] for each in trusted.review("m", limit=1000)})
    assert trusted.quality("m")["automation"]["share"] > 0.5


def test_complaints_do_not_pass_for_audits(trusted):
    said = trusted.predict_many("m", samples := rows(200, 1))
    before = trusted.quality("m")["automation"]["share"]
    alone = [each for each, answer in zip(samples, said, strict=True) if answer["label"] and not answer["audit"]]
    trusted.label_many("m", {each["id"]: {"left": "right", "right": "left"}[each["label"]] for each in alone[:15]})
    assert trusted.quality("m")["automation"]["share"] == pytest.approx(before, abs=0.05)


def test_another_process_and_an_export_keep_to_the_same_limit(settings, tmp_path):
    without_workers = settings.model_copy(update={"workers": False})
    with serving(settings) as first, serving(without_workers) as second, Client(first) as a, Client(second) as b:
        a.create("m", abstain={"max_error": 0.04}, **SMALL)
        a.push("m", rows(1200, 0), wait=True)
        a.predict_many("m", rows(150, 1))
        assert b.quality("m")["automation"] == a.quality("m")["automation"]
        a.export_model("m", path := tmp_path / "m.liveforest")
    near, far = (ExportedModel(path).predict({"width": width, "depth": 0})["label"] for width in (0, 2))
    assert (near, far) == (None, "right")


def test_each_of_several_labels_keeps_its_precision(client):
    def tags(x):
        return [[tag for tag, has in (("wide", a > 0), ("vague", b + 3 * c > 0)) if has] for a, b, c in x]

    client.push("m", rows(1200, 0, tags), wait=True)
    client.create("m", abstain={"max_error": 0.05})
    answered = work(client, rows(300, 1, tags))
    assert np.mean(["wide" in each["label"] for each, said in answered if "wide" in said]) > 0.93
    assert sum("vague" in said for _, said in answered) < 10


def test_a_number_is_given_where_its_interval_is_narrow(client):
    def sizes(x):
        return (x[:, 0] + x[:, 2] * np.where(x[:, 1] > 0, 2, 0.05)).tolist()

    client.create("m", task="regression")
    client.push("m", rows(1200, 0, sizes), wait=True)
    with pytest.raises(InvalidInput, match="which says what is wrong"):
        client.create("m", abstain={"max_error": 0.05})
    client.create("m", abstain={"tolerance": 1.5})
    said = client.predict_many("m", rows(100, 1, sizes), keep=False)
    widths = [each["interval"][1] - each["interval"][0] for each in said if not each["abstained"]]
    assert 20 < len(widths) < 70 and max(widths) <= 1.5
    client.create("m", abstain={"tolerance": 1.5, "max_error": 0.05})
    assert not work(client, rows(100, 2, sizes))
    answered = work(client, rows(500, 3, sizes))
    assert len(answered) > 100 and np.mean([abs(each["label"] - said) > 1.5 for each, said in answered]) < 0.05


def test_a_rare_class_gets_a_threshold_or_a_recall_at_any_time(client, command):
    def frauds(x):
        return ["fraud" if each > 2.8 else "fine" for each in x[:, 0] + x[:, 2]]

    def caught():
        flagged = np.array([each["label"] == "fraud" for each in client.predict_many("m", asked, keep=False)])
        return flagged[truth].mean(), flagged[~truth].mean()

    client.push("m", rows(3000, 0, frauds), wait=True)
    asked = rows(3000, 1, frauds)
    truth = np.array([each["label"] == "fraud" for each in asked])
    plain, _ = caught()
    command("threshold", "m", "fraud", "0.1")
    assert caught()[0] > plain + 0.2
    command("threshold", "m", "fraud", "--min-recall", "0.8")
    recall, alarms = caught()
    assert recall > 0.72 and alarms < 0.35
    scores = client.quality("m")["classes"]["fraud"]
    assert 0.15 < scores["average_precision"] < 0.6 and scores["curve"][-1]["recall"] == 1
    assert any(each["audit"] for each in client.predict_many("m", asked[:400]))

    client.rename_class("m", "fraud", "theft")
    assert client.status("m")["min_recall"] == {"theft": 0.8}
    assert client.quality("m")["classes"]["theft"]["threshold"] == scores["threshold"]
    command("threshold", "m", "theft", "--off")
    assert "threshold" not in client.quality("m")["classes"]["theft"]


def test_a_tuned_model_names_the_column_that_moved_and_no_date(client):
    def dated(samples, day):
        return [each | {"features": {"at": f"2024-{day}", **each["features"]}} for each in samples]

    client.push("m", dated(rows(300, 0), "01-15") + dated(rows(300, 1), "02-20"), wait=True)
    assert client.tune("m", force=True)["promoted"]
    deep = [each for each in rows(1000, 2) if each["features"]["depth"] > 0.5]
    client.predict_many("m", dated(deep, "09-25"), keep=False)
    assert [each["name"] for each in client.quality("m")["traffic"]["columns"]] == ["depth"]


def test_traffic_shows_its_accuracy_and_its_shift_without_labels(trusted, command, url):
    trusted.predict_many("m", rows(400, 1), keep=False)
    usual = trusted.quality("m")["traffic"]
    assert (usual["unfamiliar"], usual["accuracy"]) == (False, pytest.approx(0.9, abs=0.03))
    hard = [each for each in rows(1500, 2) if abs(each["features"]["width"]) < 0.4][:400]
    right = [
        next(iter(said["probabilities"])) == each["label"]
        for each, said in zip(hard, trusted.predict_many("m", hard, keep=False), strict=True)
    ]
    report = trusted.quality("m")
    assert [each["name"] for each in report["traffic"]["columns"]] == ["width"]
    assert report["traffic"]["accuracy"] == pytest.approx(np.mean(right), abs=0.06)
    assert "unfamiliar in &#x27;width&#x27;" in report._repr_html_()
    assert "Decided alone: " in command("quality", "m")
    metrics = web.get(f"{url}/metrics").text
    assert 'liveforest_traffic_shift{column="width",model="m"}' in metrics
    assert f'liveforest_automation_share{{model="m"}} {report["automation"]["share"]}' in metrics
    assert json.loads(command("abstain", "m", "--max-error", "0.1"))["max_error"] == 0.1
