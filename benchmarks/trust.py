"""Calibration, novelty, the review queue and suspect labels: python -m benchmarks.trust --data FOLDER [PART ...]"""

import argparse
from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
from sklearn.metrics import roc_auc_score

from liveforest.forest_options import ForestOptions
from liveforest.model.insight.novelty import novelties
from liveforest.model.insight.review import N_POOLED, most_worth_labelling
from liveforest.model.insight.space import distances
from liveforest.model.insight.suspects import suspects
from liveforest.model.live import LiveModel
from liveforest.model.updates import apply_block
from liveforest.model.view import ModelView
from liveforest.records import LEARN, Record
from liveforest.settings import DEFAULT_BACKBONE, FAST_BACKBONE

from .data import Rows, table
from .images import frozen_features, image_set
from .report import Run, parse_arguments, print_table

N_BINS = 15
N_FIRST, N_AT_ONCE, N_REVIEWED, N_RANDOM = 50, 10, 600, 1000
_positions = count(1)


def data_sets(run: Run) -> Iterator[tuple[str, Rows, Rows]]:
    images = image_set(run.data, "scene15")
    classes = sorted(set(images[0].labels))
    for backbone in (DEFAULT_BACKBONE, FAST_BACKBONE):
        train, test = (
            Rows(frozen_features(run.out / "cache", backbone, each), np.searchsorted(classes, each.labels))
            for each in images
        )
        yield f"Scene-15, {backbone}", train, test
    for name in ("letter", "usps", "satimage"):
        yield name, *table(run.data, name)


def teach(model: LiveModel, rows: Rows, served: str | None = None) -> LiveModel:
    numbered = zip(_positions, rows.y.tolist(), strict=False)
    apply_block(
        model, [Record(LEARN, f"{n}-0", None, str(y), 1.0, f"{n:016x}", served=served) for n, y in numbered], rows.x
    )
    return model


def taught(rows: Rows, seed: int) -> LiveModel:
    return teach(LiveModel(ForestOptions(seed=seed)), rows)


def is_right(model: LiveModel, probabilities: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.array(model.forest.labels, int)[probabilities.argmax(axis=1)] == y


def calibration(train: Rows, test: Rows, seed: int) -> dict[str, float]:
    model, errors = taught(train.shuffled(seed), seed), {}
    for name, p in (("calibrated", model.predict(test.x)), ("votes", model.forest.engine.predict_proba(test.x))):
        confidence = p.max(axis=1)
        gaps = np.bincount(
            (confidence * N_BINS).astype(int).clip(max=N_BINS - 1), confidence - is_right(model, p, test.y)
        )
        errors[name] = np.abs(gaps).sum() / len(p)
    return errors


def novelty(train: Rows, test: Rows, seed: int) -> dict[str, float]:
    left_out = np.random.default_rng(seed).permutation(train.y.max() + 1)[:3]
    known = train.take(~np.isin(train.y, left_out)).shuffled(seed)
    model = taught(known, seed)
    ours = novelties(ModelView(model), test.x, [model.forest.labels[c] for c in model.predict(test.x).argmax(axis=1)])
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
    return {name: is_right(each, each.predict(test.x), test.y).mean() for name, each in models.items()}


def wrong_labels(train: Rows, test: Rows, seed: int) -> dict[str, float]:
    rng, (x, y) = np.random.default_rng(seed), train.shuffled(seed)
    flipped, n_classes = rng.permutation(len(y)) < len(y) // 10, y.max() + 1
    model = taught(Rows(x, (y + flipped * rng.integers(1, n_classes, len(y))) % n_classes), seed)
    was_flipped = dict(zip(model.memory.contents()[0], flipped, strict=True))
    top = zip(range(len(y) * 15 // 100), suspects(model), strict=False)
    return {"flips in the top 15%": sum(was_flipped[suspect.record] for _, suspect in top) / flipped.sum()}


PARTS: dict[str, tuple[str, Callable[[Rows, Rows, int], dict[str, float]]]] = {
    "calibration": ("Expected calibration error", calibration),
    "novelty": ("AUROC for three unseen classes", novelty),
    "review": ("Test accuracy", review),
    "suspects": ("With 10% of labels flipped", wrong_labels),
}


def main() -> None:
    given = parse_arguments(argparse.ArgumentParser(description=__doc__), PARTS, "images/ and tabular/")
    run = Run(given.data, given.out, range(given.seeds), range(0))
    sets = list(data_sets(run))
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
