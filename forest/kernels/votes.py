"""From leaves to probabilities.

The trees speak with four voices: the STEADY trees' leaves, the NIMBLE trees' leaves, each steady leaf's
newest member weighted by how FRESH it is, and the same for only the very LATEST samples. The forest
scores a few fixed blends of them on every sample before learning it, and answers with the blends that
have lately done best. On data that does not drift that is the plain mean of the steady trees.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .jit import inline, kernel, step
from .layout import FRESH, LATEST, NONE, STEADY, VOTE, Samples
from .routing import descend_all
from .stakes import LIGHT, MAX_STAKE, stake_of
from .stuck import Stuck, is_stuck

# A weight for each voice, and how hard to correct for classes that come more or less often than voted.
BLENDS = np.array(
    [
        # steady, nimble, fresh, latest, correction
        [1, 0, 0, 0, 0],
        [1, 1, 0, 0, 0],
        [1, 1, 0, 0, 1],
        [1, 4, 1, 0, 1],
        [1, 8, 4, 0, 1],
        [0, 4, 0, 0, 1],
        [1, 0, 8, 4, 1],
        [1, 0, 0, 4, 1],
        [1, 1, 0, 0, 3],
    ],
    np.int64,
)
CORRECTION = 4
HEAD_START = 3.0  # the loss by which another blend must beat the plain one to count as much
BLEND_SPAN = 1000  # samples over which a blend's loss fades
CLASS_SPAN = 60  # samples over which class frequencies fade
CLASS_PRIOR = 5  # samples' worth of belief that the votes need no correction
LONG_RUN = 16
CLEAR = 1.25  # times the votes of the class that has a long run
STOPPED = 0.3  # A class has stopped coming when its recent share is less than this of its share of all time.
WAVE_SPAN, WAVE_LAGS = 2048, (8, 16)  # samples that waves are looked for in, and how far apart near ones are
FRESH_SPAN = 256  # age, in samples, at which a member counts half


class Scores(NamedTuple):
    """What the forest knows beside its trees: how each blend has done, and which classes have come."""

    loss: np.ndarray  # float64[blends]
    classes: np.ndarray  # float64[4, classes], with the rows below
    latest: np.ndarray  # int32[classes]; each class's newest slot
    run: np.ndarray  # int64[3], with the fields below


CAME, VOTED, SEEN, WEIGHT = range(4)  # recent weight, recent votes, weight of all time, class weight
# The newest samples' class, how many of it came in a row, and the flags below.
RUN_CLASS, RUN_LENGTH, RUN_FLAGS = range(3)
SORTED = 1  # That class was new, or followed a long run.
IN_TURN = 2  # A class has been added late, and since then none that had stopped has come back.
GUARDED = 4  # Runs are kept from overruling clear cases. Forests from files of algorithm 4 or less lack it.
WAVE = 8  # The classes came in waves before this run, so it is taken for one more, and is not guarded against.


@inline
def cast_vote(
    voice: int,
    leaf: Any,
    tallies: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    usual_weight: float,
    latest: np.ndarray,
    now: int,
    votes: np.ndarray,
) -> None:
    if leaf.label == NONE:
        return
    total, index = leaf.weight, leaf.next
    while index != NONE:
        total += tallies[index].weight
        index = tallies[index].next
    scale = VOTE / max(leaf.count, total / (MAX_STAKE * usual_weight))
    votes[leaf.label, voice] += int(leaf.weight * scale)
    index = leaf.next
    while index != NONE:
        tally = tallies[index]
        votes[tally.label, voice] += int(tally.weight * scale)
        index = tally.next
    if voice == STEADY and leaf.newest != NONE and (leaf.next == NONE or weights[leaf.newest] >= LIGHT * usual_weight):
        label = labels[leaf.newest]
        # Age counts back from the class's own newest sample, so that data sorted by class favours none.
        votes[label, FRESH] += int(total * scale * FRESH_SPAN / (FRESH_SPAN + latest[label] - leaf.newest))
        if now - leaf.newest <= 8:
            votes[label, LATEST] += int(total * scale / (now - leaf.newest) ** 2)


@inline
def _sum(values: np.ndarray) -> float:
    total = 0.0  # numba's own reductions allocate
    for i in range(len(values)):
        total += values[i]
    return total


@step
def _normalise(p: np.ndarray, fallback: np.ndarray) -> None:
    total = _sum(p)
    if total == 0:
        total = _sum(fallback)
        for c in range(len(p)):
            p[c] = fallback[c]
    scale = 1 / total if total > 0 else 0.0
    for c in range(len(p)):
        p[c] *= scale


@inline
def _has_stopped(classes: np.ndarray, label: int, came: float, seen: float) -> bool:
    return bool(classes[CAME, label] * seen < STOPPED * came * classes[SEEN, label])


@step
def _taught_in_turn(classes: np.ndarray, run: np.ndarray) -> bool:
    """Whether new classes are taking the place of others. That tells of the labelling, not of what will be asked."""
    if run[RUN_FLAGS] & IN_TURN:
        came, seen = _sum(classes[CAME]), _sum(classes[SEEN])
        for c in range(classes.shape[1]):
            if _has_stopped(classes, c, came, seen):
                return True
    return False


@inline
def _trust(loss: np.ndarray, run: np.ndarray, b: int) -> float:
    # Data sorted by class rewards any blend that favours the last class, but says nothing of what comes next.
    # Nor should many more examples of one class make it crowd out the rest.
    if run[RUN_LENGTH] >= LONG_RUN and b > 0 and (run[RUN_FLAGS] & SORTED or BLENDS[b, CORRECTION] > 1):
        return 0.0
    least = loss[0]
    for other in range(len(loss)):
        least = min(least, loss[other])
    return math.exp(max(-500.0, least - loss[b]) - HEAD_START * (b > 0))


@kernel
def stance(loss: np.ndarray, classes: np.ndarray, run: np.ndarray, trust: np.ndarray) -> bool:
    """Write how much each blend counts now, and return whether they correct for how often classes come."""
    for b in range(len(loss)):
        trust[b] = _trust(loss, run, b)
    return not _taught_in_turn(classes, run)


@step
def _blend(
    loss: np.ndarray,
    classes: np.ndarray,
    run: np.ndarray,
    votes: np.ndarray,
    each: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each blend's probabilities to each[blend], and the trees' answer, before class weights, to `out`."""
    prior = _sum(classes[CAME]) * CLASS_PRIOR / CLASS_SPAN + 1e-30
    correct = not _taught_in_turn(classes, run)
    out[:] = 0
    for b in range(len(loss)):
        p = each[b]
        for c in range(len(out)):
            share = 0.0
            for voice in range(CORRECTION):
                share += BLENDS[b, voice] * float(votes[c, voice])
            for _ in range(BLENDS[b, CORRECTION] if share and correct else 0):
                share *= (classes[CAME, c] + prior) / (classes[VOTED, c] + prior)
            p[c] = share
        _normalise(p, classes[SEEN] if b == 0 else each[0])
        trust = _trust(loss, run, b)
        for c in range(len(out)):
            out[c] += trust * p[c]
    _normalise(out, each[0])
    if _run_would_overrule(run, each[0]):
        for c in range(len(out)):
            out[c] = each[0, c]


