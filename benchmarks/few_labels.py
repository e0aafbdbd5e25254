"""Few labels, new classes and undoing, on images: python -m benchmarks.few_labels --data FOLDER [PART ...]"""

import argparse
from collections.abc import Mapping

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from liveforest.model.live import LiveModel
from liveforest.settings import DEFAULT_BACKBONE, FAST_BACKBONE

from .data import Rows
from .images import Embedded, embedded
from .live import accuracy, delete, is_right, novelty_of, taught, teach
from .report import Run, draw, parse_arguments, print_table

SETS = ("scene15", "pacs-photo", "pacs-art_painting", "pacs-cartoon", "pacs-sketch")
PER_CLASS = (2, 5, 25, None)
OURS, RIVAL = "liveforest", "logistic regression"
N_BEFORE, N_WRONG = 300, 30


def drawn(y: np.ndarray, per_class: int | None, seed: int) -> np.ndarray:
    """So many rows of each class, in a random order."""
    order = np.random.default_rng(seed).permutation(len(y))
    return order[np.sort(np.concatenate([np.flatnonzero(y[order] == c)[:per_class] for c in np.unique(y)]))]


def _voices(model: LiveModel, test: Rows) -> dict[str, float]:
    forest = model.forest
    assert forest.ridge
    by_ridge = np.ones((len(test.y), forest.n_classes))  # Trees that favour no class leave the answer to it.
    forest.ridge.answer(test.x, by_ridge, forest.scores.classes)
    answers = {OURS: model.predict(test.x), "its trees": forest.votes(test.x), "its ridge": by_ridge}
    return {name: is_right(model, each, test.y).mean() for name, each in answers.items()}


def _scores(images: Embedded, per_class: int | None, seed: int) -> dict[str, float]:
    rows = drawn(images.train.y, per_class, seed)
    rivals = {
        RIVAL: LogisticRegression(C=30, max_iter=500),
        "5 nearest neighbours": KNeighborsClassifier(weights="distance"),
    }
    return _voices(taught(images.train.take(rows), seed), images.test) | {
        name: rival.fit(*images.plain_train.take(rows)).score(*images.plain_test) for name, rival in rivals.items()
    }


def curves(run: Run, sets: Mapping[str, Embedded]) -> None:
    panels, leads = {}, []
    for title, images in sets.items():
        runs = [[_scores(images, n, seed) for seed in run.seeds] for n in PER_CLASS]
        means = {name: [100 * np.mean([one[name] for one in each]) for each in runs] for name in runs[0][0]}
        rows = {name: [f"{mean:.1f}" for mean in each] for name, each in means.items()}
        print_table(title, (str(n or "all") for n in PER_CLASS), rows)
        sizes = [len(drawn(images.train.y, n, 0)) for n in PER_CLASS]
        panels[title] = {name: (sizes, each) for name, each in means.items() if name != "its ridge"}
        leads += list(np.subtract(means[OURS], means[RIVAL]))
    print(f"\nLead over {RIVAL}: {np.mean(leads):+.1f} points on average, and {min(leads):+.1f} at the least")
    shown = {title: panel for title, panel in panels.items() if "scene15" in title or "sketch" in title}
    draw(run.out / "few-labels.png", shown or panels, "labels", "test accuracy, %", log_x=True)


def _undone(train: Rows, test: Rows, seed: int) -> list[float]:
    """A batch of one class comes under another's name, and is deleted by its metadata."""
    train = train.shuffled(seed)
    model, later = taught(train.take(slice(N_BEFORE)), seed), train.take(slice(N_BEFORE, None))
    x = later.x[later.y == later.y[0]][:N_WRONG]
    scores = [accuracy(model, test)]
    teach(model, Rows(x, np.full(len(x), (later.y[0] + 1) % (train.y.max() + 1))), metadata='{"batch": "bad"}')
    scores.append(accuracy(model, test))
    delete(model, {"batch": "bad"})
    return [*scores, accuracy(model, test)]


def undo(run: Run, sets: Mapping[str, Embedded]) -> None:
    means = {title: np.mean([_undone(*images[:2], seed) for seed in run.seeds], 0) for title, images in sets.items()}
    rows = {title: [f"{100 * mean:.1f}" for mean in each] for title, each in means.items()}
    print_table("Test accuracy, %", ["before", f"after {N_WRONG} wrong labels", "undone"], rows)


def _noticed(train: Rows, test: Rows, n_examples: int, seed: int) -> list[float]:
    """Of a new class's test images, the share that is recognised, and that is recognised or flagged."""
    train = train.shuffled(seed)
    new = train.y[0]
    model = taught(train.take(np.flatnonzero(train.y != new)[:N_BEFORE]), seed)
    if n_examples:
        teach(model, train.take(np.flatnonzero(train.y == new)[:n_examples]))
    x = test.x[test.y == new]
    answers = [model.forest.labels[c] for c in model.predict(x).argmax(axis=1)]
    recognised = np.array(answers) == str(new)
    return [recognised.mean(), (recognised | (novelty_of(model, x) >= 0.5)).mean()]


def small_class(run: Run, sets: Mapping[str, Embedded]) -> None:
    def cell(images: Embedded, n: int) -> str:
        return "{:.0f} / {:.0f}".format(*100 * np.mean([_noticed(*images[:2], n, seed) for seed in run.seeds], 0))

    rows = {title: [cell(images, n) for n in range(4)] for title, images in sets.items()}
    print_table("Recognised / recognised or flagged, %", (f"{n} examples" for n in range(4)), rows)


PARTS = {part.__name__: part for part in (curves, undo, small_class)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", nargs=2, action="append", metavar=("BACKBONE", "SET"), help="in place of the usual")
    given = parse_arguments(parser, PARTS, "images/")
    run = Run(given.data, given.out, range(given.seeds), range(0))
    targets = given.target or [(backbone, name) for backbone in (FAST_BACKBONE, DEFAULT_BACKBONE) for name in SETS]
    sets = {f"{name}, {backbone}": embedded(run, backbone, name) for backbone, name in targets}
    for part in given.parts or PARTS:
        PARTS[part](run, sets)


if __name__ == "__main__":
    main()
