"""Estimating a number, and how far off that may be.

The estimate is the mates' mean, plus a weighted sum of what each other voice would add to it. The spread is a weighted
sum of logarithms. Both sets of weights are fitted to the latest samples, each as it was before it was learnt.
"""

import math
from typing import Any

import numpy as np

from .intervals import NO_REACH, fill_reaches, holds, steer
from .jit import inline, kernel, step
from .layout import NIMBLE, STEADY, Samples
from .linear import Linear, place_folded, update_linear
from .mates import Near, gather, is_sorted, is_twin
from .regression_layout import (
    ANSWERED,
    ANSWERED_AT,
    ANSWERED_SPREAD,
    BASE,
    BOLDER,
    DELAY,
    ERROR,
    ERRORS,
    ESTIMATE,
    FRESH,
    GLOBAL,
    IS_WILD,
    LAST,
    LAST_ERROR,
    LATE_ERROR,
    LATELY,
    LINEAR,
    LOCAL,
    LOG_ERROR,
    MEAN,
    MISSED,
    N_VOICES,
    QUICK,
    REACHES,
    RELATIVE,
    SCATTER,
    SERVED_SCORE,
    SPREAD,
    STAKE,
    SWELL,
    TREND,
    TRUTH,
    TWINS,
    USUAL,
    VALUE,
    NumberFit,
    NumberWork,
)
from .ridge import FARTHEST, Scaling, dot
from .stakes import stake_of
from .votes import FRESH_SPAN
from .wild import as_label, as_target, follow_jumps, is_wild, target_of

LOCAL_RIDGE = 0.02  # for a feature of the usual importance, where the mates' says add up to 1
USUAL_LEVEL = 2
LINE_REACH = 400  # deviations from the usual target, beyond which the linear model takes a value as no further out
ERROR_FLOOR = 0.05  # of the usual error, added before a logarithm is taken
STUCK = 64  # equal labels in a row, after which more of them say nothing of how large errors are


@inline
def _eliminate(system: np.ndarray, n: int) -> None:
    """All but the first unknown of n symmetric equations, given as a lower triangle, with two right sides below it."""
    for k in range(n - 1, 0, -1):
        for i in range(k):
            factor = system[k, i] / system[k, k]
            for j in range(i + 1):
                system[i, j] -= factor * system[k, j]
            system[n, i] -= factor * system[n, k]
            system[n + 1, i] -= factor * system[n + 1, k]


@step
def _local_regression(
    scaling: Scaling, fit: NumberFit, samples: Samples, near: Near, n: int, linear: float, mean: float, work: NumberWork
) -> tuple[float, float]:
    """What a plane through the mates adds to their mean at the row. It takes out most of a leaf's bias.

    And what a plane through their logarithms adds to that, if all are positive. One dear mate hardly moves it.
    """
    size = 2
    while size - 2 < len(fit.local) and fit.local[size - 2] >= 0:
        size += 1
    system, gaps, total = work.system, work.system[len(work.system) - 1], 0.0
    system[:], least, most = 0, math.inf, 0.0
    for j in range(n):
        slot, say = near.slot[j], near.say[j, STEADY]
        if not say or math.isnan(work.targets[j]):
            continue
        gaps[0], total = 1, total + say
        least, most = min(least, work.targets[j]), max(most, work.targets[j])
        relative = math.log(work.targets[j] / mean) if min(least, mean) > 0 else 0.0
        gaps[1] = max(-FARTHEST, min(FARTHEST, (samples.target[slot, LINEAR] - linear) / fit.recent[0].deviation))
        for k in range(2, size):
            feature = fit.local[k - 2]
            score = (samples.x[slot, feature] - scaling.mean[feature]) * scaling.factor[feature]
            gaps[k] = (0.0 if math.isnan(score) else max(-FARTHEST, min(FARTHEST, score))) - work.point[feature]
        for k in range(size):
            pull = say * gaps[k]
            system[size, k] += pull * (work.targets[j] - mean)
            system[size + 1, k] += pull * relative
            for i in range(k + 1):
                system[k, i] += pull * gaps[i]
    for k in range(1, size):
        system[k, k] += total * (LOCAL_RIDGE * 10 if k == 1 else fit.local_ridge[k - 2])
    if not total:
        return 0.0, 0.0
    _eliminate(system, size)
    added, relative = system[size, 0] / system[0, 0], system[size + 1, 0] / system[0, 0]
    return added, min(2 * most, mean * math.exp(relative)) - mean - added if least > 0 else 0.0


@inline
def _log_size(recent: Any, error: float, value: float) -> float:
    usual = math.exp(recent.log_error) if recent.n else 0.0
    return math.log(abs(error) + max(ERROR_FLOOR * usual, 1e-12 * abs(value), 1e-300))


