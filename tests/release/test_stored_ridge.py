"""Version 6: forests with a ridge, with the answers that they gave in `answers-6.json`.

The store has "m", tuned once on `hidden_direction(100)`, with a prediction that waits under the id of its sample s0,
and "images", four drawings on ResNet-18's stages. Both have been published.
The export is of "m". The estimator learnt the first 60 rows.
"""

import gzip
import json
import pickle

import numpy as np
import pytest
from parts import drawing, hidden_direction
from stored_files import STORED, unzipped

from liveforest.clients import Client, ExportedModel
from liveforest.forest import OnlineForestClassifier
from liveforest.service.server import serving
from liveforest.settings import Settings
from liveforest.store.connect import connect
from liveforest.store.formats.generations import read_trunk

ANSWERS = json.loads(gzip.decompress((STORED / "answers-6.json.gz").read_bytes()))
ROWS = hidden_direction(4, seed=1)[0]


def assert_same(replies, name, within=1e-4):
    for reply, expected in zip(replies, ANSWERS[name], strict=True):
        assert reply == expected | {"probabilities": pytest.approx(expected["probabilities"], abs=within)}


def test_a_saved_and_a_pickled_estimator_answer_as_they_did(tmp_path):
    saved = OnlineForestClassifier.load(unzipped("model-3.safetensors", tmp_path / "model"))
    for forest in (saved, pickle.loads(unzipped("estimators-2.pickle", tmp_path / "pickle").read_bytes())):
        assert forest.predict_proba(ROWS) == pytest.approx(np.array(ANSWERS["estimator"]), abs=1e-4)
        assert forest.partial_fit(ROWS, [0] * 4).diagnostics().n_remembered == 64


def test_a_store_and_an_export_answer_as_they_did(tmp_path):
    unzipped("sqlite-6.db", tmp_path / "liveforest.db")
    assert_same(ExportedModel(unzipped("export-6.liveforest", tmp_path / "file")).predict_many(ROWS), "m")
    settings = Settings(data=tmp_path, port=0, waiting_life_s=1e9)
    trunk = read_trunk("1-a", connect(settings).blobs.get("m", "sample-trunk"))
    assert (trunk.embedding, trunk.pin.fingerprint) == ("stages", "0" * 16)
    with serving(settings) as url, Client(url) as client:
        assert_same(client.predict_many("m", ROWS), "m")
        assert_same(client.predict_many("images", [drawing(s, 50) for s in ("circle", "stripes")]), "images", 0.01)
        client.label("m", "s0", "new")
        assert client.sample("m", "s0")["features"] == pytest.approx(ROWS[0])
