"""What a learner tells its readers: how their arrays are laid out, and what to write into them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from liveforest.forest.kernels.layout import as_plain

USED = "used"  # the array that has how far each array is in use along its axis, in the layout's order
FOREST = "forest"  # before the names of the forest's arrays, as its task declares them
HEADROOM, SPARE_BYTES = 32, 2**24


class ArrayLayout(NamedTuple):
    """One array of a layout."""

    dtype: np.dtype
    shape: tuple[int, ...]
    axis: int | None  # 0 or 1, if it has spare room along that one

    def holds(self, array: np.ndarray) -> bool:
        if self.axis is None:
            return array.shape == self.shape
        return array.shape[self.axis] <= self.shape[self.axis] and self.takes_over(self._replace(shape=array.shape))

    def takes_over(self, old: "ArrayLayout") -> bool:
        """Whether it differs from the old one in its room at most, so that it keeps its contents."""
        ours, theirs = ([n for i, n in enumerate(part.shape) if i != self.axis] for part in (self, old))
        return ours == theirs


Layout = dict[str, ArrayLayout]


class Patch(NamedTuple):
    """Runs of bytes of one length, each to be written from an item of an array on."""

    name: str
    starts: np.ndarray  # int64[n], as flat indices
    runs: np.ndarray  # uint8[n, length]


class Change(NamedTuple):
    """Its fields take effect in this order."""

    kept: np.ndarray | None  # bool for each slot, if samples have been evicted
    layout: Layout | None  # if it is new
    patches: Sequence[Patch]


def part_for(array: np.ndarray, axis: int | None, most: int | None = None) -> ArrayLayout:
    """With much room, up to the `most` that it can need. Unused pages cost nothing, and moving holds up readers."""
    if axis is None:
        return ArrayLayout(array.dtype, array.shape, None)
    n, step_bytes = array.shape[axis], array.itemsize * math.prod(array.shape[axis + 1 :])
    room = max(n, min(HEADROOM * max(n, 8), most or 4 * n + SPARE_BYTES // max(1, step_bytes)))
    room |= 1  # which spreads the trees over the cache's sets
    return ArrayLayout(array.dtype, (*array.shape[:axis], room, *array.shape[axis + 1 :]), axis)


def _patch(name: str, starts: np.ndarray, values: np.ndarray) -> list[Patch]:
    """`values` is a copy, with a row for each start."""
    return [Patch(name, starts, values.reshape(len(starts), -1).view(np.uint8))] if values.size else []


def rows_patch(name: str, array: np.ndarray, rows: np.ndarray) -> list[Patch]:
    return _patch(name, rows * math.prod(array.shape[1:]), as_plain(array)[rows]) if len(rows) else []


def cells_patch(name: str, array: np.ndarray, part: ArrayLayout, cells: np.ndarray) -> list[Patch]:
    """`cells` are rows of two indices."""
    rows, columns = cells.T.astype(np.int64)
    return _patch(name, rows * part.shape[1] + columns, as_plain(array)[rows, columns])


def tail_patch(name: str, array: np.ndarray, part: ArrayLayout, start: int = 0) -> list[Patch]:
    """All from `start` on along the part's axis."""
    if part.axis == 1:
        return _patch(name, np.arange(len(array)) * part.shape[1] + start, as_plain(array)[:, start:].copy())
    return _patch(name, np.array([start * math.prod(array.shape[1:])]), as_plain(array)[start:].copy())


def in_pieces(change: Change, n_bytes: int) -> Iterator[Change]:
    """Changes of about so many bytes each, which together do the same. It must have a layout."""
    assert change.layout
    piece, size = change._replace(patches=[]), 0
    for patch in change.patches:
        for smaller in _split(patch, change.layout[patch.name].dtype.itemsize, n_bytes):
            if size + smaller.runs.size > n_bytes:
                yield piece
                piece, size = Change(None, None, []), 0
            piece, size = piece._replace(patches=[*piece.patches, smaller]), size + smaller.runs.size
    yield piece


def _split(patch: Patch, itemsize: int, n_bytes: int) -> Iterator[Patch]:
    name, starts, runs = patch
    length = min(runs.shape[1], n_bytes // itemsize * itemsize)
    n_runs = n_bytes // length
    for first in range(0, len(runs), n_runs):
        for at in range(0, runs.shape[1], length):
            some = slice(first, first + n_runs)
            yield Patch(name, starts[some] + at // itemsize, runs[some, at : at + length])


def describe_layout(layout: Layout) -> dict[str, list[object]]:
    """For JSON."""
    return {name: [np.lib.format.dtype_to_descr(dtype), shape, axis] for name, (dtype, shape, axis) in layout.items()}


def parse_layout(described: dict[str, list]) -> Layout:
    def dtype_of(descr: str | list) -> np.dtype:
        return np.dtype(descr if isinstance(descr, str) else [(*each[:2], *map(tuple, each[2:])) for each in descr])

    return {name: ArrayLayout(dtype_of(descr), tuple(shape), axis) for name, (descr, shape, axis) in described.items()}
