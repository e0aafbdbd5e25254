"""Estimating a number, and how far off that may be.

The estimate is the mates' mean, plus a weighted sum of what each other voice would add to it. The spread is a weighted
sum of logarithms. Both sets of weights are fitted to the latest samples, each as it was before it was learnt.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .jit import inline, kernel, step
from .layout import NIMBLE, STEADY, Samples
from .linear import Linear, place_folded, update_linear
from .mates import Near, gather, is_sorted, is_twin
from .ridge import FARTHEST, Scaling, dot
from .stakes import stake_of
from .votes import FRESH_SPAN

# A remembered sample's columns: its target and, from just before it was learnt, the logarithm of the error's size, the
# error, and the linear estimate. The linear model learns the first two.
VALUE, LOG_ERROR, ERROR, LINEAR = range(4)
# What is noted of a row. The voices come first, each less the mean.
VOICES = LOCAL, GLOBAL, QUICK, FRESH, BOLDER, MISSED, LAST, LAST_ERROR, LATE_ERROR = range(9)
TWINS = 9  # what remembered copies of the row would add to the voices' sum
CLUES = USUAL, ERRORS, SCATTER, LATELY, TREND = range(10, 15)  # to the spread. USUAL is 1, and the others are relative.
MEAN, BASE, ESTIMATE, SPREAD, TRUTH, STAKE = range(15, 21)  # BASE is the logarithm that the clues are added to.
N_NOTED = 21
N_VOICES, MOST_LOCAL = len(VOICES), 12
LOCAL_RIDGE = 0.02  # for a feature of the usual importance, where the mates' says add up to 1
LEVELS = np.array([0.5, 0.8, 0.9, 0.95])  # the coverages that are steered
USUAL_LEVEL = 2
STEERING, MOST_STEERED = 0.03, 1.5
WILD = 25  # deviations from the usual target, beyond which the linear model takes a value as no further out
ERROR_FLOOR = 0.05  # of the usual error, added before a logarithm is taken

RECENT = np.dtype(
    [
        ("n", "<i8"),  # samples that have been noted
        ("value", "<f8"),  # the last target
        ("error", "<f8"),  # of the last estimate, before the recent level was added
        ("late_error", "<f8"),  # the same, over the last few
        ("gap", "<f8"),  # the usual squared distance from one sample to the next
        ("log_error", "<f8"),  # the mean logarithm of the errors' size
        ("surprise", "<f8"),  # by how much that has lately been above what was expected
        ("mean", "<f8"),  # of the targets
        ("deviation", "<f8"),
        ("line_error", "<f8"),  # the mean of the linear model's logarithms of errors
        ("n_scores", "<i8"),
    ]
)


class Fit(NamedTuple):
    weights: np.ndarray  # float64[MEAN]
    local: np.ndarray  # int64[MOST_LOCAL]; the features of the local regression, and -1 for none
    local_ridge: np.ndarray  # float64[MOST_LOCAL]
    recent: np.ndarray  # RECENT[1]
    last: np.ndarray  # float64[width]; the last sample's point
    scores: np.ndarray  # float64; the latest errors over their spreads, sorted
    steer: np.ndarray  # float64[LEVELS]; the logarithm of a factor on each level's width


class Work(NamedTuple):
    point: np.ndarray  # float32
    z: np.ndarray  # float64[2, width]
    system: np.ndarray  # float64[MOST_LOCAL + 4, MOST_LOCAL + 3]


@inline
def _first_unknown(system: np.ndarray, n: int) -> float:
    """Of n symmetric equations, given as a lower triangle and with row n as their right side."""
    for k in range(n - 1, 0, -1):
        for i in range(k):
            factor = system[k, i] / system[k, k]
            for j in range(i + 1):
                system[i, j] -= factor * system[k, j]
            system[n, i] -= factor * system[n, k]
    return float(system[n, 0] / system[0, 0])


@step
def _local_regression(
    scaling: Scaling, fit: Fit, samples: Samples, near: Near, n: int, linear: float, mean: float, work: Work
) -> float:
    """What a plane through the mates adds to their mean at the row. It takes out most of a leaf's bias."""
    size = 2
    while size - 2 < len(fit.local) and fit.local[size - 2] >= 0:
        size += 1
    system, gaps, total = work.system, work.system[len(work.system) - 1], 0.0
    system[:] = 0
    for j in range(n):
        slot, say = near.slot[j], near.say[j, STEADY]
        if not say:
            continue
        gaps[0], total = 1, total + say
        gaps[1] = max(-FARTHEST, min(FARTHEST, (samples.target[slot, LINEAR] - linear) / fit.recent[0].deviation))
        for k in range(2, size):
            feature = fit.local[k - 2]
            score = (samples.x[slot, feature] - scaling.mean[feature]) * scaling.factor[feature]
            gaps[k] = (0.0 if math.isnan(score) else max(-FARTHEST, min(FARTHEST, score))) - work.point[feature]
        for k in range(size):
            pull = say * gaps[k]
            system[size, k] += pull * (samples.target[slot, VALUE] - mean)
            for i in range(k + 1):
                system[k, i] += pull * gaps[i]
    for k in range(1, size):
        system[k, k] += total * (LOCAL_RIDGE * 10 if k == 1 else fit.local_ridge[k - 2])
    return _first_unknown(system, size) if total else 0.0


