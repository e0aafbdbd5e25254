"""How predictions did against their labels: precision and recall for classes, and errors for numbers."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean
from typing import Any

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


def label_set_scores(pairs: Iterable[tuple[Collection[str], Collection[str]]]) -> dict[str, Any]:
    """From each sample's labels and those that were predicted: `classes` with their F1, `macro_f1` and `micro_f1`."""
    n_true, n_said, n_right = Counter[str](), Counter[str](), Counter[str]()
    for labels, predicted in pairs:
        n_true.update(labels)
        n_said.update(predicted)
        n_right.update(label for label in labels if label in predicted)
    classes = {
        label: {
            "precision": n_right[label] / n_said[label] if n_said[label] else None,
            "recall": n_right[label] / n_true[label] if n_true[label] else None,
            "f1": 2 * n_right[label] / (n_true[label] + n_said[label]),
            "support": n_true[label],
        }
        for label in sorted(n_true | n_said)
    }
    return {
        "classes": classes,
        "macro_f1": fmean(2 * n_right[label] / n for label, n in (n_true + n_said).items()) if classes else None,
        "micro_f1": 2 * n_right.total() / (n_true.total() + n_said.total()) if classes else None,
    }


def number_scores(pairs: Sequence[Sequence[float]]) -> dict[str, float | None]:
    """From each true value and its prediction."""
    if not len(pairs):
        return dict.fromkeys(("rmse", "mae", "r2"))
    errors, true = [label - predicted for label, predicted in pairs], [label for label, _ in pairs]
    squares, mean = fmean(error**2 for error in errors), fmean(true)
    r2 = 1 - squares / fmean((label - mean) ** 2 for label in true) if min(true) < max(true) else None
    return {"rmse": squares**0.5, "mae": fmean(map(abs, errors)), "r2": r2}
