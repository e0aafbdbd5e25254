"""The queue and its dead letters in SQLite."""

import json
import time
from collections.abc import Mapping, Sequence
from sqlite3 import Connection

from liveforest.records import order_of

from ..roles import DeadLetters, Queue
from ..streams import BlobsByKey, Entry, Fields
from .statements import IN_LIST, SQLiteRole, as_row_list, counted, join_fields, put_blobs, split_fields


def _enqueue(db: Connection, name: str, fields: Fields) -> str:
    insert, data = "INSERT INTO samples (model, size, fields) VALUES (?, ?, ?)", join_fields(fields)
    return f"{db.execute(insert, (name, len(data), data)).lastrowid}-0"


def _touch(db: Connection, consumer: str, positions: Sequence[str]) -> None:
    update = f"UPDATE samples SET consumer = ?, touched = ? WHERE position {IN_LIST}"
    db.execute(update, (consumer, time.time(), as_row_list(positions)))


class SQLiteQueue(SQLiteRole, Queue):
    def _claim(self, name: str, consumer: str, count: int, condition: str, *values: object) -> list[Entry]:
        with self._transaction(write=True) as db:
            query = f"SELECT position, fields FROM samples WHERE model = ? AND {condition} ORDER BY position LIMIT ?"
            entries = [Entry(f"{row}-0", split_fields(data)) for row, data in db.execute(query, (name, *values, count))]
            _touch(db, consumer, [entry.position for entry in entries])
            return entries

    def add(self, name: str, entries: Sequence[Fields], blobs: BlobsByKey | None = None) -> list[str]:
        with self._writing(name, wake=True) as db:
            db.execute("INSERT OR IGNORE INTO models (name) VALUES (?)", (name,))
            put_blobs(db, name, "blobs", blobs or {})
            return [_enqueue(db, name, fields) for fields in entries]

    def new_position(self, name: str) -> str:
        with self._writing(name) as db:
            position = _enqueue(db, name, {})
            db.execute(f"DELETE FROM samples WHERE position {IN_LIST}", (as_row_list([position]),))
            return position

    def size_bytes(self, name: str) -> int:
        with self._transaction() as db:
            return counted(db, name, "queued_bytes")

    def take(self, names: Sequence[str], consumer: str, count: int, block_ms: int) -> dict[str, list[Entry]]:
        untaken = "SELECT 1 FROM samples WHERE model = value AND consumer IS NULL"
        query = f"SELECT value FROM json_each(?) WHERE EXISTS ({untaken})"

        def read() -> dict[str, list[Entry]]:
            with self._transaction() as db:
                waiting = db.execute(query, (json.dumps(names),)).fetchall()
            taken = {name: self._claim(name, consumer, count, "consumer IS NULL") for (name,) in waiting}
            return {name: entries for name, entries in taken.items() if entries}

        return self._database.wait_for(read, block_ms)

    def reclaim(self, name: str, consumer: str, count: int, idle_ms: int) -> list[Entry]:
        return self._claim(name, consumer, count, "consumer = ?", consumer) or self._claim(
            name, consumer, count, "consumer IS NOT NULL AND touched <= ?", time.time() - idle_ms / 1000
        )

    def touch(self, name: str, consumer: str, positions: Sequence[str]) -> None:
        with self._transaction(write=True) as db:
            _touch(db, consumer, positions)

    def release(self, name: str, positions: Sequence[str]) -> None:
        with self._transaction(write=True, wake=True) as db:
            db.execute(f"UPDATE samples SET consumer = NULL WHERE position {IN_LIST}", (as_row_list(positions),))


class SQLiteDeadLetters(SQLiteRole, DeadLetters):
    def newest(self, name: str, count: int, through: str | None = None) -> list[Entry]:
        query = "SELECT number, fields FROM dead WHERE model = ? AND number <= ? ORDER BY number DESC LIMIT ?"
        with self._transaction() as db:
            rows = db.execute(query, (name, order_of(through)[0] if through else 2**62, count))
            return [Entry(f"{number}-0", split_fields(data)) for number, data in rows]

    def settle(self, name: str, letters: Mapping[str, Fields | None]) -> int:
        with self._writing(name, wake=True) as db:
            n_settled, remove = 0, "DELETE FROM dead WHERE model = ? AND number = ?"
            for position, entry in letters.items():
                if position.endswith("-0") and db.execute(remove, (name, order_of(position)[0])).rowcount:
                    n_settled += 1
                    if entry:
                        _enqueue(db, name, entry)
            return n_settled
