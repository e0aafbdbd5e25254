"""Deciding whether a tuned candidate replaces the serving generation."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, stdtrit

from liveforest.records import Record
from liveforest.tuning_options import CannotTune

HELD_OUT_SHARE = 0.15
MIN_HELD_OUT, MIN_UNITS = 10, 3
POWERS = 2 ** np.linspace(-3, 3, 25)  # to which probabilities may be raised to calibrate them
# A gain is the share of the squared error that the candidate saves. A wrong refusal costs as much as a wrong promotion.
LEAST_GAIN, LIKELY = 0.005, 0.55  # It must gain so much with this confidence,
MOST_LOSS, SURE = 0.2, 0.95  # and lose less than this with this confidence.
LEAST_BRIER = 0.02  # that a gain is a share of, since what a flawless model gains or loses is noise
CLASS_CHANCE = 0.05  # that any class falls below its floor by luck alone


class Verdict(NamedTuple):
    passed: bool
    reason: str
    accuracy_before: float
    accuracy_after: float
    gain: float
    error: float  # the standard one, of the gain
    figures: str  # in words


def _unit(record: Record) -> str:
    """A hash that is the same for samples that must stay together: a group, or else copies."""
    return record.digest if record.group is None else hashlib.blake2b(record.group.encode(), digest_size=8).hexdigest()


def is_held_out(record: Record) -> bool:
    """It depends on the sample alone, so no round ever trains on what another held out."""
    return int(_unit(record)[:8], 16) < HELD_OUT_SHARE * 16**8


def hold_out(records: Sequence[Record]) -> np.ndarray:
    """Which records the gate gets. Refuses if that leaves too little on either side."""
    held = [record for record in records if is_held_out(record)]
    n_units = len(set(map(_unit, held)))
    if n_units < MIN_UNITS and any(record.group for record in records):
        raise CannotTune(
            f"too few groups: {n_units} of {len(set(map(_unit, records)))} are held out, and the gate needs {MIN_UNITS}"
        )
    if len(held) < MIN_HELD_OUT or n_units < MIN_UNITS:
        raise CannotTune(
            f"too few samples: {len(held)} of {len(records)} are held out, {n_units} of them distinct, "
            f"and the gate needs {MIN_HELD_OUT}"
        )
    labels = [str(record.label) for record in records if not is_held_out(record)]
    if (n_classes := len(set(labels))) < 2:
        raise CannotTune(
            f"triplets need samples of at least two classes, and the {len(labels)} to train on have {n_classes}"
        )
    return np.array([is_held_out(record) for record in records])


def _mean_and_error(gains: np.ndarray, units: np.ndarray) -> tuple[float, float]:
    """The samples of one unit are not independent, so they count as one."""
    sums = np.bincount(units, gains - gains.mean())
    return float(gains.mean()), float(np.sqrt(len(sums) / max(1, len(sums) - 1) * (sums @ sums)) / len(gains))


def _units(records: Sequence[Record]) -> np.ndarray:
    return np.unique([_unit(record) for record in records], return_inverse=True)[1]


def _brier(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    scores: np.ndarray = (probabilities**2).sum(axis=1) - 2 * probabilities[np.arange(len(labels)), labels] + 1
    return scores


def _calibrated(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Raised to the power that gives the best Brier score."""
    powered = (probabilities.clip(1e-12) ** power for power in POWERS)
    tried = (each / each.sum(axis=1, keepdims=True) for each in powered)
    return min(tried, key=lambda each: _brier(each, labels).mean())


def _fallen_class(before: np.ndarray, after: np.ndarray, labels: np.ndarray, floor: float) -> int | None:
    """A class below its floor, unless the rate at which the others lose samples explains that."""
    had, has, lost = (np.bincount(labels, hits).astype(int) for hits in (before, after, before & ~after))
    usual = (lost.sum() - lost + 1) / (had.sum() - had + 2)
    chance = np.where((has < floor * had) & (lost > 1), bdtrc(np.maximum(lost - 1, 0), had, usual), 1)
    return int(chance.argmin()) if chance.min() < CLASS_CHANCE / len(np.unique(labels)) else None


def judge_losses(
    serving: tuple[np.ndarray, float],
    candidate: tuple[np.ndarray, float],
    records: Sequence[Record],
    figure: str = "accuracy went from {:.1%} to {:.1%}",
    least_loss: float = 0,
) -> Verdict:
    """From each held-out sample's squared error under two forests, and a figure for each."""
    (before, after), shown, units = (serving[0], candidate[0]), (serving[1], candidate[1]), _units(records)
    gain, error = _mean_and_error((before - after) / (max(before.mean(), least_loss) or 1), units)
    figures = (
        f"on {len(records)} samples that it was not trained on, {figure.format(*shown)}, "
        f"and the squared error {'fell' if gain >= 0 else 'rose'} by {abs(gain):.0%} ± {error:.0%}"
    )
    problem = ""
    if not gain - stdtrit(units.max(), LIKELY) * error > LEAST_GAIN:
        problem = "no clear gain: "
    elif gain - stdtrit(units.max(), SURE) * error < -MOST_LOSS:
        problem = "it might be much worse: "
    return Verdict(not problem, problem + figures, *shown, gain, error, figures)


def judge(
    serving: np.ndarray, candidate: np.ndarray, labels: np.ndarray, records: Sequence[Record], class_floor: float
) -> Verdict:
    """From two forests' probabilities. Each is calibrated first, so that none passes merely by being bolder."""
    before, after = serving.argmax(axis=1) == labels, candidate.argmax(axis=1) == labels
    losses = [_brier(_calibrated(each, labels), labels) for each in (serving, candidate)]
    verdict = judge_losses(
        (losses[0], float(before.mean())), (losses[1], float(after.mean())), records, least_loss=LEAST_BRIER
    )
    change, noise = _mean_and_error(after.astype(float) - before, _units(records))
    if not verdict.passed:
        return verdict
    if change < -noise:
        return verdict._replace(passed=False, reason=f"accuracy fell: {verdict.figures}")
    if (fallen := _fallen_class(before, after, labels, class_floor)) is not None:
        its = labels == fallen
        problem = (
            f"class {records[int(its.argmax())].label!r} fell from {before[its].sum()} to {after[its].sum()} right "
            f"of {its.sum()}, below its floor of {class_floor:.0%}"
        )
        return verdict._replace(passed=False, reason=f"{problem}: {verdict.figures}")
    return verdict


def holds_its_own(live_hits: np.ndarray, candidate_hits: np.ndarray, records: Sequence[Record]) -> bool:
    """Against the live forest, on held-out samples that each was scored on before it learnt them."""
    if len(records) < MIN_HELD_OUT:
        return False
    change, noise = _mean_and_error(candidate_hits.astype(float) - live_hits, _units(records))
    return change >= -noise
