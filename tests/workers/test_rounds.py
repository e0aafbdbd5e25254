"""When a round runs, and each way in which it can end."""

import os
import signal
import subprocess
import time

import numpy as np
import pytest
import torch
from parts import as_samples, blobs, hidden_direction
from stepping import accuracy

from liveforest.encoders.training import trainer
from liveforest.model.checkpoint import write_checkpoint
from liveforest.settings import Settings
from liveforest.store.documents import update_document
from liveforest.store.jobs import STATE, Job
from liveforest.tuning_options import TuningOptions
from liveforest.workers.tuning import attempt, child_process, round, training, tuner
from liveforest.workers.tuning.budget import Budget
from liveforest.workers.tuning.schedule import round_is_due

pytestmark = pytest.mark.usefixtures("trees_alone")


@pytest.fixture
def settings(tmp_path):
    return Settings(data=tmp_path)


@pytest.fixture
def taught(process):
    process.learn(as_samples(*hidden_direction(500)))
    return process


def test_categories_and_missing_values_go_around_the_head(process):
    x, y = hidden_direction(900)
    rows = [
        {**{f"x{j}": value for j, value in enumerate(row)}, "site": f"s{i % 2}", "gap": None if i % 3 else i}
        for i, row in enumerate(x.tolist())
    ]
    process.learn([{"features": row, "label": label} for row, label in zip(rows, y, strict=True)])
    assert process.tune()["promoted"]
    columns = list(process.replay.schema.columns.names)
    assert [columns[i] for i in process.model.head.columns] == [f"x{j}" for j in range(24)]
    assert process.learn([{"features": {"x0": 1, "new": 2}, "label": 0}]).samples_learned == 901


@pytest.mark.parametrize(
    "options", [{}, {"negatives": "generalized"}, {"negatives": "uniform"}, {"loss": "published"}], ids=str
)
def test_a_round_records_each_regrowth(taught, options):
    outcome = taught.tune(**options)
    first, *_, last = taught.jobs.rounds()[0]["regrowths"]
    assert outcome["promoted"]
    assert (first["trained"], first["loss"], last["trained"]) == ("nothing", None, "head")
    assert outcome["strength"] == last["strength"] > first["strength"] + 0.2
    assert last["error_bound"] == pytest.approx(last["correlation"] * (1 / last["strength"] ** 2 - 1))
    assert (last["loss"] < 0) == ("loss" in options)


def test_the_gate_refuses_a_head_that_sees_few_columns_unless_forced(process, monkeypatch):
    process.learn(as_samples(*blobs(600, 80, 8, noise=5)))
    monkeypatch.setattr(round, "train_head", lambda head, *_: head._replace(weight=head.weight * np.tri(1, 80, 2, "f")))
    outcome = process.tune()
    assert (outcome["promoted"], outcome["generation"]) == (False, 0)
    assert "no clear gain" in outcome["reason"]
    assert process.tune(force=True)["reason"].startswith("forced, despite no clear gain")
    assert process.model.generation.startswith("1-")


def untouched(process, words):
    before = write_checkpoint(process.model)
    outcome = process.tune()
    assert words in outcome["reason"]
    assert (outcome["promoted"], outcome["generation"], process.jobs.state().phase) == (False, 0, "idle")
    assert write_checkpoint(process.model) == before


@pytest.mark.parametrize(
    ("samples", "words"),
    [
        (as_samples(*blobs(2)), "too few samples"),
        ([sample | {"group": i % 4} for i, sample in enumerate(as_samples(*blobs(300)))], "too few groups"),
        (as_samples(*blobs(300, n_classes=1)), "two classes"),
        (as_samples(*blobs(300, 1)), "two columns"),
        (as_samples(*blobs(600, noise=0.01)), "no triplets"),
        (as_samples(blobs(100)[0], np.arange(100)), "no triplets"),
    ],
)
def test_a_round_that_cannot_tune_says_why(process, samples, words):
    process.learn(samples)
    untouched(process, words)


def test_a_nan_loss_ends_the_round(taught, monkeypatch):
    monkeypatch.setattr(trainer, "HEAD_RATE", np.inf)
    untouched(taught, "NaN")


def test_collapsed_embeddings_end_the_round(taught, monkeypatch):
    start_head = training.start_head

    def far_off_centre(*arguments):
        head = start_head(*arguments)
        return head._replace(mean=head.mean + 1e5 * head.scale)

    monkeypatch.setattr(training, "start_head", far_off_centre)
    untouched(taught, "collapsed")


def test_running_out_of_memory_ends_the_round(taught, monkeypatch):
    monkeypatch.setattr(trainer, "triplet_loss", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    untouched(taught, "ran out of memory")


def meanwhile(monkeypatch, action):
    """Run rounds in a real child process, and call `action` with it once it has started."""
    popen = subprocess.Popen
    monkeypatch.setattr(attempt, "run_in_child", child_process.run_in_child)
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: action(child := popen(*a, **k)) or child)


