"""Promotion, approval and rollback, stepped by hand on both stores."""

import json

import numpy as np
import pytest
from parts import as_samples, hidden_direction
from stepping import accuracy

from liveforest.data.samples.metadata import hashed
from liveforest.encoders.head import Head
from liveforest.encoders.recipe import Backbone, Recipe
from liveforest.errors import Conflict
from liveforest.model import evicted
from liveforest.model.checkpoint import write_checkpoint
from liveforest.model.live import LiveModel
from liveforest.model.tasks.classification import Classification
from liveforest.model.updates import apply_block
from liveforest.records import Edit
from liveforest.store.checkpoints import Checkpoints
from liveforest.store.edits import try_edits
from liveforest.store.formats.generations import Generation
from liveforest.store.generations import N_GENERATIONS_KEPT, Generations
from liveforest.store.jobs import as_outcome
from liveforest.workers.tuning import promotion, round

pytestmark = pytest.mark.usefixtures("trees_alone")


def test_a_promotion_under_pushes_drops_nothing_and_a_successor_agrees(process, start, monkeypatch):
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

    monkeypatch.setattr(promotion, "grow_successor", then_push(promotion.grow_successor, samples[900:1000]))
    monkeypatch.setattr(Checkpoints, "save_seed", then_push(Checkpoints.save_seed, samples[1000:1100]))
    outcome = process.tune()
    assert (outcome["promoted"], outcome["generation"]) == (True, 1)
    model = process.learn(samples[1100:])
    assert (model.samples_learned, len(model.memory.remembered)) == (1200, 1200)
    assert model.cursor.n_embedded == process.store.registry.tail("m").n_embedded
    assert accuracy(model, *test) > before + 0.1
    assert write_checkpoint(other.follow()) == write_checkpoint(start().follow()) == write_checkpoint(model)
    for seed in (2, 3):
        process.learn(as_samples(*hidden_direction(10, seed)))
        process.save()
    assert not [key for key in process.store.blobs.keys("m") if key.startswith("seed:")]
    assert write_checkpoint(start().follow()) == write_checkpoint(process.model)


