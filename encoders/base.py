"""What the rest of the project knows of a kind of input."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from liveforest.data.samples import Input, Sample
from liveforest.data.schema import Schema
from liveforest.limits import MAX_FEATURES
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
    features: dict[str, Any] | None = None  # as they came

    def content(self) -> dict[str, Any]:
        """As a request would hold it."""
        return {"image": self.file} if self.file else {"features": self.features or self.vector.tolist()}


class Encoder(ABC):
    """How one kind of input is checked, stored and made a vector, under one generation's trunk.

    It is cheap to make, and loads a network only when it needs one.
    """

    kind: ClassVar[str]  # the sample's field, and the model's `input`
    batch_size: ClassVar[int]  # of the entries that an extractor takes at once
    has_trunk: ClassVar[bool] = False  # If so it is slow, takes a backbone, and is a `TrunkEncoder`.
    datatype: ClassVar[str]  # in the Open Inference Protocol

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
    def untrained_head(self, vectors: np.ndarray) -> Head:
        """One that standardises these vectors, from which a round's training starts."""

    def probe(self) -> np.ndarray | None:
        """The vector of a fixed input, which shows that the trunk runs and what weights it has."""
        return None

    def weights(self) -> Weights | None:
        """Those of the pretrained network that it runs, if there is one and they can be told from others."""
        return None


class TrunkEncoder(Encoder):
    """One whose vectors come from a pretrained network."""

    has_trunk = True

    @property
    def backbone(self) -> str:
        """The serving network's name."""
        return self.recipe.name if self.recipe else str(self.spec.backbone)

    @property
    def serving(self) -> Recipe:
        return self.recipe or Recipe(self.backbone, embedding=self.spec.embedding, pin=self.spec.weights)

    @abstractmethod
    def encode_files(self, files: Iterable[bytes]) -> np.ndarray:
        """The vectors of samples that were stored as `Prepared.file`."""

    @abstractmethod
    def tunable(self, recipe: Recipe, files: Sequence[bytes], cache: bool) -> "Tunable":
        """The recipe's network, ready to be trained on stored samples."""

    @abstractmethod
    def save_network(self, folder: Path) -> None:
        """The pretrained network, for an export."""

    @abstractmethod
    def use_network(self, folder: Path) -> None:
        """Take the pretrained network from a folder that `save_network` filled, and not by its name."""

    @staticmethod
    def most_features(schema: Schema) -> int:
        return MAX_FEATURES

    def recall(self, schema: Schema, kept: Kept, trunk: str) -> np.ndarray | None:
        return kept.vector.astype(float) if trunk == key_of(self.recipe) and len(kept.vector) else None

    def features_in(self, schema: Schema, vector: np.ndarray, cells: bytes) -> list[Any]:
        return list(vector.tolist())

    def untrained_head(self, vectors: np.ndarray) -> Head:
        return Head.untrained_for_trunk(vectors, self.recipe.widths if self.recipe else vectors.shape[1:])
