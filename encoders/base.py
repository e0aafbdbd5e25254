"""What the rest of the project knows of a kind of input."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from liveforest.data.samples import Input, Sample, parse_json
from liveforest.data.schema import Schema
from liveforest.limits import MAX_FEATURES
from liveforest.records import Spans
from liveforest.spec import ModelSpec, Weights

from .head import Head
from .recipe import Recipe, key_of

if TYPE_CHECKING:
    from .training.tunable import Tunable


class Prepared(NamedTuple):
    """A sample on its way to being learnt."""

    ready: Any  # for `Encoder.encode_prepared`
    file: bytes = b""  # to store, so that another trunk can embed it again


class Kept(NamedTuple):
    """What a prediction leaves behind, so that its label can make a sample of it."""

    vector: np.ndarray  # the head's input, or empty
    file: bytes = b""
    features: Any = None  # as they came
    text: str | None = None

    def content(self) -> dict[str, Any]:
        """As a request would hold it."""
        parts = {"image": self.file, "features": self.features, "text": self.text}
        return {name: part for name, part in parts.items() if part} or {"features": self.vector.tolist()}


class Encoder(ABC):
    """How one kind of input is checked, stored and made a vector, under one generation's trunk.

    It is cheap to make, and loads a network only when it needs one.
    """

    kind: ClassVar[str]  # the model's `input`
    batch_size: ClassVar[int]  # of the entries that an extractor takes at once
    has_trunk: ClassVar[bool] = False  # If so it is slow, takes a backbone, and is a `TrunkEncoder`.

    def __init__(self, spec: ModelSpec, recipe: Recipe | None, device: str) -> None:
        self.spec, self.recipe, self.device = spec, recipe, device

    @staticmethod
    @abstractmethod
    def check(given: Input) -> None:
        """Refuse content that no model could read."""

    @staticmethod
    @abstractmethod
    def most_features(schema: Schema) -> int:
        """How wide the forest's rows may be."""

    @abstractmethod
    def encode(self, schema: Schema, inputs: Sequence[Input]) -> np.ndarray:
        """The head's input for each prediction."""

    @abstractmethod
    def prepare(self, sample: Sample) -> Prepared:
        """The part of learning a sample that its content can make fail."""

    @abstractmethod
    def encode_prepared(self, schema: Schema, prepared: Sequence[Any]) -> np.ndarray:
        """The head's input for each sample."""

    @abstractmethod
    def keep(self, given: Input, item: Mapping[str, Any], vector: np.ndarray) -> Kept:
        """`item` is what `given` was parsed from. `vector` is empty if it has not been encoded."""

    @abstractmethod
    def recall(self, schema: Schema, kept: Kept, trunk: str) -> np.ndarray | None:
        """Today's vector for what was kept under that trunk's key, if it can be had without running a network."""

    @abstractmethod
    def features_in(self, schema: Schema, vector: np.ndarray, cells: bytes) -> dict[str, Any] | list[Any]:
        """A stored original's vector and cells, as near as can be to what its sender gave."""

    @abstractmethod
    def untrained_head(self, schema: Schema, vectors: np.ndarray) -> Head:
        """One that standardises these vectors, from which a round's training starts."""

    def spans(self, schema: Schema) -> Spans:
        """Of the vector's embedded parts, if the forest is to treat each as a whole."""
        return ()

    def probe(self, schema: Schema) -> np.ndarray | None:
        """The vector of a fixed input, which shows that the trunk runs and what weights it has."""
        return None

    def new_pins(self, schema: Schema) -> dict[str, Weights]:
        """By the spec's field: the weights of each pretrained network that it runs, and that has no pin yet."""
        return {}


class TrunkEncoder(Encoder):
    """One whose vectors come from pretrained networks."""

    has_trunk = True

    @abstractmethod
    def encode_stored(self, schema: Schema, inputs: Sequence[Input]) -> np.ndarray:
        """The vectors of samples as their originals have them, with `Prepared.file` for an image."""

    @abstractmethod
    def save_network(self, schema: Schema, folder: Path) -> None:
        """The pretrained networks, for an export."""

    @abstractmethod
    def use_network(self, schema: Schema, folder: Path) -> None:
        """Take the pretrained networks from a folder that `save_network` filled, and not by their names."""

    @staticmethod
    def most_features(schema: Schema) -> int:
        return MAX_FEATURES

    def recall(self, schema: Schema, kept: Kept, trunk: str) -> np.ndarray | None:
        return kept.vector.astype(float) if trunk == key_of(self.recipe) and len(kept.vector) else None

    def features_in(self, schema: Schema, vector: np.ndarray, cells: bytes) -> dict[str, Any] | list[Any]:
        if not cells:
            return list(vector.tolist())
        features = parse_json("features", cells)
        return schema.shown(features) if isinstance(features, dict) else list(features)

    def untrained_head(self, schema: Schema, vectors: np.ndarray) -> Head:
        return Head.untrained_for_trunk(vectors, self.recipe.widths if self.recipe else vectors.shape[1:])


class OneTrunkEncoder(TrunkEncoder):
    """One with a single network, which a round can train or replace."""

    pin_field: ClassVar[str]  # of the spec

    @property
    @abstractmethod
    def serving(self) -> Recipe: ...

    @abstractmethod
    def weights_of(self, name: str, pin: Weights | None = None) -> Weights | None:
        """Those of a pretrained network, if they can be told from others."""

    @abstractmethod
    def tunable(self, recipe: Recipe, schema: Schema, inputs: Sequence[Input], cache: bool) -> "Tunable":
        """The recipe's network, ready to be trained on stored samples."""

    def new_pins(self, schema: Schema) -> dict[str, Weights]:
        weights = None if self.recipe or self.serving.pin else self.weights_of(self.serving.name)
        return {self.pin_field: weights} if weights else {}
