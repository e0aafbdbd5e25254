"""Putting a candidate to the gate. The live forest has learnt the held-out samples, so both sides get a new one."""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from liveforest.data.confusion import label_set_scores
from liveforest.data.errors_of_numbers import number_scores
from liveforest.forest.targets.labelled import LabelSetForest
from liveforest.model.gate import Verdict, calibrated, judge, judge_losses
from liveforest.records import Record, Spans, classes_of

from .messages import RoundTask
from .mining import grow

Side = tuple[np.ndarray, Spans]  # each record's features, and their parts


def compare(
    task: RoundTask, records: Sequence[Record], held: np.ndarray, sides: tuple[Side, Side], rest: Callable[[], None]
) -> Verdict:
    """The serving side comes first."""
    weights, judged = np.array([record.weight for record in records]), list(compress(records, held))
    if not task.model.task.is_exclusive:
        (before, first), (after, second) = (_losses(task, records, held, weights, side, rest) for side in sides)
        return judge_losses(
            before, after, judged, "R²" if task.model.task.name == "regression" else "macro F1", (first, second)
        )
    labels = task.model.task.kinds([record.label for record in records])

    def probabilities(features: np.ndarray, spans: Spans) -> np.ndarray:
        rows = features[~held], labels[~held], weights[~held]
        forest = grow(task.spec.forest, *rows, labels.max() + 1, spans, keep_ridge=True)
        rest()
        answers = forest.predict_proba(features[held])
        # A blend that has calibrated itself on the samples that a head was trained on is too sure.
        return calibrated(answers, labels[held]) if forest.voice else answers

    return judge(probabilities(*sides[0]), probabilities(*sides[1]), labels[held], judged, task.options.class_floor)


def _losses(
    task: RoundTask,
    records: Sequence[Record],
    held: np.ndarray,
    weights: np.ndarray,
    side: Side,
    rest: Callable[[], None],
) -> tuple[np.ndarray, float]:
    """Each held-out sample is estimated and then learnt, so that the forest weighs its voices on those alone."""
    forest = task.model.task.Forest(task.spec.forest)
    features, forest.engine.spans = side
    trained, labels = [r.label for r in compress(records, ~held)], [r.label for r in compress(records, held)]
    forest.declare(label for record in records for label in classes_of(record.label))
    forest.learn(features[~held], trained, weights[~held], scored=np.zeros(len(trained), bool))
    rest()
    if isinstance(forest, LabelSetForest):
        forest.probabilities = list[np.ndarray]()
    predicted = forest.learn(features[held], labels, weights[held])
    if not isinstance(forest, LabelSetForest):
        pairs = np.column_stack([labels, predicted]).astype(float)
        return np.square(pairs[:, 0] - pairs[:, 1]), number_scores(pairs.tolist())["r2"] or 0.0
    sets = list(map(classes_of, labels))
    squares = np.square(np.concatenate(forest.probabilities or []) - (truth := forest.targets(sets)))
    rarity = 1 / (truth.mean(axis=0) + 0.01)  # so that each label has about the same say
    return squares @ rarity, label_set_scores(zip(sets, predicted, strict=True))["macro_f1"] or 0.0
