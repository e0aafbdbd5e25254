"""The forest's part in a round: batches of triplets from its leaves, and regrowing it as the features change."""

from collections.abc import Callable, Iterator

import numpy as np

from liveforest.forest.analysis.diagnostics import margins
from liveforest.forest.analysis.triplets import Neighbourhoods, TripletSampler, find_neighbourhoods
from liveforest.forest.base import Forest
from liveforest.forest.classes import ClassForest
from liveforest.forest.kernels.draws import bag_draws
from liveforest.forest_options import ForestOptions
from liveforest.replies import Regrowth

N_TREES = 50
OPTIONS = ForestOptions(n_trees=N_TREES, poisson_rate=1, memory_mb=65536, ridge=False)  # A third is out of each bag.
LEAF_SHARE = 1 / 8  # of the samples, so that a batch holds a few leaf-mates in each tree
CLASS_RUN = 4  # samples of one class that go into a batch together, so that each has positives
TRIPLETS_PER_ANCHOR = 16
MAX_WATCHED = 300  # held-out samples that each regrowth is measured on


def leaves_of(forest: Forest, features: np.ndarray) -> Neighbourhoods:
    return find_neighbourhoods(forest, np.ascontiguousarray(features, float), int(len(features) * LEAF_SHARE))


class Miner:
    """Rows number all of a round's samples. `leaves` hold only the `trained` ones.

    `labels` are as `Task.kinds` gives them, and `points` as `Task.points` does.
    """

    def __init__(
        self,
        labels: np.ndarray,
        trained: np.ndarray,
        held: np.ndarray,
        leaves: Neighbourhoods,
        negatives: str,
        seed: int,
        report: Callable[[Regrowth], None],
        points: np.ndarray | None = None,
    ) -> None:
        self.labels, self._points, self.has_classes = labels, points, points is None
        self.trained, self.watched = trained, held[-MAX_WATCHED:]
        self.rng = np.random.default_rng(seed)
        self._leaves, self._negatives, self._report = leaves, negatives, report
        self._out_of_bag: np.ndarray | None = None  # [tree, trained row], of regrown trees

    def batches(self, size: int, confused: bool = False) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Without end: rows, and triplets among them by their place in the batch, from the newest leaves.

        Drawing within the batch lets each embedded image serve in many triplets. With `confused`, a batch has
        classes that one tree puts side by side, since of many classes a random few are easily told apart.
        """
        labels = self.labels[self.trained]
        classes = np.split(np.argsort(labels), np.cumsum(np.bincount(labels))[:-1])
        while True:
            shuffled = map(self.rng.permutation, classes)
            runs = [run for each in shuffled for run in np.array_split(each, len(each) // CLASS_RUN or 1)]
            runs = [runs[i] for i in self.rng.permutation(len(runs)) if len(runs[i])]
            order = np.concatenate(self._side_by_side(runs, size) if confused else runs)
            for batch in np.array_split(order, len(order) // size or 1):
                out_of_bag = None if self._out_of_bag is None else self._out_of_bag[:, batch]
                sampler = TripletSampler(self._leaves.within(batch), labels[batch], self._negatives, out_of_bag)
                triplets = sampler.draw(np.arange(len(batch)).repeat(TRIPLETS_PER_ANCHOR), self.rng)
                yield self.trained[batch], self._in_order(self.trained[batch], triplets)

    def _side_by_side(self, runs: list[np.ndarray], size: int) -> list[np.ndarray]:
        """Of a few batches' runs at a time, each batch takes two stretches of one tree's order."""
        stretches, n_sorted, n_runs = [], 16 * size // CLASS_RUN, max(1, size // CLASS_RUN // 2)
        for start in range(0, len(runs), n_sorted):
            rank = self._leaves.rank[self.rng.integers(len(self._leaves.rank))]
            near = sorted(runs[start : start + n_sorted], key=lambda run: rank[run[0]])
            stretches += [np.concatenate(near[first : first + n_runs]) for first in range(0, len(near), n_runs)]
        return [stretches[i] for i in self.rng.permutation(len(stretches))]

    def _in_order(self, rows: np.ndarray, triplets: np.ndarray) -> np.ndarray:
        """Those whose positive's target is clearly nearer to the anchor's than the negative's is."""
        if self._points is None:
            return triplets
        anchor, positive, negative = self._points[rows[triplets]].transpose(1, 0, 2)
        return triplets[1.25 * np.linalg.norm(anchor - positive, axis=1) < np.linalg.norm(anchor - negative, axis=1)]

    def regrow(self, features: np.ndarray, trained: str, loss: float | None) -> None:
        order = self.rng.permutation(len(self.trained))
        forest = self.measure(features, trained, loss, order)
        draws = np.empty((len(order), N_TREES), np.uint8)
        bag_draws(forest.rules, forest.trees.state, order.argsort(), draws)
        self._leaves, self._out_of_bag = leaves_of(forest, features[self.trained]), draws.T == 0

    def measure(
        self, features: np.ndarray, trained: str, loss: float | None, order: np.ndarray | None = None
    ) -> Forest:
        """Grow trees on the features, and report how they do."""
        options = OPTIONS.model_copy(update={"seed": int(self.rng.integers(2**62))})
        order = self.rng.permutation(len(self.trained)) if order is None else order
        rows, n_classes = self.trained[order], int(self.labels.max()) + 1
        forest = ClassForest.blank(options, features.shape[1], n_classes)
        forest.learn(features[rows], self.labels[rows].tolist(), np.ones(len(rows)))
        x, labels = np.ascontiguousarray(features[self.watched], float), self.labels[self.watched]
        found = margins(forest.trees.leaves["label"][np.arange(N_TREES), forest.apply(x)], labels, n_classes)
        accuracy = float((forest.estimate(x).argmax(axis=1) == labels).mean())
        strength, correlation, bound = (each if np.isfinite(each) else None for each in found)
        self._report(
            Regrowth(
                trained=trained,
                loss=loss,
                accuracy=accuracy,
                strength=strength,
                correlation=correlation,
                error_bound=bound,
            )
        )
        return forest
