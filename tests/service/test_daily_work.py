"""Late labels, corrections, reasons and review, through the client and a running service."""

import io
import threading
import time

import numpy as np
import pytest
from parts import as_samples, blobs, drawing
from PIL import Image
from processes import RedisServer

from liveforest.clients import Client, ExportedModel
from liveforest.errors import Conflict, InvalidInput, NotFound
from liveforest.model.insight.novelty import Yardstick
from liveforest.model.room import Room
from liveforest.service.operations import edits
from liveforest.service.server import serving
from liveforest.settings import Settings
from liveforest.workers.ingest import extractor

X, Y = blobs(300)
FAR = [30.0, -30.0, 30.0, 30.0]


@pytest.fixture
def client(url):
    with Client(url) as client:
        client.create("m", forest={"n_trees": 30}, tuning={"auto": False})
        client.push("m", as_samples(X, Y, prefix="s"), metadata={"batch": 1}, wait=True)
        yield client
        client.delete("m")


def test_a_label_reaches_its_prediction_through_another_process(settings):
    alone = settings.model_copy(update={"workers": False})
    with serving(settings) as first, serving(alone) as second, Client(first) as a, Client(second) as b:
        a.push("m", as_samples(X, Y), wait=True)
        served = a.predict("m", FAR, id="a/b?c", metadata={"camera": "left"})["label"]
        assert b.label("m", "a/b?c", "new") == {"accepted": 1, "learned": True}
        assert b.predict("m", FAR)["label"] == "new"
        assert a.sample("m", "a/b?c")["metadata"] == {"camera": "left"}
        assert (a.quality("m")["confusion"]["new"], a.status("m")["waiting"]) == ({served: 1}, 0)
        a.label("m", "a/b?c", "newer")
        assert b.sample("m", "a/b?c")["label"] == b.predict("m", FAR)["label"] == "newer"
        with pytest.raises(NotFound, match="no sample 'nobody'"):
            b.label_many("m", {"a/b?c": "x", "nobody": "x"})
        assert a.status("m")["classes"] == ["0", "1", "2", "newer"]


def test_accuracy_is_scored_on_what_was_served(client):
    served = client.predict_many("m", [{"id": i, "features": FAR} for i in range(20)])[0]["label"]
    client.label_many("m", dict.fromkeys(range(20), "new"))  # After the first, it would have been right.
    assert client.quality("m")["confusion"]["new"] == {served: 20}
    scores = client.quality("m")["classes"]["new"]
    assert [scores[name] for name in ("precision", "recall", "support", "remembered")] == [None, 0, 20, 20]


def test_predictions_wait_within_their_time_and_budget_and_go_on_without_the_store(tmp_path):
    with RedisServer(tmp_path) as server:
        settings = Settings(redis=server.url, port=0, waiting_life_s=3, max_waiting_mb=0.01)
        with serving(settings) as url, Client(url) as client:
            client.push("m", as_samples(X, Y), wait=True)
            client.predict_many("m", [{"id": i, "features": FAR} for i in range(100)])
            assert 5 < (status := client.status("m"))["waiting"] == 100 - status["displaced"] < 50
            with pytest.raises(NotFound, match="given way"):
                client.label("m", 0, "a")
            time.sleep(3)
            assert client.review("m") == []
            server.kill()
            assert client.predict("m", X[0], id="late").items() >= {"label": str(Y[0]), "kept": False}.items()


def test_a_retry_does_not_undo_a_correction(client):
    client.label("m", "s0", "other")
    client.push("m", as_samples(X, Y, prefix="s"), wait=True)
    assert (client.sample("m", "s0")["label"], client.status("m")["samples_learned"]) == ("other", 300)


@pytest.mark.parametrize("id", ["..", "a/../b", "x y%20#", "<b>é</b>", "@1-0"])
def test_any_id_or_label_can_be_addressed(client, id):
    client.push("m", {"id": id, "features": FAR, "label": id}, wait=True)
    assert client.rename_class("m", id, f"{id}!")["changed"] == 1
    assert client.sample("m", id)["features"] == FAR
    assert client.delete_sample("m", id) == {"deleted": 1, "learned": True, "rebuilding": False}
    assert (client.status("m")["samples_learned"], client.status("m")["classes"]) == (300, ["0", "1", "2"])
    with pytest.raises(NotFound):
        client.delete_sample("m", id)


def test_a_sample_without_an_id_is_given_a_handle(client, http):
    http.post("/m/samples?wait=true", json={"features": FAR, "label": "far"})
    (sample,) = client.samples("m", label="far")
    client.pin("m", sample["id"])
    assert client.samples("m", pinned=True) == [sample | {"pinned": True}]


