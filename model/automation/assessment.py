"""What a model's answers so far allow it under some settings."""

from functools import cached_property

import numpy as np

from liveforest.replies import Reason
from liveforest.spec import ModelSpec

from ..published.contents import Contents
from .answer_log import CHANCE, N_LATEST, SAMPLE, SERVED_AT, STATE, TIME, TRUE, WIDTH, State, key_of, keys_in, scores_in
from .bounds import AUDIT, SETTLED, Change, Evidence, Outcomes, Overdue, Policy, choose_policy, weigh_evidence
from .claims import Claims
from .recall import recall_threshold

N_TRAFFIC = 1000
COMPLETE = 0.7  # of the answers given alone. If so many get a label, those are more than the complaints.
OVERDUE_BEHIND, OVERDUE_FACTOR = 200, 2  # newer predictions, and times the usual wait for a label
NO_WAITING = np.zeros((0, WIDTH))

Policies = dict[float, Policy]  # by the claims' group


class Assessment:
    """`waiting` has a row for each prediction without a label: the newest, and all that a person was asked for.

    It keeps copies, so that it outlasts the contents.
    """

    def __init__(self, contents: Contents, spec: ModelSpec, waiting: np.ndarray, now: float) -> None:
        task, sizes = contents.task, contents.task.class_sizes()
        self.rows, self.n_scored = task.as_served(task.answers.rows.copy()), contents.figures.n_scored
        self.latest, self._now = self.rows[-N_LATEST:], now
        waiting = waiting[~np.isin(waiting[:, SAMPLE], self.rows[:, SAMPLE])]
        self.waiting = waiting[np.argsort(waiting[:, TIME], kind="stable")]
        self.spec = spec.model_copy(update={"thresholds": self._thresholds(spec, sizes)})
        self.claims = task.claimer(self.spec)
        self._changes: dict[Change, int] = {
            "drift": max((sample for sample, *_ in contents.about.drifts), default=0),
            "new_class": self._newest_class(sizes),
            "new_generation": task.answers.generation_at,
        }

    # The labels

    @cached_property
    def _is_complete(self) -> bool:
        states = self.latest[:, STATE]
        n_unaudited = (1 / self.latest[states == State.AUDITED, CHANCE] - 1).sum()
        return bool(0 < COMPLETE * n_unaudited <= np.sum(states == State.ALONE))

    def weights(self, rows: np.ndarray) -> np.ndarray:
        """How many predictions each stands for. A label that nobody asked for is mostly a complaint, and has none."""
        return np.ones(len(rows)) if self._is_complete else (rows[:, STATE] != State.ALONE) / rows[:, CHANCE]

    @cached_property
    def checked(self) -> np.ndarray:
        return np.asarray(self.latest[self.weights(self.latest) > 0])

    def _thresholds(self, spec: ModelSpec, sizes: dict[str, int]) -> dict[str, float]:
        """Until a class has enough labels to show its recall, it is given wherever it is likelier than on average."""
        thresholds = dict(spec.thresholds or {})
        for label, min_recall in (spec.min_recall or {}).items():
            places, pairs = np.nonzero(keys_in(self.rows, TRUE) == key_of(label))
            weights, scores = self.weights(self.rows[places]), scores_in(self.rows, TRUE)[places, pairs]
            if weights.sum() < len(places):  # More were missed than the audits suggest.
                weights = np.ones(len(places))
            kept = recall_threshold(scores[weights > 0], weights[weights > 0], min_recall)
            if kept is not None or sizes.get(label):
                own = sizes[label] / sum(sizes.values()) if kept is None else kept
                thresholds[label] = min(own, thresholds.get(label, 1))
        return thresholds

    def _newest_class(self, sizes: dict[str, int]) -> int:
        """When the last class began, of those that have all their samples among the latest."""
        keys, first, counts = np.unique(keys_in(self.latest, TRUE), return_index=True, return_counts=True)
        known = {key_of(label): size for label, size in sizes.items()}
        begun = [row for key, row, n in zip(keys, first, counts, strict=True) if 0 < known.get(key, 0) <= n]
        return int(self.latest[np.array(begun, int) // keys_in(self.latest, TRUE).shape[1], SERVED_AT].max(initial=0))

    # The predictions

    @cached_property
    def traffic(self) -> np.ndarray:
        """The latest, labelled or not. Where none wait, audits stand for those that were given alone."""
        if len(self.waiting):
            rows = np.concatenate([self.latest, self.waiting[-N_TRAFFIC:]])
        else:
            rows = np.repeat(self.latest, self.weights(self.latest).round().clip(max=100).astype(int), axis=0)
        # Those of one moment stay together, or the cut would favour the labelled or the unlabelled.
        first = np.partition(rows[:, SERVED_AT], -N_TRAFFIC)[-N_TRAFFIC] if len(rows) > N_TRAFFIC else 0
        return np.asarray(rows[rows[:, SERVED_AT] >= first])

    def _overdue(self) -> np.ndarray:
        waits = self.latest[np.isin(self.latest[:, STATE], (State.PASSED, State.AUDITED)), TIME]
        older = self.waiting[:-OVERDUE_BEHIND]
        return np.asarray(older[self._now - older[:, TIME] > OVERDUE_FACTOR * (np.median(waits) if len(waits) else 0)])

    @cached_property
    def on_traffic(self) -> Claims:
        return self.claims(self.traffic)

    @cached_property
    def evidence(self) -> dict[float, Evidence]:
        """By group. An audit that was never answered is forgiven once enough labels have come since."""
        known, asked, overdue = self.claims(self.checked), self.on_traffic, self._overdue()
        rows, (states, served_at) = self.checked[known.row], overdue[:, [STATE, SERVED_AT]].T
        n_audits = np.sum((states == State.AUDITED) & (served_at > self.n_scored - SETTLED))
        oldest = self.latest[:, SERVED_AT].min(initial=self.n_scored)
        skipped = self.claims(overdue[(states == State.PASSED) & (served_at >= oldest)])
        outcomes = Outcomes(known.confidence, known.is_wrong, rows[:, SERVED_AT], rows[:, STATE] == State.PASSED)
        return {
            group: weigh_evidence(
                Outcomes(*(each[known.group == group] for each in outcomes)),
                asked.confidence[asked.group == group],
                self._changes,
                Overdue(int(n_audits), int(np.sum(skipped.group == group))),
            )
            for group in np.unique(asked.group).tolist()
        }

    def policies(self, max_error: float) -> Policies:
        return {group: choose_policy(evidence, max_error) for group, evidence in self.evidence.items()}


def decide(claims: Claims, policies: Policies) -> tuple[np.ndarray, np.ndarray]:
    """For each answer: whether it may be given alone, and then the chance of its audit."""
    is_alone = ~claims.is_barred & any(policy.share for policy in policies.values())
    chance = np.where(np.bincount(claims.row, minlength=len(is_alone)), 0, AUDIT)
    for group in np.unique(claims.group).tolist():
        rows, confidence = claims.row[claims.group == group], claims.confidence[claims.group == group]
        if policy := policies.get(group):
            chance[rows] = np.maximum(chance[rows], policy.chance(confidence))
        is_alone[rows[confidence < (policy.threshold if policy else np.inf)]] = False
    return is_alone, chance


def main_reason(policies: Policies) -> Reason | None:
    """Why it answers less than it might. Of several groups, the commonest."""
    reasons = [policy.reason for policy in policies.values() if policy.reason] if policies else ["too_few_labels"]
    return max(reasons, key=reasons.count, default=None)  # type: ignore[arg-type]
