"""The store contract on an embedded SQLite file."""

import hashlib
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from sqlite3 import Connection

from liveforest.errors import Unavailable
from liveforest.limits import MAX_BODY_BYTES, MAX_DEAD_LETTERS

from .sqlite_file import Database
from .store import (
    PAUSE,
    STAGING_LIFE_S,
    Batch,
    Blobs,
    Block,
    Entry,
    Fields,
    Outdated,
    Shelf,
    Store,
    Tail,
    Waiting,
    block_hash,
    order_of,
)

IN_LIST = "IN (SELECT value FROM json_each(?))"
TAILS = f"""
SELECT name, generation, number, chain,
    (SELECT count(*) FROM samples WHERE model = name), (SELECT min(position) || '-0' FROM samples WHERE model = name),
    n_dead, n_embedded, epoch, deleted
FROM models WHERE name {IN_LIST}"""
TRIM_LETTERS = """
DELETE FROM dead WHERE model = ?1 AND number <= (
    SELECT max(number) FROM (
        SELECT number, row_number() OVER newest AS rank, sum(length(fields)) OVER newest AS total
        FROM dead WHERE model = ?1 WINDOW newest AS (ORDER BY number DESC))
    WHERE rank > ?2 OR rank > 1 AND total > ?3)"""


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


def _tail(db: Connection, name: str) -> Tail:
    """Without the queue's figures, which take counting."""
    query = "SELECT generation, number, chain, 0, NULL, n_dead, n_embedded, epoch, deleted FROM models WHERE name = ?"
    return Tail(*db.execute(query, (name,)).fetchone() or ())


def _reaches(db: Connection, name: str, number: int, chain: str) -> bool:
    tail, query = _tail(db, name), "SELECT previous FROM blocks WHERE model = ? AND number = ?"
    return (tail.number, tail.chain) == (number, chain) or db.execute(query, (name, number + 1)).fetchone() == (chain,)


def _has_blob(db: Connection, name: str, key: str, value: bytes | None) -> bool:
    query = "SELECT 1 FROM shelves WHERE model = ? AND shelf = 'blobs' AND key = ? AND (?3 IS NULL OR value = ?3)"
    return bool(db.execute(query, (name, key, value)).fetchone())


def _clear(db: Connection, name: str, *tables: str) -> None:
    for table in tables:
        db.execute(f"DELETE FROM {table} WHERE model = ?", (name,))


def _shelve(db: Connection, name: str, shelf: Shelf, items: Blobs) -> None:
    db.executemany("REPLACE INTO shelves VALUES (?, ?, ?, ?)", [(name, shelf, *item) for item in items.items()])


def _enqueue(db: Connection, name: str, fields: Fields) -> str:
    insert, data = "INSERT INTO samples (model, size, fields) VALUES (?, ?, ?)", _join(fields)
    return f"{db.execute(insert, (name, len(data), data)).lastrowid}-0"


def _touch(db: Connection, consumer: str, positions: Sequence[str]) -> None:
    update = f"UPDATE samples SET consumer = ?, touched = ? WHERE position {IN_LIST}"
    db.execute(update, (consumer, time.time(), _rows(positions)))


def _append(db: Connection, name: str, data: bytes) -> None:
    _, number, previous, *_ = _tail(db, name)
    chain = hashlib.sha1((previous + block_hash(data)).encode(), usedforsecurity=False).hexdigest()
    db.execute("INSERT INTO blocks VALUES (?, ?, ?, ?, ?)", (name, number + 1, previous, chain, data))
    db.execute("UPDATE models SET number = ?, chain = ? WHERE name = ?", (number + 1, chain, name))


def _owner(db: Connection, name: str, lease: str) -> str | None:
    query = "SELECT max(owner) FROM leases WHERE model = ? AND lease = ? AND expires > ?"
    owner: str | None = db.execute(query, (name, lease, time.time())).fetchone()[0]
    return owner


def _unstage(db: Connection, token: str | None = None) -> None:
    """Drop what this token has staged, and whatever has expired."""
    for gone in db.execute(
        "SELECT token FROM stagings WHERE token = ? OR expires < ?", (token, time.time())
    ).fetchall():
        db.execute("DELETE FROM staged WHERE token = ?", gone)
        db.execute("DELETE FROM stagings WHERE token = ?", gone)


