"""The forest for callers whose data is in torch tensors."""

import copy
from typing import Any, Self

import torch
from torch import Tensor

from liveforest.data.cells.values import MAX_NUMBER
from liveforest.devices import pick_device
from liveforest.errors import InvalidInput

from ..classes import ClassForest
from ..estimators.inputs import with_columns
from ..estimators.sklearn import OnlineForestClassifier
from .trees import TensorTrees
from .triplets import draw_triplets, neighbourhoods


class TensorForest:
    """A copy of an `OnlineForestClassifier`, new or trained, on a torch device.

    Rows are tensors of numbers, with NaN for a missing one. Labels are whole numbers.

    Parameters
    ----------
    classifier
        Gives the options, and all that it has learnt. It is left as it is.
    device
        "cuda", "cuda:N", "cpu" or "auto".

    Examples
    --------
    >>> x, y = torch.tensor([[0.1], [0.9]] * 10), torch.tensor([3, 7] * 10)
    >>> forest = TensorForest(OnlineForestClassifier(n_trees=20), "cpu").partial_fit(x, y)
    >>> forest.to_classifier().predict([[0.15], [0.95]]).tolist()
    [3, 7]
    """

    def __init__(self, classifier: OnlineForestClassifier, device: str | torch.device = "cuda") -> None:
        self.device, self._classifier = pick_device(str(device)), copy.copy(classifier)
        forest = classifier._forest
        self._labels: list[Any] = list(forest.labels) if forest else []
        self._engine = TensorTrees(forest, self.device) if forest else None

    @property
    def classes_(self) -> list[Any]:
        return sorted(self._labels)

    def partial_fit(self, X: Tensor, y: Tensor) -> Self:
        """Learn a batch as a whole, whatever its order."""
        x, y = self._rows(X), torch.as_tensor(y, device=self.device)
        if y.shape != (len(x),) or y.is_floating_point() or any(isinstance(label, str) for label in self._labels):
            raise InvalidInput(f"y must hold one whole number for each of {len(x)} rows, as must any earlier labels.")
        if self._engine is None:
            self._classifier._columns = with_columns({}, range(x.shape[1]))
            blank = ClassForest.blank(self._classifier._new_forest().options, x.shape[1], 0)
            self._engine = TensorTrees(blank, self.device)
        labels, index = y.unique(return_inverse=True)
        self._engine.add_classes(new := sorted(set(labels.tolist()) - set(self._labels)))
        self._labels += new
        class_of = {label: c for c, label in enumerate(self._labels)}
        classes = torch.tensor([class_of[label] for label in labels.tolist()], device=self.device)
        self._engine.learn(x, classes[index], x.new_ones(len(x)))
        return self

    def predict_proba(self, X: Tensor) -> Tensor:
        """Of shape (rows, classes), in the order of `classes_`."""
        order = sorted(range(len(self._labels)), key=self._labels.__getitem__)
        return self._fitted().predict_proba(self._rows(X))[:, order]

    def apply(self, X: Tensor) -> Tensor:
        """Each row's leaf in each tree, of shape (rows, n_trees)."""
        return self._fitted().apply(self._rows(X))

    def triplets(
        self, X: Tensor, y: Tensor, anchors: Tensor, *, negatives: str = "strengthened", min_size: int = 8
    ) -> Tensor:
        """Rows of (anchor, positive, negative), which number the rows of X. An anchor that lacks either is left out.

        Negatives come from the smallest branch around the anchor that holds `min_size` rows.
        """
        trees, x, anchors = self._fitted(), self._rows(X), torch.as_tensor(anchors, device=self.device)
        if negatives not in ("strengthened", "generalized"):
            raise InvalidInput(f'negatives is {negatives!r}. Give "strengthened" or "generalized".')
        if len(y) != len(x) or ((anchors < 0) | (anchors >= len(x))).any():
            raise InvalidInput(f"X has {len(x)} rows. Give a label for each, and anchors that number them.")
        labels = torch.as_tensor(y, device=self.device).unique(return_inverse=True)[1]
        return draw_triplets(
            neighbourhoods(trees.splits, x, min_size), labels, anchors, negatives == "strengthened", trees.rng
        )

    def to_classifier(self) -> OnlineForestClassifier:
        """An ordinary forest, which saves, loads and goes on learning on the CPU."""
        classifier = copy.copy(self._classifier)
        classifier._forest, classifier._sorted = self._fitted().to_forest(self._labels), None
        return classifier

    def _fitted(self) -> TensorTrees:
        if self._engine is None:
            raise InvalidInput("this forest has learnt nothing yet. Call partial_fit first.")
        return self._engine

    def _rows(self, X: Tensor) -> Tensor:
        x = torch.as_tensor(X, device=self.device).detach()
        x = x if x.dtype in (torch.float32, torch.float64) else x.float() if x.is_floating_point() else x.double()
        width = self._engine.n_features if self._engine else None
        if x.ndim != 2 or not x.numel() or width not in (None, x.shape[1]):
            raise InvalidInput(f"X has shape {tuple(x.shape)}. Give rows of {width or 'some'} numbers.")
        if (x.abs() > MAX_NUMBER).any():
            raise InvalidInput("X holds infinity, or a value beyond float32. Scale it, or make it NaN.")
        return x
