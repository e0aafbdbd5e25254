"""Reading remembered samples' originals."""

from collections.abc import Iterator, Sequence

from liveforest.records import Record

from .formats.originals import Original, read_original
from .roles import Blobs

READ_BATCH = 32


def read_originals(originals: Blobs, name: str, records: Sequence[Record]) -> Iterator[Original | None]:
    """None for one that is gone, since its sample was a repeat or has been replaced or evicted."""
    for start in range(0, len(records), READ_BATCH):
        positions = [record.position for record in records[start : start + READ_BATCH]]
        for data in originals.get_many(name, positions):
            yield None if data is None else read_original(data)
