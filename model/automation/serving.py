"""Predictions as they are served: given, given and audited, or passed to a person."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from liveforest.encoders.names import Namer
from liveforest.limits import COVERAGE
from liveforest.records import Patches
from liveforest.replies import Prediction, Reason
from liveforest.spec import ModelSpec

from ..insight.novelty import turn_away_novel
from ..tasks.base import abstain, label_in
from ..view import Answers, ModelView
from .answer_log import CHANCE, CHECK, SAID, SERVED_AT, STATE, TIME, WIDTH, State, as_pairs
from .assessment import NO_WAITING, Assessment, Policies, decide, main_reason

RECALL_AUDIT = 0.05  # of the answers that lack a class with a `min_recall`
FRESH_LABELS, REST = 20, 10  # Rules stand for fewer new labels than this, and so many times as long as they took.
NOTES: dict[Reason | None, str] = {
    None: "it is not sure enough.",
    "too_few_labels": "too few answers have been checked to promise this error. Label what it passes on.",
    "too_many_mistakes": "even its surest answers are wrong more often than max_error allows.",
    "drift": "it has lately been wrong more often, so it is checking itself anew.",
    "new_class": "a new class has appeared, so it is checking itself anew.",
    "new_generation": "a new generation serves, so it is checking itself anew.",
    "unanswered_audits": "its audits have gone unanswered. Label them, at the front of the review queue.",
}
_random = np.random.default_rng()


class _Rules(NamedTuple):
    spec: ModelSpec
    assessment: Assessment
    policies: Policies
    until: float


_rules = WeakKeyDictionary[ModelView, _Rules]()


def assess(view: ModelView, spec: ModelSpec, waiting: np.ndarray) -> Assessment:
    with view.contents() as contents:
        return Assessment(contents, spec, waiting, time.time())


def _rules_for(view: ModelView, spec: ModelSpec, waiting: Callable[[], np.ndarray]) -> _Rules:
    known, started = _rules.get(view), time.monotonic()
    is_fresh = known and started < known.until and view.n_scored - known.assessment.n_scored < FRESH_LABELS
    if known and is_fresh and known.spec is spec:
        return known
    assessment = assess(view, spec, waiting() if spec.max_error else NO_WAITING)
    policies = assessment.policies(spec.max_error) if spec.max_error else {}
    rules = _rules[view] = _Rules(spec, assessment, policies, started + REST * (time.monotonic() - started))
    return rules


def _pass_on(prediction: Prediction, reason: Reason | None) -> None:
    abstain(prediction)
    prediction["audit"], prediction["note"] = False, NOTES[reason]


def unanswered(served: Answers, spec: ModelSpec) -> Answers:
    """Those of a model that has learnt nothing."""
    if not spec.max_error:
        return served
    for prediction in served.predictions:
        _pass_on(prediction, "too_few_labels")
    return served._replace(checks=[[float(State.PASSED), 1, 0, time.time(), *as_pairs([])]] * len(served.predictions))


def answers(
    view: ModelView,
    vectors: np.ndarray,
    spec: ModelSpec,
    coverage: float = COVERAGE,
    keeping: bool = False,
    waiting: Callable[[], np.ndarray] = lambda: NO_WAITING,
    patches: Sequence[Patches] | None = None,
    namer: Namer | None = None,
) -> Answers:
    """Only those that are being kept can be audited, and get their checks."""
    rules = _rules_for(view, spec, waiting) if spec.has_rules else None
    served = view.answers(vectors, rules.assessment.spec if rules else spec, coverage, patches, namer)
    predictions, rows = served.predictions, np.zeros((len(vectors) if rules or keeping else 0, WIDTH))
    if served.estimates is None:
        return unanswered(served, spec)
    if len(rows):
        rows[:, [STATE, CHANCE, SERVED_AT, TIME]] = State.PLAIN, 1, served.n_scored, time.time()
        rows[:, SAID] = list(map(served.task.said, served.estimates, predictions))
    turn_away_novel(view, served.looked.vectors if served.looked else vectors, spec, predictions)
    if rules:
        _apply(rules, predictions, rows, keeping)
    return served._replace(checks=rows[:, CHECK].tolist()) if keeping else served


def _apply(rules: _Rules, predictions: list[Prediction], rows: np.ndarray, keeping: bool) -> None:
    spec, claims = rules.spec, rules.assessment.claims(rows)
    (is_alone, chances), reason = decide(claims, rules.policies), main_reason(rules.policies)
    for i, prediction in enumerate(predictions):
        if claims.is_barred[i]:
            abstain(prediction)
        elif spec.abstain:
            prediction.setdefault("abstained", False)
        given = label_in(prediction)
        if spec.max_error and (given is None or not is_alone[i]):
            _pass_on(prediction, None if given is None else reason)
            rows[i, STATE] = State.PASSED
        elif keeping and (spec.max_error or spec.min_recall):
            is_missing = given is not None and (spec.min_recall or {}).keys() - set(np.atleast_1d(given))
            chance = max(chances[i] if spec.max_error else 0, RECALL_AUDIT if is_missing else 0)
            prediction["audit"] = bool(_random.random() < chance)
            if chance:
                rows[i, [STATE, CHANCE]] = State.AUDITED if prediction["audit"] else State.ALONE, chance
