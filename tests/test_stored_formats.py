"""What released versions stored must open in every later one. Add files to `stored/`; never change one.

Version 1 was made from `hidden_direction(400)`, with ids and five trees. The stores hold
a tuned model with a checkpoint, blocks after it, a dead letter, and one sample that is still queued.

Version 2 was made from `hidden_direction(200)` in groups of two: tuned, rolled back, and tuned again for approval.
Under the name "parts" it holds a tiny trunk, vector cache and original.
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
from liveforest.stream.blocks import read_original
from liveforest.stream.connect import connect
from liveforest.workers.generations import Generations
from liveforest.workers.tuning.vectors import Vectors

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
        assert client.generations("m")["generations"][-2]["generation"] == 1
        assert client.rollback("m", 0)["promoted"]
        assert client.rollback("m", 1)["promoted"]
        assert np.mean([int(each["label"]) for each in client.predict_many("m", as_samples(x, y))] == y) > 0.9


def test_a_version_1_database_opens_whole(tmp_path):
    unzipped("sqlite-1.db", tmp_path / "liveforest.db")
    check_store(Settings(data=tmp_path, port=0))


def test_a_version_1_redis_opens_whole(tmp_path):
    unzipped("redis-1.rdb", tmp_path / "dump.rdb")
    with RedisServer(tmp_path) as server:
        check_store(Settings(redis=server.url, port=0))


def test_a_version_2_database_opens_whole(tmp_path):
    unzipped("sqlite-2.db", tmp_path / "liveforest.db")
    settings, (x, y) = Settings(data=tmp_path, port=0), hidden_direction(200)
    with serving(settings) as url, Client(url) as client:
        assert [each["state"] for each in client.generations("m")["generations"]] == [
            "pending",
            "serving",
            "kept",
            "kept",
        ]
        assert [each["action"] for each in client.rounds("m")["rounds"]] == ["tune", "rollback", "tune"]
        assert client.approve("m")["generation"] == 3
        assert client.status("m")["samples_remembered"] == 200
        assert np.mean([int(each["label"]) for each in client.predict_many("m", as_samples(x, y))] == y) > 0.9

    store = connect(settings)
    generations = Generations(store, "parts")
    trunk = generations.backbone("1-a").trunk
    assert (trunk.pooled, trunk.scales, trunk.weights["layer4.1.bn2.bias"].sum()) == (("layer4",), (64,), 512)
    vectors = Vectors(store, "parts", None, trunk, "cpu")
    vectors.recall(generations.lineage("1-a"))
    vector, image, key = read_original(store.get("parts", "original"))
    assert (vectors.embedded["1-0"].tolist(), vector.tolist(), image, key) == (
        [0, 1, 2, 3],
        [0, 1, 2, 3],
        b"image\n",
        "1-a",
    )
    store.close()
