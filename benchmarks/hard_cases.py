"""Generated data that is easy to get wrong: stuck and wild rows, and many labels with few examples each."""

import numpy as np
from sklearn.neighbors import NearestCentroid

from liveforest.forest.targets.forests import LabelSetForest
from liveforest.forest_options import ForestOptions

from .data import Rows
from .learners import LEARNERS, OFFLINE, OURS, error
from .report import Run, print_table

N_FEATURES, N_COPIES, N_TESTED = 64, 5000, 2000


def _around_centres(n_classes: int, n_each: int, gap: float, seed: int) -> tuple[Rows, Rows]:
    rng = np.random.default_rng(seed)
    y = np.r_[rng.permutation(np.arange(n_classes).repeat(n_each)), rng.integers(n_classes, size=N_TESTED)]
    rows = Rows(gap * rng.normal(size=(n_classes, N_FEATURES))[y] + rng.normal(size=(len(y), N_FEATURES)), y)
    return rows.take(slice(-N_TESTED)), rows.take(slice(-N_TESTED, None))


def _spoilt(rows: Rows) -> dict[str, Rows]:
    x, y = rows
    stuck = np.r_[x, np.tile(x[0], (N_COPIES, 1))]
    return {
        "clean": rows,
        "a first row of 99999": Rows(np.r_[np.full_like(x[:1], 99999), x], np.r_[y[0], y]),
        "then 5,000 copies of a row": Rows(stuck, np.r_[y, np.full(N_COPIES, y[0])]),
        "the copies with any label": Rows(stuck, np.r_[y, np.resize(y, N_COPIES)]),
    }


def spoilt_rows(run: Run) -> None:
    table = {}
    for learner in (OURS, OFFLINE):
        errors = []
        for seed in run.seeds:
            train, test = _around_centres(10, 30, 0.4, seed)
            cases = _spoilt(train)
            errors.append([error(LEARNERS[learner](seed).partial_fit(*rows), test) for rows in cases.values()])
        table[learner] = [f"{1 - each:.1%}" for each in np.mean(errors, axis=0)]
    print_table("Ten classes, test accuracy", cases, table)


def many_labels(run: Run) -> None:
    """Each row has one label, which only the rival is told."""
    scores = []
    for seed in run.seeds:
        train, test = _around_centres(500, 8, 1, seed)
        forest = LabelSetForest(ForestOptions(seed=seed))
        forest.learn(train.x, [[label] for label in train.y.tolist()], np.ones(len(train.y)))
        said = forest.estimate(test.x) >= forest.stacker.fit.threshold
        n_right = (said & (test.y[:, None] == forest.labels)).sum()
        scores.append([n_right / N_TESTED, n_right / said.sum(), 1 - error(NearestCentroid().fit(*train), test)])
    cells = [f"{each:.2f}" for each in np.mean(scores, axis=0)]
    print_table("", ["recall", "precision", "accuracy of the nearest class mean"], {"500 labels": cells})