def test_a_round_learns_the_evicted_samples_that_were_not_deleted_since(start, monkeypatch):
    process, (x, y) = start(), hidden_direction(2000)
    process.create(n_trees=30, memory_mb=1)
    samples = [
        each | {"metadata": json.dumps({"batch": i // 100})} for i, each in enumerate(as_samples(x, y, prefix="s"))
    ]
    assert process.learn(samples).find("s300") is None
    edits = [
        Edit("delete_all", metadata=hashed({"batch": "1"})),
        Edit("delete", id="s300"),
        Edit("rename", label="2", to="two"),
    ]
    assert try_edits(process.store, "m", edits)
    process.learn([samples[301] | {"label": "new"}])
    monkeypatch.setattr(promotion, "holds_its_own", lambda *_: False)  # It has lost nothing, so it is not asked.
    assert process.tune()["promoted"]
    model = process.model
    assert model.forest.memory.n_seen == model.samples_learned == 1899
    assert sorted(model.forest.labels) == ["0", "1", "new", "two"]
    process.save()
    assert set(process.store.originals.keys("m")) == model.memory.positions()


def test_once_originals_are_gone_even_a_forced_candidate_must_match_the_live_forest(start, monkeypatch):
    monkeypatch.setattr(evicted, "MAX_EVICTED_KEPT", 100)
    process = start()
    process.create(n_trees=30, memory_mb=1)
    process.learn(as_samples(*hidden_direction(2000)))
    with monkeypatch.context() as patch:
        patch.setattr(promotion, "holds_its_own", lambda *_: False)
        assert "knows more than the store" in process.tune(force=True)["reason"]
    assert process.tune()["promoted"]
    assert process.model.samples_learned == 2000


def on_probation(process, samples):
    """Returns what the checks have recorded."""
    for start in range(0, len(samples), 160):
        process.learn(samples[start : start + 160])
        process.serve(0)
    return [each for each in process.jobs.rounds() if each["action"] == "probation"]


def test_a_good_generation_passes_its_probation_even_if_a_check_fails(process, monkeypatch):
    process.learn(as_samples(*hidden_direction(500), prefix="s"))
    outcome = process.tune()
    with monkeypatch.context() as patch:
        patch.setattr(Classification, "judge", lambda *_: 1 / 0)
        assert not on_probation(process, as_samples(*hidden_direction(320, seed=1), prefix="t"))
    (check,) = on_probation(process, as_samples(*hidden_direction(320, seed=2), prefix="u"))
    assert (check["promoted"], check["generation"], check["reason"][:27]) == (False, 1, "it has passed its probation")
    assert (process.jobs.state().probation, process.jobs.state().outcome["reason"]) == (None, outcome["reason"])


def test_a_generation_that_does_worse_on_new_labels_is_rolled_back_with_all_samples(process, monkeypatch):
    process.learn(as_samples(*hidden_direction(500), prefix="s"))
    judge, rng = Classification.judge, np.random.default_rng(0)

    def noise(head, *_):
        """A thousand columns of it, among which the trees lose the others."""
        return head._replace(weight=rng.normal(size=(1, 24)).astype("f4"), rotation=np.ones((1000, 1), "f4"))

    with monkeypatch.context() as patch:
        patch.setattr(round, "train_head", noise)
        patch.setattr(Classification, "judge", lambda *given: judge(*given)._replace(passed=True))
        assert process.tune()["promoted"]
    (check,) = on_probation(process, as_samples(*hidden_direction(480, seed=1), prefix="t"))
    assert (check["promoted"], check["generation"], "did worse on probation" in check["reason"]) == (True, 2, True)
    assert (len(process.model.head.columns), len(process.model.memory.remembered)) == (0, 980)
    assert (process.jobs.state().probation, process.jobs.state().rejections) == (None, 1)


def test_a_rollback_has_the_earlier_backbone_and_todays_samples(process, start):
    samples, test = as_samples(*hidden_direction(700), prefix="s"), hidden_direction(500, seed=1)
    process.learn(samples[:600])
    process.tune()
    tuned = process.learn(samples[600:])
    untuned = LiveModel(tuned.forest.options)
    apply_block(untuned, tuned.memory.contents()[0], hidden_direction(700)[0])

    assert process.roll_back("0")["generation"] == 2
    assert process.model.samples_learned == 700
    assert np.array_equal(process.model.predict(test[0]), untuned.predict(test[0]))
    assert process.jobs.state().rejections == 1  # so that the same candidate does not come straight back
    assert process.roll_back(tuned.generation)["generation"] == 3
    assert np.array_equal(process.model.head.weight, tuned.head.weight)
    assert write_checkpoint(start().follow()) == write_checkpoint(process.model)
    assert [each.restores for each in Generations(process.store.blobs, "m").lineage(process.model.generation)] == [
        1,
        0,
        None,
        None,
    ]


def heads(store):
    return [key for key in store.blobs.keys("m") if key.startswith("head:")]


def test_a_candidate_waits_for_approval_and_then_learns_what_came_meanwhile(process, start):
    samples = as_samples(*hidden_direction(700))
    process.create(tuning={"approval": "manual"})
    process.learn(samples[:600])
    outcome = process.tune()
    assert (outcome["promoted"], outcome["pending"], outcome["generation"]) == (False, True, 0)
    process.jobs.reject(as_outcome({}))
    assert heads(process.store) == []
    with pytest.raises(Conflict, match="no candidate"):
        process.jobs.approve()

    assert [process.tune()["pending"] for _ in range(2)] == [True, True]
    assert len(heads(process.store)) == 1
    later = start()  # The candidate outlives its tuner.
    later.learn(samples[600:])
    ticket = later.jobs.approve()
    with pytest.raises(Conflict, match="already approved"):
        later.jobs.reject(as_outcome({}))
    assert later.serve(ticket)["promoted"]
    assert (len(later.model.memory.remembered), later.jobs.state().phase) == (700, "idle")
    assert accuracy(later.model, *hidden_direction(500, seed=1)) > 0.9


def test_old_generations_are_deleted_but_not_a_trunk_that_a_kept_one_uses(store):
    generations, previous = Generations(store.blobs, "m"), "0"
    for number in range(1, N_GENERATIONS_KEPT + 4):
        id, key = f"{number}-a", "1-a" if number == 1 else "2-a"
        trunk = Recipe("net", key, weights={"w": np.full(2, number, np.float16)})
        generations.save(Generation(id, previous, trunk=key), Backbone(trunk, Head.identity()))
        previous = id
    generations.collect(store.blobs.keys("m"), N_GENERATIONS_KEPT + 3)
    assert len(heads(store)) == N_GENERATIONS_KEPT
    assert [key for key in store.blobs.keys("m") if key.startswith("trunk:")] == ["trunk:2-a/0"]
    *kept, first = generations.lineage(previous)
    assert (len(kept), first.id) == (N_GENERATIONS_KEPT, "0")
    assert generations.backbone(kept[-1].id).trunk.weights["w"].tolist() == [2, 2]
