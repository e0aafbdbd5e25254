"""Corrections, deletions and pins in the live model, in whatever order and batches they come."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parts import blobs
from stepping import accuracy

from liveforest.data.samples.metadata import hashed
from liveforest.forest_options import ForestOptions
from liveforest.model.checkpoint import read_checkpoint, write_checkpoint
from liveforest.model.live import LiveModel
from liveforest.model.updates import apply_block
from liveforest.records import LEARN, Edit, Record, handle_of


def record(n, label, id=None, **more):
    return Record(LEARN, f"{n}-0", id, label, 1.0, f"{n:016x}", **more)


def taught(n=300, **options):
    model, (x, y) = LiveModel(ForestOptions(n_trees=15, **options)), blobs(n)
    apply_block(model, [record(i + 1, str(label), f"s{i}") for i, label in enumerate(y)], x)
    return model, x, y


def edit(model, *edits):
    return apply_block(model, [], np.zeros((0, 0)), [(0, each._replace(position="9999999-0")) for each in edits])


def state(model):
    held = {kept.record.id: (kept.record.label, kept.record.pinned) for kept in model.memory.remembered.values()}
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
            apply_block(
                model, *(([], np.zeros((0, 0)), [(0, step)]) if isinstance(step, Edit) else ([step], np.ones((1, 2))))
            )
            model = read_checkpoint(write_checkpoint(model))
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
            apply_block(model, records[start : start + size], x[start : start + size])
            model = read_checkpoint(write_checkpoint(model.copy())) if start % 10 == 0 else model
        results.add(write_checkpoint(model))
    assert len(results) == 1
    assert model.memory.overflowed


def test_a_deleted_sample_is_in_no_leaf_and_no_checkpoint():
    model, x, _ = taught()
    stray = np.array([[31.25, 7.5, -40.125, 3.0]])
    apply_block(model, [record(500, "stray", "odd")], stray)
    assert model.forest.labels[model.predict(stray).argmax()] == "stray"
    assert stray.tobytes() in write_checkpoint(model) or stray.astype("<f4").tobytes() in write_checkpoint(model)
    assert edit(model, Edit("delete", id="odd")) == ["500-0"]
    assert "stray" not in model.forest.labels
    assert stray.tobytes() not in write_checkpoint(model)
    assert stray.astype("<f4").tobytes() not in write_checkpoint(model)
    assert model.predict(x).shape == (300, 3)


def test_merging_and_removing_keep_the_other_classes():
    model, x, y = taught()
    edit(model, Edit("rename", label="0", to="2"))
    assert accuracy(model, x, np.where(y == 0, 2, y)) > 0.98
    edit(model, Edit("delete_all", label="2"))
    assert (model.forest.labels, model.samples_learned) == (["1"], (y == 1).sum())
    assert np.array_equal(model.predict(x), np.full((300, 1), 0.5))


def test_pinned_samples_outlast_eviction_but_take_at_most_half():
    model, (x, y) = LiveModel(ForestOptions(n_trees=3, memory_mb=1)), blobs(4000, n_features=200)
    apply_block(model, [record(i + 1, str(label), f"s{i}", pinned=i < 1000) for i, label in enumerate(y)], x)
    pinned = [kept.record.id for kept in model.memory.remembered.values() if kept.record.pinned]
    assert pinned == [f"s{i}" for i in range(model.forest.capacity // 2)]
    assert model.find("s1000") is None


def test_a_fall_in_accuracy_is_a_drift_event_and_learning_is_not():
    model, x, y = taught(1500)
    assert not model.task.quality.drifts
    apply_block(model, [record(2000 + i, str((label + 1) % 3)) for i, label in enumerate(y)], x)
    drift = model.task.quality.drifts[0]
    assert 1500 < drift.sample < 1700
    assert drift.accuracy_after < drift.accuracy_before


@pytest.mark.parametrize("noise", [0.3, 2.5])
def test_probabilities_are_as_sure_as_they_are_right(noise):
    model, (x, y) = LiveModel(ForestOptions(n_trees=30)), blobs(6000, n_features=12, n_classes=10, noise=noise)
    apply_block(model, [record(i + 1, str(label)) for i, label in enumerate(y[:3000])], x[:3000])
    assert model.predict(x[3000:]).max(axis=1).mean() == pytest.approx(accuracy(model, x[3000:], y[3000:]), abs=0.04)


def test_a_pin_brings_an_evicted_sample_back():
    model, x, y = taught()
    model.memory.take_out([model.find("s0")])
    for n, pinned in ((500, False), (501, True)):
        apply_block(model, [record(n, str(y[0]), "s0", pinned=pinned)._replace(digest=f"{1:016x}")], x[:1])
        assert (model.find("s0") is not None, model.samples_learned) == (pinned, 300)


@pytest.mark.parametrize("ids", [["a", "b", "c"], [None] * 3])
def test_an_edit_changes_the_score_of_its_own_sample_alone(ids):
    model = LiveModel(ForestOptions(n_trees=5))
    same = [record(n + 1, "x", id, metadata=f'{{"n":"{n}"}}')._replace(digest="d") for n, id in enumerate(ids)]
    apply_block(model, same, np.ones((3, 2)))
    edit(model, Edit("relabel", id=ids[2] or handle_of(same[2]), to="y"))
    assert [outcome.label for outcome in model.task.quality.outcomes] == ["x", "x", "y"]
    edit(model, Edit("delete_all", metadata=hashed({"n": "0"})))
    assert [outcome.label for outcome in model.task.quality.outcomes] == ["x", "y"]


def test_a_file_pushed_again_without_metadata_keeps_its_batch():
    model, first = LiveModel(ForestOptions(n_trees=5)), record(1, "x", "a", metadata='{"batch":"1","file":"a.png"}')
    apply_block(model, [first, first._replace(position="2-0", metadata='{"file":"a.png"}')], np.ones((2, 2)))
    assert [each.metadata for each in model.memory.records()] == [first.metadata]
