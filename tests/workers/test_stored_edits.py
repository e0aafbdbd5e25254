"""Edits on their way through checkpoints and promotions, on both stores."""

from parts import as_samples, blobs, hidden_direction

from liveforest.records import Edit
from liveforest.store.checkpoints import Checkpoints
from liveforest.store.edits import try_edits
from liveforest.store.jobs import Job
from liveforest.workers.tuning import promotion
from liveforest.workers.tuning.vectors import Vectors


def test_a_deletion_is_saved_until_no_checkpoint_or_block_holds_the_sample(process, store):
    process.learn(as_samples(*blobs(50), prefix="s"))
    process.save()
    assert try_edits(store, "m", [Edit("delete", id="s3")])
    process.follow()
    for _ in range(3):
        process.save()
    kept = Checkpoints(store.blobs, "m")
    assert [kept.load(each).find("s3") for each in kept.kept()] == [None, None]
    assert not store.log.read({"m": 0}, 9, 0)
    assert len(store.originals.keys("m")) == 49


def test_an_edit_during_a_promotion_reaches_the_new_generation(process, store, monkeypatch):
    process.learn(as_samples(*hidden_direction(400), prefix="s"))
    catch_up = promotion.Promotion._catch_up

    def with_edits(*arguments):
        assert try_edits(store, "m", [Edit("delete", id="s1")])
        catch_up(*arguments)
        assert try_edits(store, "m", [Edit("relabel", id="s2", to="new")])

    monkeypatch.setattr(promotion.Promotion, "_catch_up", with_edits)
    assert process.tune(force=True)["promoted"]
    assert (process.model.find("s1"), process.model.memory.class_sizes["new"], process.model.samples_learned) == (
        None,
        1,
        399,
    )


def test_an_undo_that_erases_originals_under_a_promotion_starts_it_again(process, store, monkeypatch):
    samples = as_samples(*blobs(200), prefix="s")
    n_undone, of = sum(sample["label"] == 0 for sample in samples), Vectors.of
    process.learn(samples)

    def after_an_undo(*arguments):
        monkeypatch.setattr(Vectors, "of", of)
        assert try_edits(store, "m", [Edit("delete_all", label="0")])
        process.follow()
        return of(*arguments)

    monkeypatch.setattr(Vectors, "of", after_an_undo)
    monkeypatch.setattr(promotion, "LEAST_KEPT", 0)
    assert process.serve(process.jobs.request(Job(action="rebuild")))["promoted"]
    assert process.model.samples_learned == 200 - n_undone
    assert len(process.learn(samples).memory.remembered) == 200


def test_a_rebuild_is_refused_where_the_originals_are_lost(process, store):
    process.learn(as_samples(*blobs(100)))
    store.originals.delete("m", store.originals.keys("m")[5:])
    assert "only 5 of the 100" in process.serve(process.jobs.request(Job(action="rebuild")))["reason"]
    assert len(process.model.memory.remembered) == 100


def test_a_rollback_is_refused_where_the_originals_are_lost(process, store):
    process.learn(as_samples(*blobs(100)))
    assert process.serve(process.jobs.request(Job(action="rebuild")))["promoted"]
    store.originals.delete("m", store.originals.keys("m")[5:])
    assert "only 5 of the 100" in process.roll_back("0")["reason"]
    assert len(process.model.memory.remembered) == 100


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
    assert not store.log.read({"m": 0}, 9, 0)
