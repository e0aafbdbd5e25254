"""The bound on the error and the threshold for a recall, where the truth is known, and the log that they rest on."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from liveforest.forest_options import ForestOptions
from liveforest.model.automation.answer_log import N_LATEST, TRUE, key_of, keys_in
from liveforest.model.automation.bounds import Outcomes, Overdue, choose_policy, weigh_evidence
from liveforest.model.automation.recall import precision_recall, recall_threshold
from liveforest.model.automation.report import automation, more_labels
from liveforest.model.automation.serving import NO_WAITING, assess
from liveforest.model.checkpoint import read_checkpoint, write_checkpoint
from liveforest.model.erasure import forget_the_rest
from liveforest.model.insight.unfamiliar import shifted_columns
from liveforest.model.live import LiveModel
from liveforest.model.updates import apply_block
from liveforest.model.view import ModelView
from liveforest.records import LEARN, Edit, Record
from liveforest.spec import ModelSpec


def risk(confidence):
    """It is twice as often wrong as it thinks, and one label in 200 is a typo."""
    return (0.005 + 2 * (1 - confidence)).clip(max=1)


def policy_of(seed, changes=None, overdue=0, n=1500):
    random = np.random.default_rng(seed)
    confidence, traffic = random.beta(6, 0.3, n), random.beta(6, 0.3, 1000)
    outcomes = Outcomes(confidence, random.random(n) < risk(confidence), np.arange(n), np.zeros(n, bool))
    policy = choose_policy(weigh_evidence(outcomes, traffic, changes or {}, Overdue(overdue)), 0.03)
    return policy, traffic[traffic >= policy.threshold]


def test_the_error_is_within_the_limit_nine_times_in_ten_and_near_it():
    errors = np.array([risk(policy_of(seed)[1]).mean() for seed in range(60)])
    assert np.mean(errors <= 0.03) >= 0.85
    assert errors.mean() > 0.02


@pytest.mark.parametrize("reason", ["drift", "new_class", "new_generation"])
def test_it_answers_less_after_a_change_and_names_it(reason):
    usual, shaken = policy_of(0)[0], policy_of(0, {reason: 1490})[0]
    assert (usual.reason, shaken.reason) == (None, reason)
    assert shaken.share < usual.share


def test_it_audits_less_as_evidence_grows():
    young, old = (policy_of(1, n=n) for n in (400, 1500))
    assert old[0].chance(old[1]).mean() < young[0].chance(young[1]).mean()


def test_a_recall_is_kept_four_times_in_five():
    thresholds = [recall_threshold(np.random.default_rng(seed).random(80), np.ones(80), 0.8) for seed in range(100)]
    assert np.mean(np.array(thresholds) <= 0.2) >= 0.75
    assert np.mean(thresholds) > 0.1
    assert recall_threshold(np.ones(5), np.ones(5), 0.8) is None


def test_average_precision_is_scikit_learns():
    random = np.random.default_rng(0)
    scores, weights = random.random(300).round(1), random.integers(1, 9, 300)
    is_member = random.random(300) < scores
    theirs = average_precision_score(is_member, scores, sample_weight=weights)
    assert precision_recall(scores, is_member, weights).average_precision == pytest.approx(theirs)


def test_only_the_columns_that_moved_are_named():
    random = np.random.default_rng(0)
    usual, latest = random.normal(size=(1500, 20)), random.normal(size=(400, 20))
    assert shifted_columns(usual, latest) == []
    latest[:, 3] += 1
    latest[:100, 7] = np.nan
    assert [each.start for each in shifted_columns(usual, latest)] == [3, 7]


def taught(n, batch, label_of=lambda row: "rare" if row[0] > 2.2 else "ab"[int(row[1] > 0)], **options):
    model, x = LiveModel(ForestOptions(n_trees=3, **options)), np.random.default_rng(0).normal(size=(n, 3))
    records = [Record(LEARN, f"1-{i}", f"s{i}", label_of(row), 1.0, f"{i:016x}") for i, row in enumerate(x)]
    model = model.for_task("multilabel" if isinstance(records[0].label, list) else "classification")
    for start in range(0, n, batch):
        apply_block(model, records[start : start + batch], x[start : start + batch])
    return model


def test_the_log_is_the_same_in_any_batches_and_keeps_a_rare_class_longer():
    whole, pieces = taught(3000, 3000), read_checkpoint(write_checkpoint(taught(3000, 170)))
    rows = whole.task.answers.rows
    assert np.array_equal(rows, pieces.task.answers.rows)
    assert np.array_equal(whole.task.answers.losses, pieces.task.answers.losses)
    n_rare = np.sum(keys_in(rows, TRUE) == key_of("rare"))
    assert n_rare == whole.memory.class_sizes["rare"] > np.sum(keys_in(rows[-N_LATEST:], TRUE) == key_of("rare"))
    assert len(rows) < 2600


def test_edits_reach_the_log():
    model = taught(300, 300)

    def truths():
        return keys_in(model.task.answers.rows, TRUE)[:, 0].tolist()

    edits = [
        Edit("relabel", "2-0", "s299", to="rare"),
        Edit("delete", "2-1", "s298"),
        Edit("rename", "2-2", label="a", to="c"),
    ]
    apply_block(model, [], np.zeros((0, 3)), [(0, edit) for edit in edits])
    labels = {record.id: record.label for record in model.memory.records()}
    assert truths() == [key_of(labels[f"s{i}"]) for i in (*range(1, 298), 299)]
    model.memory.take_out([model.find("s5")])  # as if evicted
    forget_the_rest(model, "3-0")
    assert len(truths()) == 297


@pytest.mark.parametrize("options", [{}, {"ridge": False}, {"label_of": lambda row: ["a", "b"][: 1 + int(row[0] > 0)]}])
def test_pushed_samples_are_evidence_enough(options):
    spec = ModelSpec.parse({"abstain": {"max_error": 0.05}})
    report = automation(assess(ModelView.of(taught(900, 300, **options)), spec, NO_WAITING))
    assert report["share"] > 0.6 and report["error"] < report["error_bound"] <= 0.05
    shares = [point["share"] for point in report["curve"]]
    assert shares == sorted(shares) and shares[0] < shares[-1]


def test_more_labels_help_only_while_the_error_falls():
    random = np.random.default_rng(0)
    noise = taught(3000, 1000, lambda row: "ab"[int(random.random() < 0.5)])
    hard = taught(1000, 1000, lambda row: str(np.floor(row.clip(-2, 1.9))))
    assert [more_labels(each.task.answers.losses, each.task.quality.n_scored)["help"] for each in (noise, hard)] == [
        False,
        True,
    ]
