"""Tuning's benchmarks: python -m benchmarks.tuning --data FOLDER [PART ...]"""

import argparse
from collections.abc import Callable

from liveforest.settings import DEFAULT_BACKBONE, FAST_BACKBONE

from .embedding import embedding_speed
from .gate import gate_as_classifier
from .labels import against_labels, new_classes
from .report import Run, parse_arguments
from .targets import during_a_round, frozen_baselines, tune_once
from .triplets import compare_triplets

PARTS: dict[str, Callable[..., None]] = {
    "targets": tune_once,
    "frozen": frozen_baselines,
    "load": during_a_round,
    "gate": gate_as_classifier,
    "triplets": compare_triplets,
    "labels": against_labels,
    "new-classes": new_classes,
    "embedding": embedding_speed,
}
TARGETS = [
    *((backbone, name) for backbone in (FAST_BACKBONE, DEFAULT_BACKBONE) for name in ("scene15", "pacs-sketch")),
    (FAST_BACKBONE, "pacs-others"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", nargs=2, action="append", metavar=("BACKBONE", "SET"), help="in place of the usual")
    given = parse_arguments(parser, PARTS, "images/, tabular/ and text/")
    run = Run(given.data, given.out, range(given.seeds), range(given.seeds))
    for part in given.parts or PARTS:
        for arguments in given.target or TARGETS if part in ("targets", "frozen") else [()]:
            PARTS[part](run, *arguments)


if __name__ == "__main__":
    main()