def test_a_killed_round_process_is_reported(taught, monkeypatch):
    meanwhile(monkeypatch, lambda child: os.kill(child.pid, signal.SIGKILL))
    untouched(taught, "killed (signal 9)")


def test_a_round_gives_way_to_a_rollback(taught, monkeypatch):
    taught.tune()
    meanwhile(monkeypatch, lambda _: not taught.jobs.request(Job(action="rollback", target="0")))
    assert "gave way to a request to roll back" in taught.tune()["reason"]
    taught.directory.step()
    taught.swapper.step()
    assert taught.follow().generation.startswith("2-")


def test_a_request_outlives_an_orderly_stop(taught, start, monkeypatch):
    with monkeypatch.context() as patch:
        meanwhile(patch, lambda _: taught.stopping.set())
        assert taught.tune() is None
    successor = start()
    successor.follow()
    assert successor.serve(1)["promoted"]


@pytest.mark.parametrize(("step", "promoted"), [("_report", False), ("close", True)])
def test_the_next_tuner_reports_one_that_was_killed(taught, start, monkeypatch, step, promoted):
    def die(*_):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(attempt.Attempt, step, die)
        taught.tune()
    successor = start()
    successor.follow()
    outcome = successor.serve(1)
    assert "tuner was killed" in outcome["reason"]
    assert (outcome["promoted"], outcome["generation"]) == (promoted, int(promoted))


def test_a_request_stored_by_the_first_release_is_served(taught):
    update_document(taught.store.blobs, "m", STATE, lambda _: {"requested": 3, "served": 2, "after_entries": 500})
    assert taught.serve(3)["promoted"]


def test_tuning_starts_by_itself_and_backs_off_after_rejections(process, monkeypatch):
    process.create(tuning={"interval_s": 100, "min_new_samples": 100})
    now = [time.time()]
    monkeypatch.setattr(tuner.time, "time", lambda: now[0])

    def rounds_after(seconds, n_samples=0):
        now[0] += seconds
        process.learn(as_samples(*blobs(n_samples, n_classes=1)))
        process.directory.step()
        process.tuner.step()
        return len(process.jobs.rounds())

    assert [rounds_after(0, 100), rounds_after(101)] == [0, 1]
    assert [rounds_after(101, 100), rounds_after(100)] == [1, 2]
    assert [rounds_after(9999, 99), rounds_after(0, 1)] == [2, 3]
    process.create(tuning={"auto": False})
    assert rounds_after(9999, 100) == 3


def test_a_drop_in_accuracy_starts_a_round_early_and_noise_does_not():
    rng = np.random.default_rng(0)

    def due(accuracy, n_new=100):
        hits = (rng.random(1000) < np.where(np.arange(1000) < 900, 0.9, accuracy)).tolist()
        return round_is_due(TuningOptions(), 601, 5, n_new, 5000, hits)

    assert np.mean([due(0.65) for _ in range(100)]) > 0.95
    assert np.mean([due(0.9) for _ in range(100)]) < 0.03
    assert not due(0.65, n_new=10)


def test_a_round_rests_to_keep_to_its_share(monkeypatch):
    clock = {"wall": 0.0, "cpu": 0.0}
    monkeypatch.setattr(time, "monotonic", lambda: clock["wall"])
    monkeypatch.setattr(time, "process_time", lambda: clock["cpu"])
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.update(wall=clock["wall"] + seconds))
    budget = Budget(100, share=0.25, n_cores=2)
    for _ in range(10):
        clock.update(wall=clock["wall"] + 1, cpu=clock["cpu"] + 1)
        budget.rest()
    assert (clock["cpu"] / clock["wall"] / 2, budget.left_after(0)) == (0.25, 95)


def test_on_a_busy_machine_a_round_plans_for_slower_work(monkeypatch):
    clock = {"wall": 0.0, "cpu": 0.0}
    monkeypatch.setattr(time, "monotonic", lambda: clock["wall"])
    monkeypatch.setattr(time, "process_time", lambda: clock["cpu"])
    budget = Budget(100, share=1, n_cores=2)
    for seconds_for_each, left in ((1, 100 - 4 - 10), (5, 100 - 24 - 50)):
        clock.update(wall=clock["wall"] + 4 * seconds_for_each, cpu=clock["cpu"] + 4)
        budget.rest()
        assert budget.left_after(10) == left


def test_a_head_that_helps_the_ridge_too_is_promoted(start):
    process, (x, y) = start(), hidden_direction(900, noise=20)
    process.create(ridge=True)
    before = accuracy(process.learn(as_samples(x, y)), *hidden_direction(500, seed=1, noise=20))
    assert process.tune()["promoted"]
    assert accuracy(process.model, *hidden_direction(500, seed=1, noise=20)) > before + 0.05
