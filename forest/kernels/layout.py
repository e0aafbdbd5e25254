"""The arrays that a forest is made of.

A node is a number: `n >= 0` is split n and `n < 0` is leaf `~n`. Leaf 0 always exists, and split k is
made and freed together with leaf k + 1. A slot is a row of the memory; slots are in order of arrival.
"""

from typing import Any, NamedTuple

import numpy as np

NONE = -1
MAX_DEPTH = 96
MAX_SCORED = 1024  # of a node's samples that its tests are scored on
SVM_ROWS = 96  # of those, that an SVM is fitted to
UNFINISHED = 2**31 - 1  # the `retry_at` of a leaf whose branch is yet to be regrown
MASS = 256
# A set test hashes a category into a bucket, by its code times weight[0]. Its threshold is SET_FLOOR times
# 1 + bits / 2**SET_BUCKETS, with a bit set for each bucket that goes right. Categories that share a bucket in one test
# are parted by the next, which has another weight.
SET_BUCKETS = 48
SET_FLOOR = 2.0**300
MAX_SPANS = 16
SPARE = 64  # free leaves and tallies that a tree has before each sample, unless it is at its limit


def split_dtype(width: int) -> np.dtype:
    """A test on `width` features: go right if weight·x > threshold, if it equals a text code, or if it is in a set."""
    return np.dtype(
        [
            ("threshold", "<f8"),
            ("child", "<i4", (2,)),  # of a free split, child[0] is the next free one
            ("weight", "<f4", (width,)),
            ("feature", "<u2", (width,)),
        ]
    )


def solver_dtype(width: int) -> np.dtype:
    """Working space for fitting an SVM on `width` features, and for finding a median."""
    by_row = [(name, "<f8", (SVM_ROWS,)) for name in ("side", "alpha", "square")]
    by_feature = [(name, "<f8", (width,)) for name in ("w", "mean", "scale")]
    by_group = [(name, "<f8", (MAX_SCORED,)) for name in ("place", "size")]
    by_row += [(name, "<u4", (SVM_ROWS,)) for name in ("slot", "group", "order")]
    return np.dtype(
        [("z", "<f8", (SVM_ROWS, width)), *by_row, *by_feature, *by_group, ("values", "<f8", (MAX_SCORED,))]
    )


LEAF = np.dtype(
    [
        ("newest", "<i4"),  # slot of the newest remembered member; `older` links the rest
        ("size", "<i4"),  # remembered members
        ("retry_at", "<i4"),  # size at which to try again after finding no split
        ("count", "<f4"),  # sum of Poisson draws, evicted samples included
        ("label", "<i4"),  # the heaviest class
        ("weight", "<f4"),  # its sum of Poisson draw times sample weight
        ("next", "<i4"),  # first tally of the other classes
    ]
)

TALLY = np.dtype([("label", "<i4"), ("weight", "<f4"), ("next", "<i4")])

TREE_STATE = np.dtype(
    [
        ("key", "<u8"),  # of this tree's random draws
        ("root", "<i8"),
        ("cursor", "<i8"),  # next slot to learn
        ("room", "<i8"),  # leaves, and tallies, that the tree may use for now
        ("n_splits", "<i8"),
        ("splits_end", "<i8"),  # splits from here on have never been used
        ("free_split", "<i8"),
        ("n_tallies", "<i8"),
        ("tallies_end", "<i8"),
        ("free_tally", "<i8"),
        ("horizon", "<i8"),  # number of the first sample after the last change that the tree saw
        ("regrow_at", "<i8"),  # sample number
        ("age", "<i8"),  # samples seen since the last discard
        ("discards", "<i8"),
        ("oob_seen", "<f8"),
        ("oob_wrong", "<f8"),
        ("usual_error", "<f8"),
        ("alarm_level", "<f8"),  # evidence at which the tree is discarded
        ("min_samples", "<f8"),
        ("voice", "<i8"),  # STEADY or NIMBLE
        ("alarm", "<f8"),  # evidence that the error has risen
        ("alarm_since", "<i8"),  # sample number
        ("unfinished", "<i8"),  # 1 while it may have UNFINISHED leaves
        ("tolerance", "<f8"),  # for numeric targets: the error beyond which an estimate counts as wrong
    ]
)

RULES = np.dtype(
    [
        ("bag_cdf", "<f8", (48,)),  # of the Poisson distribution
        ("key", "<u8"),  # of draws that belong to no tree
        ("n_features", "<i8"),
        ("n_tests", "<i8"),
        ("hyperplane_share", "<f8"),
        ("svm", "<i8"),  # hyperplanes are fitted, and not drawn
        ("balanced", "<i8"),
        ("min_gain", "<f8"),
        ("entropy", "<i8"),
        ("adaptive", "<i8"),  # 0 for the published algorithm: no regrowing, no blending, every test drawn
        ("watch", "<i8"),  # discard a tree whose error has risen
        ("quiet", "<i8"),  # The samples at hand were picked for being hard, so mistakes on them are no evidence.
        ("usual_weight", "<f8"),  # see stakes.py
        ("max_room", "<i8"),
        ("capacity", "<i8"),
        ("n_targets", "<i8"),  # the first columns of `Samples.target`, which the trees then learn in place of classes
        ("spans", "<i8", (MAX_SPANS, 2)),  # the start and width of each embedded part of a row, in order
        ("n_spans", "<i8"),
        ("n_plain", "<i8"),  # features that are in no span
    ]
)

