"""Each generation's backbone and where it came from, as stored."""

from collections.abc import Iterable

from liveforest.encoders.head import Head
from liveforest.encoders.recipe import Backbone, Recipe
from liveforest.errors import DamagedFile
from liveforest.records import FIRST_GENERATION, generation_number

from .documents import Pieces, pieces_of, read_pieces, write_pieces
from .fences import Fence
from .formats.generations import Generation, read_head, read_trunk, write_head, write_trunk
from .roles import Blobs

N_GENERATIONS_KEPT = 10  # generations that can be rolled back to, beside the first
N_VECTORS_KEPT = 2


def numbered_through(keys: Iterable[str], kind: str, last: int) -> list[str]:
    """Of blob keys such as "KIND:NUMBER-TOKEN/PIECE", those of one kind up to a number."""
    return [key for key in keys if key.startswith(f"{kind}:") and generation_number(key[len(kind) + 1 :]) <= last]


def head_blob(generation: Generation, head: Head) -> tuple[str, bytes]:
    return f"head:{generation.id}", write_head(generation, head)


def trunk_blobs(trunk: Recipe) -> Pieces:
    return pieces_of(f"trunk:{trunk.key}", write_trunk(trunk))


class Generations:
    def __init__(self, blobs: Blobs, name: str) -> None:
        self._blobs = blobs
        self._name = name

    def save(self, generation: Generation, backbone: Backbone) -> Fence:
        """A trunk is stored once, under the generation that it was made for. Returns a fence on both."""
        trunk = backbone.trunk
        pieces = trunk_blobs(trunk) if trunk and trunk.key == generation.id else ()
        return write_pieces(self._blobs, self._name, [*pieces, head_blob(generation, backbone.head)])

    def describe(self, id: str) -> Generation:
        return Generation(id) if id == FIRST_GENERATION else self._read_head(id)[0]

    def backbone(self, id: str) -> Backbone:
        if id == FIRST_GENERATION:
            return Backbone.first()
        generation, head = self._read_head(id)
        key = generation.trunk
        return Backbone(read_trunk(key, read_pieces(self._blobs, self._name, f"trunk:{key}")) if key else None, head)

    def lineage(self, id: str) -> list[Generation]:
        """This generation, the kept ones before it, and the first."""
        found: list[Generation] = []
        while id != FIRST_GENERATION and len(found) < N_GENERATIONS_KEPT:
            found.append(self.describe(id))
            id = found[-1].previous
        return [*found, Generation(FIRST_GENERATION)]

    def discard(self, id: str) -> None:
        """Delete a candidate that was never promoted, and now never will be."""
        keys = self._blobs.keys(self._name)
        self._blobs.delete(self._name, [key for key in keys if key.partition(":")[2].partition("/")[0] == id])

    def forget_before(self, id: str) -> None:
        """For one without a tuned trunk, once every checkpoint has reached it. It then follows the first."""
        generation, head = self._read_head(id)
        self._blobs.put(self._name, *head_blob(generation._replace(previous=FIRST_GENERATION), head))
        keys = self._blobs.keys(self._name)
        kinds, number = ("head", "trunk", "vectors", "seed"), generation_number(id)
        others = [key for kind in kinds for key in numbered_through(keys, kind, number)]
        self._blobs.delete(self._name, [key for key in others if key.partition(":")[2].partition("/")[0] != id])

    def collect(self, keys: list[str], passed: int) -> None:
        """Of these blobs, delete what is no longer kept once every checkpoint has reached generation `passed`."""
        heads, trunks = (numbered_through(keys, kind, passed - N_GENERATIONS_KEPT) for kind in ("head", "trunk"))
        if trunks:
            kept = [key.removeprefix("head:") for key in set(numbered_through(keys, "head", passed)) - set(heads)]
            needed = {f"trunk:{self.describe(id).trunk}" for id in kept}
            trunks = [key for key in trunks if key.partition("/")[0] not in needed]
        vectors = numbered_through(keys, "vectors", passed - N_VECTORS_KEPT)
        self._blobs.delete(self._name, heads + trunks + vectors)

    def _read_head(self, id: str) -> tuple[Generation, Head]:
        if (data := self._blobs.get(self._name, f"head:{id}")) is None:
            raise DamagedFile(f"the head of generation {generation_number(id)} is missing from the store.")
        return read_head(id, data)
