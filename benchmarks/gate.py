"""The gate and the probation as a classifier, on candidates that are known to gain or lose about a point."""

import numpy as np

from liveforest.forest import OnlineForestClassifier
from liveforest.forest_options import ForestOptions
from liveforest.model.gate import HELD_OUT_SHARE, Verdict
from liveforest.model.tasks.base import Trial
from liveforest.model.tasks.classification import Classification
from liveforest.records import LEARN, Record
from liveforest.workers.tuning.probation import CHECKS, has_failed

from . import data
from .report import Run, print_table
from .text import _bare, split

N_LEARNT, N_SEEDS, GAP = 1500, 20, 0.01


def _gap(rows: data.Rows, worse: np.ndarray, seed: int) -> float:
    """In accuracy, on all the rows that the two forests have not learnt."""
    order = np.random.default_rng(seed).permutation(len(rows.y))
    train, test = order[:N_LEARNT], order[N_LEARNT:]
    good, bad = (
        OnlineForestClassifier().fit(x[train], rows.y[train]).score(x[test], rows.y[test]) for x in (rows.x, worse)
    )
    return float(good - bad)


def _a_point_worse(rows: data.Rows) -> tuple[np.ndarray, float]:
    """The features with as much noise as costs a point, and what that cost on other draws."""
    noise, size = np.random.default_rng(0).normal(size=rows.x.shape) * rows.x.std(axis=0), 0.4
    for _ in range(2):
        size *= np.sqrt(GAP / max(GAP / 4, np.mean([_gap(rows, rows.x + size * noise, seed) for seed in (0, 1)])))
    return (worse := rows.x + size * noise), float(np.mean([_gap(rows, worse, seed) for seed in (2, 3, 4)]))


def _verdicts(labels: np.ndarray, sides: tuple[np.ndarray, np.ndarray], seed: int) -> tuple[bool, bool]:
    """Whether the second side is promoted, and whether it still serves after its probation."""
    order, options = np.random.default_rng(seed).permutation(len(labels)), ForestOptions(seed=seed)

    def verdict(n_trained: int, n: int) -> Verdict:
        records = [Record(LEARN, f"{row}-0", None, str(labels[row]), 1, f"{row:016x}") for row in order[:n]]
        first, second = ((x[order[:n]], ()) for x in sides)
        trial = Trial(options, records, np.arange(n) >= n_trained, (first, second), 0.7, lambda: None)
        return Classification(options).judge(trial)

    if not verdict(round((1 - HELD_OUT_SHARE) * N_LEARNT), N_LEARNT).passed:
        return False, False
    return True, not any(has_failed(verdict(N_LEARNT, N_LEARNT + n), i) for i, (n, _) in enumerate(CHECKS))


def gate_as_classifier(run: Run) -> None:
    tickets, table = split(run, "banking77-train")[0][:6000], {}
    sets = {
        "Banking77": data.Rows(_bare()(tickets["text"].tolist()).astype(float), tickets["label"].to_numpy()),
        "usps": data.table(run.data, "usps")[0],
    }
    for name, rows in sets.items():
        worse, gap = _a_point_worse(rows)
        for sides, sign in (((worse, rows.x), 1), ((rows.x, worse), -1)):
            counts = np.sum([_verdicts(rows.y, sides, seed) for seed in range(N_SEEDS)], axis=0)
            table[f"{name}, {100 * sign * gap:+.1f} points"] = [f"{count} of {N_SEEDS}" for count in counts]
    print_table("Candidate", ["promoted", "serving after 450 labels"], table)
