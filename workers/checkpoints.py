"""Stored states of a model: its checkpoints, and the seed that each generation starts from."""

import secrets
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from liveforest.forest.snapshot import ALGORITHM
from liveforest.stream.documents import (
    Document,
    dump_document,
    parse_document,
    pieces_of,
    read_pieces,
    update_document,
    write_pieces,
)
from liveforest.stream.store import Store, generation_number

from .generations import Generations, numbered_through
from .live_model import LiveModel

MANIFEST = "checkpoints"
N_KEPT = 2
TRIM = "trim"  # Whoever holds this lease may trim the features stream, or be sure that nobody does.


class Checkpoint(NamedTuple):
    key: str
    number: int  # of its last block
    generation: str
    algorithm: int


@lru_cache(1024)
def parse_manifest(data: bytes | None) -> tuple[Checkpoint, ...]:
    """Oldest first."""
    return tuple(Checkpoint(*row) for row in parse_document(MANIFEST, data).get("kept", []))


def _new_checkpoint(model: LiveModel) -> Checkpoint:
    number = model.cursor.number
    return Checkpoint(f"checkpoint:{number}-{secrets.token_hex(4)}", number, model.generation, ALGORITHM)


def first_checkpoints(model: LiveModel) -> Iterator[tuple[str, bytes]]:
    """The blobs of a model that has no stream behind it. It is there twice, since nothing else could make up for it."""
    kept, data = [_new_checkpoint(model) for _ in range(N_KEPT)], model.to_bytes()
    for checkpoint in kept:
        yield from pieces_of(checkpoint.key, data)
    yield MANIFEST, dump_document({"kept": kept})


class Checkpoints:
    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._name = name
        self._generations = Generations(store, name)

    def kept(self) -> tuple[Checkpoint, ...]:
        return parse_manifest(self._store.get(self._name, MANIFEST))

    def load(self, checkpoint: Checkpoint) -> LiveModel:
        return self._load(checkpoint.key)

    def save(self, model: LiveModel, damaged: Collection[str] = ()) -> list[Checkpoint]:
        """Write it whole before listing it, so that a crash in between leaves the list as it was."""
        new = _new_checkpoint(model)
        store = write_pieces(self._store, self._name, pieces_of(new.key, model.to_bytes()))

        def change(old: Document) -> Document:
            kept = [saved for row in old.get("kept", []) if (saved := Checkpoint(*row)).key not in damaged]
            # A learner that was stopped for a while, and has lost its lease, must not go back in time.
            return {"kept": kept if kept and kept[-1].number > new.number else [*kept, new][-N_KEPT:]}

        return [Checkpoint(*row) for row in update_document(store, self._name, MANIFEST, change)["kept"]]

    def collect(self, kept: list[Checkpoint], trim: bool) -> None:
        """Delete what no follower starting from one of `kept` can need, if those are still the ones listed."""
        store = self._store.relying_on({MANIFEST: dump_document({"kept": kept})})
        # While there is only one, the fallback is the stream's beginning, which needs every seed.
        passed = generation_number(kept[0].generation) if len(kept) == N_KEPT else 0
        keys = {checkpoint.key for checkpoint in kept}
        blobs = store.keys(self._name, "blobs")
        unneeded = numbered_through(blobs, "checkpoint", kept[-1].number) + numbered_through(blobs, "seed", passed)
        store.delete(self._name, "blobs", [key for key in unneeded if key.partition("/")[0] not in keys])
        Generations(store, self._name).collect(blobs, passed)
        # Behind the oldest, and never with only one, so that a damaged newest one loses nothing.
        if trim and len(kept) == N_KEPT:
            store.trim_blocks(self._name, kept[0].number)

    def save_seed(self, model: LiveModel) -> Store:
        """A generation as it stands before the first block of its own. Returns the store fenced on it."""
        return write_pieces(self._store, self._name, pieces_of(f"seed:{model.generation}", model.to_bytes()))

    def load_seed(self, generation: str) -> LiveModel:
        return self._load(f"seed:{generation}")

    def _load(self, key: str) -> LiveModel:
        model = LiveModel.from_bytes(read_pieces(self._store, self._name, key))
        model.trunk = self._generations.backbone(model.generation).trunk
        return model
