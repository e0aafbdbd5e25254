"""The forest for classes: its trees vote, and a kernel ridge beside them is blended in."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from liveforest.forest_options import ForestOptions
from liveforest.packing import Arrays, prefixed, under
from liveforest.records import Spans

from .base import Forecasts, Forest
from .components import DeclaredArrays, all_shared
from .integrity import check_bounds
from .kernels.answers import FOR_GOOD
from .kernels.layout import N_VOICES, NONE, resized
from .kernels.marks import COUNTED
from .kernels.removal import map_tallies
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
    predict_rows,
    score_votes,
    weigh_classes,
)
from .ridge.online import KernelRidge
from .rules import has_ridge, make_rules

MAX_BATCH = 4096
MAX_VOTES = 2**16  # rows times classes in a batch
N_RANKED = 8  # of a forecast's probabilities that are kept


class ClassForest(Forest):
    """An estimate is each class's probability."""

    task = "classification"
    # The largest probabilities, their classes, the label's own, and whether it was right without class weights.
    DETAILS = np.dtype(
        [("top", "f4", N_RANKED), ("classes", "i4", N_RANKED), ("own", "f4"), ("is_right_unweighted", "?")]
    )
    is_detailed = False  # whether it fills those in
    scores: Scores
    ridge: KernelRidge | None = None

    def __init__(self, options: ForestOptions, n_jobs: int = 1) -> None:
        super().__init__(options, n_jobs)
        loss = np.zeros(len(BLENDS) if options.preset == "default" else 1)
        self.scores = Scores(loss, np.zeros((4, 0)), np.zeros(0, np.int32), np.array([0, 0, GUARDED]))
        self.ridge = KernelRidge(options.memory_mb) if has_ridge(options) else None

    @classmethod
    def blank(cls, options: ForestOptions, n_features: int, n_classes: int, spans: Spans = ()) -> Self:
        """Its labels are the numbers of its classes."""
        forest = cls(options)
        forest.spans = spans
        forest.widen(n_features)
        forest.declare(range(n_classes))
        return forest

    def _rules_for(self, n_features: int) -> np.ndarray:
        return make_rules(self.options, n_features, self.spans)

    @property
    def _latest(self) -> np.ndarray:
        return self.scores.latest

    def arrays(self) -> DeclaredArrays:
        ridge = prefixed("ridge", self.ridge.arrays()) if self.ridge else {}
        return super().arrays() | all_shared("scores", self.scores) | ridge

    def _make_room(self, n_labels: int, arrays: Arrays) -> None:
        super()._make_room(n_labels, arrays)
        self._add_classes([None] * n_labels)
        if self.ridge:
            self.ridge.make_room(under("ridge", arrays), self.n_features)

    def _check(self) -> None:
        super()._check()
        (loss, classes, latest, run), memory = self.scores, self.memory
        check_bounds("runs", run[RUN_CLASS : RUN_CLASS + 1], 0, max(1, len(latest)))
        check_bounds("newest slots", latest, 0, max(1, memory.size))
        check_bounds("scores", np.append(loss, classes), -1e300, 1e300)
        if self.ridge:
            self.ridge.check(memory.samples.number[memory.slots()])

    # Reading

    @property
    def n_classes(self) -> int:
        return len(self.scores.latest)

    @property
    def n_classes_seen(self) -> int:
        return int(np.count_nonzero(self.scores.classes[SEEN]))

    @property
    def class_weights(self) -> np.ndarray:
        weights: np.ndarray = self.scores.classes[WEIGHT]
        return weights

    @property
    def nbytes(self) -> int:
        return super().nbytes + (self.ridge.nbytes if self.ridge else 0)

    def estimate(self, x: np.ndarray) -> np.ndarray:
        answers, classes = self.votes(x), self.scores.classes
        if self.ridge:
            self.ridge.answer(x, answers, classes)
        else:
            weigh_classes(answers, classes[WEIGHT:])
        return answers

    def votes(self, x: np.ndarray) -> np.ndarray:
        """The trees' shares, before class weights."""
        trees, samples, n_classes = self.trees, self.memory.samples, self.n_classes
        out = np.empty((len(x), n_classes))
        work = np.empty((2, len(trees.state)), np.int32)
        votes, each = np.empty((n_classes, N_VOICES), np.int64), np.empty((len(BLENDS), n_classes))
        predict_rows(*trees[:4], samples.label, samples.weight, self.rules, *self.scores, x, work, votes, each, out)
        return out

    # Classes

    def _add_classes(self, labels: list[Any]) -> None:
        known, n, given = self.n_classes, self.n_classes + len(labels), self.options.class_weight
        loss, classes, latest, run = self.scores
        self.scores = Scores(loss, resized(classes, (4, n)), resized(latest, (n,)), run)
        self.class_weights[known:] = [given.get(label, 1) if isinstance(given, dict) else 1 for label in labels]
        self._scratches = []
        if self.ridge:
            self.ridge.add_classes(len(labels))

    def _drop_class(self, gone: int, heir: int) -> None:
        """With no heir, its samples must have been forgotten."""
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
        if self.ridge:
            self.ridge.drop_class(self._past())

    # Learning

    def keep_ridge(self) -> None:
        """Before it learns features that were tuned on its samples, on which the trees seem better than they are."""
        if self.ridge:
            self.ridge.plan["awake"] = FOR_GOOD

    def widen(self, n_features: int) -> None:
        super().widen(n_features)
        if self.ridge and self.memory.size:
            self.ridge.refit(self._past())

    def _learn(
        self, x: np.ndarray, labels: Sequence[Any], weights: np.ndarray, scored: np.ndarray, evidence: Sequence[Any]
    ) -> Forecasts:
        self.declare(labels)
        classes, done = np.array([self.class_of[label] for label in labels], np.int32), 0
        predicted, details = np.empty(len(x), np.int32), np.zeros(len(x), self.DETAILS)
        while done < len(x):
            rows = self._next_rows(weights, done, max(1, min(MAX_BATCH, MAX_VOTES // self.n_classes)))
            answers, unweighted = self._learn_batch(x[rows], classes[rows], weights[rows], scored[rows])
            predicted[rows] = np.where(answers.any(axis=1), answers.argmax(axis=1), NONE)
            if self.is_detailed:
                each, order = np.arange(len(answers)), np.argsort(-answers, axis=1, kind="stable")[:, :N_RANKED]
                details["classes"][rows, : self.n_classes] = order
                details["top"][rows, : self.n_classes] = answers[each[:, None], order]
                details["own"][rows] = answers[each, classes[rows]]
                details["is_right_unweighted"][rows] = unweighted == classes[rows]
            done = rows.stop
        return Forecasts([None if c == NONE else self.labels[c] for c in predicted.tolist()], details)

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
        if self.ridge:
            unweighted = self.ridge.learn(memory, self.rules, answers, class_weights, scored)
        else:
            unweighted = answers.argmax(axis=1)
            weigh_classes(answers, class_weights)
        self._discard_at_random()
        return answers, unweighted

    # Forgetting

    def _forget_one(self, slot: int, number: int) -> None:
        self._uncount(np.array([slot]))
        super()._forget_one(slot, number)
        if self.ridge:
            self.ridge.forget([number], self._past())

    def _forget_many(self, slots: np.ndarray, numbers: Sequence[int]) -> None:
        self._uncount(slots)
        super()._forget_many(slots, numbers)
        self.scores.loss[:] = self.scores.run[RUN_LENGTH] = 0
        self.scores.classes[VOTED] = self.scores.classes[CAME]
        if self.ridge:
            self.ridge.forget(numbers, self._past())

    def _uncount(self, slots: np.ndarray) -> None:
        samples, classes = self.memory.samples, self.scores.classes
        left = classes[SEEN] - np.bincount(samples.label[slots], samples.weight[slots], self.n_classes)
        classes[SEEN] = np.where(left > 1e-13 * classes[SEEN], left, 0)
        if self.options.class_weight == "balanced":
            classes[WEIGHT] = 1 / np.where(classes[SEEN] > 0, classes[SEEN], 1)

    def evict(self, n_samples: int) -> None:
        super().evict(n_samples)
        if self.ridge and self.ridge.size:
            self.ridge.refit(self._past())

    def _evict(self, n_samples: int) -> None:
        super()._evict(n_samples)
        self.scores.latest[:] = 0
        labels = self.memory.samples.label[: self.memory.size]
        np.maximum.at(self.scores.latest, labels, np.arange(len(labels), dtype=np.int32))
