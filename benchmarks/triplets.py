"""Which triplets make the best forest, and what that depends on."""

from contextlib import nullcontext
from itertools import product
from typing import Any
from unittest.mock import patch

import numpy as np

from liveforest.workers.tuning import mining, training

from .lab import Lab, lab_of, spread
from .report import Run, draw, print_table
from .targets import SPLITS

KINDS = ("strengthened", "generalized", "uniform")
SIZES = (1, 10, 50)
CHANGES: dict[str, tuple[dict[str, Any], Any]] = {
    "defaults": ({}, nullcontext()),
    "four times the steps": ({}, patch.object(training, "HEAD_STEPS", 4 * training.HEAD_STEPS)),
    "leaves of 1/64 of the samples": ({}, patch.object(mining, "LEAF_SHARE", 1 / 64)),
    "margin 1": ({"margin": 1}, nullcontext()),
    "published loss": ({"loss": "published"}, nullcontext()),
}


def _forests(lab: Lab, features: list[np.ndarray]) -> list[str]:
    return [
        spread([lab.score(x, *lab.rows, n_trees=n, seed=seed, **SPLITS[split]) for seed, x in enumerate(features)])
        for split, n in product("FS", SIZES)
    ]


def _published_table(run: Run) -> None:
    lab, curves = lab_of(run, "scene15"), {}
    rows = {"canonical": _forests(lab, [lab.frozen for _ in run.seeds])}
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


def _sensitivity(run: Run) -> None:
    lab, rows = lab_of(run, "pacs-sketch"), {}

    def score(seed: int, **settings: Any) -> float:
        return lab.score(lab.tuned(*lab.rows, seed, depth="head", **settings)[0], *lab.rows, seed=seed)

    for title, (settings, change) in CHANGES.items():
        with change:
            rows[title] = [spread([score(seed, negatives=kind, **settings) for seed in run.seeds]) for kind in KINDS]
    print_table("PACS sketch", KINDS, rows)


def compare_triplets(run: Run) -> None:
    _published_table(run)
    _sensitivity(run)
