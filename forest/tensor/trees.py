"""The forest's twin on a torch device, and the way from each to the other."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from liveforest.data.cells.values import TEXT_FLOOR
from liveforest.devices import pick_device
from liveforest.errors import InvalidInput

from ..classes import ClassForest
from ..graft import Grown, can_grow_at_once, graft
from ..kernels.layout import Samples
from ..kernels.votes import SEEN, WEIGHT
from ..memory import survivors
from ..ridge.arrays import MAX_MEMBERS, Past
from ..upgrades import weight_counts
from .growth import Growth
from .ridge import blended
from .splits import Splits
from .votes import Leaves, trees_answers, weighted

VALUES_AT_ONCE = {"cuda": 2**26, "cpu": 2**20}  # in the largest tensor of a prediction
N_FOR_SPREAD = 2048
N_TESTED = 256  # rows at the end of a batch, on which the blend is scored before they are learnt


def _signed(number: int) -> int:
    return number - 2**64 * (number >= 2**63)


def _bag(forest: ClassForest, numbers: Tensor) -> Tensor:
    """The Poisson draws of `draws.poisson`, as uint8[tree, sample]. int64 wraps as its uint64 does."""
    keys, cdf = forest.trees.state["key"].astype(np.int64), forest.rules["bag_cdf"][0].copy()
    z = torch.from_numpy(keys).to(numbers.device)[:, None] + (numbers + 1) * _signed(0x9E3779B97F4A7C15)

    def shifted(bits: int) -> Tensor:
        return z >> bits & 2 ** (64 - bits) - 1

    z = (z ^ shifted(30)) * _signed(0xBF58476D1CE4E5B9)
    z = (z ^ shifted(27)) * _signed(0x94D049BB133111EB)
    z = z ^ shifted(31)
    return torch.searchsorted(torch.from_numpy(cdf).to(z.device), shifted(11).double() * 2.0**-53, right=True).byte()


class TensorTrees:
    """Made from a forest, which it leaves as it is. Rows are float32 or float64 on its device.

    It learns a batch as a whole, and does not watch for drift: it forgets only by evicting its oldest samples.
    """

    def __init__(self, forest: ClassForest, device: torch.device | str) -> None:
        self.device, self.options, self.n_features = torch.device(device), forest.options, forest.n_features
        self._origin: ClassForest | None = copy.deepcopy(forest)  # until it learns
        self._shell = self._blank()  # which holds the rules and the trees' settings
        self.scores, size = copy.deepcopy(forest.scores), forest.memory.size
        x, labels, weights, numbers, _ = forest.memory.samples
        self._n_seen, self.pinned = forest.memory.n_seen, set(forest.memory.pinned)
        self._x, self._weights = self._put(x[:size, : self.n_features]), self._put(weights[:size].astype(float))
        self._labels, self._numbers = self._put(labels[:size].astype(np.int64)), self._put(numbers[:size])
        self._voices = self._put(forest.trees.state["voice"])
        room = int(forest.trees.state["splits_end"].max()) + 1
        self.splits = Splits.of(forest.trees, room, self.device)
        self._leaves = Leaves.of(forest.trees, room, self.device)
        self.rng = torch.Generator(self.device).manual_seed(forest.options.seed)
        self._growth: Growth | None = None
        self._n_grown_on = 0
        self._ridge, self._usual_weight = copy.deepcopy(forest.ridge), float(forest.rules["usual_weight"][0])

    def add_classes(self, labels: list[Any]) -> None:
        self._shell.scores = self.scores
        self._shell._add_classes(labels)
        self.scores = self._shell.scores
        if self._ridge:
            self._ridge.add_classes(len(labels))

    def apply(self, x: Tensor) -> Tensor:
        """Each row's leaf in each tree."""
        return torch.cat([self.splits.leaves(some).T for some in self._in_turn(x)])

    def predict_proba(self, x: Tensor) -> Tensor:
        answers, classes = self._predict_by_trees(x), self.scores.classes
        if not self._ridge:
            return weighted(answers, classes[WEIGHT])
        parts = zip(x.split(N_FOR_SPREAD), answers.split(N_FOR_SPREAD), strict=True)
        class_weights = classes[WEIGHT] * (classes[SEEN] > 0)
        answers = torch.cat([blended(self._ridge, some, trees, class_weights) for some, trees in parts])
        return weighted(answers, np.ones(len(class_weights)))  # which breaks ties

    def _predict_by_trees(self, x: Tensor) -> Tensor:
        shift = torch.arange(self.options.n_trees, device=self.device)[:, None] * self.splits.room
        memory = self._voices, self._labels, self._weights, self._usual_weight, self._put(self.scores.latest).long()
        votes = (self._leaves.votes(self.splits.leaves(some) + shift, *memory) for some in self._in_turn(x))
        return torch.cat([trees_answers(each, self.scores) for each in votes])

    def learn(self, x: Tensor, labels: Tensor, weights: Tensor) -> None:
        """Leaves split as samples come. All trees are regrown when their samples have doubled, or some are evicted."""
        if not can_grow_at_once(self.options):
            raise InvalidInput('tests="svm" and balanced_splits are grown on the CPU only. Leave them out.')
        tested = slice(max(0 if len(self._x) else 2 * N_TESTED, len(x) - N_TESTED), None)
        if self._ridge and len(x[tested]):
            if not len(self._x):
                self._learn(x[: tested.start], labels[: tested.start], weights[: tested.start])
                x, labels, weights, tested = x[tested], labels[tested], weights[tested], slice(None)
            trees, known = self._predict_by_trees(x[tested]), self.scores.classes[SEEN]
            rows, classes = x[tested].double().contiguous().cpu().numpy(), labels[tested].int().cpu().numpy()
            self._ridge.score(rows, classes, trees.cpu().numpy(), known, self._n_seen + len(x) - len(trees))
        self._learn(x, labels, weights)

    def _learn(self, x: Tensor, labels: Tensor, weights: Tensor) -> None:
        numbers = torch.arange(self._n_seen, self._n_seen + len(x), device=self.device)
        self._x = torch.cat([self._x, x]) if len(self._x) else x.clone()
        self._labels, self._weights = torch.cat([self._labels, labels]), torch.cat([self._weights, weights.double()])
        self._numbers, self._n_seen = torch.cat([self._numbers, numbers]), self._n_seen + len(x)
        evicting = len(self._x) > self._shell.capacity
        if self._growth is None or evicting or len(self._x) >= 2 * self._n_grown_on:
            self._keep(self._shell.capacity * 7 // 8 if evicting else len(self._x))
            self._growth, self._n_grown_on, self._origin = Growth(self._shell, self.device), len(self._x), None
        draws, n_classes = _bag(self._shell, self._numbers), len(self.scores.latest)
        self._growth.take(self._x, self._labels, draws, self._spread(), self.rng)
        self.splits = self._growth.splits
        self._leaves = Leaves.counted(
            self._growth.leaf, draws, self._labels, self._weights, self.splits.room, n_classes
        )
        self._take_note(labels, weights)
        if self._ridge:
            self._ridge.take_batch(self._past(self._ridge.members), self._n_seen - len(x))

    def to_forest(self, labels: list[Any]) -> ClassForest:
        forest = copy.deepcopy(self._origin) if self._origin else self._grafted()
        forest.labels = []
        forest._name(labels)
        return forest

    def _grafted(self) -> ClassForest:
        assert self._growth
        forest, (root, child, tests) = self._blank(), self.splits
        forest.scores, forest.memory.pinned = copy.deepcopy(self.scores), set(self.pinned)
        splits = np.zeros(child.shape[:2], forest.trees.splits.dtype)
        for name, part in {"child": child, **tests._asdict()}.items():
            splits[name] = part.cpu().numpy()
        samples = Samples(*(each.cpu().numpy() for each in (self._x, self._labels, self._weights, self._numbers)))
        n_splits, spread = self._growth.n_splits.cpu().numpy(), self._spread().cpu().numpy()
        graft(
            forest, Grown(root.cpu().numpy(), n_splits, splits, spread, self._growth.leaf.int().cpu().numpy()), samples
        )
        forest.ridge = copy.deepcopy(self._ridge)
        forest.octaves, forest.rules["usual_weight"] = weight_counts(samples.weight).values()
        return forest

    def _past(self, members: np.ndarray) -> Past:
        """The ridge's members and as many samples again as it could take, on the host."""
        labels, numbers = self._labels.cpu().numpy(), self._numbers.cpu().numpy()
        kept = self._put(survivors(labels, numbers, set(members.tolist()), 2 * MAX_MEMBERS))
        parts = self._x[kept].double(), self._labels[kept].int(), self._weights[kept].float(), self._numbers[kept]
        samples = Samples(*(part.contiguous().cpu().numpy() for part in parts))
        return Past(samples, np.arange(len(kept)), self.n_features, self._usual_weight, self._n_seen - 1)

    def _blank(self) -> ClassForest:
        return ClassForest.blank(self.options, self.n_features, 0)

    def _put(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array.copy()).to(self.device)

    def _in_turn(self, x: Tensor) -> tuple[Tensor, ...]:
        per_tree = max(self.splits.tests.feature.shape[-1], int(self._leaves.n_tallies.max()))
        per_row = max(self.options.n_trees * per_tree, len(self.scores.latest))
        return x.split(max(1, VALUES_AT_ONCE[self.device.type] // per_row))

    def _keep(self, n_kept: int) -> None:
        """Evict as `Memory` does. That needs only the labels, so the rows stay on the device."""
        labels, numbers = self._labels.cpu().numpy(), self._numbers.cpu().numpy()
        kept = self._put(survivors(labels, numbers, self.pinned, n_kept))
        if len(kept) < len(labels):
            self._x, self._labels, self._weights, self._numbers = (
                each[kept] for each in (self._x, self._labels, self._weights, self._numbers)
            )

    def _spread(self) -> Tensor:
        some = self._x[:: len(self._x) // N_FOR_SPREAD + 1].double()
        some = some.masked_fill(some >= TEXT_FLOOR, torch.nan)
        return ((some - some.nanmean(dim=0)) ** 2).nanmean(dim=0).nan_to_num()

    def _take_note(self, labels: Tensor, weights: Tensor) -> None:
        classes, latest = self.scores.classes, self.scores.latest
        classes[SEEN] += torch.bincount(labels, weights.double(), len(latest)).cpu().numpy()
        if self.options.class_weight == "balanced":
            classes[WEIGHT] = 1 / np.where(classes[SEEN] > 0, classes[SEEN], 1)
        slots = torch.arange(len(self._labels), device=self.device)
        latest[:] = slots.new_zeros(len(latest)).scatter_reduce_(0, self._labels, slots, "amax").cpu().numpy()


def grown_on(device: str, blank: ClassForest, x: np.ndarray, classes: list[int], weights: list[float]) -> ClassForest:
    """What a forest with its columns and classes becomes by learning these as one batch."""
    twin = TensorTrees(blank, pick_device(device))
    twin.learn(*(torch.tensor(np.array(each), device=twin.device) for each in (x, classes, weights)))
    return twin.to_forest(blank.labels)
