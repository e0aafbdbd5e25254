"""The forest on encoded rows and class numbers: it allocates, and the kernels compute."""

import functools
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from liveforest.forest_options import ForestOptions
from liveforest.records import Spans

from .grown import GrownForest
from .kernels.answers import FOR_GOOD
from .kernels.discards import discard_at_random, regrow_trees
from .kernels.layout import N_VOICES, NONE, RULES, TREE_STATE, Scratch, new_scratch, resized
from .kernels.learning import learn_slots
from .kernels.marks import COUNTED
from .kernels.removal import forget_slot, map_tallies, renumber, sweep_leaves
from .kernels.stakes import N_OCTAVES, count_weights
from .kernels.votes import (
    BLENDS,
    CAME,
    GUARDED,
    RUN_CLASS,
    RUN_LENGTH,
    SEEN,
    VOTED,
    WEIGHT,
    Scores,
    score_votes,
    weigh_classes,
)
from .memory import Memory, row_width
from .old_pickles import with_fields, with_new_names
from .ridge.arrays import Past
from .ridge.voice import RidgeVoice
from .rules import has_ridge, make_rules, plant

MAX_BATCH = 4096
MAX_VOTES = 2**16  # rows times classes in a batch
MIN_THREADED_BATCH = 8
UNWEIGHTED = -1  # see `Engine.learn`
NO_MARKS = np.zeros((0, 0), np.uint8)


