"""The remembered samples' vectors under one trunk: stored ones where they are that trunk's, else embedded anew."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from liveforest.backbone.recipe import Recipe, key_of
from liveforest.errors import DamagedFile
from liveforest.images import decode_image
from liveforest.models import ModelSpec
from liveforest.packing import pack, unpack
from liveforest.stream.blocks import Original, Record, read_original
from liveforest.stream.documents import pieces_of, read_pieces, write_pieces
from liveforest.stream.store import Store

from ..embedding import trunk_of
from ..generations import Generation

VERSION = 1
READ_BATCH = 32


def read_originals(store: Store, name: str, records: Sequence[Record]) -> Iterator[Original | None]:
    """None for one that is gone, since its sample was a repeat or has been replaced or evicted."""
    for start in range(0, len(records), READ_BATCH):
        positions = [record.position for record in records[start : start + READ_BATCH]]
        yield from (
            None if data is None else read_original(data) for data in store.get_many(name, "originals", positions)
        )


class Vectors:
    """Originals are never rewritten. What had to be embedded again is saved beside a generation, as a cache."""

    def __init__(self, store: Store, name: str, spec: ModelSpec, trunk: Recipe | None, device: str) -> None:
        self.embedded: dict[str, np.ndarray] = {}  # by position
        self._store, self._name, self._spec, self._trunk, self._device = store, name, spec, trunk, device

    def recall(self, generations: Iterable[Generation]) -> None:
        """Take what the first of these that has this trunk saved."""
        for generation in generations:
            if generation.trunk == key_of(self._trunk):
                with suppress(DamagedFile):
                    data = read_pieces(self._store, self._name, f"vectors:{generation.id}")
                    meta, arrays = unpack("vector cache", VERSION, data)
                    self.embedded = dict(zip(meta["positions"], arrays["x"], strict=True))
                    return

    def save(self, generation: str, positions: set[str]) -> None:
        if kept := sorted(positions & self.embedded.keys()):
            x = np.stack([self.embedded[position] for position in kept])
            data = pack("vector cache", VERSION, {"positions": kept}, {"x": x})
            write_pieces(self._store, self._name, pieces_of(f"vectors:{generation}", data))

    def of(self, records: Sequence[Record], rest: Callable[[], None] = lambda: None) -> tuple[np.ndarray, np.ndarray]:
        """A row for each record whose original is still there, and which those are."""
        found: list[np.ndarray | None] = []
        dtype = np.float32 if self._spec.input == "image" else np.float64
        for start in range(0, len(records), READ_BATCH):
            batch = records[start : start + READ_BATCH]
            originals = {
                r.position: o for r, o in zip(batch, read_originals(self._store, self._name, batch), strict=True)
            }
            stale = {at: o.image for at, o in originals.items() if o and o.trunk != key_of(self._trunk)}
            self._embed({at: image for at, image in stale.items() if at not in self.embedded})
            found += [self.embedded[at] if at in stale else o and o.vector.astype(dtype) for at, o in originals.items()]
            rest()
        vectors = [vector for vector in found if vector is not None]
        x = np.full((len(vectors), max(map(len, vectors), default=0)), np.nan, dtype)
        for row, vector in zip(x, vectors, strict=True):
            row[: len(vector)] = vector
        return x, np.array([vector is not None for vector in found], bool)

    def _embed(self, images: dict[str, bytes]) -> None:
        if images:
            trunk = trunk_of(self._spec, self._trunk, self._device)
            vectors = trunk.embed(trunk.prepare(decode_image(image)) for image in images.values())
            self.embedded.update(zip(images, vectors, strict=True))
