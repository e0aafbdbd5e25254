"""How a model's predictions have fared against the labels that came for them."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self, cast

import numpy as np

from liveforest.data.scores import Pairs, class_scores
from liveforest.limits import ACCURACY_WINDOW
from liveforest.records import Label, Record, classes_of, renamed
from liveforest.replies import ClassScores, QualityReport

N_DRIFTS_KEPT = 50
ROLLING, N_POINTS = 100, 100  # the samples in each point of the history, and the most points


class Scored(NamedTuple):
    """One prediction, against the label that came for it."""

    hit: bool
    label: Label | None = None  # None if it is from a checkpoint of version 3 or less
    predicted: Label | None = None
    digest: str = ""
    id: str | None = None  # of the sample; None if it has none, and in a checkpoint of version 4 or less
    confidence: float = 0.0  # of the answer that tells how the model does now; 0 if that is not known
    was_right: bool | None = None  # of that answer, if it is another than `predicted`
    is_late: bool = False  # whether the label came for a prediction
    is_wild: bool = False  # a number that was taken for a typo, and would otherwise settle the errors alone
    is_judged: bool = True  # False if a number's hit is not known: it had no interval, or its label was corrected

    @property
    def is_right(self) -> bool:
        return self.hit if self.was_right is None else self.was_right


class Drift(NamedTuple):
    sample: int  # how many had been scored
    at: int | None
    accuracy_before: float
    accuracy_after: float


class Quality:
    def __init__(self) -> None:
        self.outcomes = deque[Scored](maxlen=ACCURACY_WINDOW)
        self.drifts = deque[Drift](maxlen=N_DRIFTS_KEPT)
        self.n_scored = 0
        self.n_revisions = 0  # of outcomes that were there already
        self._watched: list[int] = []  # All that the detector has seen, since its own state cannot be saved.
        self._detector: Any = None

    def score(self, outcome: Scored, at: int | None, watch: bool, watched: bool | None = None) -> None:
        self.outcomes.append(outcome)
        self.n_scored += 1
        if watch:
            self._watch(int(self._is_good(outcome) if watched is None else watched), at)

    @property
    def hits(self) -> list[bool]:
        """Oldest first."""
        return [outcome.hit for outcome in self.outcomes]

    def _is_good(self, outcome: Scored) -> bool:
        return outcome.hit

    def _amended(self, outcome: Scored, label: Label) -> Scored:
        return outcome._replace(hit=label == outcome.predicted, label=label, was_right=None)

    def _drift_figures(self, n_after: int, before: float, after: float) -> tuple[float, float]:
        return before, after

    def amend(self, old: Record, label: Label) -> None:
        self.n_revisions += 1
        for i in self._places([old]):
            self.outcomes[i] = self._amended(self.outcomes[i], label)

    def withdraw(self, records: Sequence[Record]) -> None:
        self.n_revisions += 1
        gone = self._places(records)
        self.outcomes = deque((each for i, each in enumerate(self.outcomes) if i not in gone), ACCURACY_WINDOW)

    def keep_only(self, stays: Callable[[Scored], bool]) -> None:
        self.n_revisions += 1
        self.outcomes = deque(filter(stays, self.outcomes), ACCURACY_WINDOW)

    def _places(self, records: Sequence[Record]) -> set[int]:
        """One outcome for each sample at most, since others may have the same content. Its id tells, or its label."""
        digests, alike = {record.digest for record in records}, defaultdict[tuple[str, ...], list[int]](list)
        for i, each in enumerate(self.outcomes):
            if each.digest in digests:
                alike[each.digest, each.id or "", "" if each.id else str(each.label)].append(i)
        found = (alike[r.digest, r.id or "", ""] or alike[r.digest, "", str(r.label)] for r in records)
        return {places.pop() for places in found if places}

    def rename(self, old: str, new: str | None) -> None:
        self.n_revisions += 1
        for i, (_, label, predicted, *_) in enumerate(list(self.outcomes)):
            if old in (*classes_of(label), *classes_of(predicted)):
                label, predicted = (each and renamed(each, old, new) for each in (label, predicted))
                self.outcomes[i] = self.outcomes[i]._replace(hit=label == predicted, label=label, predicted=predicted)

    def report(self, class_sizes: Mapping[str, int]) -> QualityReport:
        """`class_sizes` has how many samples are remembered of each class that the model has."""
        pairs = Counter(
            (str(each.label), str(each.predicted)) for each in self.outcomes if each.label and each.predicted
        )
        confusion: dict[str, dict[str, int]] = {}
        for (label, predicted), count in sorted(pairs.items()):
            confusion.setdefault(label, {})[predicted] = count
        scores, unscored = class_scores(Pairs(pairs.elements())), ClassScores(precision=None, recall=None, support=0)
        classes = {label: {**scores.get(label, unscored), "remembered": n} for label, n in sorted(class_sizes.items())}
        return cast(QualityReport, self._overall() | {"classes": classes, "confusion": confusion})

    def _overall(self) -> dict[str, Any]:
        hits = np.array(self.hits)
        return {
            "samples": len(hits),
            "accuracy": hits.mean().item() if len(hits) else None,
            "history": self._history(hits, "accuracy"),
            "drifts": [drift._asdict() for drift in reversed(self.drifts)],
        }

    def _history(self, hits: np.ndarray, name: str) -> list[dict[str, float]]:
        too_few, step = min(ROLLING, len(hits)) // 5, max(1, len(hits) // N_POINTS)
        return [
            {"sample": self.n_scored - len(hits) + end, name: hits[max(0, end - ROLLING) : end].mean().item()}
            for end in reversed(range(len(hits), too_few, -step))
        ]

    def _watch(self, hit: int, at: int | None) -> None:
        if self._detector is None:
            from river.drift import ADWIN  # Importing river takes a second.

            self._detector = ADWIN()
            for earlier in self._watched:
                self._detector.update(earlier)
        self._watched.append(hit)
        self._detector.update(hit)
        if self._detector.drift_detected:
            n = min(int(self._detector.width), len(self._watched) - 1)
            before, after = (float(np.mean(part)) for part in (self._watched[:-n], self._watched[-n:]))
            if after < before:  # A rise is only the model learning.
                self.drifts.append(Drift(self.n_scored, at, *self._drift_figures(n, before, after)))
            self._watched, self._detector = [] if after < before else self._watched[-n:], None
        elif len(self._watched) >= 4 * ACCURACY_WINDOW:
            self._watched, self._detector = self._watched[-ACCURACY_WINDOW:], None

    def as_document(self) -> dict[str, Any]:
        rows = {"outcomes": list(self.outcomes), "drifts": list(self.drifts), "watched": list(self._watched)}
        return rows | {"n_scored": self.n_scored}

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        quality = cls()
        quality.outcomes.extend(Scored(*row) for row in document["outcomes"])
        quality.drifts.extend(Drift(*row) for row in document.get("drifts", ()))
        quality.n_scored = document.get("n_scored", len(quality.outcomes))
        quality._watched = [int(bool(hit)) for hit in document.get("watched", ())]
        return quality

    def copy(self) -> Self:
        return self.from_document(self.as_document())
