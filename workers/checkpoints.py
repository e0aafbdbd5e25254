"""Stored states of a model: its checkpoints, and the seed that each generation starts from."""

import secrets
from collections.abc import Collection
from typing import NamedTuple

from liveforest.forest.snapshot import ALGORITHM
from liveforest.stream.documents import Document, read_document, read_pieces, update_document, write_pieces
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


class Checkpoints:
    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._name = name
        self._generations = Generations(store, name)

    def kept(self) -> list[Checkpoint]:
        """Oldest first."""
        return [Checkpoint(*row) for row in read_document(self._store, self._name, MANIFEST).get("kept", [])]

    def load(self, checkpoint: Checkpoint) -> LiveModel:
        return self._load(checkpoint.key)

    def save(self, model: LiveModel, damaged: Collection[str] = ()) -> list[Checkpoint]:
        """Write it whole before listing it, so that a crash in between leaves the list as it was."""
        number = model.cursor.number
        new = Checkpoint(f"checkpoint:{number}-{secrets.token_hex(4)}", number, model.generation, ALGORITHM)
        write_pieces(self._store, self._name, new.key, model.to_bytes())

        def change(old: Document) -> Document:
            kept = [saved for row in old.get("kept", []) if (saved := Checkpoint(*row)).key not in damaged]
            # A learner that was stopped for a while, and has lost its lease, must not go back in time.
            return {"kept": kept if kept and kept[-1].number >= number else [*kept, new][-N_KEPT:]}

        return [Checkpoint(*row) for row in update_document(self._store, self._name, MANIFEST, change)["kept"]]

    def collect(self, kept: list[Checkpoint]) -> None:
        """Delete the blobs that no follower starting from one of `kept` can need."""
        keys, passed = {checkpoint.key for checkpoint in kept}, generation_number(kept[0].generation)
        blobs = self._store.keys(self._name, "blobs")
        unneeded = numbered_through(blobs, "checkpoint", kept[-1].number) + numbered_through(blobs, "seed", passed)
        self._store.delete(self._name, "blobs", [key for key in unneeded if key.partition("/")[0] not in keys])
        self._generations.collect(blobs, passed)

    def save_seed(self, model: LiveModel) -> None:
        """A generation as it stands before the first block of its own."""
        write_pieces(self._store, self._name, f"seed:{model.generation}", model.to_bytes())

    def load_seed(self, generation: str) -> LiveModel:
        return self._load(f"seed:{generation}")

    def _load(self, key: str) -> LiveModel:
        model = LiveModel.from_bytes(read_pieces(self._store, self._name, key))
        model.trunk = self._generations.backbone(model.generation).trunk
        return model
