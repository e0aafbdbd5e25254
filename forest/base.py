"""Bagged trees and the samples that they are grown on: it allocates, and the kernels compute."""

import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from liveforest.errors import DamagedFile
from liveforest.forest_options import ForestOptions
from liveforest.packing import Arrays
from liveforest.records import Patches, Record, Spans

from .components import Array, Component, DeclaredArrays, shared
from .integrity import check_trees, spans_of
from .kernels.discards import discard_at_random, regrow_trees
from .kernels.layout import NONE, STEADY, TREE_STATE, Scratch, Trees, new_scratch, resized
from .kernels.learning import learn_slots
from .kernels.removal import forget_slot, renumber, sweep_leaves
from .kernels.routing import find_leaves
from .kernels.stakes import N_OCTAVES, count_weights
from .memory import Memory, row_width
from .ridge.arrays import Past
from .rules import memory_capacity, plant

ALGORITHM = 7  # Raise this whenever the same samples would give another forest.
MIN_THREADED_BATCH = 8
NO_MARKS = np.zeros((0, 0), np.uint8)


@functools.cache
def _pool(pid: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(thread_name_prefix="liveforest")


def _read_of(state: np.ndarray) -> np.ndarray:
    """As words, with zeros for what only learning reads, so that few of them change."""
    read = np.zeros_like(state)
    for field in ("root", "cursor", "splits_end", "voice", "age", "discards"):
        read[field] = state[field]
    return read.view(np.int64)


class Forecasts(NamedTuple):
    """What a forest said of each sample just before it learnt it."""

    predicted: list[Any]  # None for no answer
    details: np.ndarray  # records of the forest's `DETAILS`

    @classmethod
    def joined(cls, runs: Sequence[Self]) -> Self:
        return cls([label for run in runs for label in run.predicted], np.concatenate([run.details for run in runs]))


class Forest(Component, ABC):
    """Rows are C-ordered float64[n, n_features] as `liveforest.data.cells.values` encodes them. Not thread-safe.

    A subclass knows what a label is, and what to make of the leaves that a row reaches.
    """

    task: ClassVar[str]
    DETAILS: ClassVar[np.dtype]
    n_features: int
    rules: np.ndarray
    trees: Trees
    memory: Memory
    marks = NO_MARKS  # see `start_marking`
    n_rewrites = 0  # of remembered samples' targets, which a copy cannot follow
    keeps_evicted: ClassVar[bool] = True  # whether their originals are worth keeping for its next generation
    spans: Spans = ()  # They count from the next widening on.

    def __init__(self, options: ForestOptions, n_jobs: int = 1) -> None:
        self.options, self.n_jobs, self.n_features = options, n_jobs, 0
        self.labels: list[Any] = []  # of its classes, in order of first appearance
        self.class_of: dict[Hashable, int] = {}
        self.memory, self.rules = Memory(), self._rules_for(0)
        self.trees = plant(options, self.rules)
        self.octaves = np.zeros(N_OCTAVES, np.int64)  # how many samples have had each size of weight
        self._scratches: list[Scratch] = []

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "marks"} | {"_scratches": []}

    @staticmethod
    def check_fits(options: ForestOptions, n_features: int, n_labels: int) -> None:
        """Refuses a memory limit that is too small."""
        memory_capacity(options, n_features)

    @abstractmethod
    def _rules_for(self, n_features: int) -> np.ndarray: ...

    @property
    def _latest(self) -> np.ndarray:
        """The newest slot under each value of `Samples.label`, which without classes is 0 for all that are there."""
        return np.zeros(1, np.int32)

    # Its arrays

    def arrays(self) -> DeclaredArrays:
        (state, splits, leaves, tallies, older, spread), size, width = self.trees, self.memory.size, self.n_features
        room, max_room, capacity = int(state["room"].max()), int(self.rules["max_room"][0]), self.capacity
        x, label, weight, number, target = (array[:size] for array in self.memory.samples)
        return {
            "n_features": Array(None, np.array([width])),
            "rules": Array(None, self.rules),
            "usual_weight": Array(self.rules["usual_weight"]),
            "octaves": Array(self.octaves),
            "spans": Array(np.array(self.spans, np.int64).reshape(-1, 2)),
            "trees.state": Array(state, _read_of(state)),
            "trees.splits": shared(splits[:, :room], 1, max_room),
            "trees.leaves": shared(leaves[:, :room], 1, max_room),
            "trees.tallies": shared(tallies[:, :room], 1, max_room),
            "trees.older": shared(older[:, :size], 1, capacity),
            "trees.spread": Array(spread[:, :width], spread[:, :0]),
            "memory.size": Array(None, np.array([size])),
            "memory.n_seen": shared(np.array([self.memory.n_seen])),
            "memory.samples.x": Array(x[:, :width], x, 0, capacity),
            "memory.samples.label": shared(label, 0, capacity),
            "memory.samples.weight": shared(weight, 0, capacity),
            "memory.samples.number": shared(number, 0, capacity),
            "memory.samples.target": shared(target, 0, capacity),
        }

    @classmethod
    def reading(cls, arrays: Arrays) -> Self:
        """Its caller gives it `options` and `labels`."""
        return super().reading(arrays | {"trees.state": arrays["trees.state"].view(TREE_STATE)})

    def restore(self, labels: list[Any], arrays: Arrays) -> None:
        """Fill a new one that has the saved one's options."""
        try:
            self.spans = spans_of(arrays["spans"])
            self._make_room(len(labels), arrays)
            self.fill(arrays)
            self._name(labels)
            if len(self.class_of) != len(labels):
                raise ValueError("its labels do not match its classes")
            self._check()
        except (KeyError, ValueError, IndexError, OverflowError) as error:
            raise DamagedFile(f"the saved forest is inconsistent: {error}") from None

    def _make_room(self, n_labels: int, arrays: Arrays) -> None:
        size, self.n_features = arrays["memory.samples.x"].shape
        n_trees, room = self.options.n_trees, arrays["trees.leaves.size"].shape[1]
        self.rules = self._rules_for(self.n_features)
        if size > self.capacity or room > self.rules["max_room"][0]:
            raise ValueError("it is larger than its memory limit")
        # An empty array can claim any length along one axis, so nothing is allocated on the word of one.
        shapes = {
            "trees.older": (n_trees, size),
            "trees.spread": (n_trees, self.n_features),
            "trees.splits.weight": (n_trees, room, *self.trees.splits.dtype["weight"].shape),
        }
        if not room or any(arrays[name].shape != shape for name, shape in shapes.items()):
            raise ValueError("its arrays do not fit one another")
        self.reshape(size, row_width(self.n_features))
        self.set_room(room)
        self.memory.samples.x[:, self.n_features :], self.trees.state["room"] = np.nan, room
        self.memory.size, self.memory.n_seen = size, int(arrays["memory.n_seen"][0])

    def _check(self) -> None:
        """Kernels trust their arrays, so this raises ValueError for any that could lead them astray."""
        check_trees(self.trees, self.memory, self.n_features, len(self._latest))
        if not (0 <= self.octaves.min() <= self.octaves.max() < 2**53 and 0 < self.rules["usual_weight"][0] < 2**21):
            raise ValueError("its counts of weights are out of range")

    # Reading

    @abstractmethod
    def estimate(self, x: np.ndarray) -> np.ndarray:
        """A row of numbers for each row."""

    @property
    def capacity(self) -> int:
        return int(self.rules["capacity"][0])

    @property
    def nbytes(self) -> int:
        """Spare slots are left out, since they take no memory until they are used."""
        (*trees, older, spread), size = self.trees, self.memory.size
        used = (*trees, older[:, :size], spread, *(array[:size] for array in self.memory.samples))
        return sum(array.nbytes for array in used)

    @property
    def n_discards(self) -> int:
        return int(self.trees.state["discards"].sum())

    @property
    def horizons(self) -> np.ndarray:
        """The number of the sample from which each steady tree learns. 0 unless it has seen a drift."""
        horizons: np.ndarray = self.trees.state["horizon"][self.trees.state["voice"] == STEADY]
        return horizons

    def discarded_since(self, number: int) -> np.ndarray:
        """Which trees have been given up since the sample with this number came."""
        state = self.trees.state
        return np.asarray((state["discards"] > 0) & (self.memory.n_seen - state["age"] >= number))

    def rows(self, slots: np.ndarray) -> np.ndarray:
        return self.memory.samples.x[slots, : self.n_features]

    def apply(self, x: np.ndarray) -> np.ndarray:
        """Each row's leaf in each tree."""
        n_trees = self.options.n_trees
        out = np.empty((len(x), n_trees), np.int32)
        find_leaves(self.trees.state, self.trees.splits, x, np.empty((2, n_trees), np.int32), out)
        return out

    # Classes

    def declare(self, labels: Iterable[Hashable]) -> None:
        if new := [label for label in dict.fromkeys(labels) if label not in self.class_of]:
            self._add_classes(new)
            self._name(new)

    def rename(self, label: Hashable, new: Hashable | None) -> None:
        """If there is a class of the new name, the two become one. None removes it."""
        if new is None or new in self.class_of:
            self._drop_class(self.class_of[label], self.class_of.get(new, NONE))
            del self.labels[self.class_of[label]]
        else:
            self.labels[self.class_of[label]] = new
        self._name([])

    def _add_classes(self, labels: list[Any]) -> None:
        raise NotImplementedError

    def _drop_class(self, gone: int, heir: int) -> None:
        """The heir, unless it is NONE, gets its samples. The classes after it move down by one."""
        raise NotImplementedError

    def _name(self, labels: list[Any]) -> None:
        self.labels += labels
        self.class_of = {label: c for c, label in enumerate(self.labels)}

    # Learning

    @staticmethod
    def evidence_of(record: Record) -> Any:
        """For `learn`."""
        return record.evidence

    def patches_of(self, number: int) -> Patches | None:
        """What it has of a remembered sample beside its row, to learn it again."""
        return None

    def learn(
        self,
        x: np.ndarray,
        labels: Sequence[Any],
        weights: np.ndarray,
        quiet: bool = False,
        scored: np.ndarray | None = None,
        evidence: Sequence[Sequence[float] | None] = (),
    ) -> Forecasts:
        """Learn rows in order, with positive weights.

        `quiet` rows were picked for being hard, so they are no sign of drift. `scored` says which rows are a fair test
        of its answers: by default, all. `evidence` is what was kept of each answer that waited for its label.
        """
        if x.shape[1] > self.n_features:
            self.widen(x.shape[1])
        if not len(x):
            return Forecasts([], np.zeros(0, self.DETAILS))
        self.rules["quiet"], scored = quiet, np.ones(len(x), bool) if scored is None else scored
        return self._learn(x, labels, np.ascontiguousarray(weights, np.float32), scored, evidence)

    @abstractmethod
    def _learn(
        self, x: np.ndarray, labels: Sequence[Any], weights: np.ndarray, scored: np.ndarray, evidence: Sequence[Any]
    ) -> Forecasts: ...

    def widen(self, n_features: int) -> None:
        """Take more features from now on. Samples already remembered are missing them."""
        self.n_features = n_features
        self._renew_rules()
        self._fit_limit()

    def _renew_rules(self) -> None:
        usual, self.rules = self.rules["usual_weight"], self._rules_for(self.n_features)
        self.rules["usual_weight"] = usual

    def _fit_limit(self, again: bool = False) -> None:
        if self.memory.size > self.capacity:
            self._evict(self.capacity)
        if (width := row_width(self.n_features)) == self.memory.samples.x.shape[1] and not again:
            return
        self.reshape(min(len(self.memory.samples.x), self.capacity), width)
        max_room = int(self.rules["max_room"][0])
        if self.trees.leaves.shape[1] > max_room:  # Wider rows leave less of the limit for trees.
            self.set_room(max_room)
            state = self.trees.state
            state["room"] = np.minimum(state["room"], max_room)
            self._regrow(np.maximum(state["splits_end"] + 1, state["tallies_end"]) > state["room"])

    def _regrow(self, chosen: np.ndarray) -> None:
        regrow_trees(self.trees, self.memory.samples, self.memory.stuck(), self.rules, self._scratch()[0], chosen)

    def _next_rows(self, weights: np.ndarray, start: int, most: int) -> slice:
        """Make room, and take as many as can be learnt together."""
        if self.memory.size == self.capacity:
            self.evict(self.capacity)
        most = min(1 if self.options.discard_rate else most, self.capacity - self.memory.size)
        return slice(start, start + self._count_weights(weights[start : start + most]))

    def _count_weights(self, weights: np.ndarray) -> int:
        """Returns how many of them can be learnt under one usual weight, which it puts in the rules."""
        n, self.rules["usual_weight"] = count_weights(self.octaves, weights, self.rules["usual_weight"][0])
        return int(n)

    def _remember(self, x: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> int:
        """Returns the first one's slot."""
        start, (n_slots, width) = self.memory.size, self.memory.samples.x.shape
        if start + len(x) > n_slots:
            # Moving many rows would hold up learning, and spare slots take no memory until they are used.
            factor = 2 if start + len(x) < 2048 else 32
            self.reshape(min(self.capacity, max(64, factor * (start + len(x)))), width)
        self.memory.append(x, labels, weights)
        return start

    def _n_threads(self, n_rows: int) -> int:
        return self.n_jobs if n_rows >= MIN_THREADED_BATCH else 1

    def _discard_at_random(self) -> None:
        if rate := self.options.discard_rate:
            memory = self.memory
            discard_at_random(self.trees, memory.samples, self.rules, self._scratch()[0], memory.n_seen - 1, 1 / rate)

    def _teach_trees(self, start: int, votes: np.ndarray | list[np.ndarray]) -> None:
        """`votes` has an array for each thread."""

        def teach() -> None:
            while not self._run_trees(start, votes):
                needed = int(self.trees.state["room"].max())
                self.set_room(min(int(self.rules["max_room"][0]), needed * 11 // 8))

        try:
            teach()
        except KeyboardInterrupt:  # Trees left behind the memory would corrupt the next batch.
            teach()
            raise

    def _run_trees(self, start: int, votes: np.ndarray | list[np.ndarray]) -> bool:
        n_trees, n_jobs, scratches, latest = self.options.n_trees, len(votes), self._scratch(), self._latest
        arrays = (self.trees, self.memory.samples, self.memory.stuck(), self.rules)
        # Threads take a few trees at a time, as regrowing makes some trees far slower than others.
        stride = n_trees if n_jobs == 1 else max(1, min(n_trees // (4 * n_jobs), 512 // len(votes[0])))
        # Neighbours' states share a cache line, so they are not handed out one after the other.
        firsts = iter(sorted(range(0, n_trees, stride), key=lambda first: first // stride % 7))

        def work(job: int) -> bool:
            done = True
            for first in firsts:
                span = (first, min(n_trees, first + stride), start, self.memory.size)
                done &= learn_slots(*arrays, scratches[job], latest, *span, votes[job])
            return done

        if n_jobs == 1:
            return work(0)
        others = [_pool(os.getpid()).submit(work, job) for job in range(1, n_jobs)]
        try:
            return all([work(0), *(other.result() for other in others)])
        finally:
            wait(others)

    # Forgetting

    def forget(self, numbers: Sequence[int]) -> None:
        """Take the samples with these numbers out of all that it holds, if they are still there."""
        if len(numbers) != 1:
            slots = self.memory.slots()
            if len(slots := slots[np.isin(self.memory.samples.number[slots], numbers)]):
                self._forget_many(slots, numbers)
        elif (slot := self.memory.slot_of(numbers[0])) is not None:
            self._forget_one(slot, numbers[0])

    def _forget_one(self, slot: int, number: int) -> None:
        forget_slot(self.trees, self.memory.samples, self.rules, self._scratch()[0], slot)
        self.memory.wipe(np.array([slot]))

    def _forget_many(self, slots: np.ndarray, numbers: Sequence[int]) -> None:
        """A bad batch may have passed for a drift. So trees that were discarded since it began are regrown on all."""
        samples, state = self.memory.samples, self.trees.state
        samples.label[slots] = NONE
        self.memory.wipe(slots)
        sweep_leaves(self.trees, samples, self.rules, self._scratch()[0])
        misled = self.discarded_since(min(numbers)) & self.rules["watch"].any()
        state["horizon"][misled] = state["alarm"] = 0
        self._regrow(misled)

    def evict(self, n_samples: int) -> None:
        """Keep seven eighths of so many samples. Slots then stay in order, at a cost that is constant per sample."""
        self._evict(n_samples)

    def _evict(self, n_samples: int) -> None:
        new_slot = self.memory.evict(n_samples * 7 // 8)
        renumber(self.trees, new_slot, self.memory.size, np.empty((2, len(new_slot) + 1), np.int32))

    # Room

    def _past(self) -> Past:
        return Past.of(self.memory, self.rules)

    def _scratch(self) -> list[Scratch]:
        if len(self._scratches) < self.n_jobs:
            shape = (len(self.memory.samples.x), len(self._latest), self.trees.splits.dtype)
            self._scratches = [new_scratch(*shape, self.marks) for _ in range(self.n_jobs)]
        return self._scratches

    def start_marking(self) -> None:
        """From now on, `marks` has the nodes that change. Its rows are whole words long."""
        n_trees, room = self.trees.leaves.shape
        self.marks, self._scratches = resized(self.marks, (n_trees, -(-room // 8) * 8)), []

    def reshape(self, n_slots: int, width: int) -> None:
        n_trees = self.options.n_trees
        self.memory.reshape(n_slots, width)
        self.trees = self.trees._replace(
            older=resized(self.trees.older, (n_trees, n_slots)),
            spread=resized(self.trees.spread, (n_trees, width)),
        )
        self._scratches = []

    def set_room(self, room: int) -> None:
        # One at a time, so that only one is ever held twice; leaves last, since kernels go by their length.
        for name in ("splits", "tallies", "leaves"):
            array = resized(getattr(self.trees, name), (self.options.n_trees, room))
            self.trees = self.trees._replace(**{name: array})
        if len(self.marks):
            self.start_marking()
