"""What a release stored gives the answers that it gave. `answers-4.json` has those, and the rows that were asked.

The pickle holds each estimator after 60 of `blobs(80, noise=2)`. The database holds "table", learnt from the CSV in
the answers file and also exported; "images", twelve drawings on ResNet-18; and "tuned", after one round.
"""

import gzip
import json
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from parts import blobs, drawing, hidden_direction
from stored_files import STORED, unzipped

from liveforest.clients import Client, ExportedModel
from liveforest.errors import Conflict
from liveforest.service.server import serving
from liveforest.settings import Settings

ANSWERS = json.loads(gzip.decompress((STORED / "answers-4.json.gz").read_bytes()))
ROWS = [{"features": row} for row in ANSWERS["rows"]]


def assert_same(replies, name, start=0):
    for reply, expected in zip(replies, ANSWERS["service"][name][start:], strict=True):
        assert reply == expected | {"probabilities": pytest.approx(expected["probabilities"], abs=1e-6)}


def assert_upgraded(predict):
    """The first row has a date and a truth as text. They now mean what they meant in the file that was learnt."""
    replies = predict(ROWS)
    assert_same(replies[1:], "table", start=1)
    assert replies[:1] == predict([{"features": ANSWERS["rows"][0] | {"day": 1705276800, "urgent": 1, "code": 3}}])


def test_pickled_estimators_answer_as_they_did_and_go_on_learning():
    stored, (x, y) = pickle.loads(gzip.decompress((STORED / "estimators-1.pickle.gz").read_bytes())), blobs(80, noise=2)
    assert stored["sklearn"].predict_proba(x[60:]) == pytest.approx(np.array(ANSWERS["sklearn"]))
    assert stored["tensor"].predict_proba(torch.tensor(x[60:])).numpy() == pytest.approx(np.array(ANSWERS["tensor"]))
    for row, expected in zip(x[60:].tolist(), ANSWERS["river"], strict=True):
        assert stored["river"].predict_proba_one(dict(enumerate(row)) | {"kind": "k1"}) == pytest.approx(expected)
    assert stored["diagnostics"].n_remembered == 60

    stored["river"].learn_one({"kind": "new"}, "new")
    tensor = stored["tensor"].partial_fit(torch.tensor(x[60:]), torch.tensor(y[60:])).to_classifier()
    learnt = stored["sklearn"].partial_fit(x[60:], y[60:]), stored["river"], tensor, stored["unfitted"].fit(x, y)
    assert [pickle.loads(pickle.dumps(each)).diagnostics().n_remembered for each in learnt] == [80, 61, 80, 80]


def test_stored_models_answer_as_they_did(tmp_path):
    unzipped("sqlite-4-answers.db", tmp_path / "liveforest.db")
    images = [drawing(shape, 50 + i) for i in range(2) for shape in ("circle", "stripes")]
    with serving(Settings(data=tmp_path, port=0)) as url, Client(url) as client:
        assert_upgraded(partial(client.predict_many, "table"))
        assert_same(client.predict_many("images", images), "images")
        assert_same(client.predict_many("tuned", hidden_direction(4, seed=1)[0]), "tuned")

        (tmp_path / "table.csv").write_text(ANSWERS["table"])
        client.push("table", tmp_path / "table.csv", wait=True)
        assert client.status("table")["samples_learned"] == 60
        assert_upgraded(partial(client.predict_many, "table"))
        with pytest.raises(Conflict, match="liveforest reset table"):
            client.create("table", columns={"code": "date"})
        assert client.status("table")["columns"] == dict.fromkeys(ANSWERS["rows"][0], "number") | {"region": "category"}
        assert_same(client.predict_many("table", pd.DataFrame(ANSWERS["rows"][1:], dtype=object)), "table", start=1)


def test_an_exported_model_answers_as_it_did(tmp_path):
    assert_upgraded(ExportedModel(unzipped("export-4-answers.liveforest", tmp_path / "file")).predict_many)
