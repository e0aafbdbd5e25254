"""What waits for a label, with its vectors, as far as this process has had to read it."""

import threading
import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np

from liveforest.data.samples.inputs import Kept, parse_features
from liveforest.data.samples.items import parse_content
from liveforest.data.schemas.schema import Schema
from liveforest.encoders.batching import in_background
from liveforest.encoders.head import widened
from liveforest.encoders.recipe import key_of
from liveforest.encoders.samples import Encoder
from liveforest.errors import InvalidInput
from liveforest.spec import FEATURES
from liveforest.store.formats.predictions import Served, read_served
from liveforest.store.roles import WaitingPredictions
from liveforest.workers.reading.replica import Replica

AT_ONCE, EMBEDDED_AT_ONCE = 500, 16
PATIENCE_S = 2  # for embedding again what another trunk embedded. The next request goes on with the rest.


def as_rows(vectors: Mapping[str, np.ndarray]) -> np.ndarray:
    width = max(map(len, vectors.values()))  # A column may have come meanwhile.
    return np.concatenate([widened(vector[None], width) for vector in vectors.values()], dtype=float)


def spread(ids: Iterable[str], most: int) -> list[str]:
    """From all over them, and the same ones for as long as they wait."""
    return sorted(ids, key=lambda id: zlib.crc32(id.encode(errors="surrogatepass")))[:most]


class WaitingIndex:
    def __init__(self, name: str, waiting: WaitingPredictions) -> None:
        self._name, self._waiting, self._lock = name, waiting, threading.Lock()
        self._added: dict[str, int] = {}  # when, as of the last `ids`
        self._read: dict[str, Served] = {}

    def ids(self, life_s: float | None = None) -> list[str]:
        """Newest first. It lets go of those that are gone, or have been replaced."""
        added = self._waiting.newest(self._name, 2**31)
        with self._lock:
            self._read = {id: each for id, each in self._read.items() if added.get(id, 0) == self._added.get(id)}
            self._added = added
        if life_s is None:
            return list(added)
        since = (time.time() - life_s) * 1e6
        older = self.read([id for id, at in added.items() if at <= since])
        return [id for id, at in added.items() if at > since or (id in older and older[id].is_within(life_s))]

    def forget(self, ids: Iterable[str]) -> None:
        with self._lock:
            for id in ids:
                self._read.pop(id, None)

    def read(self, ids: Sequence[str]) -> dict[str, Served]:
        """Of those that `ids` gave, the ones that are still there."""
        missing = [id for id in ids if id not in self._read]
        for start in range(0, len(missing), AT_ONCE):
            found = self._waiting.read(self._name, missing[start : start + AT_ONCE], files=False)
            served = {id: read_served(each.summary) for id, each in found.items()}
            with self._lock:
                self._read |= served
        return {id: each for id in ids if (each := self._read.get(id))}

    def vectors(
        self, encoder: Encoder, schema: Schema, pool: Mapping[str, Served], patience_s: float = PATIENCE_S
    ) -> dict[str, np.ndarray]:
        """Of those that have one for this trunk. Unlabelled samples get one, as far as there is time."""
        found = {id: _vector_of(encoder, schema, served) for id, served in pool.items()}
        can_embed, deadline = (
            encoder.lone or (encoder.spec.has_trunk and schema.has_samples),
            time.monotonic() + patience_s,
        )
        stale = [id for id, vector in found.items() if vector is None and pool[id].is_unlabelled and can_embed]
        for start in range(0, len(stale), EMBEDDED_AT_ONCE):
            if time.monotonic() < deadline:
                found |= self._embed(encoder, schema, stale[start : start + EMBEDDED_AT_ONCE])
        return {id: vector for id, vector in found.items() if vector is not None}

    def _embed(self, encoder: Encoder, schema: Schema, ids: list[str]) -> dict[str, np.ndarray]:
        found, vectors = self._waiting.read(self._name, ids, files=True), {}
        served = {id: read_served(each.summary) for id, each in found.items()}
        inputs = [parse_content(served[id].as_item(Kept(each.file))) for id, each in found.items()]
        with suppress(InvalidInput), in_background():
            vectors = dict(zip(found, encoder.vectors(schema, inputs) if inputs else (), strict=True))
        with self._lock:
            self._read |= {id: served[id]._replace(trunk=key_of(encoder.recipe), vector=x) for id, x in vectors.items()}
        return vectors


def _vector_of(encoder: Encoder, schema: Schema, served: Served) -> np.ndarray | None:
    if encoder.spec.has_trunk:
        return served.vector if served.trunk == key_of(encoder.recipe) and len(served.vector) else None
    with suppress(InvalidInput):
        given = parse_features(served.fields.get(FEATURES) or served.vector)
        return encoder.encode(schema, [given])[0] if schema.columns else None
    return None


_indexes = WeakKeyDictionary[Replica, WaitingIndex]()


def index_of(replica: Replica) -> WaitingIndex:
    return _indexes.get(replica) or _indexes.setdefault(replica, WaitingIndex(replica.name, replica.store.waiting))
