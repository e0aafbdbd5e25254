"""Inspection on made-up patches, which lie around a few looks that all good images share."""

import numpy as np
import pytest

from liveforest.forest_options import ForestOptions
from liveforest.model.checkpoint import read_checkpoint, write_checkpoint
from liveforest.model.live import LiveModel
from liveforest.model.updates import apply_block
from liveforest.model.view import ModelView
from liveforest.records import LEARN, Edit, Patches, Record
from liveforest.spec import ModelSpec

LOOKS = np.random.default_rng(0).normal(size=(12, 768))
PLACES = (np.stack(np.meshgrid(range(8), range(8)), 2).reshape(-1, 2) + 0.5).astype(np.float32) / 8
SPOT, BOX = [18, 19, 26, 27], [0.25, 0.25, 0.5, 0.5]
SCRATCH, DENT = 9, 10


def image(seed, look=None, strength=1.0):
    rng = np.random.default_rng(seed)
    points = LOOKS[np.arange(64) % 4] + rng.normal(size=(64, 768)) * rng.uniform(0.25, 0.35)
    if look:
        points[SPOT] += strength * LOOKS[look]
    return Patches((points * 20).round().clip(-127, 127).astype(np.int8), PLACES)


def record(n, label="good", patches=None, **more):
    return Record(LEARN, f"{n + 1}-0", str(n), label, 1.0, f"{n:016x}", patches=patches or image(n), **more)


def teach(model, *records, edit=None):
    apply_block(model, records, np.zeros((len(records), 769)), [(len(records), edit)] if edit else [])
    return model


def taught(n, **options):
    return teach(LiveModel(ForestOptions(n_trees=5, **options), task="inspection"), *map(record, range(n)))


def ask(model, *images, **settings):
    spec = ModelSpec(resolution=112, **settings)
    return ModelView.of(model).answers(np.zeros((len(images), 769)), spec, 0.9, images).predictions


def test_one_good_image_is_enough_to_find_a_defect_and_its_box():
    good, bad = ask(taught(1), image(50), image(51, SCRATCH, 2))
    assert (good["label"], good["regions"], bad["label"]) == ("good", [], "defect")
    assert [each["box"] for each in bad["regions"]] == [BOX]
    assert "needs 49 good images" in good["note"]


@pytest.mark.parametrize("asked", [0.05, 0.3])
def test_the_share_of_false_alarms_is_the_one_asked_for(asked):
    answers = ask(taught(100), *map(image, range(1000, 1300)), false_alarms=asked)
    assert np.mean([each["label"] != "good" for each in answers]) == pytest.approx(asked, abs=0.3 * asked + 0.02)
    assert "note" not in answers[0]


def test_a_false_alarm_that_is_called_good_is_none_and_deleting_that_brings_it_back():
    model, odd = taught(10), image(51, SCRATCH)
    (before,) = ask(model, odd)
    assert ask(teach(model, record(10, patches=image(50, SCRATCH))), odd)[0]["label"] == "good"
    assert model.task.suspects(np.zeros(11, bool)).__next__().slot == 10
    (after,) = ask(teach(model, edit=Edit("delete", "99-0", "10")), odd)
    assert (after["label"], after["score"]) == ("defect", pytest.approx(before["score"], rel=1e-3))
    assert 10 not in model.forest.pool.facts["owner"]


def test_a_box_teaches_a_defect_that_was_missed_and_other_kinds_are_still_caught():
    model, faint = taught(30), [image(seed, SCRATCH, 0.15) for seed in (43, 46)]
    assert [each["label"] for each in ask(model, *faint)] == ["good", "good"]
    teach(model, record(30, "scratch", faint[0], regions=[BOX]))
    again, other, good = ask(model, faint[0], image(60, DENT), image(43))
    assert (again["label"], other["score"] > 1, good["label"]) == ("scratch", True, "good")


def test_a_correction_moves_an_image_between_the_good_and_the_bad():
    model, odd = teach(taught(10), record(10, patches=image(50, SCRATCH))), image(51, SCRATCH)
    for position, label in [("90-0", "scratch"), ("91-0", "good")]:
        assert ask(teach(model, edit=Edit("relabel", position, "10", to=label)), odd)[0]["label"] == label


def test_batches_and_checkpoints_change_nothing_and_memory_stays_bounded():
    records = [record(n, "dent", image(n, DENT)) if n % 9 == 8 else record(n) for n in range(80)]
    whole, pieces = teach(taught(0, memory_mb=4), *records), taught(0, memory_mb=4)
    for start in range(0, 80, 25):
        pieces = read_checkpoint(write_checkpoint(teach(pieces, *records[start : start + 25])))
    assert write_checkpoint(whole) == write_checkpoint(pieces)
    assert whole.memory.overflowed
    assert whole.forest.nbytes < 4e6
    assert [each["label"] for each in ask(pieces, image(43), image(98, DENT))] == ["good", "dent"]