@inline
def _log_size(recent: Any, error: float, value: float) -> float:
    usual = math.exp(recent.log_error) if recent.n else 0.0
    return math.log(abs(error) + max(ERROR_FLOOR * usual, 1e-12 * abs(value), 1e-300))


@step
def _estimate(
    scaling: Scaling,
    linear: Linear,
    fit: Fit,
    samples: Samples,
    near: Near,
    n: int,
    row: np.ndarray,
    now: int,
    work: Work,
    note: np.ndarray,
) -> tuple[float, float]:
    """Fill the note up to SPREAD. Returns the linear estimate, and the squared distance from the last sample."""
    recent, z, target, weights = fit.recent[0], work.z[0], samples.target, fit.weights
    place_folded(scaling, row, work.point, z)
    line, total, most, mean = dot(linear.weights[VALUE], z, len(z)), 0.0, 0.0, 0.0
    anchor = target[near.slot[0], VALUE] if n else line  # so that equal targets give exactly that
    for j in range(n):
        say = near.say[j, STEADY]
        total, most, mean = total + say, max(most, say), mean + say * (target[near.slot[j], VALUE] - anchor)
    mean = anchor + mean / total if total else line
    quick = quick_say = fresh = fresh_say = missed = scatter = errors = twins = n_twins = 0.0
    for j in range(n):
        slot, say, nimble = near.slot[j], near.say[j, STEADY], near.say[j, NIMBLE]
        gap, freshness = target[slot, VALUE] - mean, (say + nimble) * FRESH_SPAN / (FRESH_SPAN + now - slot)
        quick, quick_say = quick + nimble * gap, quick_say + nimble
        fresh, fresh_say = fresh + freshness * gap, fresh_say + freshness
        missed += freshness * target[slot, ERROR]
        scatter, errors = scatter + say * abs(gap), errors + say * (target[slot, LOG_ERROR] - recent.log_error)
        if 2 * say > most and is_twin(scaling, row, samples.x[slot]):
            twins, n_twins = twins + say * gap, n_twins + say
    apart = 0.0
    for j in range(len(z)):
        apart += (z[j] - fit.last[j]) ** 2
    # The recent level speaks only for rows that could be the next in the series.
    follows = 1 / (1 + (apart / (8 * recent.gap)) ** 4) if recent.gap else 0.0
    follows *= not is_sorted(target, now)
    note[LOCAL] = _local_regression(scaling, fit, samples, near, n, line, mean, work)
    note[GLOBAL], note[BOLDER] = line - mean, mean - recent.mean
    note[QUICK], note[FRESH] = quick / (quick_say or 1), fresh / (fresh_say or 1)
    note[MISSED] = missed / (fresh_say + 0.1 * total + 1e-9)
    note[LAST], note[LAST_ERROR] = follows * (recent.value - mean), follows * recent.error
    note[LATE_ERROR] = follows * recent.late_error
    added = dot(weights, note, N_VOICES)
    note[TWINS] = twins / n_twins - added if n_twins else 0.0
    note[MEAN], note[ESTIMATE] = mean, mean + added + weights[TWINS] * note[TWINS]
    note[BASE], note[USUAL], note[LATELY] = recent.log_error, 1, recent.surprise
    note[ERRORS] = max(-4.0, min(4.0, errors / (total or 1)))
    note[SCATTER] = max(-4.0, min(6.0, _log_size(recent, scatter / (total or 1), mean) - recent.log_error))
    note[TREND] = max(-4.0, min(4.0, dot(linear.weights[LOG_ERROR], z, len(z)) - recent.line_error))
    note[SPREAD] = math.exp(note[BASE] + dot(weights[USUAL:], note[USUAL:], MEAN - USUAL))
    return line, apart


