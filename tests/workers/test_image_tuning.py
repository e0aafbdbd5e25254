"""Tuning a real backbone through the service. Small scales keep it quick."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from parts import drawing
from processes import wait_until

from liveforest.clients import Client
from liveforest.encoders.samples import Encoder
from liveforest.errors import InvalidInput
from liveforest.service.server import serving
from liveforest.settings import DEFAULT_BACKBONE, FAST_BACKBONE, Settings
from liveforest.workers.tuning import round

SHAPES = ("circle", "stripes")
QUICK = {"scales": [70], "force": True}


def sample(i):
    return {"image": drawing(SHAPES[i % 2], i), "label": SHAPES[i % 2]}


@contextmanager
def kept_busy(client):
    """Pushes and predictions without pause. Yields the replies, all of which must be right."""
    replies, done, before = [], threading.Event(), client.status("m")["samples_learned"]

    def work():
        while not done.wait(0.5):
            new = sample(1000 + before + len(replies))
            client.push("m", [new])
            replies.append(client.predict("m", image=new["image"]))
            assert replies[-1]["label"] == new["label"]

    with ThreadPoolExecutor() as pool:
        busy = pool.submit(work)
        try:
            yield replies
        finally:
            done.set()
        busy.result()
    wait_until(lambda: client.status("m")["lag"] == 0)
    status = client.status("m")
    assert status["samples_learned"] == status["samples_remembered"] == before + len(replies)


@pytest.fixture
def settings(tmp_path):
    return Settings(data=tmp_path, port=0, backbone=FAST_BACKBONE, checkpoint_interval_s=1)


def teach(client):
    client.create("m", forest={"n_trees": 15}, tuning={"auto": False})
    client.push("m", map(sample, range(90)), wait=True)


def test_tuning_moving_and_rolling_back_drop_nothing_and_survive_a_restart(settings):
    with serving(settings) as url, Client(url) as client:
        teach(client)
        with kept_busy(client) as replies:
            for generation, (change, depth) in enumerate(
                [
                    (lambda: client.tune("m", **QUICK), "last_stage"),
                    (lambda: client.tune("m", **QUICK, depth="head", backbone=DEFAULT_BACKBONE), "head"),
                    (lambda: client.rollback("m"), None),
                    (lambda: client.tune("m", **QUICK, depth="head"), "head"),
                ],
                start=1,
            ):
                outcome = change()
                assert (outcome["generation"], outcome["depth"]) == (generation, depth), outcome["reason"]
                wait_until(lambda: replies[-1]["generation"] == outcome["generation"], 30)  # noqa: B023
                if generation == 2:
                    assert client.create("m", backbone=DEFAULT_BACKBONE)["backbone"] == DEFAULT_BACKBONE
        listed = client.generations("m")["generations"]
        assert [each["backbone"] == DEFAULT_BACKBONE for each in listed] == [False, False, True, False, False]
        assert [each["restores"] for each in listed] == [None, 1, None, None, None]
        before = client.predict("m", image=drawing("circle", 5000))
    with serving(settings) as url, Client(url) as client:
        wait_until(lambda: client.status("m")["generation"] == 4)
        assert client.predict("m", image=drawing("circle", 5000)) == before


def test_a_swap_in_the_middle_of_a_prediction_mixes_nothing(settings, monkeypatch):
    with serving(settings) as url, Client(url) as client:
        teach(client)
        image, embed = drawing("circle", 5000), Encoder.encode
        before = client.predict("m", image=image)

        def embed_then_swap(*arguments):
            vectors = embed(*arguments)
            assert client.tune("m", **QUICK, depth="head")["promoted"]
            return vectors

        with monkeypatch.context() as patch:
            patch.setattr(Encoder, "encode", embed_then_swap)
            assert client.predict("m", image=image) == before
        assert client.predict("m", image=image)["generation"] == 1

        with pytest.raises(InvalidInput, match="not allowed"):
            client.tune("m", backbone="/etc")

        monkeypatch.setattr(round, "CLOSING_S", 1e6)
        assert "Raise budget_s" in client.tune("m", **QUICK)["reason"]
