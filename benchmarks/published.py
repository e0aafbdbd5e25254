"""The algorithm as Saffari and others published it: their table, and their claim about label noise."""

import numpy as np

from liveforest.forest import OnlineForestClassifier

from . import data
from .learners import BOOSTING, LEARNERS, OURS, error
from .report import Run, print_table

PUBLISHED = ("0.012", "0.112", "0.118", "0.086", "0.104")
NOISE = (0, 0.1, 0.2, 0.3, 0.4)
N_PASSES = 20


def _as_published(train: data.Rows, seed: int, tests: str = "feature") -> OnlineForestClassifier:
    forest = OnlineForestClassifier(
        200, seed=seed, preset="saffari", min_samples=0.1 * len(train.y), tests=tests, memory_mb=4096
    )
    return forest.fit(*train, n_passes=N_PASSES)


def published_table(run: Run) -> None:
    tables = [data.table(run.data, name) for name in data.TABLES]
    rows = {"as published": list(PUBLISHED)}
    for tests in ("feature", "hyperplane"):
        errors = [[error(_as_published(train, seed, tests), test) for seed in run.peer_seeds] for train, test in tables]
        rows[f"preset, {tests} tests"] = [f"{np.mean(each):.3f}" for each in errors]
    print_table("200 trees, 20 passes, test error", data.TABLES, rows)


def discard_rule(run: Run) -> None:
    """The default forest on data that does not drift, with each rule for discarding."""
    tables = {name: data.table(run.data, name) for name in ("satimage", "letter")}
    rows = {}
    for rule, rate in {"ours": None, "never": 0, "published, rate 1/1000": 0.001}.items():
        errors = [
            [error(OnlineForestClassifier(seed=seed, discard_rate=rate).fit(*train), test) for seed in run.seeds]
            for train, test in tables.values()
        ]
        rows[rule] = [f"{np.mean(each):.3f}" for each in errors]
    print_table("Discard rule, test error", tables, rows)


def _flipped(train: data.Rows, share: float, seed: int) -> data.Rows:
    rng, n_classes = np.random.default_rng(seed), train.y.max() + 1
    shift = (rng.random(len(train.y)) < share) * rng.integers(1, n_classes, len(train.y))
    return data.Rows(train.x, (train.y + shift) % n_classes).shuffled(seed)


def label_noise(run: Run) -> None:
    for name in ("mushrooms", "satimage"):
        train, test = data.table(run.data, name)
        rows: dict[str, list[str]] = {}
        for learner in (OURS, "preset", BOOSTING):
            for share in NOISE:
                errors = []
                for seed in run.seeds if learner == OURS else run.peer_seeds:
                    noisy = _flipped(train, share, seed)
                    model = (
                        _as_published(noisy, seed)
                        if learner == "preset"
                        else LEARNERS[learner](seed).partial_fit(*noisy)
                    )
                    errors.append(error(model, test))
                rows.setdefault(learner, []).append(f"{np.mean(errors):.3f}")
        print_table(f"{name}, test error by labels flipped", (f"{share:.0%}" for share in NOISE), rows)
