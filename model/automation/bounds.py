"""The confidence from which a model may answer alone, and which of those answers a person should check.

Outcomes say how often each band of confidence is wrong, and the traffic says how large each band is. So it does not
matter how many of a band were labelled, as long as being wrong played no part in which.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import gammaincinv

from liveforest.replies import Reason

LEVEL = 0.9  # of the upper bound
UNSEEN = 0.5  # mistakes added to those that were found: Jeffreys' prior for a Poisson count
HALF_LIFE = 4000  # outcomes, after which one counts half
POWERS = np.array([0, 0.25, 0.5, 1, 2])  # of doubt, from which the risk of a mistake is made up
SMOOTHING, LEAST_RISK = 0.5, 0.01  # that curve's share in a band's rate, and a margin on risks that are divided by
N_BANDS, LEAST_BAND = 80, 10  # the most bands, and the fewest outcomes in one
N_COARSE_BANDS = 10
TRUST = {"drift": 0.1, "new_class": 0.2, "new_generation": 0.05}  # in what was served before each
RISE, SURPRISE = 0.1, 3.0  # a further share of answers that turn wrong, and the log likelihood ratio that shows it
OVERDUE_HALF_LIFE = 25  # audits
MOST_SKIPPED = 2.0  # the most passed-on mistakes that a labelled one can stand for
SHAKEN = 0.7  # A change can be the reason while it leaves less than this share of the evidence.
AUDIT, MOST_AUDIT, LEAST_CHANCE = 0.09, 0.3, 0.03  # shares of the answers, and the chance of the surest one
SETTLED = 500  # outcomes' worth of evidence, from which only `AUDIT` of the answers are checked
LEAST_DOUBT = 0.02  # A model that is sure can still be wrong.
USEFUL_SHARE = 0.1  # of the traffic. If not even so much seems good enough, more labels are not the cure.

Change = Literal["drift", "new_class", "new_generation"]


class Outcomes(NamedTuple):
    """Only those whose being wrong had no part in their being labelled."""

    confidence: np.ndarray  # float[n], as served
    is_wrong: np.ndarray  # bool[n]; of the likeliest class, even if it was passed on
    served_at: np.ndarray  # int[n]: how many outcomes the model had had by then
    was_passed: np.ndarray  # bool[n]; False for a sample that came with its label


class Overdue(NamedTuple):
    """How many predictions should have had their label by now."""

    audits: int = 0
    passed: int = 0  # of those served since the oldest outcome was


class Curve(NamedTuple):
    """What each threshold would give, from the highest down."""

    threshold: np.ndarray
    share: np.ndarray
    error: np.ndarray
    error_bound: np.ndarray


class Policy(NamedTuple):
    threshold: float  # infinite while everything is passed on
    share: float
    error: float | None
    error_bound: float | None
    audit_scale: float
    reason: Reason | None  # why it answers less than it might

    def chance(self, confidence: np.ndarray) -> np.ndarray:
        """Of being labelled: 1 below the threshold, and from there on that of an audit."""
        audited = (self.audit_scale * _spread(confidence)).clip(LEAST_CHANCE, 1)
        return np.where(confidence >= self.threshold, audited, 1.0)


class Evidence(NamedTuple):
    """All that a policy needs, whatever the user's target."""

    curve: Curve
    traffic: np.ndarray
    amount: float  # outcomes' worth
    reason: Reason | None


def weigh_evidence(outcomes: Outcomes, traffic: np.ndarray, changes: dict[Change, int], overdue: Overdue) -> Evidence:
    """`changes` has how many outcomes there were at the latest change of each kind."""
    order = np.argsort(outcomes.served_at, kind="stable")
    confidence, is_wrong, served_at, was_passed = (each[order] for each in outcomes)
    if len(order) < LEAST_BAND or not len(traffic):
        return Evidence(Curve(*np.empty((4, 0))), traffic, 0, None)
    if (start := _start_of_rise(confidence, is_wrong)) is not None:
        changes = changes | {"drift": max(int(served_at[start]), changes.get("drift", 0))}
    weights, reason = _weights(served_at, changes, overdue.audits)
    curve = _curve(confidence, is_wrong, weights * _for_skipped(is_wrong & was_passed, overdue.passed), traffic)
    return Evidence(curve, traffic, float(weights.sum()), reason)


def choose_policy(evidence: Evidence, max_error: float) -> Policy:
    curve, traffic, amount, reason = evidence
    safe = np.flatnonzero(curve.error_bound <= max_error)
    if not len(safe):
        is_poor = amount >= SETTLED and curve.error.min(where=curve.share >= USEFUL_SHARE, initial=1) > max_error
        return Policy(np.inf, 0, None, None, 0, reason or ("too_many_mistakes" if is_poor else "too_few_labels"))
    threshold, share, error, bound = (float(each[safe[-1]]) for each in curve)
    audit = np.clip(AUDIT * SETTLED / amount, AUDIT, MOST_AUDIT)
    scale = float(audit / _spread(traffic[traffic >= threshold]).mean())
    return Policy(threshold, share, error, bound, scale, reason if amount < SETTLED else None)


