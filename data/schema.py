"""The columns and classes that a model has been sent."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from liveforest.errors import InvalidInput
from liveforest.limits import MAX_CLASSES, MAX_FEATURES

from .samples import Input, Sample


class Schema:
    """It is never changed, only replaced.

    `columns` are in the order of the forest's rows, in which names that come together are sorted, so that their order
    cannot change the model. `listed` is the order in which they came, which a list of values follows.
    """

    def __init__(
        self, columns: Sequence[str] = (), named: bool = False, labels: Sequence[str] = (), listed: Sequence[str] = ()
    ) -> None:
        self.columns = {name: i for i, name in enumerate(columns)}
        self.listed = list(listed or columns)
        self._reordered = self.listed != list(columns)
        self.named = named
        self.labels = dict.fromkeys(labels)

    def as_document(self) -> dict[str, Any]:
        document = {"columns": list(self.columns), "named": self.named, "labels": list(self.labels)}
        return document | ({"listed": self.listed} if self._reordered else {})

    def with_labels(self, labels: Sequence[str]) -> Self:
        if len(set(labels)) > MAX_CLASSES:
            raise InvalidInput(f"label would give the model more than {MAX_CLASSES} classes. Use a known label.")
        return type(self)(list(self.columns), self.named, labels, self.listed)

    def covers(self, sample: Sample) -> bool:
        if sample.label not in self.labels:
            return False
        if sample.values is None:
            return True
        if sample.names is None:
            return len(sample.values) == len(self.columns)
        return self.named and all(name in self.columns for name in sample.names)

    def including(self, sample: Sample) -> Self:
        self.check_shape(sample)
        names = sample.names or map(str, range(0 if self.columns or sample.values is None else len(sample.values)))
        new = [name for name in names if name not in self.columns]
        columns = [*self.columns, *sorted(new, key=lambda name: (len(name), name))]
        grown = type(self)(columns, self.named or sample.names is not None, (), self.listed + new)
        if len(grown.columns) > MAX_FEATURES:
            raise InvalidInput(f"features would give the model more than {MAX_FEATURES} columns. Send fewer names.")
        return grown.with_labels([*self.labels, sample.label])

    def rows(self, inputs: Sequence[Input]) -> np.ndarray:
        """The inputs' values in the columns' order. Unknown names are left out, and absent ones are missing."""
        lists = [given.values for given in inputs if given.names is None and given.values is not None]
        if len(lists) == len(inputs) and not self._reordered and all(len(each) == len(self.columns) for each in lists):
            return np.array(lists)
        x = np.full((len(inputs), len(self.columns) + 1), np.nan)  # The extra column takes unknown names.
        for row, given in zip(x, inputs, strict=True):
            if given.names is not None:
                row[[self.columns.get(name, -1) for name in given.names]] = given.values
            elif given.values is not None:
                row[[self.columns[name] for name in self.listed[: len(given.values)]]] = given.values
        return x[:, :-1].copy()

    def check_for_prediction(self, given: Input) -> None:
        self.check_shape(given)
        if given.names is not None and self.columns.keys().isdisjoint(given.names):
            known = ", ".join(list(self.columns)[:5])
            raise InvalidInput(f"features has none of this model's names. Use names such as {known}.")

    def check_shape(self, given: Input) -> None:
        if given.values is None or not self.columns:
            return
        n = len(self.columns)
        if given.names is not None and not self.named:
            raise InvalidInput(f"features is an object, but this model learnt lists. Send a list of {n} values.")
        if given.names is None and len(given.values) != n:
            fix = ", or an object of named values" if self.named else ", or use another model name"
            raise InvalidInput(
                f"features has {len(given.values)} values, but this model takes {n}. Send {n} values{fix}."
            )
