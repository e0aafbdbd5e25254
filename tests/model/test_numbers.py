"""A number in the live model: labels that come late, and corrections that are wild."""

from collections import deque

import numpy as np
import pytest
from parts import friedman
from scipy.signal import lfilter

from liveforest.data.schemas.schema import Schema
from liveforest.encoders.recipe import Backbone
from liveforest.forest.targets.intervals import intervals
from liveforest.forest_options import ForestOptions
from liveforest.model.checkpoint import read_checkpoint, write_checkpoint
from liveforest.model.live import LiveModel
from liveforest.model.published.frames import Mirror
from liveforest.model.published.publisher import Publisher
from liveforest.model.updates import apply_block
from liveforest.model.view import ModelView
from liveforest.records import LEARN, Edit, Record
from liveforest.spec import ModelSpec

LEVELS = (0.5, 0.8, 0.9, 0.95)


def record(n, label, **fields):
    return Record(LEARN, f"{n + 1}-0", f"s{n}", float(label), 1.0, f"{n:016x}", **fields)


def taught(x, y):
    model = LiveModel(ForestOptions(n_trees=10), task="regression")
    apply_block(model, [record(n, label) for n, label in enumerate(y)], x)
    return model


def series(n):
    """Its level wanders, so that the last label says far more than one that is a day old."""
    rng = np.random.default_rng(0)
    x = rng.random((n, 2))
    return x, 50 + 10 * x[:, 0] + lfilter([1], [1, -0.95], rng.normal(size=n))


def answered(model, row, coverage):
    """The prediction, and the fields that its label's record gets."""
    estimates = model.predict(row[None])
    (prediction,) = model.task.describe(estimates, ModelSpec(), coverage)
    return prediction, {
        "served": prediction["value"],
        "evidence": model.task.evidence(estimates[0], prediction, 0),
    }


@pytest.mark.parametrize(("delay", "n_rows"), [(24, 2000), (168, 6000)])
def test_intervals_cover_with_late_labels_and_quality_is_that_of_the_served_answers(delay, n_rows):
    x, y = series(n_rows)
    model, waiting, held, served = taught(x[:300], y[:300]), deque(), [], []
    for n in range(300, len(y)):
        prediction, fields = answered(model, x[n], 0.8)
        ends = [intervals(model.forest.stacker.fit, model.predict(x[n : n + 1]), level)[0] for level in LEVELS]
        held.append([low <= y[n] <= high for low, high in ends])
        served.append(prediction["value"])
        waiting.append(record(n, y[n], **fields))
        if len(waiting) > delay:
            apply_block(model, [waiting.popleft()], x[n - delay : n - delay + 1])
    assert np.mean(held, axis=0) == pytest.approx(LEVELS, abs=0.03)
    report = ModelView.of(model).quality(ModelSpec())
    scored = slice(-delay - report["samples"], -delay)
    assert report["coverage"] == pytest.approx(np.mean(held[scored], axis=0)[1])
    assert report["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(served[scored] - y[scored]))))
    assert report["baseline_rmse"] == pytest.approx(y[scored].std())
    assert np.array_equal(read_checkpoint(write_checkpoint(model)).predict(x[:9]), model.predict(x[:9]))


@pytest.mark.parametrize("n", [20, 400])
def test_a_wild_correction_counts_for_its_own_row_alone(n):
    (x, y), (new, truth) = friedman(n), friedman(200, seed=1)
    model = taught(x, y)
    before = np.median(np.abs(model.predict(new)[:, 0] - truth))
    apply_block(model, [], x[:0], [(0, Edit("relabel", "9999-0", "s3", to=1000 * y[3]))])
    assert model.predict(x[3:4])[0, 0] == pytest.approx(1000 * y[3])
    assert np.median(np.abs(model.predict(new)[:, 0] - truth)) < 1.25 * before


def test_readers_follow_when_a_first_label_turns_out_wild_and_when_the_level_jumps():
    x, y = friedman(150)
    y[0], y[100:] = 1e7, y[100:] + 500
    model, publisher, mirror = taught(x[:1], y[:1]), None, None
    for n in range(1, len(y)):
        apply_block(model, [record(n, y[n])], x[n : n + 1])
        if publisher and publisher.can_go_on:
            mirror.apply([publisher.change(Schema())])
        else:
            mirror = Mirror([(publisher := Publisher(model, Schema())).whole()])
        view = ModelView(mirror, "0", Backbone.first())
        assert np.array_equal(view.estimates(x[:9])[1], model.predict(x[:9]))
    (wild, first), (usual, second) = view.suspects(2)
    assert (wild.id, first.suggested < 40) == ("s0", True)
    assert abs(second.suggested - usual.label) < 15


def test_typos_are_counted_apart_from_the_errors():
    x, y = friedman(400)
    mistyped = np.where(np.arange(400) % 100 == 99, 100 * y, y)
    clean, report = (ModelView.of(taught(x, labels)).quality(ModelSpec()) for labels in (y, mistyped))
    assert (clean["wild_labels"], report["wild_labels"]) == (0, 4)
    assert report["rmse"] == pytest.approx(clean["rmse"], rel=0.05)
