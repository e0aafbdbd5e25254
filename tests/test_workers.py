"""The workers, stepped by hand so that each ordering can be forced. Each test runs on both stores."""

import numpy as np
import pytest
import redis
from parts import as_entry, as_samples, blobs, hidden_direction

from liveforest.forest_options import ForestOptions
from liveforest.models import ModelSpec
from liveforest.settings import Settings
from liveforest.stream.blocks import LEARN, Record
from liveforest.stream.connect import connect
from liveforest.stream.documents import read_document
from liveforest.workers import pacing, promotion, tuning_round
from liveforest.workers.catalog import Catalog
from liveforest.workers.checkpoints import Checkpoints
from liveforest.workers.extractor import Extractor
from liveforest.workers.follower import Follower
from liveforest.workers.learner import Learner
from liveforest.workers.live_model import LiveModel
from liveforest.workers.tuner import TUNING, Tuner, outcome_of, request_round


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(pacing.Every, "due", lambda self: True)


class Process:
    def __init__(self, store, settings):
        self.store, self.catalog = store, Catalog(store, settings)
        self.follower = Follower(store, self.catalog)
        self.extractor = Extractor(store, self.catalog, settings, images=False)
        self.learner = Learner(store, self.follower, settings)
        self.tuner = Tuner(store, self.catalog, self.follower, settings)

    @property
    def model(self):
        return self.follower.replicas["m"].model

    def create(self, tuning=None, **forest):
        self.catalog.put("m", ModelSpec.parse({"forest": {"n_trees": 15, **forest}, "tuning": tuning or {}}))

    def push(self, samples):
        self.store.add_samples("m", [as_entry(sample) for sample in samples])

    def extract(self):
        for _ in range(100):
            if self.store.tail("m").n_queued:
                self.extractor.step(0)

    def follow(self):
        for _ in range(8):
            self.follower.step(0)
        return self.model

    def learn(self, samples):
        self.push(samples)
        self.extract()
        return self.follow()

    def save(self):
        self.learner.step(finishing=True)

    def tune(self):
        ticket = request_round(self.store, "m")
        self.tuner.step()
        self.follow()
        return outcome_of(self.store, "m", ticket)


@pytest.fixture
def start(store, settings):
    return lambda: Process(store, settings)


@pytest.fixture
def process(start):
    process = start()
    process.create()
    return process


def accuracy(model, x, y):
    return (np.array(model.forest.labels, int)[model.predict(x).argmax(axis=1)] == y).mean()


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
    ({b"features": b"[1, 2, 3, 4]", b"label": b"0", b"version": b"2"}, "version"),
    ({b"features_f32": b"12345", b"label": b"0"}, "5 bytes"),
    ({b"image": b"no picture", b"label": b"0"}, "image"),
    ({b"label": b"0"}, "exactly one of"),
]


def test_each_bad_entry_is_one_dead_letter_and_its_neighbours_are_learnt(start, store):
    good = [as_entry(sample) for sample in as_samples(*blobs(len(BAD_ENTRIES)))]
    good[0] = {b"features_f32": np.ones(4, "<f4").tobytes(), b"label": b"raw"}
    store.add_samples("m", [entry for (bad, _), each in zip(BAD_ENTRIES, good, strict=True) for entry in (bad, each)])
    model = start().learn([])
    assert model.samples_learned == len(good)
    assert "raw" in model.forest.labels
    for letter, (fields, reason) in zip(reversed(store.dead_letters("m", 99)), BAD_ENTRIES, strict=True):
        assert reason in letter[b"reason"].decode()
        assert fields.items() <= letter.items()


def test_an_entry_trimmed_by_its_producer_does_not_stop_the_queue(redis_url):
    settings = Settings(redis=redis_url)
    process = Process(connect(settings), settings)
    process.push(as_samples(*blobs(3)))
    process.store.take_samples(["m"], process.extractor._name, 9, 0)
    redis.Redis.from_url(redis_url).xtrim("liveforest:{m}:samples", 2, approximate=False)
    assert process.learn([]).samples_learned == 2
    assert b"MAXLEN" in process.store.dead_letters("m", 9)[0][b"reason"]


def test_an_id_sent_again_replaces_its_sample_and_a_retry_changes_nothing(process):
    samples = as_samples(*blobs(100), prefix="s")
    odd = {"id": "odd", "features": [9.0, -9.0, 9.0, -9.0], "label": "first"}
    before = process.learn([*samples, odd]).predict(np.array([odd["features"]]))
    assert np.array_equal(process.learn([odd, *samples]).predict(np.array([odd["features"]])), before)

    model = process.learn([odd | {"label": "second"}])
    probabilities = dict(zip(model.forest.labels, model.predict(np.array([odd["features"]]))[0], strict=True))
    assert (model.samples_learned, len(model.remembered)) == (101, 101)
    assert probabilities["first"] == 0
    assert probabilities["second"] > 0.6
    anonymous = {"features": odd["features"], "label": "second"}
    assert process.learn([anonymous, anonymous, anonymous | {"id": "other"}]).samples_learned == 104