@functools.cache
def _pool(pid: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(thread_name_prefix="liveforest")


class Engine(GrownForest):
    """Not thread-safe."""

    voice: RidgeVoice | None
    marks = NO_MARKS  # see `start_marking`
    n_rewrites = 0  # of remembered samples' targets, which a copy cannot follow
    spans: Spans = ()  # They count from the next widening on.

    def __init__(self, options: ForestOptions, n_jobs: int = 1) -> None:
        self.options = options
        self.n_jobs = n_jobs
        self.n_features = 0
        self.memory = Memory()
        self.rules = self.rules_for(0)
        self.trees = plant(options, self.rules, self.say is not None)
        n_blends = len(BLENDS) if options.preset == "default" else 1
        self.scores = Scores(
            np.zeros(n_blends),
            np.zeros((4, 0)),
            np.zeros(0, np.int32),
            np.array([0, 0, GUARDED]),
        )
        self.octaves = np.zeros(N_OCTAVES, np.int64)  # how many samples have had each size of weight
        self.voice = RidgeVoice(options.memory_mb) if has_ridge(options) and not self.say else None
        self._scratches: list[Scratch] = []

    @property
    def nbytes(self) -> int:
        """Spare slots are left out, since they take no memory until they are used."""
        (*trees, older, spread), size = self.trees, self.memory.size
        used = (*trees, older[:, :size], spread, *(array[:size] for array in self.memory.samples))
        return sum(array.nbytes for array in used) + (self.voice.nbytes if self.voice else 0)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "marks"} | {"_scratches": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(with_new_names(state))
        if "voice" not in state:  # from a release that had no ridge, and counted no weights
            self.options = ForestOptions.from_stored(vars(self.options))
            self.voice, self.rules = None, self.rules_for(self.n_features)
            self.count_remembered_weights()
        if self.rules.dtype != RULES or self.trees.state.dtype != TREE_STATE:  # from one that had fewer fields
            self.rules = with_fields(self.rules, RULES)
            self.trees = self.trees._replace(state=with_fields(self.trees.state, TREE_STATE))

    def rules_for(self, n_features: int) -> np.ndarray:
        return make_rules(self.options, n_features, self.spans)

    def count_remembered_weights(self) -> None:
        self.octaves, weights = np.zeros(N_OCTAVES, np.int64), self.memory.samples.weight[self.memory.slots()]
        while len(weights):
            weights = weights[self._count_weights(weights) :]

    def add_classes(self, weights: list[float]) -> None:
        known, n = self.n_classes, self.n_classes + len(weights)
        loss, classes, latest, run = self.scores
        self.scores = Scores(loss, resized(classes, (4, n)), resized(latest, (n,)), run)
        self.scores.classes[WEIGHT, known:] = weights
        self._scratches = []
        if self.voice:
            self.voice.add_classes(len(weights))

    def keep_ridge(self) -> None:
        """Before it learns features that were tuned on its samples, on which the trees seem better than they are."""
        if self.voice:
            self.voice.plan["awake"] = FOR_GOOD

    def widen(self, n_features: int) -> None:
        """Take more features from now on. Samples already remembered are missing them."""
        rules = self.rules_for(n_features)
        rules["usual_weight"] = self.rules["usual_weight"]
        self.n_features, self.rules = n_features, rules
        self._fit_limit(row_width(n_features))
        if self.voice and self.memory.size:
            self.voice.refit(self._past())

    def _fit_limit(self, width: int, again: bool = False) -> None:
        rules = self.rules
        if self.memory.size > self.capacity:
            self._evict(self.capacity)
        if width == self.memory.samples.x.shape[1] and not again:
            return
        self.reshape(min(len(self.memory.samples.x), self.capacity), width)
        max_room = int(rules["max_room"][0])
        if self.trees.leaves.shape[1] > max_room:  # Wider rows leave less of the limit for trees.
            self.set_room(max_room)
            state = self.trees.state
            state["room"] = np.minimum(state["room"], max_room)
            cut_off = np.maximum(state["splits_end"] + 1, state["tallies_end"]) > state["room"]
            self._regrow(cut_off)

    def _regrow(self, chosen: np.ndarray) -> None:
        regrow_trees(self.trees, self.memory.samples, self.memory.stuck(), self.rules, self._scratch()[0], chosen)

    def learn(
        self,
        x: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        quiet: bool = False,
        scored: np.ndarray | None = None,
        top: np.ndarray | None = None,
    ) -> np.ndarray:
        """Learn rows in order. Returns the class predicted for each just before, or NONE for no answer.

        `quiet` rows were picked for being hard, so they are no sign of drift. `scored` says which rows are a fair test
        of the blend: by default, all. `top` is zeros with a row for each, and gets its largest probabilities.
        If there are class weights, its column UNWEIGHTED gets 1 where the answer without them was right, and else -1.
        """
        self.rules["quiet"] = quiet
        predicted, weights = np.empty(len(x), np.int32), np.ascontiguousarray(weights, np.float32)
        scored = np.ones(len(x), bool) if scored is None else scored
        batch = 1 if self.options.discard_rate else max(1, min(MAX_BATCH, MAX_VOTES // max(1, self.n_classes)))
        done = 0
        while done < len(x):
            rows = self._next_rows(weights, done, batch)
            answers, unweighted = self._learn_batch(x[rows], labels[rows], weights[rows], scored[rows])
            predicted[rows] = np.where(answers.any(axis=1), answers.argmax(axis=1), NONE)
            if top is not None:
                top[rows, : self.n_classes] = -np.sort(-answers, axis=1)[:, : top.shape[1]]
                top[rows, UNWEIGHTED] = np.where(unweighted == labels[rows], 1, -1) if self.options.class_weight else 0
            done = rows.stop
        return predicted

    def _next_rows(self, weights: np.ndarray, start: int, most: int) -> slice:
        """Make room, and take as many as can be learnt together."""
        if self.memory.size == self.capacity:
            self.evict(self.capacity)
        return slice(
            start, start + self._count_weights(weights[start : start + min(most, self.capacity - self.memory.size)])
        )

    def forget(self, number: int) -> None:
        """Take the sample with this number out of the memory, the leaves and the ridge, if it is still there."""
        slot = self.memory.slot_of(number)
        if slot is not None:
            self._uncount(np.array([slot]))
            forget_slot(self.trees, self.memory.samples, self.rules, self._scratch()[0], slot)
            self.memory.wipe(np.array([slot]))
            if self.voice:
                self.voice.forget([number], self._past())

    def forget_many(self, numbers: Sequence[int]) -> None:
        """A bad batch may have passed for a drift. So trees that were discarded since it began are regrown on all."""
        samples, slots, state = self.memory.samples, self.memory.slots(), self.trees.state
        slots = slots[np.isin(samples.number[slots], numbers)]
        if not len(slots):
            return
        self._uncount(slots)
        samples.label[slots] = NONE
        self.memory.wipe(slots)
        sweep_leaves(self.trees, samples, self.rules, self._scratch()[0])
        misled = (
            (state["discards"] > 0) & (self.memory.n_seen - state["age"] >= min(numbers)) & self.rules["watch"].any()
        )
        state["horizon"][misled] = state["alarm"] = 0
        self._regrow(misled)
        self.scores.loss[:] = self.scores.run[RUN_LENGTH] = 0
        self.scores.classes[VOTED] = self.scores.classes[CAME]
        if self.voice:
            self.voice.forget(numbers, self._past())

    def _uncount(self, slots: np.ndarray) -> None:
        samples, classes = self.memory.samples, self.scores.classes
        left = classes[SEEN] - np.bincount(samples.label[slots], samples.weight[slots], self.n_classes)
        classes[SEEN] = np.where(left > 1e-13 * classes[SEEN], left, 0)
        if self.options.class_weight == "balanced":
            classes[WEIGHT] = 1 / np.where(classes[SEEN] > 0, classes[SEEN], 1)

    def _past(self) -> Past:
        return Past.of(self.memory, self.rules)

    def _count_weights(self, weights: np.ndarray) -> int:
        """Returns how many of them can be learnt under one usual weight, which it puts in the rules."""
        n, self.rules["usual_weight"] = count_weights(self.octaves, weights, self.rules["usual_weight"][0])
        return int(n)

    def drop_class(self, gone: int, heir: int = NONE) -> None:
        """Give a class's samples and weight to another. With no heir, its samples must have been forgotten.

        The classes after it move down by one.
        """
        loss, classes, latest, run = self.scores
        new_class = np.arange(self.n_classes, dtype=np.int32) - (np.arange(self.n_classes, dtype=np.int32) > gone)
        new_class[gone] = NONE if heir == NONE else new_class[heir]
        if heir != NONE:
            classes[:WEIGHT, heir] += classes[:WEIGHT, gone]
            latest[heir] = max(latest[heir], latest[gone])
            if self.options.class_weight == "balanced":
                classes[WEIGHT, heir] = 1 / max(classes[SEEN, heir], 1e-30)
        map_tallies(self.trees, new_class)
        self.marks |= COUNTED
        labels, slots = self.memory.samples.label, self.memory.slots()
        labels[slots] = new_class[labels[slots]]
        run[RUN_CLASS] = run[RUN_LENGTH] = 0
        self.scores = Scores(loss, np.ascontiguousarray(np.delete(classes, gone, 1)), np.delete(latest, gone), run)
        self._scratches = []
        if self.voice:
            self.voice.drop_class(self._past())

    def evict(self, n_samples: int) -> None:
        """Keep seven eighths of so many samples. Slots then stay in order, at a cost that is constant per sample."""
        self._evict(n_samples)
        if self.voice and self.voice.size:
            self.voice.refit(self._past())

    def _evict(self, n_samples: int) -> None:
        new_slot = self.memory.evict(n_samples * 7 // 8)
        renumber(self.trees, new_slot, self.memory.size, np.empty((2, len(new_slot) + 1), np.int32))
        self.scores.latest[:] = 0
        labels = self.memory.samples.label[: self.memory.size]
        np.maximum.at(self.scores.latest, labels, np.arange(len(labels), dtype=np.int32))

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

    def _learn_batch(
        self, x: np.ndarray, labels: np.ndarray, weights: np.ndarray, scored: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns each row's probabilities from just before it was learnt, and its class before class weights."""
        start, n_jobs = self._remember(x, labels, weights), self._n_threads(len(x))
        memory, samples = self.memory, self.memory.samples
        votes = np.zeros((n_jobs, len(x), self.n_classes, N_VOICES), np.int64)
        self._teach_trees(start, votes)
        each, (answers, class_weights) = np.empty((len(BLENDS), self.n_classes)), np.empty((2, len(x), self.n_classes))
        balanced = self.options.class_weight == "balanced"
        total = votes[0] if n_jobs == 1 else votes.sum(axis=0)
        score_votes(
            self.scores, total, samples, memory.stuck(), self.rules, start, balanced, each, answers, class_weights
        )
        if self.voice:
            unweighted = self.voice.learn(memory, self.rules, answers, class_weights, scored)
        else:
            unweighted = answers.argmax(axis=1)
            weigh_classes(answers, class_weights)
        self._discard_at_random()
        return answers, unweighted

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
        n_trees, n_jobs, scratches = self.options.n_trees, len(votes), self._scratch()
        shared = (self.trees, self.memory.samples, self.memory.stuck(), self.rules)
        # Threads take a few trees at a time, as regrowing makes some trees far slower than others.
        stride = n_trees if n_jobs == 1 else max(1, min(n_trees // (4 * n_jobs), 512 // len(votes[0])))
        # Neighbours' states share a cache line, so they are not handed out one after the other.
        firsts = iter(sorted(range(0, n_trees, stride), key=lambda first: first // stride % 7))

        def work(job: int) -> bool:
            done = True
            for first in firsts:
                span = (first, min(n_trees, first + stride), start, self.memory.size)
                done &= learn_slots(*shared, scratches[job], self.scores.latest, *span, votes[job])
            return done

        if n_jobs == 1:
            return work(0)
        others = [_pool(os.getpid()).submit(work, job) for job in range(1, n_jobs)]
        try:
            return all([work(0), *(other.result() for other in others)])
        finally:
            wait(others)

    def _scratch(self) -> list[Scratch]:
        if len(self._scratches) < self.n_jobs:
            shape = (len(self.memory.samples.x), self.n_classes, self.trees.splits.dtype)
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
