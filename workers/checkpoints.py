"""What is stored of a model beside its streams: checkpoints, and each generation's head and first state."""

import secrets
from collections.abc import Collection
from typing import NamedTuple

from liveforest.backbone.head import Head
from liveforest.errors import DamagedFile
from liveforest.forest.snapshot import ALGORITHM
from liveforest.stream.documents import Document, read_document, read_pieces, update_document, write_pieces
from liveforest.stream.store import FIRST_GENERATION, Store, generation_number

from .live_model import LiveModel

MANIFEST = "checkpoints"
N_KEPT = 2
N_HEADS_KEPT = 10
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

    def kept(self) -> list[Checkpoint]:
        """Oldest first."""
        return [Checkpoint(*row) for row in read_document(self._store, self._name, MANIFEST).get("kept", [])]

    def load(self, checkpoint: Checkpoint) -> LiveModel:
        return LiveModel.from_bytes(read_pieces(self._store, self._name, checkpoint.key))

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
        last_unneeded = {"checkpoint": kept[-1].number, "seed": passed, "head": passed - N_HEADS_KEPT}
        unneeded = []
        for key in self._store.keys(self._name, "blobs"):
            kind, _, rest = key.partition(":")
            if kind in last_unneeded and key.partition("/")[0] not in keys:
                unneeded += [key] * (int(rest.partition("-")[0]) <= last_unneeded[kind])
        self._store.delete(self._name, "blobs", unneeded)

    def save_generation(self, model: LiveModel) -> None:
        self._store.put(self._name, f"head:{model.generation}", model.head.to_bytes())
        write_pieces(self._store, self._name, f"seed:{model.generation}", model.to_bytes())

    def load_seed(self, generation: str) -> LiveModel:
        """A generation as it stood before the first block of its own."""
        return LiveModel.from_bytes(read_pieces(self._store, self._name, f"seed:{generation}"))

    def load_head(self, generation: str) -> Head:
        if generation == FIRST_GENERATION:
            return Head.identity()
        if (data := self._store.get(self._name, f"head:{generation}")) is None:
            raise DamagedFile(f"the head of generation {generation_number(generation)} is missing from the store.")
        return Head.from_bytes(data)
