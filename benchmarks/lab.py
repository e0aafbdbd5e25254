"""Rounds without the service, so that one pass of the frozen stages serves many seeds and settings."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from liveforest.encoders.head import Head
from liveforest.encoders.recipe import Recipe
from liveforest.encoders.training.images import TunableImages
from liveforest.forest import OnlineForestClassifier
from liveforest.forest.classes import ClassForest
from liveforest.forest_options import ForestOptions
from liveforest.model.gate import HELD_OUT_SHARE
from liveforest.replies import Regrowth
from liveforest.settings import FAST_BACKBONE
from liveforest.tuning_options import RoundOptions
from liveforest.workers.tuning.budget import Budget
from liveforest.workers.tuning.mining import Miner, leaves_of
from liveforest.workers.tuning.training import embed_again, first_head, train_head, train_trunk

from .images import Images, frozen_features, image_set, joined
from .report import Run

NO_LIMIT_S = 1e9
DOMAINS = ("photo", "art_painting", "cartoon", "sketch")


def spread(scores: Any) -> str:
    return f"{100 * np.mean(scores):.1f} ± {100 * np.std(scores):.1f}"


class Lab:
    """Rows number the images of all the sets, one set after another. `rows[i]` are those of set i.

    `frozen` is the backbone's own output, which the rivals get, and `first` is what generation 0 sees.
    """

    def __init__(self, out: Path, *sets: Images, backbone: str = FAST_BACKBONE) -> None:
        images = joined(*sets)
        self.rows = np.split(np.arange(len(images.files)), np.cumsum([len(each.files) for each in sets])[:-1])
        self.labels = np.unique(images.labels, return_inverse=True)[1]
        self.frozen = np.concatenate([frozen_features(out / "cache", backbone, each) for each in sets])
        self.first = np.concatenate([frozen_features(out / "cache", backbone, each, "compact") for each in sets])
        self._recipe, self._files = Recipe(backbone, embedding="compact"), images.files

    def only(self, *sets: np.ndarray) -> "Lab":
        """With just these rows, so that its trunk has less to embed."""
        lab, rows = object.__new__(Lab), np.concatenate(sets)
        lab.rows = np.split(np.arange(len(rows)), np.cumsum(list(map(len, sets)))[:-1])
        lab.labels, lab.frozen, lab.first = self.labels[rows], self.frozen[rows], self.first[rows]
        lab._recipe, lab._files = self._recipe, [self._files[row] for row in rows]
        return lab

    @functools.cached_property
    def trunk(self) -> TunableImages:
        trunk = TunableImages(self._recipe, self._files, "auto")
        list(trunk.embed_frozen())
        return trunk

    def tuned(
        self, train: np.ndarray, test: np.ndarray, seed: int, live: np.ndarray | None = None, **settings: Any
    ) -> tuple[np.ndarray, list[Regrowth]]:
        """The features after a round on `train`, less a share held out as for the gate, and each regrowth's figures.

        `live` are the serving generation's features. After training a stage, only `train` and `test` are right.
        """
        options, budget, regrowths = RoundOptions(**settings), Budget(NO_LIMIT_S, 1, 1), []
        live = self.first if live is None else live
        held = np.random.default_rng(seed).random(len(train)) < HELD_OUT_SHARE
        trained, labels = np.sort(train[~held]), self.labels
        forest = ClassForest.blank(ForestOptions(seed=seed), live.shape[1], labels.max() + 1)
        forest.learn(live[train], labels[train].tolist(), np.ones(len(train)))
        miner = Miner(
            labels, trained, train[held], leaves_of(forest, live[trained]), options.negatives, seed, regrowths.append
        )
        miner.measure(live, "nothing", None)
        if options.depth == "head":
            head = first_head(Head.untrained(self.first[trained]), self.first, miner)
            return train_head(head, self.first, miner, options, "auto", budget).apply(self.first), regrowths
        vectors = self.trunk.frozen.copy()
        head = first_head(Head.untrained_for_trunk(vectors[trained], self.trunk.recipe.widths), vectors, miner)
        train_trunk(self.trunk, head, "last_stage", miner, options, budget, 0)
        self.trunk.finish()
        embed_again(self.trunk, np.union1d(train, test), vectors, budget)
        head = first_head(Head.untrained_for_trunk(vectors[trained], self.trunk.recipe.widths), vectors, miner)
        return head.apply(vectors), regrowths

    def score(self, features: np.ndarray, train: np.ndarray, test: np.ndarray, **options: Any) -> float:
        forest = OnlineForestClassifier(**options).partial_fit(features[train], self.labels[train])
        return float(forest.score(features[test], self.labels[test]))


@functools.cache
def lab_of(run: Run, name: str) -> Lab:
    """Its rows are the training and the test images."""
    return Lab(run.out, *image_set(run.data, name))


@functools.cache
def pacs_lab(run: Run) -> Lab:
    """Its rows are 700 training and 300 test images, of each domain in turn."""
    lab = Lab(run.out, *(each for domain in DOMAINS for each in image_set(run.data, f"pacs-{domain}")))
    return lab.only(*(rows[:n] for rows, n in zip(lab.rows, [700, 300] * len(DOMAINS), strict=True)))
