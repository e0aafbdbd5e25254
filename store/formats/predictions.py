"""A prediction that waits for its label, as stored."""

import time
from collections.abc import Set
from typing import Any, NamedTuple, Self

import numpy as np

from liveforest.data.samples.inputs import PART_TYPES
from liveforest.data.samples.metadata import parse_metadata
from liveforest.packing import narrowed, pack, unpack
from liveforest.records import Label, classes_of
from liveforest.spec import FEATURES

# Version 1 has no `may_push`. Up to version 2 there is no text, and a label is a class. Up to 3 there is no evidence,
# and up to 4 no check, and none is unlabelled.
VERSION = 5


class Served(NamedTuple):
    label: Label | None  # None if the model abstained, or had learnt nothing
    likeliest: dict[str, float]  # the first few probabilities
    at: float  # in seconds since 1970
    fields: dict[str, Any]  # what its sample gets beside the id, label and image: features, text, metadata and group
    trunk: str  # the key of the one that gave the vector
    vector: np.ndarray  # the head's input; empty if the model had learnt nothing
    digest: str | None = None  # of the input as it came, before any crop or scaling
    may_push: bool = False  # whether the key that asked for it could have pushed it as a sample
    has_image: bool = False
    evidence: list[float] | None = None  # as the task gives it
    check: list[float] | None = None  # for the answer log
    is_unlabelled: bool = False  # whether it was sent to be labelled, and not to be answered

    @property
    def metadata(self) -> str | None:
        """As a sample has it."""
        return parse_metadata(self.fields["metadata"])

    def is_within(self, life_s: float) -> bool:
        """An unlabelled sample waits for ever."""
        return self.is_unlabelled or time.time() - self.at < life_s

    def without_other_classes(self, classes: Set[str]) -> Self | None:
        """None if it names no other. An answer that was another counts as not given."""
        likeliest = {label: p for label, p in self.likeliest.items() if label in classes}
        if not classes >= set(classes_of(self.label)):
            return self._replace(label=None, likeliest=likeliest, evidence=None, check=None)
        return None if likeliest == self.likeliest else self._replace(likeliest=likeliest, check=None)

    def as_item(self, file: bytes = b"") -> dict[str, Any]:
        """Its sample as a request would hold it. One that came as a list of values alone has only its vector."""
        item = self.fields | ({"image": file} if file else {})
        return item if item.keys() & {FEATURES, *PART_TYPES} else item | {FEATURES: self.vector.tolist()}


def write_served(served: Served) -> bytes:
    meta = served._asdict()
    return pack(
        "prediction",
        VERSION,
        meta,
        {"vector": narrowed(meta.pop("vector"), "<f2" if served.vector.dtype == np.float16 else "<f4")},
    )


def read_served(data: bytes) -> Served:
    meta, arrays = unpack("prediction", VERSION, data)
    return Served(**meta, vector=arrays["vector"])