def test_an_older_record_that_arrives_late_loses():
    model = LiveModel(ForestOptions(n_trees=5))
    model.apply([Record(LEARN, "10-0", "a", "new", 1, "d")], np.ones((1, 2)))
    assert model.apply([Record(LEARN, "9-0", "a", "old", 1, "d")], np.ones((1, 2))) == ["9-0"]
    assert (model.forest.labels, model.samples_learned) == (["new"], 1)


def test_how_samples_fall_into_blocks_changes_nothing():
    x, y = blobs(300, 12, noise=2)
    x[:150, 5:] = np.nan  # columns that appear later
    records = [Record(LEARN, f"{i}-0", f"id{i % 250}", str(label), 1, f"{i}") for i, label in enumerate(y)]
    whole, pieces = LiveModel(ForestOptions(n_trees=5)), LiveModel(ForestOptions(n_trees=5))
    whole.apply(records, x)
    for start in range(0, 300, 7):
        pieces.apply(records[start : start + 7], x[start : start + 7, : 5 if start < 140 else 12])
    assert whole.to_bytes() == pieces.to_bytes()


def test_restart_after_save_learns_nothing_twice_and_equals_never_stopping(process, start):
    for seed in range(4):
        process.learn(as_samples(*blobs(100, seed=seed, noise=2)))
        if seed < 3:
            process.save()
    assert process.store.read_blocks({"m": 0}, 1, 0)["m"][0].number == 3  # trimmed behind the older checkpoint
    assert len([key for key in process.store.keys("m", "blobs") if key.startswith("checkpoint:")]) == 2
    restarted = start().follow()
    assert restarted.samples_learned == 400
    assert restarted.to_bytes() == process.model.to_bytes()


@pytest.mark.parametrize("n_saves", [1, 3])
def test_a_damaged_newest_checkpoint_loses_nothing(process, start, n_saves):
    for seed in range(n_saves):
        process.learn(as_samples(*blobs(50, seed=seed)))
        process.save()
    damaged = Checkpoints(process.store, "m").kept()[-1]
    process.store.put("m", f"{damaged.key}/0", b"rubbish")
    restarted = start()
    assert restarted.follow().to_bytes() == process.model.to_bytes()
    restarted.save()
    assert damaged not in Checkpoints(process.store, "m").kept()


def test_a_follower_that_finds_a_gap_loads_the_checkpoint(process, start):
    process.learn(as_samples(*blobs(50)))
    slow = start()
    slow.follow()
    for seed in range(1, 4):
        process.learn(as_samples(*blobs(50, seed=seed)))
        process.save()
    assert slow.follow().to_bytes() == process.model.to_bytes()


def test_a_follower_on_a_branch_that_the_store_lost_reloads(process, start):
    process.learn(as_samples(*blobs(50)))
    astray = start()
    model = astray.follow()
    model.apply([Record(LEARN, "1-0", None, "lost", 1, "d")], np.ones((1, 4)))
    model.cursor = model.cursor._replace(number=2, chain="a block from before a failover")
    for seed in (1, 2):
        process.learn(as_samples(*blobs(50, seed=seed)))
    assert astray.follow().to_bytes() == process.model.to_bytes()


def test_only_the_holder_of_the_lease_saves(process):
    process.learn(as_samples(*blobs(50)))
    process.store.acquire("m", "learner", "another", 60_000)
    process.save()
    assert Checkpoints(process.store, "m").kept() == []


def test_originals_and_the_ledger_are_bounded_with_the_memory(start):
    process = start()
    process.create(n_trees=100, memory_mb=1)
    model = process.learn(as_samples(*blobs(2500), prefix="s"))
    process.save()
    assert model.samples_learned == 2500
    assert len(model.remembered) <= model.forest.engine.capacity < 400
    assert set(process.store.keys("m", "originals")) == model.positions()
    assert len(model._ledger) <= 5 * model.forest.engine.capacity
    assert process.learn(as_samples(*blobs(2500), prefix="s")[-1000:]).samples_learned == 2500


