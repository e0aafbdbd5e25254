"""What released versions stored must open in every later one. Add files to `stored/`; never change one.

Version 1 was made from `hidden_direction(400)`, with ids and five trees. The stores hold
a tuned model with a checkpoint, blocks after it, a dead letter, and one sample that is still queued.

Version 2 was made from `hidden_direction(200)` in groups of two: tuned, rolled back, and tuned again for approval.
Under the name "parts" it holds a tiny trunk, vector cache and original.

Version 3 of the stores is like version 1, with a deleted model "gone". The exported model is theirs after 350 samples.

Version 4 was made from 80 of `blobs(100)`: ten pinned, thirty of batch "bad" and forty of batch 7. Before the
export and the checkpoint, s40 was corrected, s41 deleted and class 2 renamed. After them the bad batch was undone,
s42 pinned, the last row predicted, and one more sample queued.
"""

import numpy as np
import pytest
from parts import as_samples, blobs, hidden_direction
from processes import RedisServer, wait_until
from stored_files import unzipped

from liveforest.clients import Client, ExportedModel
from liveforest.encoders.samples import Encoder
from liveforest.errors import NotFound
from liveforest.forest import OnlineForestClassifier
from liveforest.service.server import serving
from liveforest.settings import Settings
from liveforest.spec import ModelSpec
from liveforest.store.connect import connect
from liveforest.store.formats.keys import Keys
from liveforest.store.formats.originals import read_original
from liveforest.store.generations import Generations
from liveforest.workers.tuning.vectors import Vectors


@pytest.mark.parametrize("version", [1, 2])
def test_a_model_file_predicts_and_goes_on_learning(tmp_path, version):
    forest = OnlineForestClassifier.load(unzipped(f"model-{version}.safetensors", tmp_path / "model"))
    x, y = hidden_direction(400)
    assert forest.score(x, y) > 0.9
    assert forest.partial_fit(x[:5], y[:5]).diagnostics().n_remembered == 405


def check_store(settings, folder, version):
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
        client.export_model("m", folder / "export")
        assert client.import_model("copy", folder / "export")["samples_remembered"] == 400
        assert client.discard_dead_letters("m") == 1
        with pytest.raises(NotFound, match="was deleted" if version >= 3 else "no model"):
            client.status("gone")


@pytest.mark.parametrize("version", [1, 3])
def test_a_database_opens_whole(tmp_path, version):
    unzipped(f"sqlite-{version}.db", tmp_path / "liveforest.db")
    check_store(Settings(data=tmp_path, port=0), tmp_path, version)


@pytest.mark.parametrize("version", [1, 3])
def test_a_redis_opens_whole(tmp_path, version):
    unzipped(f"redis-{version}.rdb", tmp_path / "dump.rdb")
    with RedisServer(tmp_path) as server:
        check_store(Settings(redis=server.url, port=0), tmp_path, version)


def check_edited(client, n_samples, pinned):
    wait_until(lambda: client.status("m")["lag"] == 0)
    assert client.status("m")["samples_learned"] == n_samples
    assert {each["id"] for each in client.samples("m", pinned=True)} == {*(f"s{i}" for i in range(10)), *pinned}
    assert len(client.samples("m", metadata={"batch": 7})) == 39
    assert {each["label"] for each in client.samples("m")} == {"0", "1", "two", "odd"}
    assert client.create("m")["abstain"] == {"below": 0.1, "classes": {"1": 0.2}}
    client.push("m", as_samples(*blobs(100), prefix="s")[40], metadata={"batch": 7}, wait=True)
    assert client.sample("m", "s40")["label"] == "odd"


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_a_version_4_store_keeps_its_edits_and_what_waits(tmp_path, kind):
    unzipped("sqlite-4.db", tmp_path / "liveforest.db")
    unzipped("redis-4.rdb", tmp_path / "dump.rdb")
    with RedisServer(tmp_path) as server:
        settings = Settings(redis=server.url if kind == "redis" else None, data=tmp_path, port=0, waiting_life_s=1e9)
        with serving(settings) as url, Client(url) as client:
            check_edited(client, 50, ["s42", "queued"])
            client.label("m", "waits", "1")
            assert client.sample("m", "waits")["metadata"] == {"camera": "left"}


def test_a_version_4_export_keeps_its_edits(tmp_path):
    with serving(Settings(data=tmp_path, port=0)) as url, Client(url) as client:
        client.import_model("m", unzipped("export-4.liveforest", tmp_path / "file"))
        check_edited(client, 79, [])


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
    generations = Generations(store.blobs, "parts")
    trunk = generations.backbone("1-a").trunk
    assert (trunk.pooled, trunk.scales, trunk.weights["layer4.1.bn2.bias"].sum()) == (("layer4",), (64,), 512)
    vectors = Vectors(store, "parts", Encoder(ModelSpec(input="image"), trunk, "cpu"))
    vectors.recall(generations.lineage("1-a"))
    vector, key, _, parts = read_original(store.blobs.get("parts", "original"))
    image = parts["image"]
    assert (vectors.embedded["1-0"].tolist(), vector.tolist(), image, key) == (
        [0, 1, 2, 3],
        [0, 1, 2, 3],
        b"image\n",
        "1-a",
    )
    store.close()


def test_a_version_1_export_predicts_offline_and_imports_whole(tmp_path, url):
    file, (x, y) = unzipped("export-1.liveforest", tmp_path / "file"), hidden_direction(400)
    assert np.mean([int(each["label"]) for each in ExportedModel(file).predict_many(as_samples(x, y))] == y) > 0.9
    with Client(url) as client:
        client.import_model("m", file)
        client.push("m", as_samples(x, y, prefix="s"), wait=True)
        assert client.rollback("m", 0)["promoted"]
        assert (client.status("m")["samples_learned"], client.status("m")["samples_remembered"]) == (400, 400)


def test_a_version_1_keys_file_opens(tmp_path):
    name, key = Keys.read(unzipped("keys-1.json", tmp_path / "keys.json")).find(b"a stored key")
    assert (name, key.scopes, key.models, key.rate_limit) == ("camera", ("push",), ["line-*"], 5)
