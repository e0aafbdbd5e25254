"""What must not go wrong in silence while the service runs."""

import re
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import timm
import torch
from parts import as_samples, blobs, drawing
from processes import RedisServer, wait_until, web

from liveforest.clients import Client
from liveforest.devices import _has_working_gpu, pick_device
from liveforest.encoders.networks import pretrained
from liveforest.errors import Conflict, Unavailable
from liveforest.service.server import serving
from liveforest.settings import Settings
from liveforest.store.formats.keys import Key, Keys, hash_of
from liveforest.store.sqlite.database import Database
from liveforest.workers.processes import children
from liveforest.workers.reading import reader

IMAGES = [{"image": drawing(shape, i), "label": shape} for i in range(60) for shape in ("circle", "stripes")]


def save_backbone(folder, seed):
    torch.manual_seed(seed)
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)


@pytest.fixture
def restart(monkeypatch):
    """As a new process would, it forgets the networks that were loaded."""
    return lambda: monkeypatch.setattr(pretrained.cache, "networks", {})


@pytest.fixture
def with_images(tmp_path, restart):
    save_backbone(tmp_path / "net", 0)
    settings = Settings(data=tmp_path, port=0, backbone=str(tmp_path / "net"))
    with serving(settings) as url, Client(url) as client:
        client.push("images", IMAGES, wait=True)
        client.push("rows", as_samples(*blobs(20)), wait=True)
    restart()
    return settings


def test_other_weights_under_the_same_name_are_refused_until_the_model_is_moved(with_images, tmp_path):
    save_backbone(tmp_path / "net", 1)
    with serving(with_images) as url, Client(url, retries=0) as client:
        pinned = client.status("images")["weights"]
        with pytest.raises(Unavailable, match=r"other weights.*--force"):
            client.predict("images", image=IMAGES[0]["image"])
        assert client.create("images", weights={"fingerprint": "0" * 16})["weights"] == pinned
        outcome = client.tune("images", backbone=with_images.backbone, force=True, depth="head")
        assert outcome["promoted"], outcome["reason"]
        assert client.predict("images", image=IMAGES[0]["image"])["label"] == "circle"


def test_a_backbone_that_never_loads_holds_up_no_other_model(with_images, monkeypatch):
    given_up = threading.Event()
    monkeypatch.setattr(pretrained.cache, "_load", lambda *_: given_up.wait() and 1 / 0)
    monkeypatch.setattr(reader, "WARMING_PATIENCE_S", 1)
    with serving(with_images) as url, Client(url, retries=0) as client:
        try:
            assert client.predict("rows", blobs(1)[0][0])["label"]
            wait_until(lambda: web.get(f"{url}/readyz").is_success, 30)
        finally:
            given_up.set()
        with pytest.raises(Unavailable, match="could not be loaded"):
            client.predict("images", image=IMAGES[0]["image"])


def test_a_label_replaces_content_only_for_those_who_may_push_and_says_so(tmp_path):
    scopes = {"camera": ["predict"], "reviewer": ["review"], "owner": ["admin"]}
    keys = Keys(keys={name: Key(sha256=hash_of(name.encode()), scopes=each) for name, each in scopes.items()})
    keys.write(tmp_path / "keys.json")
    with serving(Settings(data=tmp_path, port=0, keys_file=tmp_path / "keys.json")) as url:
        camera, reviewer, owner = (Client(url, api_key=name) for name in scopes)
        owner.push("m", {"id": "s", "features": [1, 2], "label": "a"}, wait=True)
        for predictor, labeller in ((camera, owner), (owner, reviewer)):
            predictor.predict("m", [7, 7], id="s")
            with pytest.raises(Conflict, match="other content"):
                labeller.label("m", "s", "b")
            assert owner.sample("m", "s")["features"] == [1, 2]
        headers, body = {"Authorization": "Bearer owner"}, {"id": "s", "label": "b"}
        reply = web.post(f"{url}/v1/models/m/labels?wait=true", json=body, headers=headers, timeout=60).json()
        assert "'s' is replaced" in reply["warnings"][0]
        assert owner.sample("m", "s")["features"] == [7, 7]


