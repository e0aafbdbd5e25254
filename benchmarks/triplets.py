"""The table of Ryu, Kwon, Yang and Lim: trees alone, on the features of a head that triplets have trained."""

from itertools import product
from unittest.mock import patch

import numpy as np

from liveforest.encoders.training.discriminant import MAX_RANK
from liveforest.workers.tuning import training

from .lab import Lab, lab_of, spread
from .report import Run, draw, print_table
from .targets import SPLITS

KINDS = ("strengthened", "generalized", "uniform")
SIZES = (1, 10, 50)


def _forests(lab: Lab, features: list[np.ndarray], width: int | None = MAX_RANK) -> list[str]:
    return [
        spread(
            [
                lab.score(x[:, :width], *lab.rows, n_trees=n, seed=seed, ridge=False, **SPLITS[split])
                for seed, x in enumerate(features)
            ]
        )
        for split, n in product("FS", SIZES)
    ]


def compare_triplets(run: Run) -> None:
    lab, curves = lab_of(run, "scene15"), {}
    rows = {"canonical": _forests(lab, [lab.frozen for _ in run.seeds], None)}
    with patch.object(training, "HEAD_REGROWTHS", 0):
        rows["no triplets"] = _forests(lab, [lab.tuned(*lab.rows, seed, depth="head")[0] for seed in run.seeds])
    for kind in KINDS:
        features, curves[kind] = zip(
            *(lab.tuned(*lab.rows, s, depth="head", negatives=kind) for s in run.seeds), strict=True
        )
        rows[kind] = _forests(lab, list(features))
    print_table("Scene-15", [f"{split}, {n}" for split, n in product("FS", SIZES)], rows)
    panels = {
        figure: {
            kind: (range(len(runs[0])), np.mean([[getattr(each, figure) for each in one] for one in runs], axis=0))
            for kind, runs in curves.items()
        }
        for figure in ("strength", "correlation")
    }
    draw(run.out / "triplets.png", panels, "regrowth (0 is untuned)", "on held-out images")
