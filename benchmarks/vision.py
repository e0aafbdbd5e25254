"""Tracking and segmentation beside their peers: python -m benchmarks.vision --data FOLDER [PART ...]"""

import argparse
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy import ndimage
from skimage.segmentation import random_walker

from liveforest.vision import Segmenter, Tracker

from .report import Run, parse_arguments, print_table
from .sequences import Sequence, files_in, made_up_sequences, opened, real_sequences

TRACKERS: dict[str, Callable[[int], Any]] = {
    "liveforest": lambda seed: Tracker(seed=seed),
    "published preset": lambda seed: Tracker("saffari", seed=seed),
    "Boosting": lambda seed: cv2.legacy.TrackerBoosting_create(),
    "MIL": lambda seed: cv2.TrackerMIL_create(),
    "CSRT": lambda seed: cv2.TrackerCSRT_create(),
}
STROKE_COLOURS = {Segmenter.OBJECT: (255, 255, 207), Segmenter.BACKGROUND: (219, 0, 0)}


def follow(tracker: Any, sequence: Sequence) -> tuple[float, float, float]:
    """Success AUC, precision at 20 pixels, and frames a second. A tracker that reports a loss keeps its last box."""
    boxes = [tuple(round(value) for value in sequence.boxes[0])]
    tracker.init(sequence.frames[0], boxes[0])
    started = time.perf_counter()
    for frame in sequence.frames[1:]:
        found, box = tracker.update(frame)
        boxes.append(box if found else boxes[-1])
    rate = (len(boxes) - 1) / (time.perf_counter() - started)
    a, b = np.array(boxes, float)[sequence.visible], sequence.boxes[sequence.visible]
    shared = (
        (np.minimum(a[:, :2] + a[:, 2:], b[:, :2] + b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).clip(0).prod(axis=1)
    )
    overlap = shared / (a[:, 2:].prod(axis=1) + b[:, 2:].prod(axis=1) - shared)
    apart = np.linalg.norm(a[:, :2] + a[:, 2:] / 2 - b[:, :2] - b[:, 2:] / 2, axis=1)
    return (overlap[:, None] > np.linspace(0, 1, 21)).mean(), (apart <= 20).mean(), rate


def tracking(run: Run) -> None:
    """Ours runs with each seed on a real sequence. Each kind of made-up one is filmed anew for each seed."""
    scores: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    real = ((name, sequence, run.seeds) for name, sequence in real_sequences(run.data))
    made_up = (
        (name, sequence, [0]) for name, sequence in made_up_sequences(run.data, range(100, 100 + len(run.seeds)))
    )
    for name, sequence, seeds in (each for kind in (real, made_up) for each in kind):
        for i, (tracker, make) in enumerate(TRACKERS.items()):
            scores[name][tracker] += [follow(make(seed), sequence) for seed in (seeds if i < 2 else [0])]
    means = {name: np.array([np.mean(runs, axis=0) for runs in each.values()]) for name, each in scores.items()}
    means["mean"] = np.mean(list(means.values()), axis=0)
    rows = {name: [f"{auc:.3f} / {near:.2f} / {rate:.0f}" for auc, near, rate in each] for name, each in means.items()}
    print_table("AUC / precision / frames a second", TRACKERS, rows)


def scribbled(folder: Path, scribbles: str) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each image, its strokes and its true mask."""
    files = files_in(folder / "segmentation.tar")
    for name in sorted(name for name in files if "/images/" in name):
        drawn, truth = (
            files[name.replace("/images/", f"/{kind}/").rpartition(".")[0] + ".png"] for kind in (scribbles, "masks")
        )
        strokes = sum(kind * (np.array(opened(drawn)) == colour).all(axis=2) for kind, colour in STROKE_COLOURS.items())
        yield np.array(opened(files[name])), strokes, np.array(opened(truth, "L"))


def iou(mask: np.ndarray, truth: np.ndarray) -> float:
    """Without the pixels that the truth leaves undecided."""
    return (mask & (truth == 255)).sum() / ((mask & (truth == 0)) | (truth == 255)).sum()


def grabcut(image: np.ndarray, strokes: np.ndarray) -> np.ndarray:
    """Its colour models start from the strokes alone, or it would take the unmarked object for background."""
    marked, models = strokes > 0, (np.zeros((1, 65)), np.zeros((1, 65)))
    mask = np.choose(strokes, [cv2.GC_PR_BGD, cv2.GC_FGD, cv2.GC_BGD]).astype(np.uint8)
    cv2.grabCut(image[marked][None], mask[marked][None], None, *models, 1, cv2.GC_INIT_WITH_MASK)
    cv2.grabCut(image, mask, None, *models, 1, cv2.GC_EVAL_FREEZE_MODEL)
    cv2.grabCut(image, mask, None, *models, 4, cv2.GC_EVAL)
    return mask % 2 == 1


def plain_grabcut(image: np.ndarray, strokes: np.ndarray) -> np.ndarray:
    mask = np.choose(strokes, [cv2.GC_PR_BGD, cv2.GC_FGD, cv2.GC_BGD]).astype(np.uint8)
    cv2.grabCut(image, mask, None, np.zeros((1, 65)), np.zeros((1, 65)), 5, cv2.GC_INIT_WITH_MASK)
    return mask % 2 == 1


def walker(image: np.ndarray, strokes: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        return random_walker(image / 255, strokes, mode="bf", channel_axis=2) == Segmenter.OBJECT


SEGMENTERS = {
    "liveforest": lambda image, strokes: Segmenter(image).update(strokes),
    "GrabCut": plain_grabcut,
    "GrabCut, started from the strokes": grabcut,
    "random walker": walker,
}


def stroke_by_stroke(image: np.ndarray, strokes: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """The last mask, and each update's seconds. A stroke is a connected mark; the first update has one of each kind."""
    objects, backgrounds = (
        [kind * (parts == i + 1) for i in range(n)]
        for kind in STROKE_COLOURS
        for parts, n in [ndimage.label(strokes == kind, np.ones((3, 3)))]
    )
    segmenter, seconds = Segmenter(image), []
    for stroke in [objects[0] + backgrounds[0], *objects[1:], *backgrounds[1:]]:
        started = time.perf_counter()
        mask = segmenter.update(stroke)
        seconds.append(time.perf_counter() - started)
    return mask, seconds


def segmentation(run: Run) -> None:
    rows, updates = defaultdict(list), {}
    for scribbles in ("scribbles-1", "scribbles-2"):
        cases = list(scribbled(run.data, scribbles))
        for name, segment in SEGMENTERS.items():
            segment(*cases[0][:2])
            started = time.perf_counter()
            scores = [iou(segment(image, strokes), truth) for image, strokes, truth in cases]
            rows[name].append(f"{np.mean(scores):.3f} / {(time.perf_counter() - started) / len(cases):.2f}")
        masks, seconds = zip(*(stroke_by_stroke(image, strokes) for image, strokes, _ in cases), strict=True)
        score = np.mean([iou(mask, case[2]) for mask, case in zip(masks, cases, strict=True)])
        updates[scribbles] = [
            f"{score:.3f}",
            *(f"{s:.2f}" for s in np.quantile(np.concatenate(seconds), [0.5, 0.99, 1])),
        ]
    print_table("Mean IoU / seconds", updates, rows)
    print_table("One stroke at a time", ["last IoU", "median seconds", "p99", "longest"], updates)


PARTS = {"tracking": tracking, "segmentation": segmentation}


def main() -> None:
    given = parse_arguments(argparse.ArgumentParser(description=__doc__), PARTS, "tracking.tar and segmentation.tar")
    for part in given.parts or PARTS:
        PARTS[part](Run(given.data, given.out, range(given.seeds), range(1)))


if __name__ == "__main__":
    main()
