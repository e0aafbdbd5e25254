"""Guessing from the names of classes that have few labels or none.

Each reader works it out from the names and some remembered samples, so that no name is ever a sample.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import expit, log_softmax, softmax

from liveforest.encoders.names import Names

GROWN = 20  # labels of a class, from which its name has no say
SAY = 0.8  # of a name's logit beside the model's, for a class of one label
MOST_MEMBERS = 2000
TRUSTS = np.linspace(0, 1, 21)  # factors on the names' logits
NEAR, NEARNESS = 0.6, 8  # of the usual distance between members, within which a label overrules a name; how steeply
FARTHEST = 0.4  # that this is taken to be


def _unit(x: np.ndarray) -> np.ndarray:
    return np.asarray(x / np.linalg.norm(x.astype(float), axis=1, keepdims=True).clip(1e-12))


def has_say(stated: frozenset[str], sizes: Mapping[str, int]) -> bool:
    return any(sizes.get(label, 0) < GROWN for label in stated)


def members_among(classes: np.ndarray) -> np.ndarray:
    """Of samples with these classes, oldest first: the first few of each, which seldom change."""
    order = np.argsort(classes, kind="stable")
    rank = np.arange(len(classes)) - classes[order].searchsorted(classes[order])
    return np.sort(order[np.argsort(rank, kind="stable")[: min(MOST_MEMBERS, np.count_nonzero(rank < GROWN))]])


class Guesser:
    def __init__(self, names: Names, x: np.ndarray, labels: Sequence[str], sizes: Mapping[str, int]) -> None:
        """With its members' rows and labels."""
        self.names, self._points = names, _unit(x)
        self._column = {label: c for c, label in enumerate(names.labels)}
        n = np.array([sizes.get(label, 0) for label in names.labels])
        self._is_known, is_stated = n > 0, np.array([label in names.stated for label in names.labels])
        if len(x):
            logits, classes = self._logits(x), [self._column[label] for label in labels]
            # Names count as far as they tell the members' labels, and at first in full.
            fits = [log_softmax(each * logits, axis=1)[range(len(x)), classes].clip(-12).sum() for each in TRUSTS]
            trust = TRUSTS[np.argmax(fits + 2 * TRUSTS)]
            self._says = trust * SAY * is_stated * (1 - n / GROWN).clip(0) / np.sqrt(n.clip(1))
            # No member is of a class without labels, so such a class needs a better fit to its name than they have.
            self._bar = np.quantile(logits, 1 - 1 / (1 + self._is_known.sum()), axis=0) - 1
            distances = 1 - self._points @ self._points.T
            self._near = NEAR * min(FARTHEST, np.median(np.where(distances > 1e-6, distances, np.inf).min(axis=1)))

    def _logits(self, x: np.ndarray) -> np.ndarray:
        vectors = self.names.vectors
        return np.asarray(self.names.sharpness * _unit(x[:, -vectors.shape[1] :]) @ _unit(vectors).T)

    def __call__(self, x: np.ndarray, labels: Sequence[str], estimates: np.ndarray) -> np.ndarray:
        """A probability for each of its names, given the model's own for its labels."""
        said = softmax(logits := self._logits(x), axis=1)
        if not len(self._points):
            return np.asarray(said)
        distances = (1 - _unit(x) @ self._points.T).min(axis=1, keepdims=True).clip(0)
        is_far = 1 - 1 / (1 + (distances / self._near) ** NEARNESS)
        unknown = np.where(self._is_known, 0, said * expit(2 * (logits - self._bar)) * is_far)
        own = np.zeros_like(said)
        own[:, [self._column[label] for label in labels]] = estimates + 1e-12
        own /= own.sum(axis=1, keepdims=True)
        known = own * np.exp(is_far * self._says * (logits - (own * logits).sum(axis=1, keepdims=True)))
        return np.asarray(unknown + (1 - unknown.sum(axis=1, keepdims=True)) * known / known.sum(axis=1, keepdims=True))
