"""What a model is: its settings, and the columns and classes that it has been sent."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field

from .errors import InvalidInput
from .forest_options import ForestOptions
from .limits import MAX_CLASSES, MAX_FEATURES
from .samples import Input, Sample
from .tuning import TuningOptions
from .validation import Options


class ModelSpec(Options):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"input": "image", "backbone": "resnet18.a1_in1k", "tuning": {"auto": True}},
                {"input": "features", "forest": {"n_trees": 50, "memory_mb": 64}},
            ]
        }
    )

    input: Literal["features", "image"] | None = None
    """If left out: "image" when a backbone is named, else whatever the first sample is."""
    backbone: str | None = Field(None, min_length=1, max_length=256)
    """A timm or Hugging Face vision model that the server allows."""
    forest: ForestOptions = ForestOptions()
    tuning: TuningOptions = TuningOptions()

    def check_kind(self, name: str, given: Input) -> None:
        if self.input not in (None, given.kind):
            raise InvalidInput(f"model {name!r} takes {self.input}, not {given.kind}. Send {self.input}.")


class Schema:
    """The columns and classes that a model has been sent. It is never changed, only replaced by a larger one."""

    def __init__(self, columns: Sequence[str] = (), named: bool = False, labels: Sequence[str] = ()) -> None:
        self.columns = {name: i for i, name in enumerate(columns)}
        self.named = named
        self.labels = dict.fromkeys(labels)

    def as_document(self) -> dict[str, Any]:
        return {"columns": list(self.columns), "named": self.named, "labels": list(self.labels)}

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
        grown = type(self)(
            list(dict.fromkeys([*self.columns, *names])),
            self.named or sample.names is not None,
            [*self.labels, sample.label],
        )
        if len(grown.columns) > MAX_FEATURES:
            raise InvalidInput(f"features would give the model more than {MAX_FEATURES} columns. Send fewer names.")
        if len(grown.labels) > MAX_CLASSES:
            raise InvalidInput(f"label would give the model more than {MAX_CLASSES} classes. Use a known label.")
        return grown

    def rows(self, inputs: Sequence[Input]) -> np.ndarray:
        """The inputs' values in the columns' order. Unknown names are left out, and absent ones are missing."""
        lists = [given.values for given in inputs if given.names is None and given.values is not None]
        if len(lists) == len(inputs) and all(len(values) == len(self.columns) for values in lists):
            return np.array(lists)
        x = np.full((len(inputs), len(self.columns) + 1), np.nan)  # The extra column takes unknown names.
        for row, given in zip(x, inputs, strict=True):
            if given.names is not None:
                row[[self.columns.get(name, -1) for name in given.names]] = given.values
            elif given.values is not None:
                row[: len(given.values)] = given.values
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
