"""The statements that several roles share, and the fence that they all write under."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from sqlite3 import Connection

from liveforest.records import order_of

from ..fences import Fence, Outdated
from ..roles import BlobKind
from ..streams import BlobsByKey, Fields, Mark, Tail
from .database import Database

IN_LIST = "IN (SELECT value FROM json_each(?))"
ENDS = {"blocks": "", "feed": "feed_"}  # the prefix of the models' columns that have each table's last number and chain


def join_fields(fields: Fields) -> bytes:
    return b"".join(len(part).to_bytes(4, "little") + part for pair in fields.items() for part in pair)


def split_fields(data: bytes) -> Fields:
    parts, at = [], 0
    while at < len(data):
        end = at + 4 + int.from_bytes(data[at : at + 4], "little")
        parts.append(data[at + 4 : end])
        at = end
    return dict(zip(parts[::2], parts[1::2], strict=True))


def as_row_list(positions: Sequence[str]) -> str:
    return json.dumps([order_of(position)[0] for position in positions])


def read_tail(db: Connection, name: str) -> Tail:
    """Without the queue's figures, which take counting."""
    query = "SELECT generation, number, chain, 0, NULL, n_dead, n_embedded, epoch, deleted FROM models WHERE name = ?"
    return Tail(*db.execute(query, (name,)).fetchone() or ())


def counted(db: Connection, name: str, column: str) -> int:
    """One of the figures that triggers keep, so that no request has to go through a table."""
    return int((db.execute(f"SELECT {column} FROM counts WHERE model = ?", (name,)).fetchone() or [0])[0])


def end_of(db: Connection, table: str, name: str) -> Mark:
    query = f"SELECT {ENDS[table]}number, {ENDS[table]}chain FROM models WHERE name = ?"
    return Mark(*db.execute(query, (name,)).fetchone() or ())


def reaches(db: Connection, table: str, name: str, number: int, chain: str) -> bool:
    query = f"SELECT previous FROM {table} WHERE model = ? AND number = ?"
    return end_of(db, table, name) == (number, chain) or db.execute(query, (name, number + 1)).fetchone() == (chain,)


def has_blob(db: Connection, name: str, kind: BlobKind, key: str, value: bytes | None) -> bool:
    query = "SELECT 1 FROM shelves WHERE model = ? AND shelf = ? AND key = ? AND (?4 IS NULL OR value = ?4)"
    return bool(db.execute(query, (name, kind, key, value)).fetchone())


def put_blobs(db: Connection, name: str, kind: BlobKind, items: BlobsByKey) -> None:
    db.executemany("REPLACE INTO shelves VALUES (?, ?, ?, ?)", [(name, kind, *item) for item in items.items()])


def lease_owner(db: Connection, name: str, lease: str) -> str | None:
    query = "SELECT max(owner) FROM leases WHERE model = ? AND lease = ? AND expires > ?"
    owner: str | None = db.execute(query, (name, lease, time.time())).fetchone()[0]
    return owner


class SQLiteRole:
    def __init__(self, database: Database, fence: Fence) -> None:
        self._database, self.fence = database, fence
        self._transaction = database.transaction

    @contextmanager
    def _writing(self, name: str, wake: bool = False, durable: bool = True) -> Iterator[Connection]:
        epoch, block, blobs = self.fence
        with self._transaction(write=True, wake=wake, durable=durable) as db:
            same_model = not epoch or read_tail(db, name).epoch == epoch
            same_branch = block is None or reaches(db, "blocks", name, *block)
            same_blobs = all(has_blob(db, name, "blobs", key, value) for key, value in blobs.items())
            if not (same_model and same_branch and same_blobs):
                raise Outdated(name)
            yield db