@kernel
def estimate_numbers(
    state: np.ndarray,
    samples: Samples,
    rules: np.ndarray,
    scaling: Scaling,
    linear: Linear,
    fit: Fit,
    x: np.ndarray,
    mates: np.ndarray,
    near: Near,
    work: Work,
    notes: np.ndarray,
) -> None:
    for i in range(len(x)):
        n = gather(state, samples, rules[0], mates[i], near)
        _estimate(scaling, linear, fit, samples, near, n, x[i], state[0].cursor, work, notes[i])


@inline
def _reach(fit: Fit, k: int) -> float:
    """The spreads on each side of a level's interval."""
    rank = math.ceil((fit.recent[0].n_scores + 1) * LEVELS[k])
    return fit.scores[rank - 1] * math.exp(fit.steer[k]) if rank <= fit.recent[0].n_scores else math.inf


@inline
def _steer(fit: Fit, score: float) -> None:
    """Widen each level's interval after a miss and narrow it after a hit, so that it covers its share."""
    for k in range(len(LEVELS)):
        reach = _reach(fit, k)
        if math.isfinite(reach):
            missed = score > reach
            moved = fit.steer[k] + STEERING * (missed - 1 + LEVELS[k]) / math.sqrt(LEVELS[k] * (1 - LEVELS[k]))
            fit.steer[k] = max(-MOST_STEERED, min(MOST_STEERED, moved))


@inline
def _follow(fit: Fit, note: np.ndarray, log_error: float, apart: float) -> None:
    recent, weights = fit.recent[0], fit.weights
    recent.n += 1
    level = dot(weights[LAST:], note[LAST:], N_VOICES - LAST)
    surprise = log_error - math.log(note[SPREAD]) + weights[LATELY] * note[LATELY] if recent.n > 1 else 0.0
    recent.error = note[TRUTH] - note[ESTIMATE] + level
    recent.late_error += (recent.error - recent.late_error) / 8
    recent.surprise += (max(-4.0, min(4.0, surprise)) - recent.surprise) / 24
    recent.log_error += (log_error - recent.log_error) / min(recent.n, 256)
    recent.gap += (apart - recent.gap) / min(recent.n, 256)


@kernel
def learn_numbers(
    state: np.ndarray,
    samples: Samples,
    rules: np.ndarray,
    scaling: Scaling,
    linear: Linear,
    fit: Fit,
    start: int,
    mates: np.ndarray,
    scored: np.ndarray,
    near: Near,
    work: Work,
    notes: np.ndarray,
    covered: np.ndarray,
) -> None:
    """Estimate each slot from `start`, and then learn it. A note's STAKE is 0 unless it is a fair test.

    `covered` gets whether the interval of the USUAL_LEVEL held each target.
    """
    recent = fit.recent[0]
    for i in range(len(mates)):
        slot, note, z = start + i, notes[i], work.z[0]
        own, stake = samples.target[slot], stake_of(samples.weight[slot], rules[0])
        n = gather(state, samples, rules[0], mates[i], near)
        line, apart = _estimate(scaling, linear, fit, samples, near, n, samples.x[slot], slot, work, note)
        note[TRUTH], note[STAKE] = own[VALUE], min(1.0, stake) * (scored[i] and n > 0)
        own[ERROR], own[LINEAR] = own[VALUE] - note[ESTIMATE] if n else 0.0, line if n else own[VALUE]
        own[LOG_ERROR] = _log_size(recent, own[ERROR] if n else own[VALUE] / 8, own[VALUE])
        covered[i] = abs(own[ERROR]) <= note[SPREAD] * _reach(fit, USUAL_LEVEL)
        if note[STAKE]:
            _steer(fit, abs(own[ERROR]) / note[SPREAD])
            _follow(fit, note, own[LOG_ERROR], apart)
            recent.value = own[VALUE]
            for j in range(len(z)):
                fit.last[j] = z[j]
        tamed, reach = work.system[0], WILD * recent.deviation if recent.n > WILD else math.inf
        tamed[VALUE], tamed[LOG_ERROR] = max(recent.mean - reach, min(recent.mean + reach, own[VALUE])), own[LOG_ERROR]
        update_linear(linear, z, tamed, stake, work.z[1])
