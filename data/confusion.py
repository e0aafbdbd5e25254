"""Precision, recall and the confusion matrix, from how often each label met each prediction."""

from collections import Counter

from liveforest.replies import ClassScores

Pairs = Counter[tuple[str, str | None]]  # by label and prediction, which is None where there was no answer


def class_scores(pairs: Pairs) -> dict[str, ClassScores]:
    """For each class that is a label or a prediction, in sorted order."""
    n_labelled, n_predicted = Counter[str](), Counter[str | None]()
    for (label, predicted), count in pairs.items():
        n_labelled[label] += count
        n_predicted[predicted] += count
    return {
        label: {
            "precision": pairs[label, label] / n_predicted[label] if n_predicted[label] else None,
            "recall": pairs[label, label] / n_labelled[label] if n_labelled[label] else None,
            "support": n_labelled[label],
        }
        for label in sorted({each for pair in pairs for each in pair if each is not None})
    }
