"""Speed and memory. Run nothing else on the machine meanwhile."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from liveforest.forest import OnlineForest, OnlineForestClassifier

from . import data
from .learners import ARF, LEARNERS, pickled_mb
from .report import Run, print_table, seconds_of

N_ROUNDS = 5
N_PREDICTIONS = 2000


def _learn_each(model: Any, samples: Sequence[tuple[dict[int, float], Any]]) -> None:
    for x, y in samples:
        model.learn_one(x, y)


def _learning(train: data.Rows) -> dict[str, str]:
    """A machine's speed wanders, so each whole pass of ours is timed next to a fifth of ARF's one pass."""
    samples, arf, one_by_one = list(train.dicts()), LEARNERS[ARF](0).model, OnlineForest()
    seconds = np.zeros(4)
    for part in np.array_split(np.arange(len(samples)), N_ROUNDS):
        single, double = OnlineForestClassifier(), OnlineForestClassifier(n_jobs=2)
        seconds += [
            seconds_of(_learn_each, arf, samples[part[0] : part[-1] + 1]),
            seconds_of(_learn_each, one_by_one, samples[part[0] : part[-1] + 1]),
            seconds_of(single.partial_fit, *train) / N_ROUNDS,
            seconds_of(double.partial_fit, *train) / N_ROUNDS,
        ]
    arf_rate, one_rate, rate, double_rate = len(samples) / seconds
    identical = np.array_equal(single.predict_proba(train.x), double.predict_proba(train.x))
    return {
        "river ARF `learn_one`, samples/s": f"{arf_rate:,.0f}",
        "`learn_one`": f"{one_rate:,.0f} ({one_rate / arf_rate:.1f} times ARF)",
        "`partial_fit`": f"{rate:,.0f} ({rate / arf_rate:.1f} times ARF)",
        "`partial_fit`, two threads": f"{double_rate:,.0f} ({double_rate / rate:.2f} times one)",
        "two threads give identical results": "yes" if identical else "NO",
        "memory, MB": f"{single.diagnostics().memory_mb:.0f}",
        "river ARF pickled, MB": f"{pickled_mb(arf):.0f}",
    }


def _predicting(train: data.Rows, test: data.Rows) -> dict[str, str]:
    import onnxruntime
    from skl2onnx import to_onnx

    offline, options = RandomForestClassifier(random_state=0).fit(*train), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    graph = to_onnx(offline, train.x[:1].astype(np.float32), options={"zipmap": False})
    session, forest = onnxruntime.InferenceSession(graph.SerializeToString(), options), OnlineForestClassifier()
    forest.partial_fit(*train)
    rows = test.x[:N_PREDICTIONS, None]
    feeds = [{"X": row} for row in rows.astype(np.float32)]
    ours, theirs = [], []
    for _ in range(N_ROUNDS):
        ours += [seconds_of(forest.predict_proba, row) for row in rows]
        theirs += [seconds_of(session.run, None, feed) for feed in feeds]
    return {
        "one `predict_proba`, median µs": f"{np.median(ours) * 1e6:.1f}",
        "onnxruntime, median µs": f"{np.median(theirs) * 1e6:.1f}",
    }


def speed(run: Run) -> None:
    columns = {}
    for name in ("letter", "usps"):
        train, test = data.table(run.data, name)
        OnlineForestClassifier().fit(*train.take(slice(100)))  # compiles
        columns[name] = _learning(train.shuffled(0)) | _predicting(train.shuffled(0), test)
    print_table("Speed", columns, {row: [each[row] for each in columns.values()] for row in columns["letter"]})


def long_run(run: Run) -> None:
    """Letter ten times over under a 32 MB limit, jittered so that no row repeats, with new meanings each time."""
    train, rng = data.table(run.data, "letter")[0], np.random.default_rng(0)
    forest = OnlineForestClassifier(memory_mb=32)
    OnlineForestClassifier().fit(*train.take(slice(100)))  # compiles
    rows: dict[str, list[str]] = {"MB": [], "µs per sample": [], "accuracy": []}
    for lap in range(10):
        x, y = train.shuffled(lap)
        x, y = x + rng.normal(size=x.shape) * 0.2, (y + lap) % (y.max() + 1)
        started = time.perf_counter()
        right = forest.test_then_train(x, y) == y
        rows["µs per sample"].append(f"{(time.perf_counter() - started) / len(y) * 1e6:.0f}")
        rows["MB"].append(f"{forest.diagnostics().memory_mb:.1f}")
        rows["accuracy"].append(f"{right.mean():.1%}")
    print_table("Lap of letter, 32 MB limit", map(str, range(1, 11)), rows)


def rising_feature(run: Run) -> None:
    """200,000 rows of a timestamp, with a label that alternates every 50 rows."""
    forest, rows = OnlineForestClassifier(memory_mb=32), {"µs per sample": [], "greatest depth": []}
    for part in np.split(np.arange(200_000), 5):
        seconds = seconds_of(forest.partial_fit, 1.7e9 + part[:, None], part // 50 % 2)
        rows["µs per sample"].append(f"{seconds / len(part) * 1e6:.0f}")
        rows["greatest depth"].append(str(forest.diagnostics().depth.max()))
    print_table("Rows of a timestamp", (f"to {n},000" for n in range(40, 201, 40)), rows)
