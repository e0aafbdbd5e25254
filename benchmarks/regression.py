"""Predicting numbers: python -m benchmarks.regression --data FOLDER [PART ...]"""

import argparse
import time

import numpy as np
import pandas as pd
from river import forest as river_forest
from river import preprocessing
from river.datasets import TrumpApproval, synth
from sklearn import datasets
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from liveforest.forest import OnlineForestRegressor

from .data import Rows
from .report import Run, parse_arguments, print_table

SETS = ("bike", "house8l", "fried", "elevators")
LEVELS = (0.5, 0.8, 0.9, 0.95)
N_TIMED, N_COVERED = 3000, 4000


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


# None of these played a part in choosing the defaults.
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


def _rmse(predicted, rows: Rows) -> str:
    return f"{np.sqrt(np.mean(np.square(np.array(predicted, float) - rows.y)[1:])):.4g}"


def _peer_predictions(model, rows: Rows) -> list[float]:
    predicted = []
    for x, y in rows.dicts():
        predicted.append(model.predict_one(x) or 0.0)
        model.learn_one(x, y)
    return predicted


def _ridge_predictions(rows: Rows) -> list[float]:
    """Fitted afresh whenever the data has grown by a hundredth."""
    predicted = [0.0]
    while (n := len(predicted)) < len(rows.y):
        model = make_pipeline(StandardScaler(), Ridge()).fit(rows.x[:n], rows.y[:n])
        predicted += model.predict(rows.x[n : n + 1 + n // 100]).tolist()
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


def _held(forest: OnlineForestRegressor, rows: Rows) -> np.ndarray:
    held = []
    for x, y in zip(rows.x[:, None], rows.y[:, None], strict=True):
        held.append([low <= y[0] <= high for level in LEVELS for low, high in forest.predict_interval(x, level)])
        forest.partial_fit(x, y)
    return np.array(held)


def coverage(run: Run) -> None:
    table = {}
    for name in SETS:
        rows = _read(run, name)
        forest = OnlineForestRegressor().partial_fit(*rows.take(slice(-N_COVERED)))
        table[name] = _held(forest, rows.take(slice(-N_COVERED, None))).mean(axis=0)
    after = []
    for seed in run.seeds:
        rows = _drifting(seed)
        after.append(_held(OnlineForestRegressor().partial_fit(*rows.take(slice(3000))), rows.take(slice(3000, 3600))))
    table["the 200 samples after a drift"] = np.mean(after, axis=0)[:200].mean(axis=0)
    table["the 400 after those"] = np.mean(after, axis=0)[200:].mean(axis=0)
    print_table(
        "Coverage, %",
        [f"{100 * level:g}" for level in LEVELS],
        {name: [f"{100 * each:.1f}" for each in row] for name, row in table.items()},
    )


PARTS = {"errors": errors, "unseen": unseen, "speed": speed, "coverage": coverage}


def main() -> None:
    given = parse_arguments(argparse.ArgumentParser(description=__doc__), PARTS, "regression/")
    for part in given.parts or PARTS:
        PARTS[part](Run(given.data, given.out, range(given.seeds), range(1)))


if __name__ == "__main__":
    main()
