"""The remembered samples' vectors under one trunk: stored ones where they are that trunk's, else embedded anew."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import numpy as np

from liveforest.data.schemas.schema import Schema
from liveforest.encoders.batching import in_background
from liveforest.encoders.head import widened
from liveforest.encoders.recipe import key_of
from liveforest.encoders.samples import Encoder
from liveforest.errors import DamagedFile
from liveforest.packing import pack, unpack
from liveforest.records import Record, Spans
from liveforest.spec import MIXED
from liveforest.store.documents import SCHEMA, pieces_of, read_pieces, write_pieces
from liveforest.store.formats.generations import Generation
from liveforest.store.formats.originals import Original
from liveforest.store.originals import READ_BATCH, read_originals
from liveforest.store.roles import Store
from liveforest.store.schemas import parse_schema
from liveforest.tuning_options import CannotTune

VERSION = 2  # Version 1 names no revision.


class Vectors:
    """Originals are never rewritten. What had to be embedded again is saved beside a generation, as a cache."""

    def __init__(self, store: Store, name: str, encoder: Encoder) -> None:
        self.embedded: dict[str, np.ndarray] = {}  # by position
        self._blobs, self._originals = store.blobs, store.originals
        self._name, self._encoder, self._trunk = name, encoder, key_of(encoder.recipe)
        self.preprocessing = parse_schema(self._blobs.get(name, SCHEMA)).preprocessing

    @property
    def schema(self) -> Schema:
        """As it is now. Read it after the originals that it is to serve."""
        schema = parse_schema(self._blobs.get(self._name, SCHEMA))
        if (input := self._encoder.spec.input) != MIXED and schema.input not in (None, input):
            raise CannotTune("the model's samples gained another part meanwhile")
        return schema

    @property
    def spans(self) -> Spans:
        return self._encoder.spans(self.schema)

    def recall(self, generations: Iterable[Generation]) -> None:
        """Take what the first of these that has this trunk saved."""
        for generation in generations:
            if generation.trunk == self._trunk:
                with suppress(DamagedFile):
                    data = read_pieces(self._blobs, self._name, f"vectors:{generation.id}")
                    meta, arrays = unpack("vector cache", VERSION, data)
                    if meta.get("revision", 0) == self.preprocessing.revision:
                        self.embedded = dict(zip(meta["positions"], arrays["x"], strict=True))
                    return

    def save(self, generation: str, positions: set[str]) -> None:
        if kept := sorted(positions & self.embedded.keys()):
            width = max(len(self.embedded[position]) for position in kept)
            x = np.concatenate([widened(self.embedded[position][None], width) for position in kept])
            data = pack("vector cache", VERSION, {"positions": kept, "revision": self.preprocessing.revision}, {"x": x})
            write_pieces(self._blobs, self._name, pieces_of(f"vectors:{generation}", data))

    def of(self, records: Sequence[Record], rest: Callable[[], None] = lambda: None) -> tuple[np.ndarray, np.ndarray]:
        """A row for each record whose original is still there, and which those are."""
        found: list[np.ndarray | None] = []
        dtype = np.float32 if self._encoder.lone else np.float64
        for start in range(0, len(records), READ_BATCH):
            found += self._of_batch(records[start : start + READ_BATCH], dtype)
            rest()
        vectors = [vector for vector in found if vector is not None]
        x = np.full((len(vectors), max(map(len, vectors), default=0)), np.nan, dtype)
        for row, vector in zip(x, vectors, strict=True):
            row[: len(vector)] = vector
        return x, np.array([vector is not None for vector in found], bool)

    def with_patches(self, records: Sequence[Record]) -> list[Record]:
        """For a task that learns from those. They are never stored with an original, which would be far larger."""
        if not (schema := self.schema).labels.target.is_located:
            return list(records)

        def embedded(record: Record, original: Original | None) -> Record:
            with in_background():
                patches = original and self._encoder.patches(schema, [original.as_input()])
            return record._replace(patches=patches[0] if patches else None)

        return list(map(embedded, records, read_originals(self._originals, self._name, records)))

    def _of_batch(self, records: Sequence[Record], dtype: type) -> list[np.ndarray | None]:
        positions = [record.position for record in records]
        originals = zip(positions, read_originals(self._originals, self._name, records), strict=True)
        vectors: dict[str, np.ndarray] = {}
        stale: dict[str, Original] = {}  # those that another trunk or revision embedded
        for position, original in originals:
            is_plain_row = original and not (original.parts or original.cells)
            if original and (is_plain_row or original.trunk == self.preprocessing.tagged(self._trunk)):
                vectors[position] = original.vector.astype(dtype)
            elif original:
                stale[position] = original
        if missing := [position for position in stale if position not in self.embedded]:
            with in_background():
                rows = self._encoder.vectors(self.schema, [stale[position].as_input() for position in missing])
            self.embedded.update(zip(missing, rows, strict=True))
        vectors |= {position: self.embedded[position] for position in stale}
        return [vectors.get(position) for position in positions]
