"""Tuning's benchmarks: python -m benchmarks.tuning --data FOLDER [PART ...]"""

import argparse
import importlib
from pathlib import Path

from liveforest.settings import DEFAULT_BACKBONE, FAST_BACKBONE

from .report import Run

PARTS = {
    "targets": "targets.tune_once",
    "frozen": "targets.frozen_baselines",
    "load": "targets.during_a_round",
    "triplets": "triplets.compare_triplets",
    "domains": "domains.generalise",
    "labels": "labels.against_labels",
    "embedding": "embedding.embedding_speed",
}
TARGETS = [
    *((backbone, name) for backbone in (FAST_BACKBONE, DEFAULT_BACKBONE) for name in ("scene15", "pacs-sketch")),
    ("resnet50.a1_in1k", "scene15"),
    (FAST_BACKBONE, "pacs-art_painting"),
    (FAST_BACKBONE, "pacs-photo"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds images/ and tabular/")
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"), help="for plots and cached embeddings")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--target", nargs=2, action="append", metavar=("BACKBONE", "SET"), help="in place of the usual")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}")
    run = Run(given.data, given.out, range(given.seeds), range(given.seeds))
    for part in given.parts or PARTS:
        module, function = PARTS[part].split(".")
        for arguments in given.target or TARGETS if part in ("targets", "frozen") else [()]:
            getattr(importlib.import_module(f"benchmarks.{module}"), function)(run, *arguments)


if __name__ == "__main__":
    main()
