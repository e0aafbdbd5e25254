"""Corrections, deletions and pins in the live model, in whatever order and batches they come."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parts import as_samples, blobs, hidden_direction
from stepping import accuracy

from liveforest.forest_options import ForestOptions
from liveforest.stream.blocks import LEARN, Edit, Record
from liveforest.workers.checkpoints import Checkpoints
from liveforest.workers.edits import try_edits
from liveforest.workers.live_model import LiveModel
from liveforest.workers.tuning import promotion
from liveforest.workers.tuning.jobs import Job
from liveforest.workers.tuning.vectors import Vectors


def record(n, label, id=None, **more):
    return Record(LEARN, f"{n}-0", id, label, 1.0, f"{n:016x}", **more)


def taught(n=300, **options):
    model, (x, y) = LiveModel(ForestOptions(n_trees=15, **options)), blobs(n)
    model.apply([record(i + 1, str(label), f"s{i}") for i, label in enumerate(y)], x)
    return model, x, y


def edit(model, *edits):
    return model.apply([], np.zeros((0, 0)), [(0, each._replace(position="9999999-0")) for each in edits])


def state(model):
    held = {kept.record.id: (kept.record.label, kept.record.pinned) for kept in model.remembered.values()}
    return held, model.samples_learned


IDS, LABELS = st.sampled_from("pqr"), st.sampled_from("abc")
EDITS = (
    st.builds(lambda op, id: Edit(op, id=id), st.sampled_from(["delete", "pin", "unpin"]), IDS)
    | st.builds(lambda id, to: Edit("relabel", id=id, to=to), IDS, LABELS)
    | st.builds(lambda label, to: Edit("rename", label=label, to=to), LABELS, LABELS)
    | st.builds(lambda label: Edit("delete_all", label=label), LABELS)
)


@given(st.lists(EDITS | st.tuples(IDS, LABELS), max_size=8), st.randoms(use_true_random=False))
def test_edits_that_overtake_their_samples_end_as_they_would_in_order(steps, random):
    placed = [
        step._replace(position=f"{n}-0") if isinstance(step, Edit) else record(n, step[1], step[0])
        for n, step in enumerate(steps, 1)
    ]
    late = [step for step in placed if isinstance(step, Record)]
    random.shuffle(late)
    states = []
    for order in (placed, [step for step in placed if isinstance(step, Edit)] + late):
        model = LiveModel(ForestOptions(n_trees=2))
        for step in order:
            model.apply(*(([], np.zeros((0, 0)), [(0, step)]) if isinstance(step, Edit) else ([step], np.ones((1, 2)))))
            model = LiveModel.from_bytes(model.to_bytes())
        states.append(state(model))
    assert states[0] == states[1]


def test_batches_and_restarts_change_nothing():
    x, y = blobs(900, n_features=200, noise=9)
    kinds = [{}, {"pinned": True}, {"served": "0"}, {"served": ""}, {"metadata": '{"a":1}'}, {}, {}]
    records = [record(i + 1, str(label), f"s{i % 700}", size=9000, **kinds[i % 7]) for i, label in enumerate(y)]
    results = set()
    for size in (900, 7):
        model = LiveModel(ForestOptions(n_trees=3, memory_mb=1))
        for start in range(0, 900, size):
            model.apply(records[start : start + size], x[start : start + size])
            model = LiveModel.from_bytes(model.copy().to_bytes()) if start % 10 == 0 else model
        results.add(model.to_bytes())
    assert len(results) == 1
    assert model.overflowed


def test_a_deleted_sample_is_in_no_leaf_and_no_checkpoint():
    model, x, _ = taught()
    stray = np.array([[31.25, 7.5, -40.125, 3.0]])
    model.apply([record(500, "stray", "odd")], stray)
    assert model.forest.labels[model.predict(stray).argmax()] == "stray"
    assert stray.tobytes() in model.to_bytes() or stray.astype("<f4").tobytes() in model.to_bytes()
    assert edit(model, Edit("delete", id="odd")) == ["500-0"]
    assert "stray" not in model.forest.labels
    assert stray.tobytes() not in model.to_bytes()
    assert stray.astype("<f4").tobytes() not in model.to_bytes()
    assert model.predict(x).shape == (300, 3)


def test_merging_and_removing_keep_the_other_classes():
    model, x, y = taught()
    edit(model, Edit("rename", label="0", to="2"))
    assert accuracy(model, x, np.where(y == 0, 2, y)) > 0.98
    edit(model, Edit("delete_all", label="2"))
    assert (model.forest.labels, model.samples_learned) == (["1"], (y == 1).sum())
    assert np.array_equal(model.predict(x), np.ones((300, 1)))


def test_pinned_samples_outlast_eviction_but_take_at_most_half():
    model, (x, y) = LiveModel(ForestOptions(n_trees=3, memory_mb=1)), blobs(4000, n_features=200)
    model.apply([record(i + 1, str(label), f"s{i}", pinned=i < 1000) for i, label in enumerate(y)], x)
    pinned = [kept.record.id for kept in model.remembered.values() if kept.record.pinned]
    assert pinned == [f"s{i}" for i in range(model.forest.engine.capacity // 2)]
    assert model.find("s1000") is None


def test_a_fall_in_accuracy_is_a_drift_event_and_learning_is_not():
    model, x, y = taught(1500)
    assert not model.quality.drifts
    model.apply([record(2000 + i, str((label + 1) % 3)) for i, label in enumerate(y)], x)
    drift = model.quality.drifts[0]
    assert 1500 < drift.sample < 1700
    assert drift.accuracy_after < drift.accuracy_before


@pytest.mark.parametrize("noise", [0.3, 2.5])
def test_probabilities_are_as_sure_as_they_are_right(noise):
    model, (x, y) = LiveModel(ForestOptions(n_trees=30)), blobs(6000, n_features=12, n_classes=10, noise=noise)
    model.apply([record(i + 1, str(label)) for i, label in enumerate(y[:3000])], x[:3000])
    assert model.predict(x[3000:]).max(axis=1).mean() == pytest.approx(accuracy(model, x[3000:], y[3000:]), abs=0.04)


def test_a_deletion_is_saved_until_no_checkpoint_or_block_holds_the_sample(process, store):
    process.learn(as_samples(*blobs(50), prefix="s"))
    process.save()
    assert try_edits(store, "m", [Edit("delete", id="s3")])
    process.follow()
    for _ in range(3):
        process.save()
    kept = Checkpoints(store, "m")
    assert [kept.load(each).find("s3") for each in kept.kept()] == [None, None]
    assert not store.read_blocks({"m": 0}, 9, 0)
    assert len(store.keys("m", "originals")) == 49


def test_an_edit_during_a_promotion_reaches_the_new_generation(process, store, monkeypatch):
    process.learn(as_samples(*hidden_direction(400), prefix="s"))
    catch_up = promotion.Promotion._catch_up

    def with_edits(*arguments):
        assert try_edits(store, "m", [Edit("delete", id="s1")])
        catch_up(*arguments)
        assert try_edits(store, "m", [Edit("relabel", id="s2", to="new")])

    monkeypatch.setattr(promotion.Promotion, "_catch_up", with_edits)
    assert process.tune(force=True)["promoted"]
    assert (process.model.find("s1"), process.model.class_sizes["new"], process.model.samples_learned) == (None, 1, 399)


def test_an_undo_that_erases_originals_under_a_promotion_starts_it_again(process, store, monkeypatch):
    samples = as_samples(*blobs(200), prefix="s")
    n_undone, of = sum(sample["label"] == 0 for sample in samples), Vectors.of
    process.learn(samples)

    def after_an_undo(*arguments):
        monkeypatch.setattr(Vectors, "of", of)
        assert try_edits(store, "m", [Edit("delete_all", label="0")])
        process.follow()
        process.follower.replicas["m"].erase_released(0)
        return of(*arguments)

    monkeypatch.setattr(Vectors, "of", after_an_undo)
    monkeypatch.setattr(promotion, "LEAST_KEPT", 0)
    assert process.serve(process.jobs.request(Job(action="rebuild")))["promoted"]
    assert process.model.samples_learned == 200 - n_undone
    assert len(process.learn(samples).remembered) == 200


def test_a_rebuild_is_refused_where_the_originals_are_lost(process, store):
    process.learn(as_samples(*blobs(100)))
    store.delete("m", "originals", store.keys("m", "originals")[5:])
    assert "only 5 of the 100" in process.serve(process.jobs.request(Job(action="rebuild")))["reason"]
    assert len(process.model.remembered) == 100


def test_a_deletion_that_overtook_its_sample_clears_the_stream_too(process, store):
    process.learn(as_samples(*blobs(50)))
    process.push(as_samples(*blobs(5), prefix="late"))
    assert try_edits(store, "m", [Edit("delete", id="late3")])
    process.follow()
    process.save()
    process.learn([])
    for _ in range(3):
        process.save()
    assert process.model.samples_learned == 54
    assert not store.read_blocks({"m": 0}, 9, 0)


def test_a_pin_brings_an_evicted_sample_back():
    model, x, y = taught()
    model._take_out([model.find("s0")])
    for n, pinned in ((500, False), (501, True)):
        model.apply([record(n, str(y[0]), "s0", pinned=pinned)._replace(digest=f"{1:016x}")], x[:1])
        assert (model.find("s0") is not None, model.samples_learned) == (pinned, 300)
