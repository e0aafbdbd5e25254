"""Accuracy against the number of labels, as classes arrive one after another and as the domain changes."""

from collections.abc import Callable

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier

from liveforest.forest import OnlineForestClassifier

from .lab import Lab, lab_of, pacs_lab, spread
from .report import Run, draw, print_table

STEP, ROUND_EVERY = 100, 300
N_OLD, N_NEW, N_EACH = 600, 3, 5  # labels before the round, new classes after it, and labels of each
Stream = tuple[np.ndarray, Callable[[int], np.ndarray]]  # the rows in order, and the test rows after so many labels


def _classes_in_turn(lab: Lab, rng: np.random.Generator) -> Stream:
    """Three new classes for every 300 labels, tested on all classes so far."""
    train, test = rng.permutation(lab.rows[0]), lab.rows[1]
    turn = rng.permutation(lab.labels.max() + 1) // 3
    order = train[np.argsort(turn[lab.labels[train]], kind="stable")]
    return order, lambda n: test[np.isin(lab.labels[test], lab.labels[order[:n]])]


def _photo_to_sketch(lab: Lab, rng: np.random.Generator) -> Stream:
    """700 photos and then 700 sketches, tested on the domain of the moment."""
    photos, test_photos, *_, sketches, test_sketches = lab.rows
    order = np.concatenate([rng.permutation(photos), rng.permutation(sketches)])
    return order, lambda n: test_photos if n <= len(photos) else test_sketches


def _curves(lab: Lab, stream: Stream, seed: int) -> dict[str, list[float]]:
    """A round follows the test at every 300 labels, so each figure has a head that is 100 to 300 labels old."""
    (order, test_after), y, frozen, first = stream, lab.labels, lab.frozen, lab.first
    untuned, tuned, features, curves = OnlineForestClassifier(seed=seed), OnlineForestClassifier(seed=seed), first, {}
    for n in range(STEP, len(order) + 1, STEP):
        seen, new, test = order[:n], order[n - STEP : n], test_after(n)
        # Running means and a running covariance give just this model, so fitting it anew stands in for streaming.
        lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.3).fit(frozen[seen], y[seen])
        scores = {
            "liveforest": tuned.partial_fit(features[new], y[new]).score(features[test], y[test]),
            "liveforest, never tuned": untuned.partial_fit(first[new], y[new]).score(first[test], y[test]),
            "streaming LDA": lda.score(frozen[test], y[test]),
            "5 nearest neighbours": KNeighborsClassifier(weights="distance")
            .fit(frozen[seen], y[seen])
            .score(frozen[test], y[test]),
        }
        for name, score in scores.items():
            curves.setdefault(name, []).append(score)
        if n % ROUND_EVERY == 0 and n < len(order):
            features = lab.tuned(seen, test, seed, live=features, depth="head")[0]
            tuned = OnlineForestClassifier(seed=seed).partial_fit(features[seen], y[seen])
    return curves


def against_labels(run: Run) -> None:
    panels = {}
    for title, lab, make_stream, shown in (
        ("Scene-15, classes in turn", lab_of(run, "scene15"), _classes_in_turn, (300, 400, 600, 900, 1200, 1500)),
        ("PACS, photo and then sketch", pacs_lab(run), _photo_to_sketch, (300, 700, 800, 900, 1000, 1400)),
    ):
        runs = [_curves(lab, make_stream(lab, np.random.default_rng(seed)), seed) for seed in run.seeds]
        curves = {name: np.array([one[name] for one in runs]) for name in runs[0]}
        rows = {name: [spread(each[:, n // STEP - 1]) for n in shown] for name, each in curves.items()}
        print_table(title, map(str, shown), rows)
        lead = (curves["liveforest"] - curves["streaming LDA"]).mean(axis=0)
        print(f"\nLead over streaming LDA at every {STEP} labels:", *(f"{100 * each:+.1f}" for each in lead))
        panels[title] = {
            name: (STEP * np.arange(1, x.shape[1] + 1), 100 * x.mean(axis=0)) for name, x in curves.items()
        }
    draw(run.out / "labels.png", panels, "labels", "test accuracy, %")


def _with_new_classes(lab: Lab, depth: str | None, seed: int) -> list[float]:
    """The new classes' recall, and the old ones' accuracy before and after they came."""
    rng, y = np.random.default_rng(seed), lab.labels
    train, test, new = rng.permutation(lab.rows[0]), lab.rows[1], rng.permutation(y.max() + 1)[:N_NEW]
    old, few = train[~np.isin(y[train], new)][:N_OLD], np.concatenate([train[y[train] == c][:N_EACH] for c in new])
    x = lab.tuned(old, np.concatenate([few, test]), seed, depth=depth)[0] if depth else lab.first
    forest, is_new = OnlineForestClassifier(seed=seed).partial_fit(x[old], y[old]), np.isin(y[test], new)
    before = forest.score(x[test[~is_new]], y[test[~is_new]])
    right = forest.partial_fit(x[few], y[few]).predict(x[test]) == y[test]
    return [right[is_new].mean(), before, right[~is_new].mean()]


def new_classes(run: Run) -> None:
    whole, rows = lab_of(run, "scene15"), {}
    lab = whole.only(whole.rows[0][:900], whole.rows[1][:500])
    for title, depth in {"no round": None, "a round on the head": "head", "on the last stage": "last_stage"}.items():
        rows[title] = list(map(spread, np.transpose([_with_new_classes(lab, depth, seed) for seed in run.seeds])))
    print_table("Scene-15", ["recall of the new classes", "old classes, before", "old classes, after"], rows)