def test_undoing_a_bad_batch_brings_back_the_trees_that_it_cost(client, http):
    x, y = blobs(1200, seed=1)
    client.push("m", x, (y + 1) % 3, metadata={"batch": 2, "source": "night"}, wait=True)
    assert client.status("m")["discards"] > 0
    assert len(client.samples("m", metadata={"batch": 2.0}, limit=5000)) == 1200
    for slip in ("", "?metadata=2", "?batch=2", "?label=0&label=1"):
        assert http.delete(f"/m/samples{slip}").status_code == 422
    assert client.delete_samples("m", metadata={"batch": "2"}) == {
        "deleted": 1200,
        "learned": True,
        "rebuilding": False,
    }
    assert np.mean([int(each["label"]) for each in client.predict_many("m", x)] == y) > 0.98
    assert (client.status("m")["samples_learned"], client.rounds("m")["rounds"][0]["action"]) == (300, "rebuild")


def test_classes_are_renamed_merged_and_removed(client):
    client.create("m", abstain={"classes": {"0": 0.25}})
    client.predict("m", X[Y == 0][0], id="p")
    client.rename_class("m", 0, "zero")
    client.label("m", "p", "zero")
    assert "0" not in client.quality("m")["confusion"]["zero"]
    assert client.status("m")["abstain"]["classes"] == {"zero": 0.25}
    with pytest.raises(Conflict, match="merge"):
        client.rename_class("m", 1, "zero")
    client.rename_class("m", 1, "zero", merge=True)
    assert client.predict("m", X[Y == 1][0])["label"] == "zero"
    assert client.remove_class("m", "zero")["deleted"] == (Y < 2).sum() + 1
    assert client.predict("m", X[Y == 1][0])["probabilities"] == {"2": 0.5}


def test_the_model_abstains_below_a_class_threshold_and_so_does_its_export(client, tmp_path):
    between = (X[Y == 0].mean(axis=0) + X[Y == 1].mean(axis=0)) / 2
    plain = client.predict("m", between, top_k=2)
    assert len(plain["probabilities"]) == 2
    client.create("m", abstain={"below": 0.1, "classes": {plain["label"]: 1}})
    assert client.predict("m", between, top_k=2, id="p") == plain | {"id": "p", "label": None, "abstained": True}
    assert client.predict("m", X[Y == 2][0])["abstained"] is False
    client.label("m", "p", "2")
    assert client.quality("m")["samples"] == 300
    client.export_model("m", tmp_path / "m")
    assert ExportedModel(tmp_path / "m").predict(between) == client.predict("m", between)


@pytest.mark.parametrize("tuned", [False, True])
def test_reasons_name_the_feature_that_decides(url, tuned):
    x, name = np.random.default_rng(0).normal(size=(400, 4)), f"named-{tuned}"
    with Client(url) as client:
        client.push(
            name, [{"features": dict(zip("wxyz", row, strict=True)), "label": row[2] > 0} for row in x], wait=True
        )
        assert not tuned or client.tune(name, force=True)["promoted"]
        answer = client.predict(name, {"w": 0.3, "x": 0.1, "y": 1.5, "z": -0.2}, reasons=True)
    features, samples = answer["reasons"]["features"], answer["reasons"]["samples"]
    assert features["y"] > 4 * max(abs(features[other]) for other in "wxz")
    assert answer["reasons"]["baseline"] == pytest.approx(0.5, abs=0.15)
    assert [each["label"] for each in samples] == ["true"] * 5
    assert 1 >= samples[0]["shared_leaves"] >= samples[-1]["shared_leaves"] > 0


def test_novelty_is_high_until_such_a_sample_is_learnt(client):
    scores = [each["novelty"] for each in client.predict_many("m", [FAR, *blobs(100, seed=5)[0]], novelty=True)]
    assert scores[0] > 0.99
    assert np.mean(np.array(scores[1:]) < 0.5) > 0.85
    client.push("m", [FAR], ["far"], wait=True)
    assert client.predict("m", FAR, novelty=True)["novelty"] < 0.5


def test_review_offers_what_is_unknown_but_not_its_copies(client):
    strange = [{"id": f"strange{i}", "features": [0.0, 0.0, 0.0, i / 1000]} for i in range(10)]
    client.predict_many("m", strange + as_samples(*blobs(200, seed=3), prefix="p"))
    queue = [each["id"] for each in client.review("m", limit=3)]
    assert [id.startswith("strange") for id in queue] == [True, False, False]
    client.dismiss("m", queue[0])
    assert len(client.review("m", limit=1000)) == 209


def test_flipped_labels_lead_the_suspects_until_they_are_pinned(client):
    client.label_many("m", {f"s{i}": (Y[i] + 1) % 3 for i in range(10)})
    found = client.suspects("m", limit=10)
    assert {each["id"]: each["suggested"] for each in found} == {f"s{i}": str(Y[i]) for i in range(10)}
    client.pin("m", found[0]["id"])
    assert found[0]["id"] not in [each["id"] for each in client.suspects("m")]


