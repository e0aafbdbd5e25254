"""A reader that is given the changes has the model that its learner has."""

import random
import threading
from itertools import count

import numpy as np
import pytest
from parts import blobs

from liveforest.data.samples.metadata import hashed
from liveforest.data.schemas.schema import Schema
from liveforest.encoders.recipe import Backbone
from liveforest.forest.analysis.neighbours import shared_leaves
from liveforest.forest_options import ForestOptions
from liveforest.model.live import LiveModel
from liveforest.model.published import tables
from liveforest.model.published.changes import in_pieces
from liveforest.model.published.frames import Mirror
from liveforest.model.published.publisher import Publisher
from liveforest.model.updates import apply_block
from liveforest.model.view import ModelView
from liveforest.records import LEARN, Edit, Record, handle_of
from liveforest.spec import ModelSpec
from liveforest.store.formats.changes import read_change, write_change

SCHEMA = Schema()
PROBES = blobs(30, 6, 5, seed=1, noise=1.5)[0]


class Pair:
    """A learner and a reader, with nothing but bytes between them."""

    def __init__(self, seed=0, **options):
        self.model, self.rng = LiveModel(ForestOptions(**{"n_trees": 10, "seed": seed} | options)), random.Random(seed)
        self.positions, self.ids, self.shift, self.n_bytes = count(1), [], 0, 0
        self.teach(20)
        self.publisher = Publisher(self.model, SCHEMA)
        self.join()

    def join(self):
        pieces = map(write_change, in_pieces(self.publisher.whole(), 4000))
        self.mirror = Mirror(map(read_change, pieces))
        self.view = ModelView(self.mirror, "0", Backbone.first())

    def teach(self, n, width=6):
        x, y = blobs(n, width, 5, seed=self.rng.getrandbits(32), noise=1.5)
        records = []
        for label in ((y + self.shift) % 5).tolist():
            at = next(self.positions)
            id = self.rng.choice([None, f"s{at}", f"s{at}"])
            id = self.rng.choice(self.ids[-50:]) if self.ids and at % 97 == 0 else id  # which replaces a sample
            metadata = f'{{"batch": "{at // 100}"}}' if at % 2 else None
            records.append(Record(LEARN, f"{at}-0", id, str(label), 1.0, f"{at:x}", metadata=metadata))
            self.ids += [id] if id else []
        apply_block(self.model, records, x)

    def edit(self, op, **fields):
        apply_block(self.model, [], np.zeros((0, 0)), [(0, Edit(op, f"{next(self.positions)}-0", **fields))])

    def do_something(self):
        rng, id, labels = self.rng, self.rng.choice(self.ids[-300:]), self.model.forest.labels
        rng.choice(
            [
                lambda: self.teach(rng.choice([1, 3, 40])),
                lambda: self.teach(rng.choice([100, 400])),
                lambda: self.edit("relabel", id=id, to=rng.choice(["0", "typo"])),
                lambda: self.edit(rng.choice(["pin", "unpin", "delete"]), id=id),
                lambda: self.edit("delete_all", metadata=hashed({"batch": str(next(self.positions) // 100 - 1)})),
                lambda: self.edit("rename", label=rng.choice(labels), to=rng.choice(["1", "other"])),
                lambda: setattr(self, "shift", self.shift + (rng.random() < 0.3)),
            ]
        )()

    def publish(self):
        data = write_change(self.publisher.change(SCHEMA))
        self.n_bytes += len(data)
        self.mirror.apply([read_change(data)])

    def check(self):
        model, view, forest = self.model, self.view, self.model.forest
        labels, estimates = view.estimates(PROBES)
        assert labels == model.forest.labels
        assert np.array_equal(estimates, model.predict(PROBES))
        records, x = model.memory.contents()
        assert list(view.records(view.select())) == records
        assert np.array_equal(view.spread_rows(10**6).x[::-1], x)
        assert view.quality(ModelSpec()) == model.task.quality.report(
            {each: model.memory.class_sizes[each] for each in labels}
        )
        for handle in self.rng.sample(self.ids, 10) + [handle_of(each) for each in records[-3:]]:
            assert view.knows(handle) == model.knows(handle)
            assert (view.find(handle) is None) == (model.find(handle) is None)
        with view.contents() as contents:
            assert all(
                np.array_equal(shared_leaves(contents.forest, row), shared_leaves(forest, row)) for row in PROBES
            )


@pytest.mark.parametrize(
    "options", [{}, {"memory_mb": 1, "n_trees": 30, "ridge": False}, {"memory_mb": 1, "n_trees": 20}], ids=str
)
def test_a_reader_follows_learning_drift_edits_and_evictions(options, monkeypatch):
    monkeypatch.setattr(tables, "LEAST_GARBAGE", 10)
    pair = Pair(**options)
    for step in range(75):
        for _ in range(pair.rng.randint(1, 3)):
            pair.do_something()
        pair.publish()
        if step % 30 == 29:
            pair.join()
        pair.check()
    assert pair.view.n_discards > 0
    assert pair.model.memory.overflowed == bool(options)
    assert [(record, found[1:]) for record, found in pair.view.suspects(20)] == [
        (record, found[1:]) for record, found in ModelView.of(pair.model.copy()).suspects(20)
    ]


def test_a_large_tree_that_is_regrown_in_stages_is_followed():
    pair = Pair(n_trees=3, ridge=False)
    n_unfinished = 0
    while n_unfinished < 3:
        pair.teach(1 if pair.model.forest.trees.state["unfinished"].any() else 25)
        pair.publish()
        n_unfinished += pair.model.forest.trees.state["unfinished"].any()
        assert np.array_equal(pair.view.estimates(PROBES)[1], pair.model.predict(PROBES))
    pair.check()


def test_a_change_is_far_smaller_than_the_model():
    pair = Pair()
    pair.teach(5000)
    pair.publish()
    whole, pair.n_bytes = pair.n_bytes, 0
    for _ in range(20):
        pair.teach(1)
        pair.publish()
    assert pair.n_bytes / 20 < whole / 30


def test_wider_rows_need_a_new_publisher():
    pair = Pair()
    pair.teach(5, width=7)
    assert pair.publisher.can_go_on
    pair.teach(5, width=9)
    assert not pair.publisher.can_go_on


def test_a_snapshot_has_nothing_of_a_deleted_sample():
    pair = Pair()
    apply_block(pair.model, [Record(LEARN, "999-0", "secret", "0", 1.0, "d")], np.full((1, 6), 1234.5678))
    pair.publish()
    traces = b"secret", np.float64(1234.5678).tobytes()
    assert all(trace in write_change(pair.publisher.whole()) for trace in traces)
    pair.positions = count(1000)
    pair.edit("delete", id="secret")
    pair.publish()
    assert not any(trace in write_change(pair.publisher.whole()) for trace in traces)


def test_a_long_read_keeps_its_moment_and_holds_up_no_change():
    pair = Pair()
    with pair.view.unchanging() as then:
        before = then.estimates(PROBES)[1]
        for _ in range(4):
            pair.teach(50)
            pair.publish()
            pair.check()
        assert np.array_equal(then.estimates(PROBES)[1], before)


def test_readers_on_other_threads_see_only_whole_changes():
    pair, done, seen = Pair(), threading.Event(), []
    expected = {pair.model.samples_learned: pair.model.predict(PROBES)}

    def read():
        while not done.is_set():
            with pair.view.unchanging() as now:
                seen.append((now.samples_learned, now.estimates(PROBES)[1]))

    threads = [threading.Thread(target=read) for _ in range(2)]
    for thread in threads:
        thread.start()
    for _ in range(60):
        pair.ids = []  # so that each is a new sample
        pair.teach(1)
        expected[pair.model.samples_learned] = pair.model.predict(PROBES)
        pair.publish()
    done.set()
    for thread in threads:
        thread.join()
    assert len({n for n, _ in seen}) > 1
    assert all(np.array_equal(estimates, expected[n]) for n, estimates in seen)
