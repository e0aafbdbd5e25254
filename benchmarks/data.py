"""The data that the benchmarks read or make."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from river import datasets as river_data
from river.datasets import synth
from sklearn import datasets as sklearn_data

TABLES = ("mushrooms", "dna", "satimage", "usps", "letter")
STREAMS = {"elec2": "elec2", "weather": "noaa-weather", "insects": "insects-gradual-balanced", "outdoor": "outdoor"}


class Rows(NamedTuple):
    x: np.ndarray
    y: np.ndarray

    def take(self, rows: Any) -> "Rows":
        return Rows(self.x[rows], self.y[rows])

    def shuffled(self, seed: int) -> "Rows":
        return self.take(np.random.default_rng(seed).permutation(len(self.y)))

    def dicts(self) -> Iterable[tuple[dict[int, float], Any]]:
        return zip((dict(enumerate(row)) for row in self.x.tolist()), self.y.tolist(), strict=True)


def _rows(x: Any, y: Any) -> Rows:
    return Rows(np.array(x, np.float64, order="C"), np.unique(y, return_inverse=True)[1])


def _read(*paths: Path) -> Rows:
    frame = pd.concat(map(pd.read_csv, paths))
    return _rows(frame.drop(columns="label"), frame["label"])


def table(folder: Path, name: str) -> tuple[Rows, Rows]:
    train, test = (folder / "tabular" / f"{name}-{part}.csv.gz" for part in ("train", "test"))
    both, n_train = _read(train, test), len(pd.read_csv(train, usecols=["label"]))
    return both.take(slice(n_train)), both.take(slice(n_train, None))


def stream(folder: Path, name: str) -> Rows:
    return _read(folder / "streams" / f"{STREAMS[name]}.csv.gz")


def _from_river(dataset: Any, n: int = 10_000) -> Rows:
    features, labels = zip(*dataset.take(n), strict=True)
    return _rows(pd.DataFrame(features), labels)


def _from_sklearn(load: Callable[..., Any]) -> Rows:
    return _rows(*load(return_X_y=True))


def _joined(*parts: Rows) -> Rows:
    return Rows(np.concatenate([part.x for part in parts]), np.concatenate([part.y for part in parts]))


def rotated_labels(rows: Rows, n_changes: int = 2) -> Rows:
    """At evenly spaced moments, every label comes to mean the next class."""
    rows = rows.shuffled(0)
    return Rows(rows.x, (rows.y + np.arange(len(rows.y)) * (n_changes + 1) // len(rows.y)) % (rows.y.max() + 1))


# None of the sets below played a part in choosing the forest's defaults.
UNSEEN_TABLES: dict[str, Callable[[], Rows]] = {
    "digits": partial(_from_sklearn, sklearn_data.load_digits),
    "breast cancer": partial(_from_sklearn, sklearn_data.load_breast_cancer),
    "wine": partial(_from_sklearn, sklearn_data.load_wine),
    "segments": lambda: _from_river(river_data.ImageSegments()),
    "phishing": lambda: _from_river(river_data.Phishing()),
    "bananas": lambda: _from_river(river_data.Bananas()),
    "waveform": lambda: _from_river(synth.Waveform(seed=1, has_noise=True)),
    "LED": lambda: _from_river(synth.LED(seed=1, noise_percentage=0.1, irrelevant_features=True)),
    "Hastie": lambda: _rows(*sklearn_data.make_hastie_10_2(10_000, random_state=1)),
}
UNSEEN_DRIFTS: dict[str, Callable[[], Rows]] = {
    **{
        name: lambda name=name: rotated_labels(UNSEEN_TABLES[name]())
        for name in ("digits", "segments", "bananas", "waveform")
    },
    "sine": lambda: _joined(*(_from_river(synth.Sine(f, seed=f), 2500) for f in range(4))),
    "STAGGER": lambda: _joined(*(_from_river(synth.STAGGER(f, seed=f), 2000) for f in range(3))),
    "mixed": lambda: _joined(*(_from_river(synth.Mixed(f % 2, seed=f), 2000) for f in range(3))),
}
