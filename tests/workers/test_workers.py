"""The workers, stepped by hand so that each ordering can be forced. Each test runs on both stores."""

import numpy as np
import pytest
import redis
from parts import as_entry, as_samples, blobs
from stepping import Process

from liveforest.forest_options import ForestOptions
from liveforest.model.checkpoint import write_checkpoint
from liveforest.model.live import LiveModel
from liveforest.model.updates import apply_block
from liveforest.records import LEARN, Record
from liveforest.settings import Settings
from liveforest.store.checkpoints import Checkpoints
from liveforest.store.connect import connect

pytestmark = pytest.mark.usefixtures("by_hand")

BAD_ENTRIES = [
    ({b"features": b"[1, 2, 3]", b"label": b"0"}, "has 3 values"),
    ({b"features": b"[1, 2", b"label": b"0"}, "not valid JSON"),
    ({b"features": b"[" * 5000, b"label": b"0"}, "not valid JSON"),
    ({b"features": b"[1, 2, 3, 4]"}, "label is missing"),
    ({b"features": b"[1, 2, 3, 1e999]", b"label": b"0"}, "feature 3"),
    ({b"features": b'[1, 2, 3, "x"]', b"label": b"0"}, "features[3]"),
    ({b"features": b'{"a": 1}', b"label": b"0"}, "learnt lists"),
    ({b"features": b"[1, 2, 3, 4]", b"label": b"\xff"}, "label is not UTF-8"),
    ({b"features": b"[1, 2, 3, 4]", b"label": b"0", b"weight": b"-1"}, "weight"),
    ({b"features": b"[1, 2, 3, 4]", b"label": b"0", b"wieght": b"1"}, "wieght"),
    ({b"features": b"[1, 2, 3, 4]", b"label": b"0", b"version": b"7"}, "version"),
    ({b"features": b"[1, 2, 3, 4]", b"label": b"0", b"served": b"0", b"check": b"3 1e-300 " + b"0 " * 12}, "check"),
    ({b"features_f32": b"12345", b"label": b"0"}, "5 bytes"),
    ({b"image": b"no picture", b"label": b"0"}, "image"),
    ({b"label": b"0"}, "features, image or text"),
]


def test_each_bad_entry_is_one_dead_letter_and_its_neighbours_are_learnt(start, store):
    good = [as_entry(sample) for sample in as_samples(*blobs(len(BAD_ENTRIES)))]
    good[0] = {b"features_f32": np.ones(4, "<f4").tobytes(), b"label": b"raw"}
    store.queue.add("m", [entry for (bad, _), each in zip(BAD_ENTRIES, good, strict=True) for entry in (bad, each)])
    model = start().learn([])
    assert model.samples_learned == len(good)
    assert "raw" in model.forest.labels
    for letter, (fields, reason) in zip(reversed(store.dead_letters.newest("m", 99)), BAD_ENTRIES, strict=True):
        assert reason in letter.fields[b"reason"].decode()
        assert fields.items() <= letter.fields.items()


def test_an_entry_trimmed_by_its_producer_does_not_stop_the_queue(redis_url):
    settings = Settings(redis=redis_url)
    process = Process(connect(settings), settings)
    process.push(as_samples(*blobs(3)))
    process.store.queue.take(["m"], process.extractor._name, 9, 0)
    redis.Redis.from_url(redis_url).xtrim("liveforest:{m}:samples", 2, approximate=False)
    assert process.learn([]).samples_learned == 2
    assert b"MAXLEN" in process.store.dead_letters.newest("m", 9)[0].fields[b"reason"]


def test_an_id_sent_again_replaces_its_sample_and_a_retry_changes_nothing(process):
    samples = as_samples(*blobs(100), prefix="s")
    odd = {"id": "odd", "features": [9.0, -9.0, 9.0, -9.0], "label": "first"}
    before = process.learn([*samples, odd]).predict(np.array([odd["features"]]))
    assert np.array_equal(process.learn([odd, *samples]).predict(np.array([odd["features"]])), before)

    model = process.learn([odd | {"label": "second"}])
    probabilities = dict(zip(model.forest.labels, model.predict(np.array([odd["features"]]))[0], strict=True))
    assert (model.samples_learned, len(model.memory.remembered)) == (101, 101)
    assert probabilities["first"] == 0
    assert probabilities["second"] > 0.6
    anonymous = {"features": odd["features"], "label": "second"}
    assert process.learn([anonymous, anonymous, anonymous | {"id": "other"}]).samples_learned == 104


def test_an_older_record_that_arrives_late_loses():
    model = LiveModel(ForestOptions(n_trees=5))
    apply_block(model, [Record(LEARN, "10-0", "a", "new", 1, "d")], np.ones((1, 2)))
    assert apply_block(model, [Record(LEARN, "9-0", "a", "old", 1, "d")], np.ones((1, 2))) == ["9-0"]
    assert (model.forest.labels, model.samples_learned) == (["new"], 1)


def test_how_samples_fall_into_blocks_changes_nothing():
    x, y = blobs(300, 12, noise=2)
    x[:150, 5:] = np.nan  # columns that appear later
    records = [Record(LEARN, f"{i}-0", f"id{i % 250}", str(label), 1, f"{i}") for i, label in enumerate(y)]
    whole, pieces = LiveModel(ForestOptions(n_trees=5)), LiveModel(ForestOptions(n_trees=5))
    apply_block(whole, records, x)
    for start in range(0, 300, 7):
        apply_block(pieces, records[start : start + 7], x[start : start + 7, : 5 if start < 140 else 12])
    assert write_checkpoint(whole) == write_checkpoint(pieces)