def test_a_crop_applies_to_learning_predicting_and_late_labels(url, http):
    def beside(shape, other, seed):
        both = Image.new("RGB", (128, 64))
        for at, each in ((0, other), (64, shape)):
            both.paste(Image.open(io.BytesIO(drawing(each, seed))), (at, 0))
        return both

    with Client(url) as client:
        client.create("cropped", crop=[0.5, 0, 1, 1])
        assert client.predict("cropped", image=beside("circle", "circle", 0), keep=True)["label"] is None
        client.push(
            "cropped",
            [beside(shape, shape, i) for i in range(6) for shape in ("circle", "stripes")],
            ["circle", "stripes"] * 6,
            wait=True,
        )
        assert client.predict("cropped", image=np.array(beside("circle", "stripes", 9)), id="p")["label"] == "circle"
        assert len(client.review("cropped")) == 2
        client.label("cropped", "p", "circle")
        assert Image.open(io.BytesIO(http.get("/cropped/images/p").content)).size == (64, 64)
        same = {"id": "pinned", "image": beside("circle", "circle", 20)}
        client.push("cropped", [same], ["circle"], pinned=True, wait=True)
        client.predict("cropped", **same)
        client.label("cropped", "pinned", "stripes")
        assert client.sample("cropped", "pinned").items() >= {"label": "stripes", "pinned": True}.items()
        client.delete_sample("cropped", "p")
        assert http.get("/cropped/images/p").status_code == 404
        with pytest.raises(Conflict, match="crop"):
            client.create("cropped", crop=[0, 0, 1, 1])
        with pytest.raises(InvalidInput, match="shares"):
            client.create("pixels", crop=[0, 0, 640, 480])


def test_ordinary_samples_are_not_novel_where_features_outnumber_samples():
    x, y = blobs(460, n_features=500)
    yardstick = Yardstick(x[:60], y[:60])
    scores = np.concatenate([yardstick.score(x[60:][y[60:] == c], c, x[:60][y[:60] == c]) for c in range(3)])
    assert 0.8 < (scores < 0.5).mean() < 1


def test_review_shows_a_gap_as_null_and_leaves_out_what_was_pushed_since(client):
    client.predict_many("m", [{"id": "gap", "features": [1, None, 3, 4]}, {"id": "pushed", "features": FAR}])
    client.push("m", {"id": "pushed", "features": FAR, "label": "far"}, wait=True)
    assert [each["features"] for each in client.review("m")] == [[1, None, 3, 4]]
    assert client.status("m")["waiting"] == 1


def test_a_label_for_an_id_that_was_not_in_the_queue_after_all_is_not_called_learnt(client, monkeypatch):
    embed, make, edited = extractor.embed_entries, edits.try_edits, threading.Event()
    monkeypatch.setattr(edits, "QUEUE_PATIENCE_S", 0)
    monkeypatch.setattr(edits, "try_edits", lambda *given: make(*given) and not edited.set())
    monkeypatch.setattr(extractor, "embed_entries", lambda *given: edited.wait(60) and embed(*given))
    client.push("m", {"id": "queued", "features": FAR, "label": "a"})
    with pytest.raises(NotFound, match=r"'nobody'.* Labels not learnt: 1"):
        client.label_many("m", {"queued": "b", "nobody": "b"})
    assert client.sample("m", "queued")["label"] == "b"


def test_pins_are_refused_by_their_bytes_but_may_be_repeated(client, monkeypatch):
    client.pin("m", "s0")
    monkeypatch.setattr(Room, "budget", 150)  # Half of it holds one original of four numbers.
    client.pin("m", "s0")
    with pytest.raises(Conflict, match="half the memory"):
        client.pin("m", "s1")


def test_the_client_reads_files_as_the_command_does(client, tmp_path):
    (tmp_path / "t.csv").write_text("a,b,c,d,Label\n30,-30,30,30,far\n")
    np.save(tmp_path / "x.npy", X[:3] + 9)
    client.push("m", tmp_path / "t.csv")
    client.push("m", tmp_path / "x.npy", Y[:3], wait=True)
    assert client.predict_many("m", tmp_path / "t.csv")[0]["label"] == "far"
    assert client.status("m")["samples_learned"] == 304
    for day in range(2):  # Lists that name the same files in other folders replace nothing.
        (folder := tmp_path / str(day)).mkdir()
        (folder / "1.png").write_bytes(drawing("circle", day))
        (folder / "list.jsonl").write_text('{"image": "1.png", "label": "circle"}')
        client.push("days", folder / "list.jsonl", wait=True)
    assert client.status("days")["samples_learned"] == 2
