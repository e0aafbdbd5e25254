"""How often a model of classes is right now, which is more than it was on average while it learnt."""

from typing import NamedTuple, cast

import numpy as np
from scipy.special import expit, logit

from liveforest.forest.classes import ClassForest
from liveforest.forest.ridge.online import WIDE
from liveforest.limits import ACCURACY_WINDOW
from liveforest.records import FIRST_GENERATION

from ..automation.answer_log import SAID, keys_in, scores_in
from ..automation.claims import lacks
from ..published.contents import Contents

YOUNGEST = 0.1  # of the labels so far. Earlier ones were predicted by a model that says little about today's.
GROWTH, GROWTH_SPREAD = 0.5, 0.35  # The log odds of being right grow by so much with the logarithm of the labels.
SINCE_DRIFT = 30  # labels, at least
N_BLOCKS, LEAST_BLOCK = 10, 30
SORTED = 0.7  # Beyond chance, this share of a sorted file's labels repeat the one before.
EVEN = 0.9  # the share of the classes that have one size, where somebody picked so many of each
Z = 1.96


class Estimate(NamedTuple):
    odds: float  # their logarithm
    error: float  # the standard one, of that

    @property
    def accuracy(self) -> float:
        return float(expit(self.odds))

    @property
    def interval(self) -> list[float]:
        return [float(expit(self.odds + side * Z * self.error)) for side in (-1, 1)]