# Votes are int64[classes, N_VOICES] in units of 1 / VOTE. Integers add up the same in any order,
# which is what makes results independent of batches and threads.
STEADY, NIMBLE, FRESH, LATEST = range(4)
N_VOICES = 4
VOTE = 2.0**32


class Trees(NamedTuple):
    state: np.ndarray  # TREE_STATE[n_trees]
    splits: np.ndarray  # split_dtype[n_trees, room]
    leaves: np.ndarray  # LEAF[n_trees, room]
    tallies: np.ndarray  # TALLY[n_trees, room]
    older: np.ndarray  # int32[n_trees, slots]; the next older member of a slot's leaf
    spread: np.ndarray  # float64[n_trees, columns]; each feature's variance, as the tree last saw it


class Tree(NamedTuple):
    """One row of `Trees`."""

    state: Any
    splits: np.ndarray
    leaves: np.ndarray
    tallies: np.ndarray
    older: np.ndarray
    spread: np.ndarray
    number: int


class Samples(NamedTuple):
    x: np.ndarray  # float64[slots, columns], encoded as in liveforest.data.cells.values
    label: np.ndarray  # int32[slots]; NONE once forgotten
    weight: np.ndarray  # float32[slots]
    number: np.ndarray  # int64[slots]; how many samples came before
    target: np.ndarray = np.zeros((0, 0))  # float64[slots, columns]; NaN where unknown. Classes need no columns.


class Scratch(NamedTuple):
    """One thread's working space. Nothing in it but the marks outlives a sample."""

    rng: np.ndarray  # uint64[1]
    members: np.ndarray  # uint32[slots], newest first
    moved: np.ndarray  # uint32[slots]
    draws: np.ndarray  # uint8[slots], by slot
    path: np.ndarray  # int32[MAX_DEPTH + 1]
    stack: np.ndarray  # int64[MAX_DEPTH + 2, 3]
    digits: np.ndarray  # int64[257], for sorting
    rows: np.ndarray  # uint32[MAX_SCORED]; the slots that tests are scored on
    groups: np.ndarray  # uint32[MAX_SCORED]; their classes, numbered from 0
    masses: np.ndarray  # int32[MAX_SCORED]; their Poisson draws times their stakes, in units of 1 / MASS
    pulls: np.ndarray  # float64[MAX_SCORED]; for numeric targets, their masses times their standard scores
    total: np.ndarray  # int32[MAX_SCORED], by group
    right: np.ndarray  # int32[MAX_SCORED], by group
    group_of: np.ndarray  # int32[classes]; NONE between uses
    latest: np.ndarray  # int32[classes]; each class's newest slot before the sample at hand
    tests: np.ndarray  # split_dtype[2]; the candidate and the best so far
    buckets: np.ndarray  # float64[2, SET_BUCKETS]; the mass of one class and of all, for a set test
    ahead: np.ndarray  # int32[2, 32]; the leaves of the next few samples, and room to find them
    solver: np.ndarray  # solver_dtype[1]
    marks: np.ndarray  # uint8[n_trees, room or more], which all threads share; see marks.py. Empty if nobody asks.


def spans_in(rules: np.ndarray) -> tuple[tuple[int, int], ...]:
    """The start and end of those that the forest has begun to learn."""
    return tuple((start, start + width) for start, width in rules["spans"][0, : rules["n_spans"][0]].tolist())


def _apart(shape: int | tuple[int, int], dtype: Any) -> np.ndarray:
    """Zeros that share no cache line with another thread's."""
    n, margin = int(np.prod(shape)), 128
    return np.zeros(n + 2 * margin, dtype)[margin : margin + n].reshape(shape)


def new_scratch(n_slots: int, n_classes: int, split: np.dtype, marks: np.ndarray) -> Scratch:
    scratch = Scratch(
        rng=_apart(1, np.uint64),
        members=_apart(n_slots + 1, np.uint32),
        moved=_apart(n_slots + 1, np.uint32),
        draws=_apart(n_slots, np.uint8),
        path=_apart(MAX_DEPTH + 1, np.int32),
        stack=_apart((MAX_DEPTH + 2, 3), np.int64),
        digits=_apart(257, np.int64),
        rows=_apart(MAX_SCORED, np.uint32),
        groups=_apart(MAX_SCORED, np.uint32),
        masses=_apart(MAX_SCORED, np.int32),
        pulls=_apart(MAX_SCORED, np.float64),
        total=_apart(MAX_SCORED, np.int32),
        right=_apart(MAX_SCORED, np.int32),
        group_of=_apart(n_classes, np.int32),
        latest=_apart(n_classes, np.int32),
        tests=_apart(2, split),
        buckets=_apart((2, SET_BUCKETS), np.float64),
        ahead=_apart((2, 32), np.int32),
        solver=np.zeros(1, solver_dtype(split["weight"].shape[0])),
        marks=marks,
    )
    scratch.group_of[:] = NONE
    return scratch


def resized(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A copy with another shape, cut off or padded with zeros along each axis."""
    result = np.zeros(shape, array.dtype)
    shared = tuple(slice(min(old, new)) for old, new in zip(array.shape, shape, strict=True))
    as_plain(result)[shared] = as_plain(array)[shared]
    return result


def as_plain(array: np.ndarray) -> np.ndarray:
    """With items that numpy copies and compares as bytes, and not field by field."""
    return array.view(f"V{array.itemsize}") if array.dtype.names else array
