"""The gate, on made-up probabilities."""

import hashlib

import numpy as np

from liveforest.model.gate import is_held_out, judge
from liveforest.records import LEARN, Record


def records(labels, groups=None):
    return [
        Record(LEARN, f"{i}-0", None, f"c{label}", 1, hashlib.md5(bytes(i)).hexdigest(), groups and groups(i))
        for i, label in enumerate(labels)
    ]


def answers(labels, right, confidence=0.8):
    n = labels.max() + 1
    return (1 - confidence) / n + confidence * np.eye(n)[np.where(right, labels, (labels + 1) % n)]


def verdict(labels, before, after, groups=None, floor=0.7):
    return judge(before, after, labels, records(labels, groups), floor)


LABELS, ROWS = np.arange(300) % 10, np.arange(300)


def test_a_likely_gain_passes_unless_it_might_be_a_large_loss():
    before = answers(LABELS, ROWS >= 60)
    assert "accuracy went from 80.0% to 90.0%" in verdict(LABELS, before, answers(LABELS, ROWS >= 30)).reason
    assert verdict(
        LABELS, before, answers(LABELS, (ROWS >= 50) & (ROWS < 293))
    ).passed  # a point, on one standard error
    assert verdict(LABELS, before, answers(LABELS, ROWS < 243)).reason.startswith("it might be much worse")
    assert not verdict(LABELS, before, before).passed


def test_boldness_does_not_make_up_for_being_worse():
    timid = answers(LABELS, ROWS >= 20, confidence=0.2)
    assert not verdict(LABELS, timid, answers(LABELS, ROWS >= 40)).passed
    assert not verdict(LABELS, timid, answers(LABELS, ROWS >= 20)).passed


def test_a_gain_overall_does_not_excuse_losing_a_rare_class():
    labels = np.append(LABELS[:295], [10] * 5)
    before, after = answers(labels, ROWS >= 90), answers(labels, (ROWS >= 10) & (ROWS < 296))
    assert verdict(labels, before, after).reason.startswith("class 'c10' fell from 5 to 1 right of 5")
    assert verdict(labels, before, after, floor=0).passed


def test_chance_losses_among_many_small_classes_rarely_stop_a_better_candidate():
    rng = np.random.default_rng(0)
    labels = ROWS % 100
    passed = [verdict(labels, *(answers(labels, rng.random(300) < p) for p in (0.7, 0.9))).passed for _ in range(40)]
    assert np.mean(passed) > 0.9


def test_a_gain_on_one_group_is_one_piece_of_evidence():
    before, after = answers(LABELS, ROWS >= 60), answers(LABELS, ROWS >= 30)
    assert not verdict(LABELS, before, after, groups=lambda i: f"video {i // 30}").passed


def test_a_group_is_held_out_whole():
    held = np.reshape([is_held_out(each) for each in records([0] * 3000, lambda i: f"video {i // 5}")], (-1, 5))
    assert (held == held[:, :1]).all()
    assert 0.11 < held.mean() < 0.19