def _logistic(
    x: np.ndarray, right: np.ndarray, prior: tuple[float, float], spreads: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """The intercept and the slope, and their covariance."""
    design, firmness = np.column_stack([np.ones(len(x)), x]), np.diag(np.power(spreads, -2.0))
    weights = np.array(prior, float)
    for _ in range(25):
        p = expit(design @ weights)
        curvature = design.T * (p * (1 - p)) @ design + firmness
        weights -= np.linalg.solve(curvature, design.T @ (p - right) + firmness @ (weights - prior)).clip(-1, 1)
    return weights, np.linalg.inv(curvature)


def _from_curve(right: np.ndarray, ages: np.ndarray) -> Estimate:
    """The end of the learning curve. `ages` are how many labels the model had, as shares of those that it has now."""
    weights, covariance = _logistic(np.log(ages), right, (0, GROWTH), (4, GROWTH_SPREAD))
    spread = 1.0
    if len(right) >= N_BLOCKS * LEAST_BLOCK:  # On a stream, mistakes come in runs.
        p = expit(weights[0] + weights[1] * np.log(ages))
        sums = [block.sum() for block in np.array_split(right - p, N_BLOCKS)]
        spread = max(1, np.square(sums).sum() / (p * (1 - p)).sum())
    return Estimate(weights[0], np.sqrt(spread * covariance[0, 0]))


def _from_share(right: np.ndarray) -> Estimate:
    n_right, n_wrong = right.sum() + 0.5, len(right) - right.sum() + 0.5
    return Estimate(np.log(n_right / n_wrong), np.sqrt(1 / n_right + 1 / n_wrong))


def _left_out(contents: Contents) -> Estimate | None:
    """Exact for a ridge that holds every sample. It speaks for the model where rows are wide and untuned."""
    forest, slots = cast(ClassForest, contents.forest), contents.slots()
    is_whole = forest.ridge and forest.ridge.size == len(slots) == contents.figures.samples_learned
    if not (forest.ridge and is_whole and forest.n_features >= WIDE and contents.about.generation == FIRST_GENERATION):
        return None
    trees, ridge = forest.ridge.weights[1]
    if ridge <= trees:
        return None
    logits = ridge * forest.ridge.left_out_logits(forest.memory.samples, slots)
    said = (logits + np.log(forest.class_weights.clip(1e-30))).argmax(axis=1)
    return _from_share(said == forest.memory.samples.label[slots])


def _is_sorted(labels: list[object]) -> bool:
    names = np.unique(np.array(labels, str), return_inverse=True)[1]
    chance = np.square(np.bincount(names) / len(names)).sum()
    return bool(len(names) > 1 and np.mean(names[1:] == names[:-1]) - chance >= SORTED * (1 - chance))


def _on_traffic(confidence: np.ndarray, right: np.ndarray, traffic: np.ndarray) -> Estimate:
    """How often answers as sure as the traffic's are right, going by labelled ones that may be far less sure."""
    sureness, asked = (logit(each.clip(0.01, 0.999)) for each in (confidence, traffic))
    weights, covariance = _logistic(sureness, right, (0, 1), (0.5, 0.25))
    p = expit(weights[0] + weights[1] * asked)
    slope = np.array([(p * (1 - p)).mean(), (p * (1 - p) * asked).mean()])
    variance = slope @ covariance @ slope + p.var() / len(p)
    return Estimate(logit(p.mean()), np.sqrt(variance) / (p.mean() * (1 - p.mean())))


def on_answers(rows: np.ndarray, traffic: np.ndarray) -> Estimate | None:
    """The same, going by the latest rows of the answer log. It is of the likeliest class, whatever was served."""
    rows, scores = rows[-ACCURACY_WINDOW:], scores_in(rows[-ACCURACY_WINDOW:], SAID)
    if len(rows) < LEAST_BLOCK or not len(traffic):
        return None
    likeliest = keys_in(rows, SAID)[np.arange(len(rows)), scores.argmax(axis=1)]
    return _on_traffic(scores.max(axis=1), 1.0 - lacks(rows, likeliest), traffic)


def _mixed(one: Estimate, other: Estimate, share: float) -> Estimate:
    """`share` is the other's. The two rest on the same labels, so their errors do not cancel."""
    accuracy = (1 - share) * one.accuracy + share * other.accuracy
    return Estimate(logit(accuracy), (1 - share) * one.error + share * other.error)


def _with_own_class_whole(estimate: Estimate, sizes: np.ndarray) -> Estimate:
    """With so many picked of each class, every sample was scored while its own class alone had one fewer."""
    usual = np.bincount(sizes, minlength=1).argmax()
    if usual < 2 or np.mean(sizes == usual) < EVEN:
        return estimate
    return estimate._replace(odds=estimate.odds + np.log(usual / (usual - 1)))


def may_be_picked(contents: Contents) -> bool:
    """Whether most labels came late, for predictions that somebody may have picked for being hard."""
    outcomes = contents.quality.outcomes
    return 2 * sum(each.is_late for each in outcomes) > len(outcomes)


def estimate_accuracy(contents: Contents, traffic: np.ndarray, n_unlabelled: int) -> Estimate | None:
    """`traffic` has how sure the model is of some of the predictions that have got no label."""
    quality = contents.quality
    outcomes, n_before = list(quality.outcomes), quality.drifts[-1].sample - SINCE_DRIFT if quality.drifts else 0
    places = np.arange(quality.n_scored - len(outcomes), quality.n_scored) + 1
    ages = (places - max(0, n_before)) / max(1, quality.n_scored - max(0, n_before))
    late, confidence = (
        np.array([each.is_late for each in outcomes], bool),
        np.array([each.confidence for each in outcomes]),
    )
    right, is_picked = np.array([each.is_right for each in outcomes], float), may_be_picked(contents)
    used = (ages > YOUNGEST) & (is_picked | ~late)
    sizes = np.unique(contents.task.groups(contents.slots()), return_counts=True)[1]
    if not used.any() or sizes.max(initial=0) < 2:  # No class's first sample can be got right.
        return None
    estimate = _from_curve(right[used], ages[used])
    if is_picked and len(traffic):
        used &= confidence > 0
        on_traffic = _on_traffic(confidence[used], right[used], traffic)
        return _mixed(estimate, on_traffic, n_unlabelled / (n_unlabelled + late.sum()))
    if not quality.drifts and (left_out := _left_out(contents)):
        estimate = left_out if _is_sorted([each.label for each in outcomes]) else _mixed(estimate, left_out, 0.5)
    return _with_own_class_whole(estimate, sizes)
