"""What the live model makes of one class, class weights and a tuned head."""

import numpy as np

from liveforest.encoders.head import Head
from liveforest.encoders.recipe import Backbone
from liveforest.forest_options import ForestOptions
from liveforest.model.checkpoint import read_checkpoint, write_checkpoint
from liveforest.model.live import LiveModel
from liveforest.model.successor import grow_successor
from liveforest.model.updates import apply_block
from liveforest.model.view import ModelView
from liveforest.records import LEARN, Record
from liveforest.spec import ModelSpec


def teach(model, x, y):
    numbered = enumerate(y, model.samples_learned + 1)
    apply_block(model, [Record(LEARN, f"{n}-0", None, str(label), 1.0, f"{n:016x}") for n, label in numbered], x)
    return model


def new_model(**options):
    return LiveModel(ForestOptions(n_trees=20, **options))


def test_a_lone_class_has_one_half_until_another_comes():
    x = np.random.default_rng(0).random((60, 3))
    model = teach(new_model(), x[:50], ["a"] * 50)
    (said,) = ModelView.of(model).answers(x[:1], ModelSpec()).predictions
    assert (said["label"], said["probabilities"]) == ("a", {"a": 0.5})
    assert teach(model, x[50:] + 5, ["b"] * 10).predict(x[:1])[0, 0] > 0.9


def test_class_weights_raise_no_false_drift_and_hide_no_real_one():
    for seed in (4, 6, 7):
        rng = np.random.default_rng(seed)
        y, x = (rng.random(2000) < 0.03).astype(int), rng.normal(size=(2000, 4))
        x[:, 0] += y
        model = teach(new_model(class_weight="balanced"), x, y)
        assert not model.task.quality.drifts
    assert teach(model, x[:300], x[:300, 1] > 0).task.quality.drifts


def test_a_tuned_generation_keeps_its_ridge():
    x = np.random.default_rng(0).random((3000, 8))
    y = (x[:, 0] * 6).astype(int) % 2
    model, options = teach(new_model(), x[:1500], y[:1500]), new_model().forest.options
    head = Head.untrained(x[:, :2])._replace(weight=np.eye(2, dtype="f4"), rotation=np.eye(2, dtype="f4"))
    tuned = grow_successor(
        model, options, "1-a", Backbone(None, head._replace(gain=np.ones(1))), *model.memory.contents()
    )
    tuned = teach(read_checkpoint(write_checkpoint(tuned)), tuned.features(x[1500:]), y[1500:])
    assert tuned.forest.ridge.size > model.forest.ridge.size == 0
