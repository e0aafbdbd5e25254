"""Several labels at once, in the live model."""

from itertools import count

import numpy as np
import pytest
from parts import tagged

from liveforest.data.samples.labels import Cell, split_labels
from liveforest.data.samples.targets import LabelSet
from liveforest.data.schemas.schema import Schema
from liveforest.encoders.recipe import Backbone
from liveforest.forest_options import ForestOptions
from liveforest.model.checkpoint import read_checkpoint, write_checkpoint
from liveforest.model.live import LiveModel
from liveforest.model.published.frames import Mirror
from liveforest.model.published.publisher import Publisher
from liveforest.model.successor import grow_successor
from liveforest.model.updates import apply_block
from liveforest.model.view import ModelView
from liveforest.records import LEARN, Edit, Record
from liveforest.spec import ModelSpec

OPTIONS = ForestOptions(n_trees=20, memory_mb=2)
positions = count(1)


def records_of(labels):
    return [
        Record(LEARN, f"{n}-0", f"s{n}", label, 1.0, f"{n:016x}") for label, n in zip(labels, positions, strict=False)
    ]


def taught(x, labels, task="multilabel"):
    apply_block(model := LiveModel(OPTIONS, task=task), records_of(labels), x)
    return model


def said(model, x):
    return [sorted(each["labels"]) for each in ModelView.of(model).answers(x, ModelSpec()).predictions]


def test_each_label_is_learnt_and_calibrated():
    x, labels = tagged(1500)
    rng = np.random.default_rng(0)
    model = taught(
        x, [sorted(each + ["rare"] * int(rng.random() < 0.4 * row[3])) for each, row in zip(labels, x, strict=True)]
    )
    new, truth = tagged(400, seed=1)
    assert np.mean([set(each) - {"rare"} == set(own) for each, own in zip(said(model, new), truth, strict=True)]) > 0.88
    assert np.abs(model.predict(new)[:, model.forest.labels.index("rare")] - 0.4 * new[:, 3]).mean() < 0.06
    quality = ModelView.of(model).quality(ModelSpec(thresholds={"a": 0.7}))["classes"]
    assert (quality["a"]["threshold"], quality["a"]["f1"] > 0.9, quality["rare"]["threshold"] < 0.3) == (
        0.7,
        True,
        True,
    )


def test_older_samples_do_not_count_against_a_late_label_even_in_the_next_generation():
    (x, labels), (later, others), (new, _) = tagged(1000), tagged(80, seed=1), tagged(200, seed=2)
    model = taught(x, labels)
    apply_block(
        model,
        records_of([[*each, "late"] if row[3] > 0.5 else each for each, row in zip(others, later, strict=True)]),
        later,
    )
    successor = grow_successor(model, OPTIONS, "1-a", Backbone.first(), *model.memory.contents())
    for each in (model, successor):
        assert np.mean(["late" in labels for labels in said(each, new)] == (new[:, 3] > 0.5)) > 0.8


def topics(labels, seed=0):
    """A row around its own centre for each of these numbers, with that as its label."""
    centres = np.random.default_rng(9).normal(size=(200, 48))
    return centres[labels] + np.random.default_rng(seed).normal(size=(len(labels), 48)), [[str(c)] for c in labels]


def test_a_label_of_three_examples_is_given_to_their_like_and_has_no_precision_yet():
    model = taught(*topics([*np.arange(100) % 5, 5, 5, 5]))
    like, unlike = (said(model, topics(each, seed=1)[0]) for each in ([5] * 40, [*range(5), *range(6, 100)]))
    assert np.mean(["5" in each for each in like]) > 0.7
    assert np.mean(["5" in each for each in unlike]) < 0.1
    classes = ModelView.of(model).quality(ModelSpec())["classes"]
    assert classes["5"]["precision"] is None
    assert classes["0"]["precision"] > 0.8
    x, labels = topics(np.arange(60) % 6, seed=2)
    apply_block(model, records_of(labels), x)
    assert ModelView.of(model).quality(ModelSpec())["classes"]["5"]["precision"] > 0.8


@pytest.mark.parametrize(
    ("order", "least"), [(np.random.default_rng(0).permutation, 0.8), (np.sort, 0.5)], ids=["shuffled", "sorted"]
)
def test_many_labels_of_eight_examples_each_are_found(order, least):
    x, labels = topics(order(np.arange(1200) % 150))
    apply_block(model := LiveModel(ForestOptions(n_trees=20), task="multilabel"), records_of(labels), x)
    new, truth = topics(np.arange(300) % 150, seed=1)
    pairs = list(zip(said(model, new), truth, strict=True))
    n_right = sum(own in each for each, (own,) in pairs)
    assert n_right > least * max(len(pairs), sum(len(each) for each, _ in pairs))


def test_a_correction_adds_or_removes_one_label_at_once():
    x, labels = tagged(300)
    model = taught(x, labels)
    row = next(i for i, each in enumerate(labels) if each == ["a"])
    id = model.memory.records()[row].id
    for op, label, expected in [("add_label", "new", ["a", "new"]), ("drop_label", "a", ["new"])]:
        apply_block(model, [], x[:0], [(0, Edit(op, f"{next(positions)}-0", id, label))])
        assert said(model, x[row : row + 1]) == [ModelView.of(model).find(id).label] == [expected]


@pytest.mark.parametrize("task", ["multilabel", "regression"])
def test_batches_checkpoints_and_readers_agree_through_evictions_and_edits(task):
    x, labels = tagged(2600)
    labels = (
        [each + [f"z{i // 100}"] * (i % 9 == 0) for i, each in enumerate(labels)]
        if task == "multilabel"
        else x[:, 0].tolist()
    )
    records, whole, model = records_of(labels), LiveModel(OPTIONS, task=task), LiveModel(OPTIONS, task=task)
    edits = [Edit("delete", "99999-0", records[-3].id), Edit("rename", "99999-1", label="a", to="b")]
    apply_block(whole, records, x, [(len(x), edit) for edit in edits])
    assert whole.memory.overflowed
    publisher = mirror = None
    steps = [
        (records[a:b], x[a:b])
        for a, b in zip([0, 1, 7, *range(100, 2600, 250)], [1, 7, *range(100, 2600, 250), 2600], strict=True)
    ]
    for step in [*steps, *(([], x[:0], [(0, edit)]) for edit in edits)]:
        apply_block(model, *step)
        if publisher and publisher.can_go_on:
            mirror.apply([publisher.change(Schema())])
        else:
            mirror = Mirror([(publisher := Publisher(model, Schema())).whole()])
        assert np.array_equal(ModelView(mirror, "0", Backbone.first()).estimates(x[:9])[1], model.predict(x[:9]))
    assert np.array_equal(read_checkpoint(write_checkpoint(model)).predict(x[:99]), whole.predict(x[:99]))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["x;y", "y; x", "", "x"], [["x", "y"], ["x", "y"], [], ["x"]]),
        (["a|b", "b;a", "a,b"], [["a", "b"]] * 3),
        (["food, drink|home", "food, drink"], [["food, drink", "home"], ["food, drink"]]),
        (["['a', 'b']", "[]", '["b"]'], [["a", "b"], [], ["b"]]),
    ],
)
def test_a_cell_is_split_into_its_labels(cells, expected):
    assert split_labels(cells) == expected


def test_a_list_in_json_keeps_its_commas():
    assert LabelSet().read(Cell('["b", "a, c"]')) == ["a, c", "b"]
