"""A tuner that was stopped for a while, and wakes when others have gone on."""

import threading
from dataclasses import replace

import pytest
from processes import wait_until

from liveforest.clients import Client
from liveforest.encoders.recipe import Backbone
from liveforest.errors import DamagedFile
from liveforest.service.server import serving
from liveforest.spec import ModelSpec
from liveforest.store.catalog import Catalog
from liveforest.store.formats.generations import Generation
from liveforest.store.generations import Generations
from liveforest.store.jobs import Job, Jobs, Running
from liveforest.store.schemas import change_schema, read_schema
from liveforest.workers.tuning.attempt import Attempt, Context


@pytest.fixture
def catalog(store, settings):
    """Its model has had three generations."""
    (catalog := Catalog(store, settings)).put("m", ModelSpec())
    for previous, id in (("0", "1-a"), ("1-a", "2-b"), ("2-b", "3-c")):
        Generations(store.blobs, "m").save(Generation(id, previous), Backbone.first())
    assert store.log.promote("m", "", "3-c", b"block")
    return catalog


def test_its_erasure_deletes_no_later_generation(catalog, store):
    (generations := Generations(store.blobs, "m")).forget_before("2-b")
    assert [each.id for each in generations.lineage("3-c")] == ["3-c", "2-b", "0"]
    with pytest.raises(DamagedFile):
        generations.describe("1-a")


def test_it_does_not_discard_its_candidate_which_has_served_meanwhile(catalog, store, settings):
    running = Running(job=Job(), owner="stalled", candidate="2-b", n_embedded=0, started_at=1)
    Jobs(store, "m").update(lambda state: setattr(state, "running", running))
    attempt = Attempt(Context(catalog, settings, threading.Event()), catalog.look("m"), running)
    attempt._outcome["depth"] = "head"
    attempt.close("done")
    assert len(Generations(store.blobs, "m").lineage("3-c")) == 4


def test_a_class_that_an_erasure_took_too_early_is_put_back(store, settings):
    with serving(settings) as url, Client(url) as client:
        client.push("m", [[0], [1]], ["old", "new"], wait=True)
        change_schema(store, "m", lambda schema: replace(schema, labels=schema.labels.without(["new"])))
        client.rebuild("m")
        wait_until(lambda: read_schema(store, "m").labels.classes == ("old", "new"), 30)
