"""Groups among unlabelled samples, and those of them that no labelled sample is near."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.stats import binom

LEAST_NEW, LEAST_LABELLED = 10, 20  # samples
EDGE = 0.25  # of a group's members, which lie outside its core
CHANCE = -8.0  # the logarithm of the chance that a known class would have so few labelled samples in the core
MOST_OF_A_CLASS, MOST_BY_RATE = 0.2, 0.25  # that may lie there: of a class's samples, and of as many as were expected
MOST_GROUPS, N_WORDS = 200, 5


class NewGroup(NamedTuple):
    centre: np.ndarray
    reach: float  # the least cosine of a member


def unit(x: np.ndarray) -> np.ndarray:
    return np.asarray(x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-12), np.float32)


def new_groups(points: np.ndarray, labelled: np.ndarray, classes: np.ndarray) -> list[NewGroup]:
    """Of the clusters that average linkage meets, the least likely ones. Rows have length 1.

    A burst of a known class also outnumbers its labelled samples, but holds many of them.
    """
    if len(points) < LEAST_NEW or len(labelled) < LEAST_LABELLED:
        return []
    members = [[row] for row in range(len(points))]
    for a, b, *_ in linkage((1 - points @ points.T).clip(0)[np.triu_indices(len(points), 1)], "average"):
        members.append(members[int(a)] + members[int(b)])
    found, sizes, share = [], np.bincount(classes), len(labelled) / (len(labelled) + len(points))
    clusters = [rows for rows in members if len(rows) >= LEAST_NEW]
    sums = np.array([points[rows].sum(axis=0) for rows in clusters])
    for rows, total, cosines in zip(clusters, sums, unit(sums) @ labelled.T, strict=True):
        products = points[rows] @ total  # Each member is measured against the others alone.
        own = (products - 1) / np.sqrt((total @ total - 2 * products + 1).clip(1e-12))
        inside, n_core = classes[cosines > np.quantile(own, EDGE)], round((1 - EDGE) * len(rows))
        is_rare = len(inside) * len(points) < MOST_BY_RATE * n_core * len(labelled)
        if is_rare and (np.bincount(inside, minlength=len(sizes)) <= MOST_OF_A_CLASS * sizes).all():
            centre = unit(total[None])[0]
            group = NewGroup(centre, float((points[rows] @ centre).min()) - 1e-6)
            found.append((binom.logcdf(len(inside), len(inside) + n_core, share), rows, group))
    groups, taken = [], set[int]()
    for chance, rows, group in sorted(found, key=lambda each: each[0]):
        if chance < CHANCE and taken.isdisjoint(rows):
            groups.append(group)
            taken.update(rows)
    return groups


def centres_of(points: np.ndarray, n_all: int) -> np.ndarray:
    """For `n_all` samples, of which these are some."""
    from sklearn.cluster import KMeans

    n_distinct = len(np.unique(points @ points[0]))
    n_groups = max(1, min(MOST_GROUPS, round(np.sqrt(n_all)), n_distinct // 4))
    return unit(KMeans(n_groups, n_init=1, max_iter=20, random_state=0).fit(points).cluster_centers_)


def words_in(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]{3,}", text[:2000].casefold()))


def telling_words(texts: Sequence[set[str]], everywhere: Counter[str], n_everywhere: int) -> list[str]:
    """Those that many of these texts have, and few of all."""
    shares = {word: n / len(texts) for word, n in Counter(word for each in texts for word in each).items() if n > 1}
    gains = {
        word: share * np.log(share * (n_everywhere + 1) / (everywhere[word] + 1)) for word, share in shares.items()
    }
    return sorted((word for word in gains if gains[word] > 0.1), key=lambda word: (-gains[word], word))[:N_WORDS]
