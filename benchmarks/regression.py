"""Predicting numbers: python -m benchmarks.regression --data FOLDER [PART ...]"""

import argparse
import time

import numpy as np
import pandas as pd
from river import forest as river_forest
from river import preprocessing
from river.datasets import TrumpApproval, synth
from sklearn import datasets
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from liveforest.forest import OnlineForestRegressor
from liveforest.forest.targets.forests import NumberForest
from liveforest.forest_options import ForestOptions

from .data import Rows
from .report import Run, parse_arguments, print_table

SETS = ("bike", "house8l", "fried", "elevators")
LEVELS = (0.5, 0.8, 0.9, 0.95)
DELAYS = (0, 24, 168, 1000)  # rows
N_TIMED, N_PLAYED, N_SETTLING = 3000, 18_000, 2000


def _rows(x, y) -> Rows:
    return Rows(np.array(x, float, order="C"), np.array(y, float))


def _read(run: Run, name: str) -> Rows:
    frame = pd.read_csv(run.data / "regression" / f"{name}.csv.gz")
    return _rows(frame.drop(columns="label"), frame["label"])


def _from_river(dataset, n: int = 10_000) -> Rows:
    features, targets = zip(*dataset.take(n), strict=True)
    return _rows(pd.DataFrame(features), targets)


def _drifting(seed: int = 1) -> Rows:
    return _from_river(synth.FriedmanDrift("gra", position=(3000, 6000), seed=seed), 9000)


# None of these played a part in choosing the defaults, except that approval showed a fault with the first labels.
UNSEEN = {
    "approval": lambda: _from_river(TrumpApproval()),
    "planes": lambda: _from_river(synth.Planes2D(seed=1)),
    "Friedman 2": lambda: _rows(*datasets.make_friedman2(5000, noise=50, random_state=1)),
    "Friedman 3": lambda: _rows(*datasets.make_friedman3(5000, noise=0.1, random_state=1)),
    "linear, 50 features": lambda: _rows(*datasets.make_regression(5000, 50, noise=10, random_state=1)),
    "local drift": lambda: _from_river(synth.FriedmanDrift("lea", position=(2500, 5000, 7500), seed=1)),
}
PEERS = {  # ARF's leaves have linear models, which diverge on features that are not scaled.
    "river's ARF": lambda n=10: preprocessing.StandardScaler() | river_forest.ARFRegressor(n_models=n, seed=0),
    "river's AMF": lambda n=10: river_forest.AMFRegressor(n_estimators=n, seed=0),
}


def _rmse(predicted, rows: Rows, first: int = 1) -> str:
    return f"{np.sqrt(np.mean(np.square(np.array(predicted, float) - rows.y)[first:])):.4g}"


def _peer_predictions(model, rows: Rows) -> list[float]:
    predicted = []
    for x, y in rows.dicts():
        predicted.append(model.predict_one(x) or 0.0)
        model.learn_one(x, y)
    return predicted


