"""The method of Ryu, Kwon, Yang and Lim: draw triplets from the leaves, update, embed, regrow, and again."""

import itertools
from statistics import fmean

import numpy as np
import torch
from torch.nn.functional import normalize

from liveforest.devices import pick_device
from liveforest.encoders.head import Head
from liveforest.encoders.training.discriminant import start_head
from liveforest.encoders.training.ridge_loss import RidgeLoss
from liveforest.encoders.training.trainer import Trainer
from liveforest.encoders.training.tunable import Tunable
from liveforest.tuning_options import CannotTune, RoundOptions

from .budget import Budget
from .mining import Miner

HEAD_REGROWTHS, HEAD_STEPS, HEAD_BATCH = 3, 100, 128  # steps for each regrowth, at least
TRUNK_REGROWTHS, TRUNK_BATCH = 4, 32
LIGHT_BATCH, LIGHT_STEPS = 64, 100  # at least, unless there are fewer samples
CPU_EPOCHS, GPU_EPOCHS = 4, 20
LEAST_SHARE = 0.25  # of the budget, that a depth which was asked for is trained in any case
LEAST_SPREAD = 1e-3  # between embeddings of length 1


def _margin(options: RoundOptions) -> float | None:
    return options.margin if options.loss == "hinge" else None


def _features(head: Head, inputs: torch.Tensor) -> np.ndarray:
    """What regrown trees get of standardised inputs: as many rotated columns as the embedding has dimensions."""
    embedded = normalize(inputs @ torch.from_numpy(head.weight).T)
    if not embedded.isfinite().all():
        raise CannotTune("the embeddings became NaN")
    if (spread := float(embedded.std(dim=0).norm())) < LEAST_SPREAD:
        raise CannotTune(f"the embeddings collapsed: they lie within {spread:.1g} of one point")
    return (embedded @ torch.from_numpy(head.rotation[: len(head.weight)]).T).numpy()


def check_for_triplets(miner: Miner) -> None:
    if not any(len(triplets) for _, triplets in itertools.islice(miner.batches(HEAD_BATCH), HEAD_STEPS)):
        raise CannotTune(
            f"the leaves give no triplets among {len(miner.trained)} samples, "
            "as happens when the classes are already far apart"
        )


def first_head(untrained: Head, vectors: np.ndarray, miner: Miner) -> Head:
    torch.manual_seed(miner.rng.integers(2**62))
    return start_head(untrained, vectors[miner.trained], miner.labels[miner.trained], miner.rng)


def train_head(
    head: Head,
    vectors: np.ndarray,
    miner: Miner,
    options: RoundOptions,
    device: str,
    budget: Budget,
    closing_s: float = 0,
) -> Head:
    """It stops early where the budget would not cover `closing_s` of work after it."""
    trainer, inputs = Trainer(head, _margin(options), pick_device(device)), torch.from_numpy(head.standardise(vectors))
    batches, n_steps = miner.batches(HEAD_BATCH), max(HEAD_STEPS, 3 * len(miner.trained) // HEAD_BATCH)
    for regrowth in range(HEAD_REGROWTHS):
        losses = []
        for step, (rows, triplets) in enumerate(itertools.islice(batches, n_steps)):
            if len(triplets):
                losses.append(trainer.step(inputs[rows], triplets, (regrowth + step / n_steps) / HEAD_REGROWTHS))
            budget.rest()
        miner.regrow(_features(trainer.head, inputs), "head", fmean(losses) if losses else None)
        if budget.left_after(closing_s) < 0:
            break
    return trainer.head


def embed_again(trunk: Tunable, rows: np.ndarray, vectors: np.ndarray, budget: Budget) -> None:
    for batch in trunk.batches(rows):
        vectors[batch] = trunk.vectors(batch, training=False).cpu().numpy()
        budget.rest()


def train_trunk(
    trunk: Tunable, head: Head, depth: str, miner: Miner, options: RoundOptions, budget: Budget, closing_s: float
) -> None:
    """Train the trunk through the head, for a number of epochs or until only `closing_s` of work fits.

    The head must not have been trained alone first: it would fit the samples, and leave the trunk no loss.
    """
    trainer = Trainer(head, _margin(options), trunk.device, trunk.unfreeze(depth == "whole", options.augment))
    n_epochs = GPU_EPOCHS if trunk.device.type == "cuda" else CPU_EPOCHS
    size, least_steps = (LIGHT_BATCH, LIGHT_STEPS) if trunk.is_light else (TRUNK_BATCH, 1)
    n_steps, started = (
        max(n_epochs * (len(miner.trained) // size), min(least_steps, len(miner.trained))),
        budget.spent_s,
    )
    vectors, losses, n_regrowths, progress = trunk.frozen.copy(), list[float](), 0, 0.0
    ridge = (
        RidgeLoss(vectors, miner.labels, miner.trained, miner.rng) if trunk.suits_ridge and miner.has_classes else None
    )
    by_leaves = trunk.is_light and options.negatives != "uniform"
    for step, (rows, triplets) in enumerate(miner.batches(size, confused=by_leaves)):
        spent_s = budget.spent_s - started
        seconds = max(
            spent_s + budget.left_after(closing_s), LEAST_SHARE * budget.seconds * (options.depth != "auto"), 1
        )
        progress = min(1, max(progress, step / n_steps, spent_s / seconds))
        if progress * TRUNK_REGROWTHS >= n_regrowths + 1:
            n_regrowths = int(progress * TRUNK_REGROWTHS)
            # The other rows keep the vectors that training last gave them, which cost nothing.
            embed_again(trunk, miner.watched, vectors, budget)
            features = _features(trainer.head, trainer.standardise(torch.from_numpy(vectors)))
            miner.regrow(features, depth, fmean(losses) if losses else None)
            losses = []
        if progress == 1:
            break
        if len(triplets):
            embedded = trunk.vectors(rows, training=True)
            inputs = embedded if trunk.is_light else trainer.standardise(embedded)
            losses.append(
                trainer.step(inputs, triplets, progress, trunk.is_light, ridge(rows, embedded) if ridge else 0)
            )
            vectors[rows] = embedded.detach().cpu().numpy()
        budget.rest()
