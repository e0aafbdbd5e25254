"""Calibration, novelty, the review queue and suspect labels: python -m benchmarks.trust --data FOLDER [PART ...]"""

import argparse
from collections.abc import Callable, Iterator

import numpy as np
from sklearn.metrics import roc_auc_score

from liveforest.model.insight.review import N_POOLED, most_worth_labelling
from liveforest.model.insight.space import distances
from liveforest.model.view import ModelView
from liveforest.settings import DEFAULT_BACKBONE, FAST_BACKBONE

from .data import Rows, table
from .images import embedded
from .live import accuracy, calibration_error, is_right, novelty_of, taught, teach
from .report import Run, parse_arguments, print_table

N_FIRST, N_AT_ONCE, N_REVIEWED, N_RANDOM = 50, 10, 600, 1000


def data_sets(run: Run, backbones: list[str]) -> Iterator[tuple[str, Rows, Rows]]:
    for backbone in backbones:
        yield f"Scene-15, {backbone}", *embedded(run, backbone, "scene15")[:2]
    for name in ("letter", "usps", "satimage"):
        yield name, *table(run.data, name)


def calibration(train: Rows, test: Rows, seed: int) -> dict[str, float]:
    errors = {}
    for n in (50, 100, 200, None):
        rows = train.shuffled(seed).take(slice(n))
        served = (model := taught(rows, seed)).predict(test.x)
        right, is_sure = is_right(model, served, test.y), served.max(axis=1) > 0.99
        errors[f"{n or 'all'} labels"] = calibration_error(served, right)
        errors[f"{n or 'all'}, wrong above 0.99"] = (is_sure & ~right).sum() / max(1, is_sure.sum())
    return errors


def novelty(train: Rows, test: Rows, seed: int) -> dict[str, float]:
    left_out = np.random.default_rng(seed).permutation(train.y.max() + 1)[:3]
    known = train.take(~np.isin(train.y, left_out)).shuffled(seed)
    model = taught(known, seed)
    ours = novelty_of(model, test.x)
    unit = [x / np.linalg.norm(x, axis=1, keepdims=True) for x in (test.x, known.x)]
    scores = {
        "novelty": ours,
        "nearest neighbour": distances(test.x, known.x).min(axis=1),
        "by cosine": distances(*unit).min(axis=1),
    }
    return {name: roc_auc_score(np.isin(test.y, left_out), score) for name, score in scores.items()}


def review(train: Rows, test: Rows, seed: int) -> dict[str, float]:
    """The first labels are random, and count. The rest come a few at a time, as in the dashboard."""
    train = train.shuffled(seed)
    model, waiting = taught(train.take(slice(N_FIRST)), seed), np.arange(N_FIRST, len(train.y))
    while model.samples_learned < N_REVIEWED:
        pool = train.x[waiting[:N_POOLED]]
        estimates = model.predict(pool)
        chosen = most_worth_labelling(
            pool, estimates, model.task.doubt(estimates), model.memory.contents()[1], N_AT_ONCE
        )
        teach(model, train.take(waiting[chosen]), served="")
        waiting = np.delete(waiting, chosen)
    models = {f"{N_REVIEWED} from the queue": model}
    models |= {f"{n} random": taught(train.take(slice(n)), seed) for n in (N_RANDOM, N_REVIEWED)}
    return {name: accuracy(each, test) for name, each in models.items()}


def wrong_labels(train: Rows, test: Rows, seed: int) -> dict[str, float]:
    rng, (x, y) = np.random.default_rng(seed), train.shuffled(seed)
    flipped, n_classes = rng.permutation(len(y)) < len(y) // 10, y.max() + 1
    model = taught(Rows(x, (y + flipped * rng.integers(1, n_classes, len(y))) % n_classes), seed)
    was_flipped = dict(zip(model.memory.contents()[0], flipped, strict=True))
    top = ModelView.of(model).suspects(len(y) * 15 // 100)
    return {"flips in the top 15%": sum(was_flipped[record] for record, _ in top) / flipped.sum()}


PARTS: dict[str, tuple[str, Callable[[Rows, Rows, int], dict[str, float]]]] = {
    "calibration": ("Expected calibration error", calibration),
    "novelty": ("AUROC for three unseen classes", novelty),
    "review": ("Test accuracy", review),
    "suspects": ("With 10% of labels flipped", wrong_labels),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", action="append", help="in place of DINOv2 and ResNet-18")
    given = parse_arguments(parser, PARTS, "images/ and tabular/")
    run = Run(given.data, given.out, range(given.seeds), range(0))
    sets = list(data_sets(run, given.backbone or [DEFAULT_BACKBONE, FAST_BACKBONE]))
    for title, measure in map(PARTS.get, given.parts or PARTS):
        runs = {name: [measure(train, test, seed) for seed in run.seeds] for name, train, test in sets}
        columns = list(runs[sets[0][0]][0])
        print_table(
            title,
            columns,
            {name: [f"{np.mean([r[c] for r in each]):.3f}" for c in columns] for name, each in runs.items()},
        )


if __name__ == "__main__":
    main()
