"""Version 8: batches, old names and preprocessing, with the answers that they gave in `answers-8.json`.

"table" learnt the CSV in the answers file, which has a date. Then "hi" was renamed "high", and a batch "bad" relabelled
the sample "kept". "numbers" learnt `friedman(60)`. "text" learnt `tickets(12)` with a footer, class
by class, and was rebuilt for it. In "table" and "numbers" a prediction waits, and the label of another is still queued.
The export is of "table". The estimators learnt 60 rows of `hidden_direction` and of `friedman`.
"""

import gzip
import json
import pickle

import numpy as np
import pytest
from parts import friedman, hidden_direction
from processes import wait_until
from stored_files import STORED, unzipped

from liveforest.clients import Client, ExportedModel
from liveforest.forest import OnlineForestClassifier
from liveforest.service.server import serving
from liveforest.settings import Settings

ANSWERS = json.loads(gzip.decompress((STORED / "answers-8.json.gz").read_bytes()))


def assert_same(replies, name, within=1e-3):
    for reply, expected in zip(replies, ANSWERS[name], strict=True):
        assert reply == {field: pytest.approx(value, abs=within) for field, value in expected.items()}


def test_saved_and_pickled_estimators_answer_as_they_did(tmp_path):
    classifier, regressor = pickle.loads(unzipped("estimators-4.pickle", tmp_path / "pickle").read_bytes())
    x, y = hidden_direction(4, seed=1)
    for forest in (classifier, OnlineForestClassifier.load(unzipped("model-5.safetensors", tmp_path / "model"))):
        assert forest.predict_proba(x) == pytest.approx(np.array(ANSWERS["classifier"]), abs=1e-4)
        assert forest.partial_fit(x, y).diagnostics().n_remembered == 64
    assert regressor.predict(friedman(4, seed=1)[0]) == pytest.approx(ANSWERS["regressor"], abs=1e-3)


def test_a_store_and_an_export_keep_their_batches_and_old_names(tmp_path):
    unzipped("sqlite-8.db", tmp_path / "liveforest.db")
    export, asked = unzipped("export-8.liveforest", tmp_path / "file"), ANSWERS["asked"]
    (table := tmp_path / "table.csv").write_text(ANSWERS["csv"])
    assert_same(ExportedModel(export).predict_many(asked["table"]), "exported")
    with serving(Settings(data=tmp_path, port=0)) as url, Client(url) as client:
        client.import_model("copy", export)
        for name in asked:
            wait_until(lambda name=name: not client.status(name)["lag"])
            assert_same(client.predict_many(name, asked[name]), name, 0.01)
        for name, n_samples in (("table", 62), ("copy", 61)):
            client.push(name, table, wait=True)
            assert (client.status(name)["samples_learned"], client.status(name)["classes"]) == (
                n_samples,
                ["high", "lo"],
            )
            client.delete_samples(name, metadata={"batch": "bad"})
            assert client.sample(name, "kept")["label"] == "lo"
        client.label("table", "waits", "hi")
        client.label("numbers", "waits", 2.5)
        assert (client.sample("table", "waits")["label"], client.sample("numbers", "waits")["label"]) == ("high", 2.5)
        assert client.rebuild("text")["reason"] == "rebuilt the forest from 12 samples"
