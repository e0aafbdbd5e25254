"""Version 7: text, numbers and sets of labels, with the answers that they gave in `answers-7.json`.

The store has "numbers", tuned once on `friedman(100)`; "labels", on `tagged(60)`; "text" and "mixed", on `tickets(6)`;
and "queued", with two unread messages from a topic. In "numbers" and "text" a prediction waits.
The export is of "numbers". The estimator learnt its first 60 rows.
"""

import gzip
import json
import pickle

import numpy as np
import pytest
from parts import friedman, tagged
from processes import wait_until
from stored_files import STORED, unzipped

from liveforest.clients import Client, ExportedModel
from liveforest.forest import OnlineForestRegressor
from liveforest.service.label_studio.backend import DOCUMENT
from liveforest.service.server import serving
from liveforest.settings import Settings
from liveforest.store.connect import connect
from liveforest.store.documents import read_document
from liveforest.store.formats.generations import read_trunk
from liveforest.store.offsets import Offsets

ANSWERS = json.loads(gzip.decompress((STORED / "answers-7.json.gz").read_bytes()))
ROWS = friedman(4, seed=1)[0]
ASKED = [{"text": "refund me", "features": {"plan": "0"}}, {"text": "no parcel yet"}]


def assert_same(replies, name, within=1e-3):
    for reply, expected in zip(replies, ANSWERS[name], strict=True):
        assert reply == {field: pytest.approx(value, abs=within) for field, value in expected.items()}


def test_a_saved_and_a_pickled_regressor_answer_as_they_did(tmp_path):
    saved = OnlineForestRegressor.load(unzipped("model-4.safetensors", tmp_path / "model"))
    for forest in (saved, pickle.loads(unzipped("estimators-3.pickle", tmp_path / "pickle").read_bytes())):
        answers = np.c_[forest.predict(ROWS), forest.predict_interval(ROWS, 0.9)]
        assert answers == pytest.approx(np.array(ANSWERS["estimator"]), abs=1e-3)
        assert forest.partial_fit(ROWS, [0] * 4).diagnostics().n_remembered == 64
        new, truth = friedman(300, seed=2)
        low, high = forest.partial_fit(*friedman(500, seed=3)).predict_interval(new).T
        assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(0.9, abs=0.07)


def test_a_store_and_an_export_answer_as_they_did(tmp_path):
    unzipped("sqlite-7.db", tmp_path / "liveforest.db")
    assert_same(ExportedModel(unzipped("export-7.liveforest", tmp_path / "file")).predict_many(ROWS), "numbers")
    with serving(Settings(data=tmp_path, port=0, waiting_life_s=1e9)) as url, Client(url) as client:
        assert_same(client.predict_many("numbers", ROWS), "numbers")
        assert_same(client.predict_many("labels", tagged(4, seed=1)[0]), "labels")
        assert_same(client.predict_many("text", [{"text": each["text"]} for each in ASKED]), "text", 0.01)
        assert_same(client.predict_many("mixed", ASKED), "mixed", 0.01)
        client.label("numbers", "waits", 2.5)
        client.label("text", "waits", "billing")
        assert client.sample("numbers", "waits")["features"] == pytest.approx(ROWS[0])
        assert client.sample("text", "waits")["text"] == "refund me"
        assert client.sample("mixed", "t1")["text"] == "where is the courier again, sorry"
        wait_until(lambda: not client.status("queued")["lag"])
        assert client.sample("queued", "q")["label"] == ["billing", "delivery"]
        assert [each["reason"] for each in client.dead_letters("queued")] == ["it is not JSON."]


def test_a_store_keeps_its_offsets_its_token_and_a_tuned_encoder(tmp_path):
    unzipped("sqlite-7.db", tmp_path / "liveforest.db")
    store = connect(Settings(data=tmp_path))
    trunk = read_trunk("1-a", store.blobs.get("text", "sample-trunk"))
    assert (trunk.kind, trunk.embedding, trunk.weights["bias"].sum()) == ("text", "stages", 4)
    assert Offsets(store, "queued", "topic").read(0).offset == 2
    assert "a-stored-token" in read_document(store.blobs, "text", DOCUMENT).values()
    store.close()
