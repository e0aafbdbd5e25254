"""The service as real processes on a real Redis: python -m benchmarks.service --data FOLDER [PART ...]"""

import argparse

from . import ingest, serving, soak, starting
from .report import parse_arguments

PARTS = {
    "predictions": serving.predictions,
    "own-core": serving.own_core,
    "processes": serving.processes,
    "reading": serving.reading,
    "freshness": serving.freshness,
    "ingest": ingest.ingest,
    "cores": ingest.cores,
    "images": ingest.images,
    "kills": soak.kills,
    "million": soak.million,
    "models": soak.models,
    "starting": starting.starting,
}


def main() -> None:
    given = parse_arguments(argparse.ArgumentParser(description=__doc__), PARTS, "tabular/ and images/")
    for name in given.parts or PARTS:
        PARTS[name](given.data)


if __name__ == "__main__":
    main()
