"""A model's arrays in a buffer, and two such frames that take turns, so that reading never waits for writing."""

import json
import math
import mmap
import threading
from collections.abc import Iterable, Sequence
from typing import Any, Protocol, Self

import numpy as np

from liveforest.forest.changes import follow_eviction
from liveforest.forest.kernels.layout import as_plain
from liveforest.packing import Arrays, under

from .changes import FOREST, USED, Change, Layout, describe_layout, parse_layout

HEADER_BYTES = 16  # how many times it has been written, and the length of the layout's JSON, which follows
LEAST_PATIENCE_S, COPYING_RATE = 0.005, 1e9  # bytes a second


class Buffer:
    """Memory that either one writer has, or any number of readers. Whoever makes it has it for writing."""

    def __init__(self, n_bytes: int) -> None:
        self.data = self._map(n_bytes)
        self._n_readers, self._is_written, self._turn = 0, True, threading.Condition(threading.Lock())

    def _map(self, n_bytes: int) -> mmap.mmap:
        return mmap.mmap(-1, n_bytes, access=mmap.ACCESS_COPY)

    def hold(self) -> bool:
        """For reading. It never waits for a writer."""
        with self._turn:
            self._n_readers += not self._is_written
            return not self._is_written

    def release(self) -> None:
        with self._turn:
            self._n_readers -= 1
            if not self._n_readers:
                self._turn.notify()

    def claim(self, patience_s: float) -> bool:
        """For writing, unless readers keep it for longer than this."""
        with self._turn:
            self._is_written = self._turn.wait_for(lambda: not self._n_readers, patience_s)
            return self._is_written

    def open(self) -> None:
        """The writer is done."""
        self._is_written = False


def _offsets(layout: Layout, start: int) -> list[int]:
    """Of each array, and of the end."""
    offsets = [start]
    for part in layout.values():
        offsets.append(offsets[-1] + -(-math.prod(part.shape) * part.dtype.itemsize // 64) * 64)
    return offsets


class Frame:
    """It describes itself, so that another process can read its buffer. Leaving it as a context releases it."""

    def __init__(self, buffer: Buffer) -> None:
        self.buffer, self._header = buffer, np.ndarray(2, np.int64, buffer.data)
        n_described = int(self._header[1])
        self.layout = parse_layout(json.loads(buffer.data[HEADER_BYTES : HEADER_BYTES + n_described]))
        self._offsets = dict(zip(self.layout, _offsets(self.layout, _first_offset(n_described)), strict=False))
        self.arrays: Arrays = {
            name: np.ndarray(shape, dtype, buffer.data, self._offsets[name])
            for name, (dtype, shape, _) in self.layout.items()
        }
        self.reading: tuple[int, Any] | None = None  # what readers have made of it, and at which version

    @classmethod
    def blank(cls, layout: Layout, kind: type[Buffer]) -> Self:
        described = json.dumps(describe_layout(layout)).encode()
        buffer = kind(_offsets(layout, _first_offset(len(described)))[-1])
        buffer.data[: HEADER_BYTES + len(described)] = np.array([0, len(described)], np.int64).tobytes() + described
        return cls(buffer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.buffer.release()

    def pin(self) -> "Frame":
        """Once more, for one who has it pinned."""
        self.buffer.hold()
        return self

    @property
    def version(self) -> int:
        return int(self._header[0])

    def in_use(self) -> Arrays:
        """Views without the spare room."""
        lengths = zip(self.arrays.items(), self.arrays[USED].tolist(), strict=True)
        return {name: array[:, :n] if self.layout[name].axis == 1 else array[:n] for (name, array), n in lengths}

    def copied(self, layout: Layout) -> "Frame":
        frame = self.blank(layout, type(self.buffer))
        for name, array in self.in_use().items():
            if layout[name].takes_over(self.layout[name]):
                shared = tuple(map(slice, map(min, array.shape, layout[name].shape)))
                as_plain(frame.arrays[name])[shared] = as_plain(array)[shared]
        return frame

    def changed(self, change: Change) -> "Frame":
        """Itself, unless the layout is new."""
        if change.kept is not None:
            follow_eviction(under(FOREST, self.arrays), change.kept)
        frame = self.copied(change.layout) if change.layout else self
        for name, starts, runs in change.patches:
            array, run = frame.arrays[name], np.dtype((np.void, runs.shape[1]))
            n_places = (array.nbytes - run.itemsize) // array.itemsize + 1
            places = np.ndarray(n_places, run, frame.buffer.data, frame._offsets[name], array.itemsize)
            places[starts] = runs.view(run)[:, 0]
        frame._header[0] += 1
        return frame


def _first_offset(n_described: int) -> int:
    return -(-(HEADER_BYTES + n_described) // 64) * 64


class Frames(Protocol):
    def pin(self) -> Frame:
        """The newest frame, which nobody changes until it is released."""


class Mirror:
    """Any thread may pin it, and one may change it. A change is written into the frame that readers have left."""

    def __init__(self, pieces: Iterable[Change], kind: type[Buffer] = Buffer) -> None:
        """From the pieces of a whole model, of which the first has the layout."""
        first = next(rest := iter(pieces))
        assert first.layout
        frame = Frame.blank(first.layout, kind).changed(first._replace(layout=None))
        for piece in rest:
            frame.changed(piece)
        frame.buffer.open()
        self.front = frame
        self._spare: Frame | None = None
        self._missed: Sequence[Change] = ()  # by the spare one

    def pin(self) -> Frame:
        while not (frame := self.front).buffer.hold():  # It has become the spare one in this instant.
            pass
        return frame

    def apply(self, changes: Sequence[Change], is_read: bool = True) -> None:
        """Until it `is_read`, one frame is enough."""
        if not is_read and self.front.buffer.claim(0):
            frame = self.front
        else:
            frame = self._caught_up_spare() or self.front.copied(self.front.layout)
        for change in changes:
            frame = frame.changed(change)
        frame.buffer.open()
        old, self.front = self.front, frame
        self._spare, self._missed = (old, changes) if old is not frame and old.layout == frame.layout else (None, ())

    def _caught_up_spare(self) -> Frame | None:
        """None if someone reads it for longer than a new one takes to make. They keep it."""
        frame, self._spare = self._spare, None
        if frame is None or not frame.buffer.claim(LEAST_PATIENCE_S + len(frame.buffer.data) / COPYING_RATE):
            return None
        for change in self._missed:
            frame = frame.changed(change)
        return frame
