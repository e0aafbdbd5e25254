"""The forest beside its peers: python -m benchmarks.forest --data FOLDER [PART ...]"""

import argparse

from threadpoolctl import threadpool_limits

from .accuracy import one_pass, streams, unseen_drifts, unseen_tables
from .hard_cases import many_labels, spoilt_rows
from .published import discard_rule, label_noise, published_table
from .report import Run, parse_arguments
from .speed import long_run, rising_feature, speed

PARTS = {
    part.__name__: part
    for part in (
        speed,
        long_run,
        rising_feature,
        one_pass,
        streams,
        unseen_tables,
        unseen_drifts,
        spoilt_rows,
        many_labels,
        published_table,
        discard_rule,
        label_noise,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-seeds", type=int, default=1, help="for river's learners and the preset, which are slow")
    given = parse_arguments(parser, PARTS, "tabular/ and streams/")
    if not (given.data / "tabular").is_dir():
        parser.error(f"{given.data} has no folder tabular/. docs/benchmarks/README.md lists the files.")
    with threadpool_limits(1):
        for name in given.parts or PARTS:
            PARTS[name](Run(given.data, given.out, range(given.seeds), range(given.peer_seeds)))


if __name__ == "__main__":
    main()