@inline
def _mean_of_mates(
    recent: Any, samples: Samples, near: Near, n: int, line: float, targets: np.ndarray
) -> tuple[float, float, float]:
    """Fill in their targets. Returns their mean, or the line if there are none, their whole say, and the largest."""
    anchor, total, most, pull = line, 0.0, 0.0, 0.0
    for j in range(n):
        say, targets[j] = near.say[j, STEADY], target_of(recent, samples, near.slot[j])
        if say and not math.isnan(targets[j]):
            anchor = anchor if total else targets[j]  # so that equal targets give exactly that
            total, most, pull = total + say, max(most, say), pull + say * (targets[j] - anchor)
    return anchor + pull / (total or 1), total, most


@step
def _answer(
    scaling: Scaling,
    fit: NumberFit,
    samples: Samples,
    near: Near,
    n: int,
    row: np.ndarray,
    work: NumberWork,
    note: np.ndarray,
    answer: np.ndarray,
) -> None:
    """From its note. A row that has had only wild labels gets those, so that a correction counts."""
    recent, total, pull = fit.recent[0], 0.0, 0.0
    for j in range(n):
        if math.isnan(work.targets[j]) and is_twin(scaling, row, samples.x[near.slot[j]]):
            total, pull = total + near.say[j, STEADY], pull + near.say[j, STEADY] * samples.target[near.slot[j], VALUE]
    value = max(as_label(recent, note[ESTIMATE]), 0.0 if recent.never_negative else -math.inf)
    answer[ANSWERED] = pull / total if total and not note[TWINS] else value
    answer[ANSWERED_SPREAD] = note[SPREAD] * recent.factor[0]
    fill_reaches(fit, answer[ANSWERED_SPREAD], answer[REACHES:])


@step
def _estimate(
    scaling: Scaling,
    linear: Linear,
    fit: NumberFit,
    samples: Samples,
    near: Near,
    n: int,
    row: np.ndarray,
    now: int,
    work: NumberWork,
    note: np.ndarray,
) -> tuple[float, float]:
    """Fill the note up to SPREAD. Returns the linear estimate, and the squared distance from the last sample."""
    recent, z, target, weights = fit.recent[0], work.z[0], samples.target, fit.weights
    place_folded(scaling, row, work.point, z)
    line = dot(linear.weights[VALUE], z, len(z))
    mean, total, most = _mean_of_mates(recent, samples, near, n, line, work.targets)
    quick = quick_say = fresh = fresh_say = missed = scatter = errors = twins = n_twins = 0.0
    for j in range(n):
        slot, say, nimble = near.slot[j], near.say[j, STEADY], near.say[j, NIMBLE]
        gap, freshness = work.targets[j] - mean, (say + nimble) * FRESH_SPAN / (FRESH_SPAN + now - slot)
        if math.isnan(gap):
            continue
        quick, quick_say = quick + nimble * gap, quick_say + nimble
        fresh, fresh_say = fresh + freshness * gap, fresh_say + freshness
        missed += freshness * target[slot, ERROR]
        scatter += say * abs(gap)
        if not math.isnan(target[slot, LOG_ERROR]):
            errors += say * (target[slot, LOG_ERROR] - recent.log_error)
        if 2 * say > most and is_twin(scaling, row, samples.x[slot]):
            twins, n_twins = twins + say * gap, n_twins + say
    apart = 0.0
    for j in range(len(z)):
        apart += (z[j] - fit.last[j]) ** 2
    # The recent level speaks only for rows that could be the next in the series.
    follows = 1 / (1 + (apart / (8 * recent.gap)) ** 4) if recent.gap else 0.0
    follows *= not is_sorted(target, now)
    note[LOCAL], note[RELATIVE] = _local_regression(scaling, fit, samples, near, n, line, mean, work)
    note[GLOBAL], note[BOLDER] = line - mean, mean - recent.mean
    note[QUICK], note[FRESH] = quick / (quick_say or 1), fresh / (fresh_say or 1)
    note[MISSED] = missed / (fresh_say + 0.1 * total + 1e-9)
    note[LAST], note[LAST_ERROR] = follows * (recent.value - mean), follows * recent.error
    note[LATE_ERROR] = follows * recent.late_error
    added = dot(weights, note, N_VOICES)
    note[TWINS] = twins / n_twins - added if n_twins else 0.0
    least = as_target(recent, 0.0, 0) if recent.never_negative else -math.inf
    note[MEAN], note[ESTIMATE] = mean, max(least, mean + added + weights[TWINS] * note[TWINS])
    note[BASE], note[USUAL], note[LATELY] = recent.log_error, 1, recent.surprise
    note[SWELL] = recent.log_error - recent.long_error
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
    fit: NumberFit,
    x: np.ndarray,
    mates: np.ndarray,
    near: Near,
    work: NumberWork,
    note: np.ndarray,
    answers: np.ndarray,
) -> None:
    now = state[0].cursor
    for i in range(len(x)):
        n = gather(state, samples, rules[0], mates[i], near)
        _estimate(scaling, linear, fit, samples, near, n, x[i], now, work, note)
        _answer(scaling, fit, samples, near, n, x[i], work, note, answers[i])
        answers[i, ANSWERED_AT] = samples.number[now - 1] + 1 if now else 0


