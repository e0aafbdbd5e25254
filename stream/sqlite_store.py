"""The store contract on an embedded SQLite file."""

import hashlib
import json
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from liveforest.errors import DamagedFile, InvalidInput, Unavailable
from liveforest.limits import MAX_DEAD_LETTERS
from liveforest.packing import check_version

from .store import (
    FIRST_GENERATION,
    PAUSE,
    Batch,
    Block,
    Entry,
    Fields,
    Shelf,
    Store,
    Tail,
    block_hash,
    order_of,
)

T = TypeVar("T")
VERSION = 1
POLL_S = 0.05  # Writes in this process wake a reader at once; those of another are seen by polling.
TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS models (
    name TEXT PRIMARY KEY, generation TEXT DEFAULT '{FIRST_GENERATION}', number INT DEFAULT 0,
    chain TEXT DEFAULT '', n_dead INT DEFAULT 0, n_embedded INT DEFAULT 0);
CREATE TABLE IF NOT EXISTS samples (
    position INTEGER PRIMARY KEY AUTOINCREMENT, model TEXT, size INT, consumer TEXT, touched REAL, fields BLOB);
CREATE INDEX IF NOT EXISTS samples_by_consumer ON samples (model, consumer, position, size);
CREATE TABLE IF NOT EXISTS blocks (
    model TEXT, number INT, previous TEXT, chain TEXT, data BLOB, PRIMARY KEY (model, number));
