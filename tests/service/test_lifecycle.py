"""Deleting, resetting, exporting and importing models, and their dead letters."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from parts import as_entry, as_samples, blobs, drawing, hidden_direction
from processes import COMMAND, wait_until

from liveforest.clients import Client, ExportedModel
from liveforest.errors import Conflict, InvalidInput, NotFound
from liveforest.service.server import serving
from liveforest.settings import DEFAULT_BACKBONE, FAST_BACKBONE, Settings

OFFLINE = """
import json, sys
from liveforest.clients import ExportedModel
print(json.dumps(ExportedModel(sys.argv[1]).predict(image=sys.argv[2])))
"""


@pytest.fixture
def client(settings):
    with serving(settings) as url, Client(url) as client:
        yield client


def test_a_deleted_model_stays_deleted_under_a_running_producer_until_it_is_put(client, store):
    samples = as_samples(*blobs(20))
    client.push("m", samples, wait=True)
    client.delete("m")
    store.queue.add("m", [as_entry(sample) for sample in samples])
    wait_until(lambda: store.registry.names() == [], 30)
    for call in (client.status, client.delete, lambda m: client.push(m, samples), lambda m: client.predict(m, [1] * 4)):
        with pytest.raises(NotFound, match="was deleted"):
            call("m")
    assert store.blobs.keys("m") == store.originals.keys("m") == []
    client.create("m")
    client.push("m", as_samples(*blobs(5, 2)), wait=True)
    assert (client.status("m")["samples_learned"], client.status("m")["n_features"]) == (5, 2)
    with pytest.raises(NotFound, match="no model"):
        client.delete("never")


def test_a_reset_and_a_replay_undo_a_stray_first_entry(client, store):
    client.create("m", forest={"n_trees": 7})
    client.push("m", {"features": [1], "label": "stray"}, wait=True)
    entries = [as_entry(sample) for sample in as_samples(*blobs(250))]
    store.queue.add("m", [*entries, {b"image": b"\xff" * 300, b"label": b"\xff"}])
    wait_until(lambda: client.status("m")["dead_letters"] == 251)
    letters = client.dead_letters("m", limit=2000)
    assert len(letters) == 251
    assert "takes 1" in letters[1]["reason"]
    assert client.dead_letter("m", letters[0]["id"])["base64"] == {"image": "/" * 400, "label": "/w=="}
    assert client.discard_dead_letters("m", [letters[0]["id"]]) == 1
    with pytest.raises(NotFound, match="no dead letter"):
        client.replay_dead_letters("m", [letters[1]["id"], letters[0]["id"]])

    status = client.reset("m")
    assert (status["samples_learned"], status["classes"], status["forest"]["n_trees"]) == (0, [], 7)
    assert client.predict("m", [1])["label"] is None
    assert client.replay_dead_letters("m") == 250
    wait_until(lambda: client.status("m")["samples_learned"] == 250)
    assert client.dead_letters("m") == []
    client.create("direct", forest={"n_trees": 7})
    client.push("direct", as_samples(*blobs(250)), wait=True)
    assert client.predict("m", [0] * 4) == client.predict("direct", [0] * 4)  # so the order was kept


def test_a_model_moves_from_sqlite_to_redis_and_back_and_goes_on_as_before(tmp_path, redis_url):
    samples, file = as_samples(*hidden_direction(600), prefix="s"), tmp_path / "m.liveforest"
    with serving(Settings(data=tmp_path, port=0)) as first, serving(Settings(redis=redis_url, port=0)) as second:
        source, target = Client(first), Client(second)
        source.create("m", forest={"n_trees": 10})
        with pytest.raises(Conflict, match="nothing to export"):
            source.export_model("m", file)
        assert list(tmp_path.glob("m.*")) == []
        source.push("m", samples[:500])
        assert source.tune("m", force=True)["promoted"]
        source.push("m", samples[500:], wait=True)
        source.push("m", samples[599] | {"label": "a late class"})
        for i, (old, new) in enumerate([("m", "moved"), ("moved", "back")]):
            source.export_model(old, file)
            assert target.import_model(new, file)["samples_learned"] == 600
            assert target.predict_many(new, samples) == source.predict_many(old, samples)
            assert ExportedModel(file).predict_many(samples) == source.predict_many(old, samples)
            for client, name in ((source, old), (target, new)):
                client.push(name, [*samples[10:20], samples[i] | {"label": f"corrected{i}"}], wait=True)
            assert target.predict_many(new, samples) == source.predict_many(old, samples)
            assert f"corrected{i}" in target.status(new)["classes"]
            source, target = target, source
        assert source.rollback("back")["promoted"]
        assert source.status("back")["samples_remembered"] == 600
        with pytest.raises(Conflict, match="already a model"):
            source.import_model("m", file)


@pytest.mark.parametrize("backbone", [FAST_BACKBONE, pytest.param(DEFAULT_BACKBONE, marks=pytest.mark.slow)])
def test_an_exported_image_model_predicts_with_no_network_and_no_cache(tmp_path, url, backbone):
    name, file, picture = backbone[:6], tmp_path / "file", tmp_path / "circle.png"
    picture.write_bytes(drawing("circle", 99))
    with Client(url) as client:
        client.create(name, backbone=backbone)
        client.push(name, [{"image": drawing(s, i), "label": s} for i in range(4) for s in ("circle", "stripes")])
        client.export_model(name, file)
        expected = client.predict(name, image=picture)
        client.import_model(f"{name}2", file)
        assert client.predict(f"{name}2", image=picture) == expected
    bare = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty"), "HF_HUB_CACHE": str(tmp_path)}
    offline = json.loads(subprocess.check_output([sys.executable, "-c", OFFLINE, file, picture], env=bare))
    assert offline["label"] == "circle"
    assert np.allclose(list(offline["probabilities"].values()), list(expected["probabilities"].values()), atol=0.02)

    strict = Settings(data=tmp_path, port=0, backbone="other", allowed_backbones=[])
    with serving(strict) as other, pytest.raises(InvalidInput, match="not allowed"):
        Client(other).import_model("m", file)


def test_the_commands_look_after_a_model(tmp_path, url):
    def run(*arguments, answer=None, status=0):
        done = subprocess.run(
            [COMMAND, *arguments, "--url", url], input=answer, capture_output=True, text=True, cwd=tmp_path
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    Client(url).push("cared", as_samples(*blobs(30)))
    assert "cared.liveforest" in run("export", "cared")
    assert "learnt 30 samples?" in run("delete", "cared", answer="n\n", status=1)
    run("delete", "cared", "--yes")
    assert "No such file" in run("import", "cared", "absent", status=1)
    assert "30 samples of 3 classes" in run("import", "cared", "cared.liveforest")
    assert ["cared", "features", "30", "3"] in [line.split()[:4] for line in run("models").splitlines()]
    assert run("dead-letters", "replay", "cared") == "Queued 0 dead letters again.\n"
    run("reset", "cared", answer="y\n")
    assert Client(url).status("cared")["samples_learned"] == 0