class SQLiteStore(Store):
    def __init__(self, database: Database, max_dead_bytes: int) -> None:
        self.database = database
        self._transaction = database.transaction
        self._max_dead_bytes = max_dead_bytes

    @contextmanager
    def _writing(self, name: str, wake: bool = False) -> Iterator[Connection]:
        epoch, block, blobs = self.fence
        with self._transaction(write=True, wake=wake) as db:
            same_model = not epoch or _tail(db, name).epoch == epoch
            same_branch = block is None or _reaches(db, name, *block)
            same_blobs = all(_has_blob(db, name, key, value) for key, value in blobs.items())
            if not (same_model and same_branch and same_blobs):
                raise Outdated(name)
            yield db

    def models(self) -> list[str]:
        with self._transaction() as db:
            query = "SELECT name FROM models WHERE NOT deleted OR EXISTS (SELECT 1 FROM samples WHERE model = name)"
            return sorted(name for (name,) in db.execute(query))

    def survey(self, names: Sequence[str], keys: Sequence[str]) -> dict[str, tuple[Tail, Blobs]]:
        query = f"SELECT model, key, value FROM shelves WHERE model {IN_LIST} AND shelf = 'blobs' AND key {IN_LIST}"
        with self._transaction() as db:
            tails = {name: Tail(*row) for name, *row in db.execute(TAILS, (json.dumps(names),))}
            found = {name: (tails.get(name, Tail()), Blobs()) for name in names}
            for name, key, value in db.execute(query, (json.dumps(names), json.dumps(keys))):
                found[name][1][key] = value
        return found

    def create(self, name: str, epoch: str, revive: bool = False) -> None:
        with self._transaction(write=True) as db:
            db.execute("INSERT OR IGNORE INTO models (name) VALUES (?)", (name,))
            if deleted := _tail(db, name).deleted:
                _clear(db, name, "samples")
            if revive or not deleted:
                db.execute("UPDATE models SET epoch = ?, deleted = 0 WHERE name = ? AND epoch = ''", (epoch, name))

    def erase(self, name: str) -> None:
        with self._transaction(write=True) as db:
            _clear(db, name, "samples", "blocks", "shelves", "leases", "dead", "waiting")
            db.execute("REPLACE INTO models (name, deleted) VALUES (?, 1)", (name,))

    def reset(self, name: str, epoch: str, blobs: Blobs) -> None:
        with self._writing(name) as db:
            _clear(db, name, "samples", "blocks", "shelves", "leases", "waiting")
            n_dead = _tail(db, name).n_dead
            db.execute("REPLACE INTO models (name, epoch, n_dead) VALUES (?, ?, ?)", (name, epoch, n_dead))
            _shelve(db, name, "blobs", blobs)

    def stage(self, name: str, token: str, shelf: Shelf, items: Blobs) -> None:
        with self._transaction(write=True) as db:
            _unstage(db)
            db.execute("REPLACE INTO stagings VALUES (?, ?)", (token, time.time() + STAGING_LIFE_S))
            db.executemany("REPLACE INTO staged VALUES (?, ?, ?, ?)", [(token, shelf, *item) for item in items.items()])

    def unstage(self, name: str, token: str) -> None:
        with self._transaction(write=True) as db:
            _unstage(db, token)

    def install(self, name: str, token: str, n_staged: int, tail: Tail, revive: bool) -> bool:
        with self._transaction(write=True) as db:
            old, shelved = _tail(db, name), db.execute("SELECT 1 FROM shelves WHERE model = ?", (name,)).fetchone()
            if free := not (old.epoch or shelved or (old.deleted and not revive)):
                if old.deleted:
                    _clear(db, name, "samples")
                move = "INSERT INTO shelves SELECT ?, shelf, key, value FROM staged WHERE token = ?"
                if db.execute(move, (name, token)).rowcount != n_staged:
                    raise Unavailable("the embedded database lost a part of the model before that was complete.")
                row = name, tail.generation, tail.number, tail.chain, tail.n_embedded, tail.epoch
                db.execute("REPLACE INTO models VALUES (?, ?, ?, ?, 0, ?, ?, 0)", row)
            _unstage(db, token)
            return free

    def add_samples(self, name: str, entries: Sequence[Fields]) -> list[str]:
        with self._writing(name, wake=True) as db:
            db.execute("INSERT OR IGNORE INTO models (name) VALUES (?)", (name,))
            return [_enqueue(db, name, fields) for fields in entries]

    def new_position(self, name: str) -> str:
        with self._writing(name) as db:
            position = _enqueue(db, name, {})
            db.execute(f"DELETE FROM samples WHERE position {IN_LIST}", (_rows([position]),))
            return position

    def queue_bytes(self, name: str) -> int:
        with self._transaction() as db:
            return int(db.execute("SELECT total(size) FROM samples WHERE model = ?", (name,)).fetchone()[0])

    def is_nearly_full(self, name: str, reserve_bytes: int = 0) -> bool:
        return self.database.free_bytes() < MAX_BODY_BYTES + 2 * reserve_bytes  # once in the log, once in the file

    def _claim(self, name: str, consumer: str, count: int, condition: str, *values: object) -> list[Entry]:
        with self._transaction(write=True) as db:
            query = f"SELECT position, fields FROM samples WHERE model = ? AND {condition} ORDER BY position LIMIT ?"
            entries = [Entry(f"{row}-0", _split(data)) for row, data in db.execute(query, (name, *values, count))]
            _touch(db, consumer, [entry.position for entry in entries])
            return entries

    def take_samples(self, names: Sequence[str], consumer: str, count: int, block_ms: int) -> dict[str, list[Entry]]:
        untaken = "SELECT 1 FROM samples WHERE model = value AND consumer IS NULL"
        query = f"SELECT value FROM json_each(?) WHERE EXISTS ({untaken})"

        def read() -> dict[str, list[Entry]]:
            with self._transaction() as db:
                waiting = db.execute(query, (json.dumps(names),)).fetchall()
            taken = {name: self._claim(name, consumer, count, "consumer IS NULL") for (name,) in waiting}
            return {name: entries for name, entries in taken.items() if entries}

        return self.database.wait_for(read, block_ms)

    def reclaim_samples(self, name: str, consumer: str, count: int, idle_ms: int) -> list[Entry]:
        return self._claim(name, consumer, count, "consumer = ?", consumer) or self._claim(
            name, consumer, count, "consumer IS NOT NULL AND touched <= ?", time.time() - idle_ms / 1000
        )

    def touch_samples(self, name: str, consumer: str, positions: Sequence[str]) -> None:
        with self._transaction(write=True) as db:
            _touch(db, consumer, positions)

    def commit(self, name: str, generation: str, batch: Batch) -> bool:
        rows = _rows(batch.positions)
        with self._writing(name, wake=True) as db:
            tail, query = _tail(db, name), f"SELECT count(consumer) FROM samples WHERE position {IN_LIST}"
            still_pending = db.execute(query, (rows,)).fetchone()[0] == len(batch.positions)
            still_current = tail.generation == generation
            if not (still_pending and still_current) or _owner(db, name, PAUSE):
                return False
            if batch.block:
                _append(db, name, batch.block)
            _shelve(db, name, "originals", batch.originals)
            if letters := [(name, tail.n_dead + i, _join(each)) for i, each in enumerate(batch.dead_letters, 1)]:
                db.executemany("INSERT INTO dead VALUES (?, ?, ?)", letters)
                db.execute(TRIM_LETTERS, (name, MAX_DEAD_LETTERS, self._max_dead_bytes))
            update = "UPDATE models SET n_dead = n_dead + ?, n_embedded = n_embedded + ? WHERE name = ?"
            db.execute(update, (len(letters), batch.n_embedded, name))
            db.execute(f"DELETE FROM samples WHERE position {IN_LIST}", (rows,))
            return True

    def promote(self, name: str, chain: str, generation: str, block: bytes) -> bool:
        with self._writing(name, wake=True) as db:
            caught_up = _tail(db, name).chain == chain
            if caught_up:
                db.execute("UPDATE models SET generation = ? WHERE name = ?", (generation, name))
                _append(db, name, block)
            return caught_up

    def read_blocks(self, after: Mapping[str, int], count: int, block_ms: int) -> dict[str, list[Block]]:
        ahead = "SELECT name FROM json_each(?) JOIN models ON name = key WHERE number > value"
        query = (
            "SELECT number, previous, chain, data FROM blocks WHERE model = ? AND number > ? ORDER BY number LIMIT ?"
        )

        def read() -> dict[str, list[Block]]:
            with self._transaction() as db:
                names = db.execute(ahead, (json.dumps(after),)).fetchall()
                found = {name: db.execute(query, (name, after[name], count)).fetchall() for (name,) in names}
            return {name: [Block(*row) for row in rows] for name, rows in found.items() if rows}

        return self.database.wait_for(read, block_ms)

    def reaches(self, name: str, number: int, chain: str) -> bool:
        with self._transaction() as db:
            return _reaches(db, name, number, chain)

    def trim_blocks(self, name: str, through: int) -> None:
        with self._writing(name) as db:
            db.execute("DELETE FROM blocks WHERE model = ? AND number <= ?", (name, through))

    def dead_letters(self, name: str, count: int, through: str | None = None) -> list[Entry]:
        query = "SELECT number, fields FROM dead WHERE model = ? AND number <= ? ORDER BY number DESC LIMIT ?"
        with self._transaction() as db:
            rows = db.execute(query, (name, order_of(through)[0] if through else 2**62, count))
            return [Entry(f"{number}-0", _split(data)) for number, data in rows]

    def settle_letters(self, name: str, letters: Mapping[str, Fields | None]) -> int:
        with self._writing(name, wake=True) as db:
            n_settled, remove = 0, "DELETE FROM dead WHERE model = ? AND number = ?"
            for position, entry in letters.items():
                if position.endswith("-0") and db.execute(remove, (name, order_of(position)[0])).rowcount:
                    n_settled += 1
                    if entry:
                        _enqueue(db, name, entry)
            return n_settled

    def keep_waiting(self, name: str, items: Mapping[str, Waiting], life_s: float, max_bytes: int) -> None:
        now, newest = int(time.time() * 1e6), "SELECT total, added_at FROM waiting WHERE model = ? ORDER BY total DESC"
        with self._writing(name) as db:
            total, added_at = db.execute(f"{newest} LIMIT 1", (name,)).fetchone() or (0, 0)
            for id, item in items.items():
                total, added_at = total + len(id) + sum(map(len, item)), max(now, added_at + 1)
                db.execute("REPLACE INTO waiting VALUES (?, ?, ?, ?, ?, ?)", (name, id, added_at, total, *item))
            db.execute("DELETE FROM waiting WHERE model = ? AND total <= ?", (name, total - max_bytes))
            db.execute("DELETE FROM waiting WHERE model = ? AND added_at <= ?", (name, now - life_s * 1e6))

    def list_waiting(self, name: str, count: int) -> dict[str, int]:
        with self._transaction() as db:
            query = "SELECT id, added_at FROM waiting WHERE model = ? ORDER BY total DESC LIMIT ?"
            return dict(db.execute(query, (name, count)))

    def count_waiting(self, name: str) -> int:
        with self._transaction() as db:
            return int(db.execute("SELECT count(*) FROM waiting WHERE model = ?", (name,)).fetchone()[0])

    def read_waiting(self, name: str, ids: Sequence[str], images: bool) -> dict[str, Waiting]:
        query = f"SELECT summary{', image' * images} FROM waiting WHERE model = ? AND id = ?"
        with self._transaction() as db:  # one by one, since SQLite's JSON may cut an id short at a NUL
            return {id: Waiting(*row) for id in ids for row in db.execute(query, (name, id))}

    def drop_waiting(self, name: str, ids: Sequence[str]) -> int:
        with self._writing(name) as db:
            remove = "DELETE FROM waiting WHERE model = ? AND id = ?"
            return sum(db.execute(remove, (name, id)).rowcount for id in ids)

    def get_many(self, name: str, shelf: Shelf, keys: Sequence[str]) -> list[bytes | None]:
        with self._transaction() as db:
            query = f"SELECT key, value FROM shelves WHERE model = ? AND shelf = ? AND key {IN_LIST}"
            found = dict(db.execute(query, (name, shelf, json.dumps(keys))))
        return [found.get(key) for key in keys]

    def put(self, name: str, key: str, value: bytes) -> None:
        with self._writing(name) as db:
            _shelve(db, name, "blobs", {key: value})

    def swap(self, name: str, key: str, old: bytes | None, new: bytes) -> bool:
        with self._writing(name) as db:
            if as_expected := _has_blob(db, name, key, old) == (old is not None):
                _shelve(db, name, "blobs", {key: new})
            return as_expected

    def delete(self, name: str, shelf: Shelf, keys: Sequence[str]) -> None:
        with self._writing(name) as db:
            remove = f"DELETE FROM shelves WHERE model = ? AND shelf = ? AND key {IN_LIST}"
            db.execute(remove, (name, shelf, json.dumps(keys)))

    def keys(self, name: str, shelf: Shelf) -> list[str]:
        with self._transaction() as db:
            query = "SELECT key FROM shelves WHERE model = ? AND shelf = ?"
            return [key for (key,) in db.execute(query, (name, shelf))]

    def acquire(self, name: str, lease: str, owner: str, ttl_ms: int) -> bool:
        with self._transaction(write=True) as db:
            if free := _owner(db, name, lease) in (None, owner):
                db.execute("REPLACE INTO leases VALUES (?, ?, ?, ?)", (name, lease, owner, time.time() + ttl_ms / 1000))
            return free

    def release(self, name: str, lease: str, owner: str) -> None:
        with self._transaction(write=True) as db:
            db.execute("DELETE FROM leases WHERE model = ? AND lease = ? AND owner = ?", (name, lease, owner))

    def attend(self, members: Sequence[str] = (), ttl_ms: int = 0) -> list[str]:
        now = time.time()
        with self._transaction(write=bool(members)) as db:
            if members:
                db.executemany("REPLACE INTO workers VALUES (?, ?)", [(each, now + ttl_ms / 1000) for each in members])
                db.execute("DELETE FROM workers WHERE expires <= ?", (now,))
            return [name for (name,) in db.execute("SELECT name FROM workers WHERE expires > ? ORDER BY name", (now,))]

    def close(self) -> None:
        self.database.close()
