"""What `quality` says of deciding alone, of each class's ranking, and of what more labels would bring."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from liveforest.replies import Automation, MoreLabels

from .answer_log import SAID, STATE, STEPS, TRUE, State, key_of, keys_in, scores_in, step_of
from .assessment import Assessment, Policies, decide, main_reason
from .recall import precision_recall
from .serving import NOTES

TARGETS = (0.002, 0.005, 0.0075, 0.01, 0.015, 0.02, 0.025, 0.03, 0.04, 0.05, 0.06, 0.08, 0.1, 0.125, 0.15, 0.2, 0.25)
RECALLS = np.linspace(0.1, 1, 10)
LEAST_LABELS, ENOUGH_LABELS = 100, 1000  # to see a gain, and to say that there is none
Z, LITTLE_GAIN = 1.64, 0.05


def _figures(assessment: Assessment, policies: Policies) -> dict[str, Any]:
    """Of several groups, the worst error."""
    is_alone, _ = decide(assessment.on_traffic, policies)
    figures: dict[str, Any] = {"share": round(float(is_alone.mean()), 4) if len(is_alone) else 0.0}
    for name in ("error", "error_bound"):
        found = [getattr(policy, name) for policy in policies.values() if policy.share]
        figures[name] = round(max(found), 4) if found else None
    return figures


def automation(assessment: Assessment, targets: Sequence[float] = TARGETS) -> Automation:
    """Without a `max_error`, the figures are of all that it answers."""
    max_error, states = assessment.spec.max_error, assessment.waiting[:, STATE]
    policies, is_barred = assessment.policies(max_error or 1), assessment.on_traffic.is_barred
    figures, reason = _figures(assessment, policies), main_reason(policies) if max_error else None
    share = figures["share"] if max_error else round(1 - float(is_barred.sum() / max(1, len(is_barred))), 4)
    curve: Any = [{"max_error": each} | _figures(assessment, assessment.policies(each)) for each in targets]
    return {
        "max_error": max_error,
        "share": share,
        "error": figures["error"],
        "error_bound": figures["error_bound"],
        "reason": reason,
        "note": reason and NOTES[reason],
        "passed": int(np.sum(states == State.PASSED)),
        "audits": int(np.sum(states == State.AUDITED)),
        "curve": curve if assessment.evidence else [],
    }


def ranking(assessment: Assessment, label: str) -> dict[str, Any]:
    """A class that was neither true nor among the likeliest counts as having had the score 0."""
    rows = assessment.latest
    is_true, is_said = (keys_in(rows, part) == key_of(label) for part in (TRUE, SAID))
    is_member = is_true.any(axis=1)
    scores = np.where(is_member[:, None], scores_in(rows, TRUE) * is_true, scores_in(rows, SAID) * is_said).max(axis=1)
    if not (curve := precision_recall(scores, is_member, assessment.weights(rows))):
        return {"average_precision": None, "curve": []}
    points = np.column_stack(curve)[np.unique(curve.recall.searchsorted(RECALLS - 1e-9))].round(4).tolist()
    return {
        "average_precision": round(curve.average_precision, 4),
        "curve": [dict(zip(curve._fields, point, strict=True)) for point in points],
    }


def more_labels(losses: np.ndarray, n_scored: int) -> MoreLabels:
    """The last doubling of the labels against the one before."""
    end = int(step_of(np.array(n_scored))) + 1
    sums = np.array([losses[max(0, last - STEPS) : last].sum(axis=0) for last in (max(0, end - STEPS), end)])
    weight, loss, weight2, mixed, loss2 = sums.T
    if n_scored < LEAST_LABELS or not weight.all():
        return {"help": None, "error_before": None, "error_now": None}
    before, now = means = loss / weight
    margin = Z * np.sqrt(((loss2 - 2 * means * mixed + means**2 * weight2) / weight**2).clip(0).sum())
    help = True if before - now > max(margin, LITTLE_GAIN * before) else False if n_scored >= ENOUGH_LABELS else None
    return {"help": help, "error_before": float(f"{before:.4g}"), "error_now": float(f"{now:.4g}")}
