"""Entries that come after something newer, or to the wrong extractor."""

import threading

import anyio
import pytest
from parts import as_samples, blobs

from liveforest.data.samples.metadata import hashed
from liveforest.errors import Unavailable
from liveforest.records import Edit
from liveforest.service.operations import keeping
from liveforest.service.operations.dead_letters import settle
from liveforest.spec import Weights
from liveforest.store.edits import try_edits
from liveforest.store.fences import Outdated
from liveforest.store.formats.entries import dead_letter
from liveforest.store.streams import Batch


def labels(model):
    return {record.id: record.label for record in model.memory.records()}


def test_a_replayed_dead_letter_loses_to_a_newer_sample(process):
    old, store = as_samples(*blobs(2), "s"), process.store
    process.push(old)
    entries = store.queue.take(["m"], "crashed", 2, 0)["m"]
    letters = [dead_letter(entry, "it crashed") for entry in entries]
    assert store.log.commit("m", "0", Batch([entry.position for entry in entries], None, {}, letters))
    process.learn([old[0] | {"label": "newer"}])
    assert settle(process.catalog.look("m"), None, again=True) == 2
    process.extract()
    assert labels(process.follow()) == {"s0": "newer", "s1": str(old[1]["label"])}


def test_undoing_a_batch_that_is_still_queued_leaves_what_it_would_have_changed(process):
    before = labels(process.learn(samples := as_samples(*blobs(5), "s")))
    process.push([each | {"label": "bad", "metadata": '{"batch": "bad"}'} for each in samples])
    assert try_edits(process.store, "m", [Edit("delete_all", metadata=hashed({"batch": "bad"}))])
    process.extract()
    assert labels(process.follow()) == before


def test_batches_are_undone_in_any_order(process):
    (sample,) = as_samples(*blobs(1), "s")
    for batch in "abc":
        process.learn([sample | {"label": batch, "metadata": f'{{"batch": "{batch}"}}'}])
    for batch, left in (("b", {"s0": "c"}), ("c", {"s0": "a"}), ("a", {})):
        assert try_edits(process.store, "m", [Edit("delete_all", metadata=hashed({"batch": batch}))])
        assert labels(process.follow()) == left


def test_the_extractor_of_tables_hands_a_text_on(process):
    process.push([{"text": "my parcel is late", "label": "delivery"}])
    process.directory.step()
    process.extractor.step(0)
    queue = process.store.queue
    assert (process.catalog.look("m").spec.input, process.store.registry.tail("m").number) == ("text", 0)
    assert queue.reclaim("m", "of texts", 1, 5000) or queue.take(["m"], "of texts", 1, 0)


def test_a_model_that_is_deleted_during_its_first_batch_is_only_outdated(process):
    info = process.catalog.look("m")
    process.catalog.delete("m")
    with pytest.raises(Outdated):
        process.catalog.pin_weights(info, {"weights": Weights(fingerprint="0" * 16)})


def test_a_prediction_is_kept_by_a_store_that_is_only_slow(monkeypatch):
    monkeypatch.setattr(keeping, "REPLY_PATIENCE_S", 0)
    monkeypatch.setattr(keeping, "PAUSE_S", 0)
    answered, tries = threading.Event(), []

    def write():
        answered.wait()
        tries.append(len(tries))
        if len(tries) == 1:
            raise Unavailable("timed out")

    async def predict():
        assert await keeping.Keeper().keep("m", write, 10)
        answered.set()
        with anyio.fail_after(60):
            while tries != [0, 1]:
                await anyio.sleep(0.01)

    anyio.run(predict)
