"""One round of tuning on a snapshot of a model: draw triplets, train a head, and put it to the gate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from liveforest.backbone.head import Head
from liveforest.forest.triplets import TripletSampler, find_neighbourhoods
from liveforest.models import TuningOptions
from liveforest.stream.blocks import Record

from .gate import MIN_HELD_OUT, Verdict, grow, is_held_out, judge
from .live_model import LiveModel

MAX_SAMPLES = 20_000  # the newest
N_REGROWTHS = 4  # The first triplets come from the live forest, later ones from trees on the tuned features.
N_REGROWN_TREES = 50
STEPS_PER_REGROWTH = 200
BATCH_SIZE = 128
MIN_LEAF_SIZE = 32


class CannotTune(Exception):
    """An ordinary end of a round, with the reason to report."""


class Candidate(NamedTuple):
    head: Head
    verdict: Verdict


def tune_head(
    model: LiveModel, records: Sequence[Record], vectors: np.ndarray, options: TuningOptions, device: str
) -> Candidate:
    records, vectors = records[-MAX_SAMPLES:], vectors[-MAX_SAMPLES:]
    names, labels = np.unique([record.label for record in records], return_inverse=True)
    weights = np.array([record.weight for record in records])
    held = np.array([is_held_out(record.digest) for record in records], bool)
    if held.sum() < MIN_HELD_OUT:
        raise CannotTune(
            f"too few samples: {held.sum()} of {len(held)} are held out, and the gate needs {MIN_HELD_OUT}"
        )
    if len(np.unique(labels[~held])) < 2:
        raise CannotTune("triplets need samples of at least two classes")
    head = _train(model, vectors[~held], labels[~held], options, device)

    # The live forest has learnt the held-out samples, so both sides get a forest that has not.
    def held_out_probabilities(features: np.ndarray) -> np.ndarray:
        forest = grow(model.forest.engine.options, features[~held], labels[~held], weights[~held], len(names))
        return forest.predict_proba(features[held])

    serving, tuned = (held_out_probabilities(each.apply(vectors)) for each in (model.head, head))
    return Candidate(head, judge(serving, tuned, labels[held]))


def _train(model: LiveModel, vectors: np.ndarray, labels: np.ndarray, options: TuningOptions, device: str) -> Head:
    from liveforest.backbone.training import HeadTrainer  # torch

    start = Head.untrained(vectors)
    if len(start.columns) < 2:
        raise CannotTune("a head needs two columns that vary and always hold a number")
    forest, features = model.forest.engine, model.head.apply(vectors)
    seed = (forest.options.seed + model.samples_learned) % 2**62
    rng, trainer = np.random.default_rng(seed), HeadTrainer(start, vectors, device, seed)
    for regrowth in range(N_REGROWTHS):
        if regrowth:
            features, order = trainer.head.apply(vectors), rng.permutation(len(labels))
            smaller = forest.options.model_copy(update={"n_trees": min(N_REGROWN_TREES, forest.options.n_trees)})
            forest = grow(smaller, features[order], labels[order], np.ones(len(labels)), labels.max() + 1)
        sampler = TripletSampler(find_neighbourhoods(forest, features, MIN_LEAF_SIZE), labels, options.negatives)
        anchors = rng.integers(len(labels), size=(STEPS_PER_REGROWTH, BATCH_SIZE))
        loss = trainer.train(sampler.draw(batch, rng) for batch in anchors)
        if loss is None and regrowth == 0:
            raise CannotTune("the leaves give no triplets, as happens when the classes are already far apart")
        if loss is None:
            break
        if not np.isfinite(loss):
            raise CannotTune("the loss became NaN")
    return trainer.head
