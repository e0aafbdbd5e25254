"""The changes that a learner publishes, and the pieces of its snapshots.

A change is four bytes of checksum, four of its header's length, the header as JSON, and then bytes that the header
measures. Readers get a hundred a second, so it is made to be read without copying.
"""

import json
import zlib
from typing import Any

import numpy as np

from liveforest.errors import DamagedFile
from liveforest.model.published.changes import Change, Patch, describe_layout, parse_layout

# Of changes and of the arrays that they make. A reader reads only its own, since a learner can always publish anew.
VERSION = 4


def write_change(change: Change) -> bytes:
    kept, layout, patches = change
    starts = np.concatenate([np.zeros(0, np.int64), *(patch.starts for patch in patches)])
    index = "<u4" if starts.max(initial=0) < 2**32 else "<i8"
    shapes = [(name, *runs.shape) for name, _, runs in patches]
    header = json.dumps(
        [VERSION, None if kept is None else len(kept), layout and describe_layout(layout), index, shapes]
    )
    parts: list[Any] = [
        len(header).to_bytes(4, "little"),
        header.encode(),
        starts.astype(index),
        b"" if kept is None else kept,
    ]
    parts += [np.ascontiguousarray(patch.runs) for patch in patches]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([checksum.to_bytes(4, "little"), *parts])


def read_change(data: bytes) -> Change:
    if len(data) < 8 or zlib.crc32(memoryview(data)[4:]) != int.from_bytes(data[:4], "little"):
        raise DamagedFile("a published change is damaged: its checksum does not match.")
    at = 8 + int.from_bytes(data[4:8], "little")
    version, *header = json.loads(data[8:at])
    if version != VERSION:
        raise DamagedFile(f"a published change has format version {version!r}, and not {VERSION}.")
    n_slots, layout, index, shapes = header
    starts = np.frombuffer(data, index, sum(n for _, n, _ in shapes), at)
    at, starts, first = at + starts.nbytes, starts.astype(np.int64), 0
    kept, patches = None if n_slots is None else np.frombuffer(data, bool, n_slots, at), []
    at += n_slots or 0
    for name, n, length in shapes:
        patches.append(Patch(name, starts[first : first + n], np.ndarray((n, length), np.uint8, data, at)))
        first, at = first + n, at + n * length
    return Change(kept, layout and parse_layout(layout), patches)
