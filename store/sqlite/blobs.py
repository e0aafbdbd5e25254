"""Blobs and waiting predictions in SQLite."""

import json
import time
from collections.abc import Mapping, Sequence

from ..fences import Fence
from ..roles import Blobs, Shelf, WaitingPredictions
from ..streams import Waiting
from .database import Database
from .statements import IN_LIST, SQLiteRole, has_blob, shelve


class SQLiteBlobs(SQLiteRole, Blobs):
    def __init__(self, database: Database, fence: Fence, shelf: Shelf) -> None:
        super().__init__(database, fence)
        self._shelf = shelf

    def get_many(self, name: str, keys: Sequence[str]) -> list[bytes | None]:
        with self._transaction() as db:
            query = f"SELECT key, value FROM shelves WHERE model = ? AND shelf = ? AND key {IN_LIST}"
            found = dict(db.execute(query, (name, self._shelf, json.dumps(keys))))
        return [found.get(key) for key in keys]

    def put(self, name: str, key: str, value: bytes) -> None:
        with self._writing(name) as db:
            shelve(db, name, self._shelf, {key: value})

    def swap(self, name: str, key: str, old: bytes | None, new: bytes) -> bool:
        with self._writing(name) as db:
            if as_expected := has_blob(db, name, self._shelf, key, old) == (old is not None):
                shelve(db, name, self._shelf, {key: new})
            return as_expected

    def delete(self, name: str, keys: Sequence[str]) -> None:
        with self._writing(name) as db:
            remove = f"DELETE FROM shelves WHERE model = ? AND shelf = ? AND key {IN_LIST}"
            db.execute(remove, (name, self._shelf, json.dumps(keys)))

    def keys(self, name: str) -> list[str]:
        with self._transaction() as db:
            query = "SELECT key FROM shelves WHERE model = ? AND shelf = ?"
            return [key for (key,) in db.execute(query, (name, self._shelf))]


class SQLiteWaitingPredictions(SQLiteRole, WaitingPredictions):
    def keep(self, name: str, items: Mapping[str, Waiting], life_s: float, max_bytes: int) -> None:
        now, newest = int(time.time() * 1e6), "SELECT total, added_at FROM waiting WHERE model = ? ORDER BY total DESC"
        with self._writing(name) as db:
            total, added_at = db.execute(f"{newest} LIMIT 1", (name,)).fetchone() or (0, 0)
            for id, item in items.items():
                total, added_at = total + len(id) + sum(map(len, item)), max(now, added_at + 1)
                db.execute("REPLACE INTO waiting VALUES (?, ?, ?, ?, ?, ?)", (name, id, added_at, total, *item))
            db.execute("DELETE FROM waiting WHERE model = ? AND total <= ?", (name, total - max_bytes))
            db.execute("DELETE FROM waiting WHERE model = ? AND added_at <= ?", (name, now - life_s * 1e6))

    def newest(self, name: str, count: int) -> dict[str, int]:
        with self._transaction() as db:
            query = "SELECT id, added_at FROM waiting WHERE model = ? ORDER BY total DESC LIMIT ?"
            return dict(db.execute(query, (name, count)))

    def count(self, name: str) -> int:
        with self._transaction() as db:
            return int(db.execute("SELECT count(*) FROM waiting WHERE model = ?", (name,)).fetchone()[0])

    def read(self, name: str, ids: Sequence[str], files: bool) -> dict[str, Waiting]:
        query = f"SELECT summary{', image' * files} FROM waiting WHERE model = ? AND id = ?"
        with self._transaction() as db:  # one by one, since SQLite's JSON may cut an id short at a NUL
            return {id: Waiting(*row) for id in ids for row in db.execute(query, (name, id))}

    def drop(self, name: str, ids: Sequence[str]) -> int:
        with self._writing(name) as db:
            remove = "DELETE FROM waiting WHERE model = ? AND id = ?"
            return sum(db.execute(remove, (name, id)).rowcount for id in ids)
