"""The arrays that it takes to read a forest elsewhere, which parts of them have changed, and reading them.

A copy that is kept up with the changes has the same reachable nodes. Its free ones hold whatever they held.
"""

from typing import NamedTuple

import numpy as np

from liveforest.forest_options import ForestOptions
from liveforest.packing import Arrays, prefixed, under

from .engine import Engine
from .grown import GrownForest
from .kernels.layout import NONE, TREE_STATE, Samples, Trees
from .kernels.marks import LEAVES, OLDER, SPLITS, TALLIES, take_marks
from .kernels.removal import move_rows, renumber
from .kernels.ridge import Ridge, Scaling
from .kernels.votes import Scores
from .memory import Memory
from .ridge.arrays import MAX_MEMBERS
from .ridge.solved import SolvedRidge
from .targets.engine import SAYS

# The axis along which each array has spare room.
GROWING = dict.fromkeys(("splits", "leaves", "tallies", "older", "ridge.alpha"), 1) | dict.fromkeys(
    (*Samples._fields, "ridge.points", "ridge.number", "ridge.label", "ridge.diagonal"), 0
)
NODES = {"leaves": LEAVES, "tallies": TALLIES, "splits": SPLITS, "older": OLDER}
APPENDED = ("x", "weight", "number", "target", "older")  # for each new sample


def _read_of(state: np.ndarray) -> np.ndarray:
    """As words, with zeros for what only learning reads, so that few of them change."""
    read = np.zeros_like(state)
    for field in ("root", "cursor", "splits_end", "voice", "age", "discards"):
        read[field] = state[field]
    return read.view(np.int64)


def shared_arrays(engine: Engine) -> Arrays:
    """Views of what is in use."""
    trees, size, voice = engine.trees, engine.memory.size, engine.voice
    room = int(trees.state["room"].max())
    arrays = {
        "rules": engine.rules,
        "state": _read_of(trees.state),
        "older": trees.older[:, :size],
        **engine.scores._asdict(),
    }
    arrays |= {"splits": trees.splits[:, :room], "leaves": trees.leaves[:, :room], "tallies": trees.tallies[:, :room]}
    arrays |= {name: array[:size] for name, array in engine.memory.samples._asdict().items()}
    if voice:
        ridge, n = voice.ridge, voice.size
        own = {"points": ridge.points[:n], "number": ridge.number[:n], "label": ridge.label[:n], "state": ridge.state}
        own |= {"alpha": ridge.alpha[:, :n], "counts": ridge.counts, "diagonal": voice.diagonal}
        own |= {"weights": voice.weights, "caution": voice.caution, **voice.scaling._asdict()}
        if not n:  # Nothing reads these, so they keep their usual shapes.
            blank = np.zeros(engine.n_features)
            own |= {"points": np.zeros((0, len(blank)), np.float32), "mean": blank, "factor": blank}
        arrays |= prefixed("ridge", own)
    return arrays | (prefixed(f"say.{engine.say.task}", engine.say.read()) if engine.say else {})


def most_needed(engine: Engine) -> dict[str, int]:
    """Along each GROWING axis."""
    most = dict.fromkeys(GROWING, MAX_MEMBERS + 1) | dict.fromkeys(NODES, int(engine.rules["max_room"][0]))
    return most | dict.fromkeys((*Samples._fields, "older"), engine.capacity)


class ForestChanges(NamedTuple):
    """To the arrays of NODES and APPENDED. The others are small enough to compare."""

    kept: np.ndarray | None  # bool for each slot that there was, if some have been evicted
    n_old: int  # the slots that were there and still are; the rest are new
    forgotten: np.ndarray  # of those, the ones whose rows have been wiped
    nodes: Arrays  # int32[n, 2] of trees and indices, for each of NODES


class ChangeFinder:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        engine.start_marking()
        engine.marks[:] = 0
        self._numbers, self._labels, self._n_seen = self._now()

    def take(self) -> ForestChanges:
        """Since the last time."""
        engine, kept = self._engine, None
        (_, labels, _, numbers, _), size = engine.memory.samples, engine.memory.size
        n_old = int(numbers[:size].searchsorted(self._n_seen))
        if n_old < len(self._numbers):
            kept = np.isin(self._numbers, numbers[:n_old], assume_unique=True)
            self._labels = self._labels[kept]
        relabelled = np.flatnonzero(labels[:n_old] != self._labels)
        most = len(engine.marks) * max(n_old, engine.marks.shape[1])
        found, counts = np.empty((len(NODES), most, 2), np.int32), np.zeros(len(NODES), np.int64)
        take_marks(engine.trees, engine.marks, engine.marks.view(np.uint64), n_old, found, counts)
        self._numbers, self._labels, self._n_seen = self._now()
        nodes = {name: found[row, : counts[row]] for name, row in NODES.items()}
        return ForestChanges(kept, n_old, relabelled[labels[relabelled] == NONE], nodes)

    def _now(self) -> tuple[np.ndarray, np.ndarray, int]:
        memory = self._engine.memory
        return memory.samples.number[: memory.size].copy(), memory.samples.label[: memory.size].copy(), memory.n_seen


def _trees_in(arrays: Arrays) -> Trees:
    state, nodes = arrays["state"].view(TREE_STATE), (arrays[name] for name in ("splits", "leaves", "tallies", "older"))
    return Trees._make([state, *nodes, np.zeros((len(state), 0))])


def follow_eviction(arrays: Arrays, kept: np.ndarray) -> None:
    """In a copy. Redoing it costs far less than being sent all that it moves."""
    slots = np.flatnonzero(kept)
    new_slot = np.where(kept, np.cumsum(kept) - 1, NONE).astype(np.int32)
    renumber(_trees_in(arrays), new_slot, len(slots), np.empty((2, len(kept) + 1), np.int32))
    move_rows(arrays["x"], slots)
    for name in ("weight", "number", "target"):
        arrays[name][: len(slots)] = arrays[name][slots]


class _SharedRidge(SolvedRidge):
    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self.ridge = Ridge(*(arrays.get(f"ridge.{name}", np.zeros(0)) for name in Ridge._fields))
        self.scaling = Scaling(*(arrays[f"ridge.{name}"] for name in Scaling._fields))
        self.caution = arrays["ridge.caution"]

    @property
    def weights(self) -> np.ndarray:
        return self._arrays["ridge.weights"]

    @property
    def diagonal(self) -> np.ndarray:
        return self._arrays["ridge.diagonal"]


class SharedForest(GrownForest):
    """On a copy's arrays, spare room and all, with `size` slots in use."""

    def __init__(self, options: ForestOptions, arrays: Arrays, size: int) -> None:
        self.options, self.rules, self.trees = options, arrays["rules"], _trees_in(arrays)
        self.n_features = int(self.rules["n_features"][0])
        self.memory = Memory()
        self.memory.samples, self.memory.size = Samples(*(arrays[name] for name in Samples._fields)), size
        self.scores = Scores(*(arrays[name] for name in Scores._fields))
        self.voice = _SharedRidge(arrays) if "ridge.state" in arrays else None
        for task, say in SAYS.items():
            if f"say.{task}.weights" in arrays:
                self.say = say.reading(under(f"say.{task}", arrays))
