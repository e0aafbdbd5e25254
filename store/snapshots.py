"""A published model as a whole, from which a reader starts before it follows the feed."""

from collections.abc import Iterator
from typing import NamedTuple

from liveforest.errors import DamagedFile
from liveforest.model.published.changes import Change, in_pieces

from .documents import PIECE_BYTES, dump_document, parse_document, write_pieces
from .fences import Fence
from .formats.changes import read_change, write_change
from .roles import Store
from .streams import Mark

SNAPSHOT = "snapshot"  # the document that names the newest one


class Snapshot(NamedTuple):
    key: str
    n_pieces: int
    mark: Mark  # where in the feed it stands

    def as_bytes(self) -> bytes:
        return dump_document(self._asdict())


def parse_snapshot(data: bytes) -> Snapshot:
    document = parse_document(SNAPSHOT, data)
    return Snapshot(document["key"], document["n_pieces"], Mark(*document["mark"]))


class Snapshots:
    def __init__(self, store: Store, name: str) -> None:
        self._store, self._blobs, self._name = store, store.blobs, name

    def newest(self) -> bytes | None:
        """The document."""
        return self._blobs.get(self._name, SNAPSHOT)

    def write(self, whole: Change, mark: Mark) -> tuple[Snapshot, Fence]:
        """It counts only once it is named, under the fence."""
        key = f"{SNAPSHOT}:{mark.number}-{mark.chain}"
        pieces = ((f"{key}/{i}", write_change(piece)) for i, piece in enumerate(in_pieces(whole, PIECE_BYTES)))
        fence = write_pieces(self._blobs, self._name, pieces)
        return Snapshot(key, len(fence.blobs.keys() - self._blobs.fence.blobs), mark), fence

    def read(self, snapshot: Snapshot) -> Iterator[Change]:
        for index in range(snapshot.n_pieces):
            if (data := self._blobs.get(self._name, f"{snapshot.key}/{index}")) is None:
                raise DamagedFile("a piece of the published model is missing.")
            yield read_change(data)

    def reject(self, document: bytes) -> None:
        """Its learner then publishes the model anew."""
        self._blobs.fenced(self._blobs.fence.relying_on({SNAPSHOT: document})).delete(self._name, [SNAPSHOT])

    def collect(self) -> None:
        """Delete the others, and the feed up to the newest."""
        if document := self.newest():
            store = self._store.fenced(self._store.fence.relying_on({SNAPSHOT: document}))
            key, _, mark = parse_snapshot(document)
            pieces = (each for each in self._blobs.keys(self._name) if each.startswith(f"{SNAPSHOT}:"))
            store.blobs.delete(self._name, [each for each in pieces if each.partition("/")[0] != key])
            store.feed.trim(self._name, mark.number)
