"""What the rest of the project knows of a type of part."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from liveforest.data.schemas.preprocessing import Preprocessing
from liveforest.records import Patches
from liveforest.spec import ModelSpec, Weights

from .recipe import Recipe

if TYPE_CHECKING:
    from .training.tunable import Tunable


class PartEncoder(ABC):
    """How one type of part is checked, kept, made a vector and tuned. It loads its network only when it needs it."""

    type: ClassVar[str]
    batch_size: ClassVar[int]  # of the entries that an extractor takes at once, until it finds that more are quick too
    usual_width: ClassVar[int]  # for planning memory, before a network is loaded
    backbone_field: ClassVar[str]  # of the spec and of the server's settings
    pin_field: ClassVar[str]  # of the spec
    is_span_alone: ClassVar[bool]  # whether the forest treats its vector as a whole even with no other beside it
    name_pattern: ClassVar[str] = "{}"  # which makes a description of a class's name
    name_sharpness: ClassVar[float]  # which makes logits of the cosines between a sample and those

    def __init__(self, spec: ModelSpec, recipe: Recipe | None, device: str) -> None:
        self.spec, self.recipe, self.device = spec, recipe, device

    @property
    def serving(self) -> Recipe:
        name, pin = getattr(self.spec, self.backbone_field), getattr(self.spec, self.pin_field)
        return self.recipe or Recipe(str(name), embedding=self.spec.embedding, pin=pin, kind=self.type)

    @property
    @abstractmethod
    def width(self) -> int: ...

    @staticmethod  # noqa: B027
    def check(content: Any) -> None:
        """Refuse what no model could read, beyond what parsing has."""

    def keep(self, content: Any) -> Any:
        """What to store, so that it can be embedded again."""
        return content

    def prepare(self, content: Any) -> tuple[Any, Any]:
        """The work that its content can make fail: what to give `embed`, and what to keep."""
        return content, content

    @abstractmethod
    def embed(self, preprocessing: Preprocessing, contents: Sequence[Any]) -> np.ndarray:
        """Each is as it came, as it was kept, or as it was prepared."""

    def patches(self, preprocessing: Preprocessing, contents: Sequence[Any]) -> list[Patches] | None:
        """Of the same contents, if it sees them patch by patch."""
        return None

    @property
    def knows_words(self) -> bool:
        """Whether `embed_words` may be asked."""
        return True

    @abstractmethod
    def embed_words(self, texts: Sequence[str]) -> np.ndarray:
        """To compare with the last values of its vectors."""

    def shown(self, vector: np.ndarray) -> np.ndarray:
        """The network's own part of a vector."""
        return vector

    @abstractmethod
    def probe(self) -> np.ndarray:
        """The vector of a fixed input, which shows that the trunk runs and what weights it has."""

    @abstractmethod
    def network(self, name: str, pin: Weights | None = None) -> Any:
        """A pretrained one, with its `pin` and a way to `save` it."""

    @abstractmethod
    def use_network(self, folder: Path) -> None:
        """Take it from an export's folder, and not by its name."""

    def save_network(self, folder: Path) -> None:
        self.network(self.serving.name, self.serving.pin).save(folder)

    @abstractmethod
    def tunable(self, recipe: Recipe, preprocessing: Preprocessing, kept: Sequence[Any], cache: bool) -> "Tunable":
        """The recipe's network, ready to be trained on these."""