@inline
def _run_would_overrule(run: np.ndarray, plain: np.ndarray) -> bool:
    """A long run of one class may settle a doubtful case, but not one on which the steady trees are clear.

    Of a run twice as long they have learnt enough themselves, and it settles nothing.
    """
    if run[RUN_FLAGS] & (GUARDED | WAVE) != GUARDED or run[RUN_LENGTH] < LONG_RUN:
        return False
    most = 0.0
    for p in plain:
        most = max(most, p)
    return bool(run[RUN_LENGTH] >= 2 * LONG_RUN or most > CLEAR * plain[run[RUN_CLASS]])


@kernel
def weigh_classes(answers: np.ndarray, class_weights: np.ndarray) -> None:
    """For a forest without a ridge, whose answer is the trees'. `class_weights` has one row, or one for each answer."""
    for i in range(len(answers)):
        p, weights, total = answers[i], class_weights[min(i, len(class_weights) - 1)], 0.0
        for c in range(len(p)):
            total += p[c] * weights[c]
        for c in range(len(p)):
            p[c] *= (weights[c] / total if total else 1.0) * (1 - c * 2.0**-48)  # A tie goes to the class seen first.


@inline
def _sharp_brier(p: np.ndarray, label: int) -> float:
    """The Brier score of p squared, which tracks accuracy rather than confidence."""
    squares = fourths = 0.0
    for value in p:
        squares += value * value
        fourths += value**4
    return fourths / squares**2 - 2 * p[label] ** 2 / squares if squares else 0.0