def _spread(confidence: np.ndarray) -> np.ndarray:
    """Neyman's allocation: audits go in proportion to the deviation of an answer's being wrong."""
    spread: np.ndarray = np.sqrt((1 - confidence).clip(LEAST_DOUBT, 0.5))
    return spread


def _weights(served_at: np.ndarray, changes: dict[Change, int], n_overdue: int) -> tuple[np.ndarray, Reason | None]:
    fresh = 0.5 ** ((served_at[-1] - served_at) / HALF_LIFE)
    trusts: dict[Reason, np.ndarray] = {kind: np.where(served_at < at, TRUST[kind], 1) for kind, at in changes.items()}
    trusts["unanswered_audits"] = np.full(len(fresh), max(1e-6, 0.5 ** (n_overdue / OVERDUE_HALF_LIFE)))
    worst = min(trusts, key=lambda kind: trusts[kind] @ fresh)
    weights = fresh * np.prod(list(trusts.values()), axis=0)
    return weights, worst if trusts[worst] @ fresh < SHAKEN * fresh.sum() else None


def _for_skipped(is_passed_mistake: np.ndarray, n_skipped: int) -> np.ndarray:
    """People may skip the hard ones. So what was skipped is taken to be wrong, up to a limit."""
    factor = min(MOST_SKIPPED, 1 + n_skipped / max(1, int(is_passed_mistake.sum())))
    return np.where(is_passed_mistake, factor, 1.0)


def _bands(confidence: np.ndarray, weights: np.ndarray, most: int) -> np.ndarray:
    """Lower edges, rising, of bands that hold about equal evidence. None is empty."""
    order = np.argsort(confidence)
    before = np.cumsum(weights[order]) - weights[order]
    n = int(np.clip(weights.sum() // LEAST_BAND, 1, most))
    return np.unique(confidence[order[before.searchsorted(np.arange(n) * weights.sum() / n)]])


def _start_of_rise(confidence: np.ndarray, is_wrong: np.ndarray) -> int | None:
    """Page's CUSUM, from the newest outcome back. ADWIN needs more outcomes than audits give it in time."""
    band = _bands(confidence, np.ones(len(confidence)), N_COARSE_BANDS).searchsorted(confidence, "right") - 1
    usual = ((np.bincount(band, is_wrong) + UNSEEN) / (np.bincount(band) + 1))[band]
    ratios = np.where(is_wrong, np.log1p(RISE * (1 - usual) / usual), np.log1p(-RISE))
    since = np.cumsum(ratios[::-1])[::-1]
    return int(since.argmax()) if since.max() > SURPRISE else None


def _smoothed(doubt: np.ndarray, rates: np.ndarray, n_checked: np.ndarray) -> np.ndarray:
    """A rising curve through the bands' rates. Its constant term finds wrong labels, which a logistic curve denies."""
    terms, fitted = doubt[:, None] ** POWERS, doubt
    for _ in range(2):
        firmness = np.sqrt(n_checked / (fitted + LEAST_RISK))
        fitted = (terms @ nnls(terms * firmness[:, None], rates * firmness, maxiter=100)[0]).clip(0, 1)
    return fitted


def _curve(confidence: np.ndarray, is_wrong: np.ndarray, weights: np.ndarray, traffic: np.ndarray) -> Curve:
    edges = _bands(confidence, weights, N_BANDS)
    band = edges.searchsorted(confidence, "right") - 1
    n_checked = np.bincount(band, weights)[::-1]
    rates, doubt = (np.bincount(band, weights * each)[::-1] / n_checked for each in (is_wrong, 1 - confidence))
    sizes = np.bincount(edges.searchsorted(traffic, "right"), minlength=len(edges) + 1)[:0:-1]
    smooth, used = _smoothed(doubt.clip(0, 1), rates, n_checked), sizes > 0
    mistakes = np.cumsum(sizes * (SMOOTHING * smooth + (1 - SMOOTHING) * rates))[used]
    # How many of the traffic's mistakes one found mistake stands for. It goes by where mistakes are expected, since
    # going by where they were found would narrow the bound just when the audits had been lucky.
    expected = sizes * (smooth + LEAST_RISK)
    unit = np.cumsum(expected * sizes / n_checked)[used] / np.cumsum(expected)[used]
    most, n_answered = unit * gammaincinv(mistakes / unit + UNSEEN, LEVEL), np.cumsum(sizes)[used]
    return Curve(edges[::-1][used], n_answered / len(traffic), mistakes / n_answered, (most / n_answered).clip(max=1))
