"""Accuracy in one pass and under drift."""

from collections.abc import Iterable

import numpy as np

from . import data
from .data import Rows
from .learners import AMF, ARF, LEARNERS, MOA, OFFLINE, OURS, SMALL_AMF, error
from .report import Curves, Run, draw, print_table

LAST_LABEL = "repeat the last label"
CURVE_SIZES = (100, 300, 1000, 3000)
CURVE_TEST_ROWS = 1000


def _seeds(run: Run, learner: str) -> range:
    return run.seeds if learner in (OURS, OFFLINE) else run.peer_seeds


def one_pass(run: Run) -> None:
    rows: dict[str, list[str]] = {learner: [] for learner in (OURS, ARF, AMF, OFFLINE)}
    panels: dict[str, Curves] = {"usps": {}, "letter": {}}
    for name in data.TABLES:
        train, test = data.table(run.data, name)
        sizes = [*(CURVE_SIZES if name in panels else ()), len(train.y)]
        sample = test.shuffled(0).take(slice(CURVE_TEST_ROWS))
        for learner, cells in rows.items():
            curves = []
            for seed in _seeds(run, learner):
                model, shuffled, curve = LEARNERS[learner](seed), train.shuffled(seed), []
                for start, end in zip([0, *sizes], sizes, strict=False):
                    model.partial_fit(*shuffled.take(slice(0 if learner == OFFLINE else start, end)))
                    curve.append(error(model, test if end == sizes[-1] else sample))
                curves.append(curve)
            means = np.mean(curves, axis=0)
            cells.append(f"{means[-1]:.4f}")
            panels.get(name, {})[learner] = sizes, means
    print_table("One shuffled pass, test error", data.TABLES, rows)
    draw(run.out / "learning.png", panels, "samples learnt", "test error", log_x=True)


def _test_then_train(run: Run, title: str, streams: dict[str, Rows], learners: Iterable[str]) -> dict[str, Curves]:
    rows: dict[str, list[str]] = {learner: [] for learner in (*learners, LAST_LABEL)}
    panels: dict[str, Curves] = {name: {} for name in streams}
    for name, (x, y) in streams.items():
        window = max(50, len(y) // 100)
        for learner in learners:
            right = np.mean(
                [LEARNERS[learner](seed).test_then_train(x, y) == y for seed in _seeds(run, learner)], axis=0
            )
            rows[learner].append(f"{right.mean():.2%}")
            panels[name][learner] = range(window, len(y) + 1), np.convolve(right, np.ones(window) / window, "valid")
        rows[LAST_LABEL].append(f"{(y[1:] == y[:-1]).mean():.2%}")
    print_table(title, streams, rows)
    return panels


def streams(run: Run) -> None:
    loaded = {name: data.stream(run.data, name) for name in data.STREAMS}
    _test_then_train(run, "Test-then-train accuracy", loaded, (OURS, ARF, SMALL_AMF, *MOA))


def unseen_tables(run: Run) -> None:
    rows: dict[str, list[str]] = {OURS: [], OFFLINE: []}
    for load in data.UNSEEN_TABLES.values():
        whole = load()
        # Small sets get more splits, or one test row would weigh more than the difference sought.
        splits = [whole.shuffled(seed) for seed in range(max(len(run.seeds), min(30, 20_000 // len(whole.y))))]
        n_train = len(whole.y) * 7 // 10
        for learner, cells in rows.items():
            errors = [
                error(
                    LEARNERS[learner](seed).partial_fit(*split.take(slice(n_train))), split.take(slice(n_train, None))
                )
                for seed, split in enumerate(splits)
            ]
            cells.append(f"{np.mean(errors):.3f}")
    print_table("Other tables, test error", data.UNSEEN_TABLES, rows)


def unseen_drifts(run: Run) -> None:
    loaded = {name: load() for name, load in data.UNSEEN_DRIFTS.items()}
    panels = _test_then_train(run, "Labels change meaning, accuracy", loaded, (OURS, ARF))
    draw(run.out / "drift.png", {name: panels[name] for name in ("segments", "waveform")}, "sample", "recent accuracy")
