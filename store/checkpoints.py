"""Stored states of a model: its checkpoints, and the seed that each generation starts from."""

import secrets
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from liveforest.forest.base import ALGORITHM
from liveforest.model.checkpoint import read_checkpoint, write_checkpoint
from liveforest.model.live import LiveModel
from liveforest.records import generation_number

from .documents import Document, dump_document, parse_document, pieces_of, read_pieces, update_document, write_pieces
from .fences import Fence
from .generations import Generations, numbered_through
from .roles import Blobs, FeatureLog

MANIFEST = "checkpoints"
N_CHECKPOINTS_KEPT = 2
TRIM = "trim"  # Whoever holds this lease may trim the log, or be sure that nobody does.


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
    """The blobs of a model that has no log behind it. It is there twice, since nothing else could make up for it."""
    kept, data = [_new_checkpoint(model) for _ in range(N_CHECKPOINTS_KEPT)], write_checkpoint(model)
    for checkpoint in kept:
        yield from pieces_of(checkpoint.key, data)
    yield MANIFEST, dump_document({"kept": kept})


class Checkpoints:
    def __init__(self, blobs: Blobs, name: str) -> None:
        self._blobs = blobs
        self._name = name
        self._generations = Generations(blobs, name)

    def kept(self) -> tuple[Checkpoint, ...]:
        return parse_manifest(self._blobs.get(self._name, MANIFEST))

    def load(self, checkpoint: Checkpoint) -> LiveModel:
        return self._load(checkpoint.key)

    def save(self, model: LiveModel, damaged: Collection[str] = ()) -> list[Checkpoint]:
        """Write it whole before listing it, so that a crash in between leaves the list as it was."""
        new = _new_checkpoint(model)
        fence = write_pieces(self._blobs, self._name, pieces_of(new.key, write_checkpoint(model)))

        def change(old: Document) -> Document:
            kept = [saved for row in old.get("kept", []) if (saved := Checkpoint(*row)).key not in damaged]
            # A learner that was stopped for a while, and has lost its lease, must not go back in time.
            return {"kept": kept if kept and kept[-1].number > new.number else [*kept, new][-N_CHECKPOINTS_KEPT:]}

        manifest = update_document(self._blobs.fenced(fence), self._name, MANIFEST, change)
        return [Checkpoint(*row) for row in manifest["kept"]]

    def collect(self, kept: list[Checkpoint], log: FeatureLog | None) -> None:
        """Delete what nobody starting from one of `kept` can need, if those are still the ones listed.

        Blocks go too, if the log is given.
        """
        fence = self._blobs.fence.relying_on({MANIFEST: dump_document({"kept": kept})})
        blobs, complete = self._blobs.fenced(fence), len(kept) == N_CHECKPOINTS_KEPT
        # While there is only one, the fallback is the log's beginning, which needs every seed.
        passed = generation_number(kept[0].generation) if complete else 0
        needed, keys = {checkpoint.key for checkpoint in kept}, blobs.keys(self._name)
        old = numbered_through(keys, "checkpoint", kept[-1].number) + numbered_through(keys, "seed", passed)
        blobs.delete(self._name, [key for key in old if key.partition("/")[0] not in needed])
        Generations(blobs, self._name).collect(keys, passed)
        # Behind the oldest, and never with only one, so that a damaged newest one loses nothing.
        if log and complete:
            log.fenced(fence).trim(self._name, kept[0].number)

    def save_seed(self, model: LiveModel) -> Fence:
        """A generation as it stands before the first block of its own. Returns a fence on it."""
        return write_pieces(self._blobs, self._name, pieces_of(f"seed:{model.generation}", write_checkpoint(model)))

    def load_seed(self, generation: str) -> LiveModel:
        return self._load(f"seed:{generation}")

    def _load(self, key: str) -> LiveModel:
        model = read_checkpoint(read_pieces(self._blobs, self._name, key))
        model.trunk = self._generations.backbone(model.generation).trunk
        return model