def test_restart_after_save_learns_nothing_twice_and_equals_never_stopping(process, start):
    for seed in range(4):
        process.learn(as_samples(*blobs(100, seed=seed, noise=2)))
        if seed < 3:
            process.save()
    assert process.store.log.read({"m": 0}, 1, 0)["m"][0].number == 3  # trimmed behind the older checkpoint
    assert len([key for key in process.store.blobs.keys("m") if key.startswith("checkpoint:")]) == 2
    restarted = start().follow()
    assert restarted.samples_learned == 400
    assert write_checkpoint(restarted) == write_checkpoint(process.model)


@pytest.mark.parametrize("n_saves", [1, 3])
def test_a_damaged_newest_checkpoint_loses_nothing(process, start, n_saves):
    for seed in range(n_saves):
        process.learn(as_samples(*blobs(50, seed=seed)))
        process.save()
    damaged = Checkpoints(process.store.blobs, "m").kept()[-1]
    process.store.blobs.put("m", f"{damaged.key}/0", b"rubbish")
    restarted = start()
    assert write_checkpoint(restarted.follow()) == write_checkpoint(process.model)
    restarted.save()
    assert damaged not in Checkpoints(process.store.blobs, "m").kept()


def test_a_learner_that_finds_a_gap_loads_the_checkpoint(process, start):
    process.learn(as_samples(*blobs(50)))
    slow = start()
    slow.follow()
    for seed in range(1, 4):
        process.learn(as_samples(*blobs(50, seed=seed)))
        process.save()
    assert write_checkpoint(slow.follow()) == write_checkpoint(process.model)


def test_a_learner_on_a_branch_that_the_store_lost_reloads(process, start):
    process.learn(as_samples(*blobs(50)))
    astray = start()
    model = astray.follow()
    apply_block(model, [Record(LEARN, "1-0", None, "lost", 1, "d")], np.ones((1, 4)))
    model.cursor = model.cursor._replace(number=2, chain="a block from before a failover")
    for seed in (1, 2):
        process.learn(as_samples(*blobs(50, seed=seed)))
    assert write_checkpoint(astray.follow()) == write_checkpoint(process.model)


def test_a_learner_that_was_taken_over_saves_and_publishes_nothing(process, start, store):
    process.learn(as_samples(*blobs(50)))
    claimed = process.learner.claims["m"]
    start().learn(as_samples(*blobs(50, seed=1)))
    before = store.registry.tail("m").published
    process.learner.step(0)  # on its old cards
    assert claimed.replay.model.samples_learned == 100
    process.learner.saver.finish(claimed, process.directory.infos["m"])
    assert (store.registry.tail("m").published, Checkpoints(store.blobs, "m").kept()) == (before, ())


def test_a_listed_learner_keeps_its_model(process, start, store):
    process.learn(as_samples(*blobs(50)))
    store.leases.attend([process.directory.learner_name], 60_000)
    other = start()
    other.directory.step()
    other.learner.step(0)
    assert other.learner.claims == {}


def test_originals_and_the_ledger_are_bounded_with_the_memory(start):
    process = start()
    process.create(n_trees=100, memory_mb=1)
    model = process.learn(as_samples(*blobs(2500), prefix="s"))
    process.save()
    assert model.samples_learned == 2500
    assert len(model.memory.remembered) <= model.forest.capacity < 400
    assert set(process.store.originals.keys("m")) == model.memory.positions()
    assert len(model.ledger.pushed) <= 5 * model.forest.capacity
    assert process.learn(as_samples(*blobs(2500), prefix="s")[-1000:]).samples_learned == 2500


def test_a_model_from_a_newer_release_does_not_stop_the_others(process):
    process.store.registry.create("newer", "e")
    process.store.blobs.put("newer", "spec", b'{"version": 2}')
    assert process.learn(as_samples(*blobs(10))).samples_learned == 10


def test_originals_keep_to_their_budget_however_samples_fall_into_blocks():
    x, y = blobs(300)
    records = [Record(LEARN, f"{i}-0", None, str(label), 1, "d", size=30_000) for i, label in enumerate(y)]
    records[0] = records[0]._replace(label="rare")
    whole, pieces = (LiveModel(ForestOptions(n_trees=5, memory_mb=1)) for _ in range(2))
    released = apply_block(whole, records, x)
    for start in range(0, 300, 7):
        apply_block(pieces, records[start : start + 7], x[start : start + 7])
    assert 100 < len(whole.memory.remembered) <= 4e6 / 30_000
    assert len(whole.memory.evicted) == 2e6 // 30_000 == 300 - len(released) - len(whole.memory.remembered)
    assert "0-0" in whole.memory.positions()
    assert write_checkpoint(whole) == write_checkpoint(pieces)


def test_a_learner_on_a_branch_that_the_store_lost_saves_nothing(process):
    process.learn(as_samples(*blobs(50)))
    process.model.cursor = process.model.cursor._replace(number=9, chain="a block from before a failover")
    process.save()
    assert Checkpoints(process.store.blobs, "m").kept() == ()
