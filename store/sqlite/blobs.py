"""Blobs and waiting predictions in SQLite."""

import json
import sqlite3
import time
from collections.abc import Mapping, Sequence

from ..fences import Fence
from ..roles import BlobKind, Blobs, WaitingPredictions
from ..streams import Waiting
from .database import Database
from .statements import IN_LIST, SQLiteRole, counted, has_blob, put_blobs

DROP = "DELETE FROM waiting WHERE model = ? AND id = ?"


class SQLiteBlobs(SQLiteRole, Blobs):
    def __init__(self, database: Database, fence: Fence, kind: BlobKind) -> None:
        super().__init__(database, fence)
        self._kind = kind

    def get_many(self, name: str, keys: Sequence[str]) -> list[bytes | None]:
        with self._transaction() as db:
            query = f"SELECT key, value FROM shelves WHERE model = ? AND shelf = ? AND key {IN_LIST}"
            found = dict(db.execute(query, (name, self._kind, json.dumps(keys))))
        return [found.get(key) for key in keys]

    def put(self, name: str, key: str, value: bytes) -> None:
        with self._writing(name) as db:
            put_blobs(db, name, self._kind, {key: value})

    def swap(self, name: str, key: str, old: bytes | None, new: bytes) -> bool:
        with self._writing(name) as db:
            if as_expected := has_blob(db, name, self._kind, key, old) == (old is not None):
                put_blobs(db, name, self._kind, {key: new})
            return as_expected

    def delete(self, name: str, keys: Sequence[str]) -> None:
        with self._writing(name) as db:
            remove = f"DELETE FROM shelves WHERE model = ? AND shelf = ? AND key {IN_LIST}"
            db.execute(remove, (name, self._kind, json.dumps(keys)))

    def keys(self, name: str) -> list[str]:
        with self._transaction() as db:
            query = "SELECT key FROM shelves WHERE model = ? AND shelf = ?"
            return [key for (key,) in db.execute(query, (name, self._kind))]


def _add(db: sqlite3.Connection, name: str, items: Mapping[str, Waiting], in_pile: bool) -> None:
    newest = "SELECT total, added_at FROM waiting WHERE model = ? ORDER BY total DESC LIMIT 1"
    (number, added_at), now = db.execute(newest, (name,)).fetchone() or (0, 0), int(time.time() * 1e6)
    for id, item in items.items():
        number, added_at = number + 1, max(now, added_at + 1)
        db.execute(DROP, (name, id))
        db.execute("INSERT INTO waiting VALUES (?, ?, ?, ?, ?, ?, ?)", (name, id, added_at, number, *item, in_pile))


class SQLiteWaitingPredictions(SQLiteRole, WaitingPredictions):
    def keep(self, name: str, items: Mapping[str, Waiting], life_s: float | None, max_bytes: int) -> None:
        oldest = "SELECT id, added_at FROM waiting WHERE model = ? AND NOT in_pile ORDER BY total LIMIT 1"
        with self._writing(name) as db:
            _add(db, name, items, in_pile=False)
            for id, since in iter(lambda: db.execute(oldest, (name,)).fetchone(), None):
                n_bytes = counted(db, name, "waiting_bytes") - counted(db, name, "pile_bytes")
                if n_bytes <= max_bytes and (not life_s or time.time() - since / 1e6 < life_s):
                    break
                db.execute(DROP, (name, id))
                db.execute("UPDATE counts SET n_displaced = n_displaced + 1 WHERE model = ?", (name,))

    def keep_in_pile(self, name: str, items: Mapping[str, Waiting]) -> None:
        with self._writing(name) as db:
            _add(db, name, items, in_pile=True)

    def n_displaced(self, name: str) -> int:
        with self._transaction() as db:
            return counted(db, name, "n_displaced")

    def newest(self, name: str, count: int) -> dict[str, int]:
        with self._transaction() as db:
            query = "SELECT id, added_at FROM waiting WHERE model = ? ORDER BY total DESC LIMIT ?"
            return dict(db.execute(query, (name, count)))

    def count(self, name: str) -> int:
        with self._transaction() as db:
            return counted(db, name, "n_waiting")

    def pile_bytes(self, name: str) -> int:
        with self._transaction() as db:
            return counted(db, name, "pile_bytes")

    def read(self, name: str, ids: Sequence[str], files: bool) -> dict[str, Waiting]:
        query = f"SELECT summary{', image' * files} FROM waiting WHERE model = ? AND id = ?"
        with self._transaction() as db:  # one by one, since SQLite's JSON may cut an id short at a NUL
            return {id: Waiting(*row) for id in ids for row in db.execute(query, (name, id))}

    def drop(self, name: str, ids: Sequence[str]) -> int:
        with self._writing(name) as db:
            return sum(db.execute(DROP, (name, id)).rowcount for id in ids)
