"""The accuracy in a model's status, beside that on rows which it has never seen."""

import numpy as np
import pytest
from parts import as_samples, blobs

from liveforest.clients import Client


@pytest.fixture
def client(url):
    with Client(url) as client:
        yield client


def true_accuracy(client, name, x, y):
    return np.mean([int(each["label"]) for each in client.predict_many(name, x)] == y)


@pytest.mark.parametrize("order", ["shuffled", "sorted"])
def test_a_model_with_few_labels_a_class_reports_how_it_does_now(client, order):
    x, y = blobs(1200, n_features=256, n_classes=40, noise=4)
    taught = np.argsort(y[:200], kind="stable") if order == "sorted" else np.arange(200)
    client.create(order, tuning={"auto": False})
    client.push(order, x[taught], y[taught], wait=True)
    truth, status, quality = true_accuracy(client, order, x[200:], y[200:]), client.status(order), client.quality(order)
    assert status["accuracy"] == quality["accuracy"] == pytest.approx(truth, abs=0.06)
    assert status["accuracy_interval"][0] < status["accuracy"] < status["accuracy_interval"][1]
    assert quality["scored_accuracy"] < truth - 0.1
    assert status["baseline_accuracy"] == np.bincount(y[:200]).max() / 200


def test_labels_for_what_a_new_model_could_not_answer_give_a_figure(client):
    x, y = blobs(1150, noise=1.5)
    client.create("waited", task="classification")
    client.predict_many("waited", as_samples(x[:150], y[:150], "s"))
    client.label_many("waited", {f"s{i}": str(label) for i, label in enumerate(y[:150])})
    truth = true_accuracy(client, "waited", x[150:], y[150:])
    assert client.status("waited")["accuracy"] == pytest.approx(truth, abs=0.05)


def test_labelling_the_hard_cases_does_not_lower_the_figure(client):
    x, y = blobs(3000, noise=2)
    samples = as_samples(x, y, "s")
    client.create("reviewed", task="classification", tuning={"auto": False})
    for start in range(0, 2000, 400):
        client.predict_many("reviewed", samples[start : start + 400])
        asked = [each["id"] for each in client.review("reviewed", limit=40)]
        client.label_many("reviewed", {id: str(y[int(id[1:])]) for id in asked})
    truth, quality = true_accuracy(client, "reviewed", x[2000:], y[2000:]), client.quality("reviewed")
    assert quality["accuracy"] == pytest.approx(truth, abs=0.06)
    assert quality["scored_accuracy"] < truth - 0.15


def test_one_example_of_each_class_gives_no_figure_and_five_give_a_fair_one(client):
    x, y = blobs(3000, n_features=256, n_classes=100, noise=6)
    picked = np.array([np.flatnonzero(y == label)[:5] for label in range(100)]).T
    client.create("picked", tuning={"auto": False})
    client.push("picked", x[picked[0]], y[picked[0]], wait=True)
    assert client.status("picked")["accuracy"] is None
    client.push("picked", x[picked[1:].ravel()], y[picked[1:].ravel()], wait=True)
    low, high = client.status("picked")["accuracy_interval"]
    assert low < true_accuracy(client, "picked", x[-1000:], y[-1000:]) < high
