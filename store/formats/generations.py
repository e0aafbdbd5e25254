"""A generation's description and head, and its tuned trunk."""

from typing import Any, NamedTuple

from liveforest.encoders.head import Head
from liveforest.encoders.recipe import Recipe
from liveforest.packing import pack, unpack
from liveforest.records import FIRST_GENERATION
from liveforest.spec import Weights

# Version 1 has only the head's arrays. Up to 2 the head has no gain, and up to 3 it always folds. Up to 4 the
# generation has no gain.
HEAD_VERSION = 5

TRUNK_VERSION = 3  # Version 1 names no embedding and no pin, and up to 2 it is for images.


class Generation(NamedTuple):
    id: str
    previous: str = FIRST_GENERATION  # the one that it replaced
    fallback: str = FIRST_GENERATION  # the one that its backbone replaced, where that was first promoted
    restores: int | None = None  # the number of the one that it rolled back to
    trunk: str = ""  # a recipe's key
    backbone: str | None = None  # None if it is the one that the model was created with
    scales: tuple[int, ...] = ()
    depth: str | None = None
    accuracy: float | None = None  # on held-out samples
    created_at: float | None = None
    gain: float | None = None  # as in its `Verdict`; it is negative only if it was forced


def write_head(generation: Generation, head: Head) -> bytes:
    return pack("head", HEAD_VERSION, generation._asdict(), head._asdict())


def read_head(id: str, data: bytes) -> tuple[Generation, Head]:
    meta, arrays = unpack("head", HEAD_VERSION, data)
    return Generation(**{**meta, "id": id}), Head(**arrays)


def write_trunk(trunk: Recipe) -> bytes:
    meta: dict[str, Any] = {"name": trunk.name, "pooled": trunk.pooled, "widths": trunk.widths, "scales": trunk.scales}
    meta |= {"embedding": trunk.embedding, "pin": trunk.pin and trunk.pin.model_dump(), "takes": trunk.kind}
    return pack("trunk", TRUNK_VERSION, meta, trunk.weights)


def read_trunk(key: str, data: bytes) -> Recipe:
    meta, weights = unpack("trunk", TRUNK_VERSION, data)
    pooled, widths, scales = (tuple(meta[field]) for field in ("pooled", "widths", "scales"))
    pin = Weights.parse(meta["pin"]) if meta.get("pin") else None
    return Recipe(
        meta["name"],
        key,
        pooled,
        widths,
        scales,
        weights,
        meta.get("embedding", "output"),
        pin,
        meta.get("takes", "image"),
    )
