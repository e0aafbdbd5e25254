"""The arrays that it takes to estimate a number."""

from typing import NamedTuple

import numpy as np

# A remembered sample's columns: its label and, from just before it was learnt, the logarithm of the error's size, the
# error, and the linear estimate. The linear model learns the first two. LOG_ERROR is NaN while there had been no error
# to compare with, and LINEAR is NaN for a wild label.
VALUE, LOG_ERROR, ERROR, LINEAR = range(4)
# What is noted of a row, in the unit of the targets. The voices come first, each less the mean.
VOICES = LOCAL, GLOBAL, QUICK, FRESH, BOLDER, MISSED, RELATIVE, LAST, LAST_ERROR, LATE_ERROR = range(10)
TWINS = 10  # what remembered copies of the row would add to the voices' sum
# The clues to the spread. USUAL is 1, and the others are relative.
USUAL, ERRORS, SCATTER, LATELY, TREND, SWELL = range(11, 17)
MEAN, BASE, ESTIMATE, SPREAD, TRUTH, STAKE = range(17, 23)  # BASE is the logarithm that the clues are added to.
# The delay is how many samples were learnt between the answer that was served and its label, and the score is that
# answer's error over its spread.
IS_WILD, DELAY, SERVED_SCORE = range(23, 26)
N_NOTED = 26
N_VOICES, MOST_LOCAL = len(VOICES), 12
LEVELS = np.array([0.5, 0.8, 0.9, 0.95])  # the coverages that are steered
# An answer has the value and its spread, in the unit of the labels, the number of the next sample, and how far each
# steered level's interval reaches.
ANSWERED, ANSWERED_SPREAD, ANSWERED_AT, REACHES = range(4)
N_ANSWERED = REACHES + 2 * len(LEVELS)
N_JUMPS, N_LATEST = 32, 8

RECENT = np.dtype(
    [
        ("n", "<i8"),  # samples that have been noted, from the first error on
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
        ("long_error", "<f8"),  # the mean of log_error over all the notes
        ("surplus", "<f8", (len(LEVELS),)),  # of each level's latest misses over its share, in standard deviations
        ("restless", "<i8"),  # samples for which the intervals will still be steered
        ("n_equal", "<i8"),  # labels in a row that were the same as the one before
        ("never_negative", "<i8"),
        ("large", "<f8"),  # spreads that few errors pass; 0 while that is not known
        ("limit", "<f8"),  # spreads that only a wild label passes
        ("plausible", "<f8"),  # the distance from the mean within which no target is wild
        ("errors", "<f8", (N_LATEST,)),  # the latest, wild or not, newest first
        ("estimates", "<f8", (N_LATEST,)),  # the same samples', in the unit of the labels
        ("n_run", "<i8"),  # how many of those errors are large, and on one side
        ("calm_until", "<i8"),  # the number of the first sample that may be a jump
        ("jump_at", "<i8", (N_JUMPS,)),  # sample numbers, newest first
        ("shift", "<f8", (N_JUMPS,)),  # From each of them on, a label is its target times the factor, plus the shift.
        ("factor", "<f8", (N_JUMPS,)),
    ]
)


class NumberFit(NamedTuple):
    weights: np.ndarray  # float64[MEAN]
    local: np.ndarray  # int64[MOST_LOCAL]; the features of the local regression, and -1 for none
    local_ridge: np.ndarray  # float64[MOST_LOCAL]
    recent: np.ndarray  # RECENT[1]
    last: np.ndarray  # float64[width]; the last sample's point
    scores: np.ndarray  # float64[2, ranks]; the spreads below and above an estimate that hold ever more of the errors
    steer: np.ndarray  # float64[LEVELS]; the logarithm of a factor on each level's width


class NumberWork(NamedTuple):
    point: np.ndarray  # float32
    z: np.ndarray  # float64[2, width]
    system: np.ndarray  # float64[MOST_LOCAL + 5, MOST_LOCAL + 3]
    targets: np.ndarray  # float64; each mate's, or NaN for a wild one