def test_a_promotion_under_pushes_drops_nothing_and_all_followers_agree(process, start, monkeypatch):
    x, y = hidden_direction(1200)
    samples, test = as_samples(x, y, prefix="s"), hidden_direction(1000, seed=1)
    before, other = accuracy(process.learn(samples[:900]), *test), start()
    other.follow()

    def then_push(original, late):
        def wrapper(*arguments):
            result = original(*arguments)
            other.learn(late)
            other.save()  # which must not trim what the candidate has yet to read
            other.push(late[:5])
            return result

        return wrapper

    monkeypatch.setattr(LiveModel, "successor", then_push(LiveModel.successor, samples[900:1000]))
    monkeypatch.setattr(Checkpoints, "save_generation", then_push(Checkpoints.save_generation, samples[1000:1100]))
    outcome = process.tune()
    assert (outcome["promoted"], outcome["generation"]) == (True, 1)
    model = process.learn(samples[1100:])
    assert (model.samples_learned, len(model.remembered)) == (1200, 1200)
    assert model.cursor.n_embedded == process.store.tail("m").n_embedded
    assert accuracy(model, *test) > before + 0.1
    assert other.follow().to_bytes() == start().follow().to_bytes() == model.to_bytes()
    for seed in (2, 3):
        process.learn(as_samples(*hidden_direction(10, seed)))
        process.save()
    assert not [key for key in process.store.keys("m", "blobs") if key.startswith("seed:")]
    assert start().follow().to_bytes() == process.model.to_bytes()


def test_categories_and_missing_values_go_around_the_head(process):
    x, y = hidden_direction(900)
    rows = [
        {**{f"x{j}": value for j, value in enumerate(row)}, "site": f"s{i % 2}", "gap": None if i % 3 else i}
        for i, row in enumerate(x.tolist())
    ]
    process.learn([{"features": row, "label": label} for row, label in zip(rows, y, strict=True)])
    assert process.tune()["promoted"]
    assert process.model.head.columns.tolist() == list(range(24))
    assert process.learn([{"features": {"x0": 1, "new": 2}, "label": 0}]).samples_learned == 901


def test_the_gate_refuses_a_head_trained_on_wrong_labels(process, monkeypatch):
    process.learn(as_samples(*blobs(600, 12, 8, noise=2)))
    train = tuning_round._train
    monkeypatch.setattr(tuning_round, "_train", lambda model, x, y, *rest: train(model, x, np.roll(y, 1), *rest))
    outcome = process.tune()
    assert (outcome["promoted"], outcome["generation"]) == (False, 0)
    assert "no clear gain" in outcome["reason"]


def test_after_an_overflow_the_candidate_must_match_the_live_forest(start, monkeypatch):
    process = start()
    process.create(n_trees=30, memory_mb=1)
    assert process.learn(as_samples(*hidden_direction(2000))).overflowed
    with monkeypatch.context() as patch:
        patch.setattr(promotion, "holds_its_own", lambda live, candidate: False)
        assert "knows more than memory" in process.tune()["reason"]
    assert process.tune()["promoted"]
    assert process.model.samples_learned == 2000


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (blobs(2), "too few samples"),
        (blobs(300, n_classes=1), "two classes"),
        (blobs(300, 1), "two columns"),
        (blobs(600, noise=0.01), "no triplets"),
    ],
)
def test_a_round_that_cannot_tune_says_why(process, data, reason):
    process.learn(as_samples(*data))
    outcome = process.tune()
    assert (outcome["promoted"], outcome["generation"]) == (False, 0)
    assert reason in outcome["reason"]


def test_tuning_starts_by_itself_once_enough_is_new(start, monkeypatch):
    process = start()
    process.create(tuning={"interval_s": 3600, "min_new_samples": 300})

    def tuned():
        process.tuner.step()
        return read_document(process.store, "m", TUNING).get("n_embedded")

    process.learn(as_samples(*blobs(300, n_classes=1)))
    assert tuned() is None
    now = iter(range(2 * 10**9, 3 * 10**9, 4000))
    monkeypatch.setattr("liveforest.workers.tuner.time.time", lambda: next(now))
    assert tuned() == 300
    process.learn(as_samples(*blobs(299, n_classes=1)))
    assert tuned() == 300
    process.create(tuning={"auto": False})
    process.learn(as_samples(*blobs(1, n_classes=1)))
    assert tuned() == 300
    process.create(tuning={"auto": True})
    assert tuned() == 600


def test_a_model_from_a_newer_release_does_not_stop_the_others(process):
    process.store.open_queue("newer")
    process.store.put("newer", "spec", b'{"version": 2}')
    assert process.learn(as_samples(*blobs(10))).samples_learned == 10


def test_a_model_made_again_after_redis_lost_its_data_takes_its_new_options(redis_url):
    settings = Settings(redis=redis_url)
    process = Process(connect(settings), settings)
    for n_trees, n_features in ((5, 4), (7, 2)):
        redis.Redis.from_url(redis_url).flushall()
        process.create(n_trees=n_trees)
        model = process.learn(as_samples(*blobs(10, n_features)))
        assert (model.forest.engine.options.n_trees, model.samples_learned) == (n_trees, 10)