def _ridge_predictions(rows: Rows, delay: int = 0) -> list[float]:
    """Fitted afresh whenever the data has grown by a hundredth."""
    predicted = [0.0] * (delay + 1)
    while len(predicted) < len(rows.y):
        n = len(predicted) - delay
        model = make_pipeline(StandardScaler(), Ridge()).fit(rows.x[:n], rows.y[:n])
        predicted += model.predict(rows.x[n + delay : n + delay + 1 + n // 100]).tolist()
    return predicted


def _errors(title: str, sets: dict[str, Rows]) -> None:
    table = {
        name: [
            _rmse(OnlineForestRegressor().test_then_train(*rows), rows),
            *(_rmse(_peer_predictions(make(), rows), rows) for make in PEERS.values()),
            _rmse(_ridge_predictions(rows), rows),
            _rmse(np.roll(rows.y, 1), rows),
        ]
        for name, rows in sets.items()
    }
    print_table(title, ["liveforest", *PEERS, "ridge regression", "the last value"], table)


def errors(run: Run) -> None:
    _errors("RMSE, test then train", {name: _read(run, name) for name in SETS})


def unseen(run: Run) -> None:
    _errors("RMSE, on other sets", {name: make() for name, make in UNSEEN.items()})


def speed(run: Run) -> None:
    table = {}
    OnlineForestRegressor().test_then_train(*_read(run, "bike").take(slice(300)))
    for name in SETS:
        rows, started = _read(run, name).take(slice(N_TIMED)), time.process_time()
        OnlineForestRegressor().partial_fit(*rows)
        ours, arf, started = time.process_time() - started, PEERS["river's ARF"](100), time.process_time()
        for x, y in rows.dicts():
            arf.learn_one(x, y)
        theirs = time.process_time() - started
        table[name] = [f"{N_TIMED / ours:,.0f}", f"{N_TIMED / theirs:,.0f}", f"{theirs / ours:.0f}"]
    print_table("Samples learnt a second, 100 trees", ["liveforest", "river's ARF", "ratio"], table)


def _play(rows: Rows, delay: int) -> tuple[np.ndarray, np.ndarray]:
    """As the service does: each row's answer waits for its label. Returns the values, and each level's hits."""
    forest, evidence = NumberForest(ForestOptions()), [None] * len(rows.y)
    values, held = np.zeros(len(rows.y)), np.full((len(rows.y), len(LEVELS)), np.nan)
    for i, label in enumerate(rows.y):
        if i > delay:
            estimate = forest.estimate(rows.x[i : i + 1])
            low, high = np.vstack([forest.intervals(estimate, level) for level in LEVELS]).T
            values[i], evidence[i] = estimate[0, 0], estimate[0].tolist()
            held[i] = np.where(np.isinf(high), np.nan, (low <= label) & (label <= high))
        if (known := i - delay) >= 0:
            row = slice(known, known + 1)
            forest.learn(rows.x[row], rows.y[row], np.ones(1), evidence=evidence[row])
    return values, held


def _percent(shares) -> list[str]:
    return [f"{100 * each:.1f}" for each in shares]


def late(run: Run) -> None:
    held, rmses = {}, {}
    for name in SETS:
        rows = _read(run, name).take(slice(N_PLAYED))
        played = [_play(rows, delay) for delay in DELAYS]
        held[name] = [" / ".join(_percent(np.nanmean(hits, axis=0))) for _, hits in played]
        rmses[name] = [_rmse(values, rows, N_SETTLING) for values, _ in played]
        rmses[f"{name}, ridge"] = [_rmse(_ridge_predictions(rows, delay), rows, N_SETTLING) for delay in DELAYS]
        rmses[f"{name}, last label"] = [_rmse(np.roll(rows.y, delay + 1), rows, N_SETTLING) for delay in DELAYS]
    columns = [f"{delay:,} rows late" if delay else "at once" for delay in DELAYS]
    print_table("Coverage of 50 / 80 / 90 / 95%", columns, held)
    print_table("RMSE of the served values", columns, rmses)


def _held_unsteered(seed: int) -> list[float]:
    x, y = datasets.make_friedman1(2000 + 10_000, noise=1, random_state=seed)
    forest = OnlineForestRegressor().partial_fit(x[:2000], y[:2000])
    ends = (forest.predict_interval(x[2000:], level).T for level in LEVELS)
    return [np.mean((low <= y[2000:]) & (y[2000:] <= high)) for low, high in ends]


def coverage(run: Run) -> None:
    after = np.mean([_play(_drifting(seed).take(slice(3600)), 0)[1][3000:] for seed in run.seeds], axis=0)
    stopped = np.array([_held_unsteered(seed) for seed in range(6)])
    table = {
        "the 200 samples after a drift": after[:200].mean(axis=0),
        "the 400 after those": after[200:].mean(axis=0),
        "labels have stopped, lowest of six seeds": stopped.min(axis=0),
        "labels have stopped, highest": stopped.max(axis=0),
    }
    print_table("Coverage, %", _percent(LEVELS), {name: _percent(row) for name, row in table.items()})


def mistyped(run: Run) -> None:
    """The median error on the 4,000 rows after the first 3,000, of which some have a wrong label."""
    rows = _read(run, "house8l")
    (x, y), (new, truth) = rows.take(slice(3000)), rows.take(slice(3000, 7000))
    is_cheap, places, table = truth < np.quantile(truth, 0.25), np.arange(len(y)), {}
    cases = {
        "no label wrong": y,
        "the last, times 100": np.where(places == len(y) - 1, 100 * y, y),
        "three of -9,999,999": np.where(places % 1000 == 999, -9_999_999, y),
        "one in 50, times 100": np.where(places % 50 == 49, 100 * y, y),
    }
    for name, labels in cases.items():
        forests = OnlineForestRegressor().partial_fit(x, labels), RandomForestRegressor(random_state=0).fit(x, labels)
        errors = [np.abs(forest.predict(new) - truth) for forest in forests]
        table[name] = [f"{np.median(each[some]):,.0f}" for some in (slice(None), is_cheap) for each in errors]
    columns = [f"{which}, {whose}" for which in ("all", "cheapest quarter") for whose in ("ours", "offline forest")]
    print_table("Median error on house8l", columns, table)


PARTS = {"errors": errors, "unseen": unseen, "speed": speed, "late": late, "coverage": coverage, "mistyped": mistyped}


def main() -> None:
    given = parse_arguments(argparse.ArgumentParser(description=__doc__), PARTS, "regression/")
    for part in given.parts or PARTS:
        PARTS[part](Run(given.data, given.out, range(given.seeds), range(1)))


if __name__ == "__main__":
    main()
