"""Version 9: the answer log, evicted originals, probation and named parts, with what they gave in `answers-9.json`.

"alone" learnt `wide(500)` in a memory too small for them, was tuned, and learnt 100 more. Under `max_error`, 30
predictions wait, and the label of the first audit is still queued. The export is of it. "text" has two texts. The
estimators learnt 60 rows of `hidden_direction(65)` and of `friedman(65)`.
"""

import gzip
import json
import pickle

import numpy as np
import pytest
from parts import as_samples, friedman, hidden_direction
from processes import wait_until
from stored_files import STORED, unzipped

from liveforest.clients import Client, ExportedModel
from liveforest.forest import OnlineForestClassifier, OnlineForestRegressor
from liveforest.service.server import serving
from liveforest.settings import Settings

ANSWERS = json.loads(gzip.decompress((STORED / "answers-9.json.gz").read_bytes()))


def wide(n, seed=0):
    x, y = hidden_direction(n, seed, noise=2)
    return np.pad(x.round(), ((0, 0), (0, 200))), y


def test_a_database_keeps_its_audits_its_evicted_samples_and_its_probation(tmp_path):
    unzipped("sqlite-9.db", tmp_path / "liveforest.db")
    with serving(Settings(data=tmp_path, port=0)) as url, Client(url) as client:
        wait_until(lambda: client.status("alone")["samples_learned"] == 601)
        assert {each["id"] for each in client.review("alone", limit=30) if "audit" in each} == {*ANSWERS["audits"][1:]}
        assert client.quality("alone")["automation"]["share"] > ANSWERS["automation"]["share"] / 2
        assert client.status("alone")["samples_remembered"] < 500
        assert client.rebuild("alone")["reason"] == "rebuilt the forest from 601 samples"
        client.push("alone", as_samples(*wide(400, 4), prefix="u"), wait=True)
        wait_until(lambda: client.rounds("alone")["rounds"][0]["action"] == "probation", 60)

        said = client.predict("text", {"message": "my parcel is lost"})
        assert said["probabilities"] == pytest.approx(ANSWERS["text"][0]["probabilities"], abs=1e-2)
        assert client.rebuild("text")["promoted"] and client.status("text")["parts"] == ["message", "subject"]


def test_an_export_answers_as_it_did(tmp_path):
    replies = ExportedModel(unzipped("export-9.liveforest", tmp_path / "file")).predict_many(wide(3, 3)[0])
    assert [each["probabilities"] for each in replies] == [pytest.approx(each, abs=1e-4) for each in ANSWERS["alone"]]
    assert any(each["label"] for each in replies)


def test_saved_and_pickled_estimators_answer_as_they_did(tmp_path):
    pickled = pickle.loads(gzip.decompress((STORED / "estimators-5.pickle.gz").read_bytes()))
    for forest in (pickled["classifier"], OnlineForestClassifier.load(unzipped("model-6.safetensors", tmp_path / "a"))):
        assert forest.predict_proba(hidden_direction(65)[0][60:]) == pytest.approx(
            np.array(ANSWERS["classifier"]), abs=1e-4
        )
    for forest in (
        pickled["regressor"],
        OnlineForestRegressor.load(unzipped("regressor-6.safetensors", tmp_path / "b")),
    ):
        assert forest.predict(friedman(65)[0][60:]) == pytest.approx(ANSWERS["regressor"], abs=1e-3)
