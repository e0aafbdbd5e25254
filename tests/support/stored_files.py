"""The files in `tests/stored`."""

import gzip
from pathlib import Path

STORED = Path(__file__).parent.parent / "stored"


def unzipped(name, target):
    target.write_bytes(gzip.decompress((STORED / f"{name}.gz").read_bytes()))
    return target