@pytest.mark.parametrize("text", ["two\nlines", "ends\n", "a\r\n/b"])
def test_an_id_or_a_label_with_a_line_break_can_be_reached(url, text):
    with Client(url) as client:
        client.push(
            "breaks", [{"id": text, "features": [1], "label": "a"}, {"features": [2], "label": text}], wait=True
        )
        assert client.sample("breaks", text)["id"] == text
        client.delete_sample("breaks", text)
        client.remove_class("breaks", text)
        assert client.status("breaks")["samples_learned"] == 0


def test_a_flood_of_new_columns_evicts_no_pinned_sample(url):
    with Client(url) as client:
        client.create("wide", forest={"n_trees": 10, "memory_mb": 8})
        pins = [{"features": {"x": i}, "label": i % 2, "pinned": True} for i in range(400)]
        client.push("wide", pins, wait=True)
        client.push("wide", {"features": {f"c{i}": 1 for i in range(4000)}, "label": 0}, wait=True)
        for _ in range(2):
            status = client.status("wide")
            assert status["samples_remembered"] == 401
            assert any("columns are not learnt" in warning for warning in status["warnings"])
            assert client.predict("wide", {"x": 3, "c3999": 1})["label"]
            assert client.rebuild("wide")["promoted"]


def test_counters_never_fall_and_a_silent_store_is_reported(tmp_path):
    with RedisServer(tmp_path) as server, serving(Settings(redis=server.url, port=0)) as url, Client(url) as client:

        def figure(name):
            text = web.get(f"{url}/metrics", timeout=8).text  # A command to Redis times out later than this.
            return float(re.search(rf"(?m)^liveforest_{name}\S* (\S+)", text)[1])

        client.push("m", as_samples(*blobs(5), prefix="a"), wait=True)
        assert figure("samples_learned_total") == 5
        client.delete_sample("m", "a0")
        assert figure("samples_learned_total") == 5
        client.push("m", as_samples(*blobs(2), prefix="b"), wait=True)
        assert figure("samples_learned_total") == 7

        with server.client.pipeline() as producer:
            for _ in range(3):
                producer.xadd(
                    "liveforest:{m}:samples", {"features": "[1,2,3,4]", "label": "a"}, maxlen=1, approximate=False
                )
            producer.execute()
        assert figure("trimmed_total") == client.status("m")["trimmed"] == 2
        assert "MAXLEN" in client.status("m")["warnings"][-1]

        server.process.send_signal(signal.SIGSTOP)
        try:
            assert figure("store_up") == 0
        finally:
            server.process.send_signal(signal.SIGCONT)


def test_the_port_that_kubernetes_sets_for_a_service_is_passed_over(monkeypatch):
    monkeypatch.setenv("LIVEFOREST_PORT", "tcp://10.0.0.11:80")
    assert Settings.load().port == 8000


def test_a_gpu_that_cannot_compute_is_passed_over(monkeypatch, caplog):
    def ones(*_, **__):
        raise RuntimeError("no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", ones)
    _has_working_gpu.cache_clear()
    assert pick_device("auto").type == "cpu"
    _has_working_gpu.cache_clear()
    assert "no kernel image" in caplog.text


def test_the_embedded_store_asks_for_a_full_sync(tmp_path):
    with Database(tmp_path).transaction() as db:
        assert db.execute("PRAGMA fullfsync").fetchone() == (1,)


def test_a_round_whose_tuner_died_at_its_start_ends_quietly():
    command = [sys.executable, "-c", f"from {children.__name__} import main; main()"]
    half = np.zeros(99).dumps()[:50]
    assert subprocess.run(command, input=half, capture_output=True, check=True).stderr == b""
