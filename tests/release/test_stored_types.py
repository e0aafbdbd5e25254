"""Version 5 of the store and of an export: the model "m", learnt from the table in `answers-5.json` with `--column
memo=ignored`. The store also has a queued entry that brings the type of a new column, "bay"."""

import gzip
import json

import pytest
from processes import wait_until
from stored_files import STORED, unzipped

from liveforest.clients import Client, ExportedModel
from liveforest.service.server import serving
from liveforest.settings import Settings

STORED_ANSWERS = json.loads(gzip.decompress((STORED / "answers-5.json.gz").read_bytes()))
ROWS = [{"features": row} for row in STORED_ANSWERS["rows"]]


def assert_same(replies):
    for reply, expected in zip(replies, STORED_ANSWERS["probabilities"], strict=True):
        assert reply["probabilities"] == pytest.approx(expected, abs=1e-6)


def test_a_model_with_types_opens_whole_and_knows_its_file_again(tmp_path):
    unzipped("sqlite-5.db", tmp_path / "liveforest.db")
    (table := tmp_path / "table.csv").write_text(STORED_ANSWERS["table"])
    assert_same(ExportedModel(export := unzipped("export-5.liveforest", tmp_path / "file")).predict_many(ROWS))
    with serving(Settings(data=tmp_path, port=0)) as url, Client(url) as client:
        client.import_model("copy", export)
        assert_same(client.predict_many("copy", ROWS))
        wait_until(lambda: client.status("m")["samples_learned"] == 31)
        assert client.status("m")["columns"]["bay"] == "category"
        for name, n_samples in (("m", 31), ("copy", 30)):
            client.push(name, table, wait=True)
            status = client.status(name)
            assert (status["samples_learned"], status["formats"]["day"]) == (n_samples, {"first": "day"})
            oldest = client.sample(name, client.samples(name)[-1]["id"])["features"]
            assert oldest.items() >= {"day": "2024-01-01", "code": "007", "weight": 0.5}.items()
        client.export_model("m", tmp_path / "again")
    assert (b'"memo":"m0"' in export.read_bytes(), b'"m0"' in (tmp_path / "again").read_bytes()) == (True, False)
