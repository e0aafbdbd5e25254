"""From a learner to its readers, stepped by hand on both stores."""

import numpy as np
from parts import as_samples, blobs

from liveforest.forest.classes import ClassForest
from liveforest.records import Edit
from liveforest.store.edits import try_edits
from liveforest.store.formats import changes
from liveforest.store.snapshots import SNAPSHOT, parse_snapshot
from liveforest.store.streams import Mark
from liveforest.workers.learning import publication, replay

PROBES = blobs(20, seed=9, noise=2)[0]


def teach(process, *seeds):
    for seed in seeds:
        process.learn(as_samples(*blobs(50, seed=seed, noise=2), prefix=f"{seed}-"))


def agrees(reader, learner):
    view, model = reader.read(), learner.model
    return view.cursor == model.cursor and np.array_equal(view.estimates(PROBES)[1], model.predict(PROBES))


def tidy(process):
    """Do all that the saver has to do."""
    for _ in range(6):
        process.directory.step()
        process.learner.step(0)
        if not process.learner.saver.is_idle:
            process.learner.saver.work()


def test_a_reader_answers_as_the_learner_does_and_learns_nothing(process, start, monkeypatch):
    early = start()
    for seed in range(3):
        teach(process, seed)
        with monkeypatch.context() as patch:
            patch.delattr(ClassForest, "_learn_batch")
            assert agrees(early, process)
            assert agrees(start(), process)


def test_the_feed_is_trimmed_and_a_reader_that_it_leaves_behind_loads_the_snapshot(process, start, store, monkeypatch):
    monkeypatch.setattr(publication, "LEAST_FEED_BYTES", 0)
    monkeypatch.setattr(publication, "GRACE_S", 0)
    teach(process, 0)
    slow = start()
    slow.read()
    teach(process, *range(1, 9))
    tidy(process)
    assert store.feed.read({"m": 0}, 9, 0) == {}
    assert len([key for key in store.blobs.keys("m") if key.startswith(f"{SNAPSHOT}:")]) == 1
    assert agrees(slow, process)


def test_a_successor_takes_no_reader_back_in_time(process, start, monkeypatch):
    teach(process, 0, 1, 2, 3)
    reader, successor, shown = start(), start(), set()
    reader.read()
    monkeypatch.setattr(replay, "TURN_RECORDS", 1)
    for _ in range(6):
        successor.directory.step()
        successor.learner.step(0)
        shown.add(reader.read().samples_learned)
    assert shown == {200}
    teach(successor, 4)
    assert agrees(reader, successor)


def test_a_damaged_snapshot_is_published_again(process, start, store):
    teach(process, 0)
    store.blobs.put("m", f"{parse_snapshot(store.blobs.get('m', SNAPSHOT)).key}/0", b"rubbish")
    reader = start()
    assert not reader.read().has_learnt
    process.follow()
    assert agrees(reader, process)


def test_a_damaged_change_is_published_again_while_the_old_model_answers(process, start, store):
    teach(process, 0)
    reader = start()
    reader.read()
    store.feed.append("m", store.registry.tail("m").published.chain, "other", b"rubbish")
    assert reader.read().samples_learned == 50
    teach(process, 1)
    assert agrees(reader, process)


def test_a_feed_of_another_version_is_published_again(process, start, store, monkeypatch):
    teach(process, 0)
    monkeypatch.setattr(changes, "VERSION", 99)
    reader, before = start(), store.blobs.get("m", SNAPSHOT)
    reader.read()
    teach(process, 1)
    assert agrees(reader, process) and store.blobs.get("m", SNAPSHOT) != before


def test_a_large_change_goes_as_a_snapshot(process, start, store, monkeypatch):
    teach(process, 0)
    monkeypatch.setattr(publication, "LARGEST_CHANGE", 100)
    teach(process, 1)
    assert [entry.previous for entry in store.feed.read({"m": 0}, 9, 0)["m"]] == ["", ""]
    assert agrees(start(), process)


def test_a_deleted_sample_leaves_the_feed_and_the_snapshot(process, store, monkeypatch):
    monkeypatch.setattr(publication, "GRACE_S", 0)
    teach(process, 0)
    process.learn([{"id": "secret", "features": [1, 2, 3, 4], "label": 0}])

    def published():
        pieces = [key for key in store.blobs.keys("m") if key.startswith(f"{SNAPSHOT}:")]
        entries = store.feed.read({"m": 0}, 99, 0).get("m", ())
        return b"".join([*store.blobs.get_many("m", pieces), *(entry.data for entry in entries)])

    assert b"secret" in published()
    try_edits(store, "m", [Edit("delete", id="secret")])
    process.follow()
    process.save()
    tidy(process)
    assert b"secret" not in published()


def test_the_feed_takes_only_what_follows_on_and_a_retry_adds_nothing(store):
    store.registry.create("m", "e")
    assert store.feed.append("m", "a", "b", b"1") is None
    links = ("", "a"), ("a", "b"), ("a", "b"), ("a", "c")
    assert [store.feed.append("m", *link, b"2") for link in links] == [1, 2, 2, None]
    assert store.registry.tail("m").published == Mark(2, "b")
    assert [store.feed.reaches("m", Mark(*each)) for each in [(1, "a"), (2, "b"), (1, "b")]] == [True, True, False]
    store.feed.trim("m", 2)
    assert not store.feed.reaches("m", Mark(1, "a"))
    store.registry.reset("m", "f", {})
    assert store.feed.append("m", "", "d", b"3") == 1


def test_news_names_what_was_announced_since(store):
    store.registry.announce("a")
    position, names = store.registry.news("0", 0)
    assert (names, store.registry.news(position, 1)) == (["a"], (position, []))
    for i in range(12):
        store.registry.announce(f"m{i}")
    position, names = store.registry.news(position, 1000)
    assert (names, store.registry.news(position, 0)[1]) == ([f"m{i}" for i in range(12)], [])