@step
def _come_in_waves(labels: np.ndarray, end: int) -> bool:
    """Whether samples share a class with those shortly before them clearly more often than with those long before.

    Only a sample that changes the class counts, since one that repeats it may have been sorted.
    """
    far, (least, most) = min(end, WAVE_SPAN) // 2, WAVE_LAGS
    n_near = n_far = 0
    for slot in range(end - far + most, end):
        if labels[slot] != labels[slot - 1] and labels[slot] != NONE:
            for lag in range(least, most):
                n_near += labels[slot] == labels[slot - lag]
                n_far += labels[slot] == labels[slot - lag - far]
    return n_near > 1.25 * n_far + 4 * math.sqrt(n_near + n_far)


@step
def _take_note(scores: Scores, each: np.ndarray, label: int, weight: float, share: float, slot: int) -> None:
    """Score the blends, and follow which classes come. `share` is the sample's stake, up to 1."""
    loss, classes, _, run = scores
    # About 1 for a sample of the usual weight.
    stake = CLASS_SPAN * weight / (_sum(classes[CAME]) + weight) * -math.expm1(-(slot + 1) / CLASS_SPAN)
    for b in range(len(loss)):
        loss[b] += stake * _sharp_brier(each[b], label) - share * loss[b] / BLEND_SPAN
    if classes[SEEN, label] == 0 and slot >= CLASS_SPAN:
        run[RUN_FLAGS] |= IN_TURN
    elif run[RUN_FLAGS] & IN_TURN and _has_stopped(classes, label, _sum(classes[CAME]), _sum(classes[SEEN])):
        run[RUN_FLAGS] &= ~IN_TURN
    for c in range(classes.shape[1]):
        classes[CAME, c] *= 1 - share / CLASS_SPAN
        classes[VOTED, c] += weight * each[0, c] - share * classes[VOTED, c] / CLASS_SPAN
    classes[CAME, label] += weight
    if share < LIGHT:
        return
    if label != run[RUN_CLASS] or run[RUN_LENGTH] == 0:
        is_sorted = classes[SEEN, label] == 0 or run[RUN_LENGTH] >= LONG_RUN
        run[RUN_FLAGS] = run[RUN_FLAGS] & ~(SORTED | WAVE) | (SORTED if is_sorted else 0)
        run[RUN_CLASS], run[RUN_LENGTH] = label, 0
    run[RUN_LENGTH] += 1


@kernel
def score_votes(
    scores: Scores,
    votes: np.ndarray,
    samples: Samples,
    stuck: Stuck,
    rules: np.ndarray,
    start: int,
    balanced: bool,
    each: np.ndarray,
    answers: np.ndarray,
    class_weights: np.ndarray,
) -> None:
    """Turn the votes on slots from `start` into the trees' answers, and update the scores after each.

    `class_weights` gets those that held for each answer, with 0 for a class that had no sample yet.
    """
    loss, classes, _, run = scores
    for i in range(len(votes)):
        label, weight = samples.label[start + i], samples.weight[start + i]
        _blend(loss, classes, run, votes[i], each, answers[i])
        for c in range(classes.shape[1]):
            class_weights[i, c] = classes[WEIGHT, c] * (classes[SEEN, c] > 0)
        if not rules[0].quiet:
            stake = stake_of(weight, rules[0])
            _take_note(scores, each, label, stake * rules[0].usual_weight, min(1.0, stake), start + i)
            if is_stuck(stuck, start + i, start + i):
                run[RUN_FLAGS] &= ~WAVE
            elif run[RUN_LENGTH] == LONG_RUN and not _taught_in_turn(classes, run):
                run[RUN_FLAGS] |= WAVE * _come_in_waves(samples.label, start + i)
        classes[SEEN, label] += weight
        if balanced:
            classes[WEIGHT, label] = 1 / classes[SEEN, label]
        scores.latest[label] = start + i


@kernel
def predict_rows(
    state: np.ndarray,
    splits: np.ndarray,
    leaves: np.ndarray,
    tallies: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    rules: np.ndarray,
    loss: np.ndarray,
    classes: np.ndarray,
    latest: np.ndarray,
    run: np.ndarray,
    x: np.ndarray,
    work: np.ndarray,
    votes: np.ndarray,
    each: np.ndarray,
    out: np.ndarray,
) -> None:
    """Takes bare arrays because unpacking tuples of them would double the time of one prediction."""
    for row in range(len(x)):
        descend_all(state, splits, x, row, work)
        votes[:] = 0
        for t in range(len(state)):
            leaf = leaves[t, ~work[0, t]]
            cast_vote(
                state[t].voice, leaf, tallies[t], labels, weights, rules[0].usual_weight, latest, state[t].cursor, votes
            )
        _blend(loss, classes, run, votes, each, out[row])
