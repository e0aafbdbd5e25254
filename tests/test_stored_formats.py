"""What released versions stored must open in every later one. Add files to `stored/`; never change one.

Each was made from `hidden_direction(400)`, with ids and five trees. The stores hold
a tuned model with a checkpoint, blocks after it, a dead letter, and one sample that is still queued.
"""

import gzip
from pathlib import Path

import numpy as np
from parts import as_samples, hidden_direction
from processes import RedisServer, wait_until

from liveforest.clients import Client
from liveforest.forest import OnlineForestClassifier
from liveforest.service.server import serving
from liveforest.settings import Settings

STORED = Path(__file__).with_name("stored")


def unzipped(name, target):
    target.write_bytes(gzip.decompress((STORED / f"{name}.gz").read_bytes()))
    return target


def test_a_version_1_model_file_predicts_and_goes_on_learning(tmp_path):
    forest = OnlineForestClassifier.load(unzipped("model-1.safetensors", tmp_path / "model"))
    x, y = hidden_direction(400)
    assert forest.score(x, y) > 0.9
    assert forest.partial_fit(x[:5], y[:5]).diagnostics().n_remembered == 405


def check_store(settings):
    x, y = hidden_direction(400)
    with serving(settings) as url, Client(url) as client:
        wait_until(lambda: client.status("m")["lag"] == 0)
        status = client.status("m")
        assert (status["samples_learned"], status["generation"], status["dead_letters"]) == (400, 1, 1)
        assert np.mean([int(each["label"]) for each in client.predict_many("m", as_samples(x, y))] == y) > 0.9
        client.push("m", as_samples(x, y, prefix="s"), wait=True)
        assert client.status("m")["samples_learned"] == 400
        assert client.tune("m")["accuracy_before"] > 0.6  # Chance is a third, so it read the originals.


def test_a_version_1_database_opens_whole(tmp_path):
    unzipped("sqlite-1.db", tmp_path / "liveforest.db")
    check_store(Settings(data=tmp_path, port=0))


def test_a_version_1_redis_opens_whole(tmp_path):
    unzipped("redis-1.rdb", tmp_path / "dump.rdb")
    with RedisServer(tmp_path) as server:
        check_store(Settings(redis=server.url, port=0))