CREATE TABLE IF NOT EXISTS dead (model TEXT, number INT, fields BLOB, PRIMARY KEY (model, number));
CREATE TABLE IF NOT EXISTS shelves (model TEXT, shelf TEXT, key TEXT, value BLOB, PRIMARY KEY (model, shelf, key));
CREATE TABLE IF NOT EXISTS leases (model TEXT, lease TEXT, owner TEXT, expires REAL, PRIMARY KEY (model, lease));
PRAGMA user_version = {VERSION};
COMMIT;
"""
IN_LIST = "IN (SELECT value FROM json_each(?))"


def _join(fields: Fields) -> bytes:
    return b"".join(len(part).to_bytes(4, "little") + part for pair in fields.items() for part in pair)


def _split(data: bytes) -> Fields:
    parts, at = [], 0
    while at < len(data):
        end = at + 4 + int.from_bytes(data[at : at + 4], "little")
        parts.append(data[at + 4 : end])
        at = end
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _rows(positions: Sequence[str]) -> str:
    return json.dumps([order_of(position)[0] for position in positions])


class SQLiteStore(Store):
    def __init__(self, folder: Path) -> None:
        path = folder / "liveforest.db"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            check_version("database", version or VERSION, VERSION)
            self._db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; {TABLES}")
        except (OSError, sqlite3.OperationalError) as error:
            raise InvalidInput(f"cannot keep data in {folder}: {error}. Give --data a writable folder.") from None
        except sqlite3.DatabaseError as error:
            raise DamagedFile(f"{path}: {error}") from None
        self._changed = threading.Condition()

    @contextmanager
    def _transaction(self, write: bool = False, wake: bool = False) -> Iterator[sqlite3.Connection]:
        with self._changed:
            try:
                self._db.execute("BEGIN IMMEDIATE" if write or wake else "BEGIN")
                with self._db:
                    yield self._db
            except sqlite3.OperationalError as error:
                raise Unavailable(f"the embedded database is unavailable: {error}") from error
            if wake:
                self._changed.notify_all()

    def _wait_for(self, read: Callable[[], dict[str, T]], block_ms: int) -> dict[str, T]:
        deadline = time.monotonic() + block_ms / 1000
        with self._changed:
            while not (found := read()) and (left := deadline - time.monotonic()) > 0:
                self._changed.wait(min(left, POLL_S))
        return found

    def models(self) -> list[str]:
        with self._transaction() as db:
            return [name for (name,) in db.execute("SELECT name FROM models ORDER BY name")]

    def open_queue(self, name: str) -> None:
        self.add_samples(name, [])

    def add_samples(self, name: str, entries: Sequence[Fields]) -> list[str]:
        with self._transaction(wake=True) as db:
            db.execute("INSERT OR IGNORE INTO models (name) VALUES (?)", (name,))
            insert = "INSERT INTO samples (model, size, fields) VALUES (?, ?, ?)"
            return [f"{db.execute(insert, (name, len(data), data)).lastrowid}-0" for data in map(_join, entries)]

    def queue_bytes(self, name: str) -> int:
        with self._transaction() as db:
            return int(db.execute("SELECT total(size) FROM samples WHERE model = ?", (name,)).fetchone()[0])

    def _claim(self, name: str, consumer: str, count: int, condition: str, *values: object) -> list[Entry]:
        with self._transaction(write=True) as db:
            query = f"SELECT position, fields FROM samples WHERE model = ? AND {condition} ORDER BY position LIMIT ?"
            entries = [Entry(f"{row}-0", _split(data)) for row, data in db.execute(query, (name, *values, count))]
            self._touch(db, consumer, [entry.position for entry in entries])
            return entries

    def _touch(self, db: sqlite3.Connection, consumer: str, positions: Sequence[str]) -> None:
        update = f"UPDATE samples SET consumer = ?, touched = ? WHERE position {IN_LIST}"
        db.execute(update, (consumer, time.time(), _rows(positions)))

    def take_samples(self, names: Sequence[str], consumer: str, count: int, block_ms: int) -> dict[str, list[Entry]]:
        def read() -> dict[str, list[Entry]]:
            taken = {name: self._claim(name, consumer, count, "consumer IS NULL") for name in names}
            return {name: entries for name, entries in taken.items() if entries}

        return self._wait_for(read, block_ms)

    def reclaim_samples(self, name: str, consumer: str, count: int, idle_ms: int) -> list[Entry]:
        return self._claim(name, consumer, count, "consumer = ?", consumer) or self._claim(
            name, consumer, count, "consumer IS NOT NULL AND touched <= ?", time.time() - idle_ms / 1000
        )

    def touch_samples(self, name: str, consumer: str, positions: Sequence[str]) -> None:
        with self._transaction(write=True) as db:
            self._touch(db, consumer, positions)

    def _append(self, db: sqlite3.Connection, name: str, data: bytes) -> None:
        number, previous = db.execute("SELECT number + 1, chain FROM models WHERE name = ?", (name,)).fetchone()
        chain = hashlib.sha1((previous + block_hash(data)).encode(), usedforsecurity=False).hexdigest()
        db.execute("INSERT INTO blocks VALUES (?, ?, ?, ?, ?)", (name, number, previous, chain, data))
        db.execute("UPDATE models SET number = ?, chain = ? WHERE name = ?", (number, chain, name))

    def commit(self, name: str, generation: str, batch: Batch) -> bool:
        rows = _rows(batch.positions)
        with self._transaction(wake=True) as db:
            current, n_dead = db.execute("SELECT generation, n_dead FROM models WHERE name = ?", (name,)).fetchone()
            (n_pending,) = db.execute(
                f"SELECT count(consumer) FROM samples WHERE position {IN_LIST}", (rows,)
            ).fetchone()
            if current != generation or n_pending != len(batch.positions) or self._owner(db, name, PAUSE):
                return False
            if batch.block:
                self._append(db, name, batch.block)
            originals = [(name, key, value) for key, value in batch.originals.items()]
            db.executemany("REPLACE INTO shelves VALUES (?, 'originals', ?, ?)", originals)
            for letter in batch.dead_letters:
                n_dead += 1
                db.execute("INSERT INTO dead VALUES (?, ?, ?)", (name, n_dead, _join(letter)))
            db.execute("DELETE FROM dead WHERE model = ? AND number <= ?", (name, n_dead - MAX_DEAD_LETTERS))
            update = "UPDATE models SET n_dead = ?, n_embedded = n_embedded + ? WHERE name = ?"
            db.execute(update, (n_dead, batch.n_embedded, name))
            db.execute(f"DELETE FROM samples WHERE position {IN_LIST}", (rows,))
            return True

    def promote(self, name: str, chain: str, generation: str, block: bytes) -> bool:
        with self._transaction(wake=True) as db:
            update = "UPDATE models SET generation = ? WHERE name = ? AND chain = ?"
            if promoted := db.execute(update, (generation, name, chain)).rowcount:
                self._append(db, name, block)
            return bool(promoted)

    def read_blocks(self, after: Mapping[str, int], count: int, block_ms: int) -> dict[str, list[Block]]:
        query = (
            "SELECT number, previous, chain, data FROM blocks WHERE model = ? AND number > ? ORDER BY number LIMIT ?"
        )

        def read() -> dict[str, list[Block]]:
            with self._transaction() as db:
                found = {name: db.execute(query, (name, number, count)).fetchall() for name, number in after.items()}
            return {name: [Block(*row) for row in rows] for name, rows in found.items() if rows}

        return self._wait_for(read, block_ms)

    def trim_blocks(self, name: str, through: int) -> None:
        with self._transaction(write=True) as db:
            db.execute("DELETE FROM blocks WHERE model = ? AND number <= ?", (name, through))

    def tail(self, name: str) -> Tail:
        with self._transaction() as db:
            query = "SELECT generation, number, chain, n_dead, n_embedded FROM models WHERE name = ?"
            model = db.execute(query, (name,)).fetchone() or (FIRST_GENERATION, 0, "", 0, 0)
            queue = db.execute(
                "SELECT count(*), min(position) || '-0' FROM samples WHERE model = ?", (name,)
            ).fetchone()
        return Tail(*model[:3], *queue, *model[3:])

    def dead_letters(self, name: str, count: int) -> list[Fields]:
        with self._transaction() as db:
            rows = db.execute("SELECT fields FROM dead WHERE model = ? ORDER BY number DESC LIMIT ?", (name, count))
            return [_split(data) for (data,) in rows]

    def get_many(self, name: str, shelf: Shelf, keys: Sequence[str]) -> list[bytes | None]:
        with self._transaction() as db:
            query = f"SELECT key, value FROM shelves WHERE model = ? AND shelf = ? AND key {IN_LIST}"
            found = dict(db.execute(query, (name, shelf, json.dumps(keys))))
        return [found.get(key) for key in keys]

    def put(self, name: str, key: str, value: bytes) -> None:
        with self._transaction(write=True) as db:
            db.execute("REPLACE INTO shelves VALUES (?, 'blobs', ?, ?)", (name, key, value))

    def swap(self, name: str, key: str, old: bytes | None, new: bytes) -> bool:
        with self._transaction(write=True) as db:
            if old is None:
                return bool(
                    db.execute("INSERT OR IGNORE INTO shelves VALUES (?, 'blobs', ?, ?)", (name, key, new)).rowcount
                )
            update = "UPDATE shelves SET value = ? WHERE model = ? AND shelf = 'blobs' AND key = ? AND value = ?"
            return bool(db.execute(update, (new, name, key, old)).rowcount)

    def delete(self, name: str, shelf: Shelf, keys: Sequence[str]) -> None:
        with self._transaction(write=True) as db:
            db.execute(
                f"DELETE FROM shelves WHERE model = ? AND shelf = ? AND key {IN_LIST}",
                (name, shelf, json.dumps(keys)),
            )

    def keys(self, name: str, shelf: Shelf) -> list[str]:
        with self._transaction() as db:
            return [
                key for (key,) in db.execute("SELECT key FROM shelves WHERE model = ? AND shelf = ?", (name, shelf))
            ]

    def _owner(self, db: sqlite3.Connection, name: str, lease: str) -> str | None:
        query = "SELECT max(owner) FROM leases WHERE model = ? AND lease = ? AND expires > ?"
        owner: str | None = db.execute(query, (name, lease, time.time())).fetchone()[0]
        return owner

    def acquire(self, name: str, lease: str, owner: str, ttl_ms: int) -> bool:
        with self._transaction(write=True) as db:
            if free := self._owner(db, name, lease) in (None, owner):
                db.execute(
                    "REPLACE INTO leases VALUES (?, ?, ?, ?)",
                    (name, lease, owner, time.time() + ttl_ms / 1000),
                )
            return free

    def release(self, name: str, lease: str, owner: str) -> None:
        with self._transaction(write=True) as db:
            db.execute("DELETE FROM leases WHERE model = ? AND lease = ? AND owner = ?", (name, lease, owner))

    def close(self) -> None:
        with self._changed:
            self._db.close()