@inline
def _start_errors(fit: NumberFit, linear: Linear, log_error: float) -> None:
    """At the first one, since equal labels before it gave no scale."""
    linear.weights[LOG_ERROR] = 0
    linear.weights[LOG_ERROR, 0] = fit.recent[0].line_error = fit.recent[0].long_error = log_error
    fit.recent[0].n_scores = 0


@inline
def _follow(fit: NumberFit, note: np.ndarray, log_error: float, apart: float) -> None:
    recent, weights = fit.recent[0], fit.weights
    recent.n += 1
    level = dot(weights[LAST:], note[LAST:], N_VOICES - LAST)
    surprise = log_error - math.log(note[SPREAD]) + weights[LATELY] * note[LATELY] if recent.n > 1 else 0.0
    recent.error = note[TRUTH] - note[ESTIMATE] + level
    recent.late_error += (recent.error - recent.late_error) / 8
    recent.surprise += (max(-4.0, min(4.0, surprise)) - recent.surprise) / 24
    recent.log_error += (log_error - recent.log_error) / min(recent.n, 256)
    recent.gap += (apart - recent.gap) / min(recent.n, 256)


@inline
def _teach_line(recent: Any, linear: Linear, target: float, log_error: float, stake: float, work: NumberWork) -> None:
    tamed, reach = work.system[0], LINE_REACH * recent.deviation if recent.limit else math.inf
    tamed[VALUE], tamed[LOG_ERROR] = max(recent.mean - reach, min(recent.mean + reach, target)), log_error
    update_linear(linear, work.z[0], tamed, stake, work.z[1])


@kernel
def learn_numbers(
    state: np.ndarray,
    samples: Samples,
    rules: np.ndarray,
    scaling: Scaling,
    linear: Linear,
    fit: NumberFit,
    start: int,
    mates: np.ndarray,
    scored: np.ndarray,
    served: np.ndarray,
    near: Near,
    work: NumberWork,
    answers: np.ndarray,
    notes: np.ndarray,
    covered: np.ndarray,
) -> None:
    """Answer each slot from `start`, and then learn it. A note's STAKE is 0 unless it is a fair test.

    `served` has the answer that each got earlier, or NaN. If there is one, the intervals are judged by that.
    `covered` gets whether the interval of the USUAL_LEVEL held each label, or -1 if there was none.
    """
    recent = fit.recent[0]
    for i in range(len(mates)):
        slot, note = start + i, notes[i]
        own, stake = samples.target[slot], stake_of(samples.weight[slot], rules[0])
        n = gather(state, samples, rules[0], mates[i], near)
        line, apart = _estimate(scaling, linear, fit, samples, near, n, samples.x[slot], slot, work, note)
        _answer(scaling, fit, samples, near, n, samples.x[slot], work, note, answers[i])
        answers[i, ANSWERED_AT], label = samples.number[slot], own[VALUE]
        # One from beyond this sample's number was given by another generation.
        given = served[i] if served[i, ANSWERED_AT] <= samples.number[slot] else answers[i]
        is_held = holds(given[REACHES:], USUAL_LEVEL, label - given[ANSWERED])
        covered[i] = -1.0 if given[REACHES + 2 * USUAL_LEVEL] == NO_REACH else 1.0 * is_held

        is_fair = scored[i] and n > 0 and recent.n_equal < STUCK
        wild = n > 0 and is_wild(recent, samples, rules[0].n_features, slot, near, n, note)
        in_series = n > 0 and (scored[i] or not rules[0].quiet)  # which a correction is not
        if in_series and follow_jumps(recent, samples, rules[0].n_features, slot, note):
            wild, is_fair, recent.error, recent.late_error = False, False, 0.0, 0.0
        target = as_target(recent, label, 0)
        note[TRUTH], note[STAKE], note[IS_WILD] = target, min(1.0, stake) * is_fair, wild
        note[DELAY] = samples.number[slot] - given[ANSWERED_AT]
        note[SERVED_SCORE] = (label - given[ANSWERED]) / given[ANSWERED_SPREAD]
        own[ERROR], own[LOG_ERROR], own[LINEAR] = target - note[ESTIMATE] if n else 0.0, math.nan, math.nan
        if wild:
            continue

        own[LINEAR] = line if n else target
        recent.never_negative &= label >= 0
        if recent.n or (own[ERROR] and label != samples.target[slot - 1, VALUE]):
            own[LOG_ERROR] = _log_size(recent, own[ERROR], target)
            if is_fair:
                if not recent.n:
                    _start_errors(fit, linear, own[LOG_ERROR])
                steer(fit, given[REACHES:], label - given[ANSWERED], note[DELAY])
                _follow(fit, note, own[LOG_ERROR], apart)
        if scored[i] and n:
            recent.n_equal, recent.value = (recent.n_equal + 1) * (target == recent.value), target
            for j in range(len(fit.last)):
                fit.last[j] = work.z[0, j]
        _teach_line(recent, linear, target, own[LOG_ERROR], stake, work)
