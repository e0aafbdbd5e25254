"""Models and workers in SQLite."""

import json
import time
from collections.abc import Sequence
from sqlite3 import Connection

from liveforest.errors import Unavailable
from liveforest.limits import MAX_BODY_BYTES
from liveforest.timers import poll

from ..roles import N_NEWS_KEPT, STAGING_LIFE_S, BlobKind, Leases, Registry
from ..streams import BlobsByKey, Mark, Tail
from .statements import IN_LIST, SQLiteRole, lease_owner, put_blobs, read_tail

TAILS = f"""
SELECT name, generation, number, chain,
    coalesce((SELECT n_queued FROM counts WHERE model = name), 0),
    (SELECT min(position) || '-0' FROM samples INDEXED BY samples_in_order WHERE model = name),
    n_dead, n_embedded, epoch, deleted, n_unlabelled, feed_number, feed_chain
FROM models WHERE name {IN_LIST}"""

JOURNAL_PATIENCE_S = 60


def _clear(db: Connection, name: str, *tables: str) -> None:
    for table in tables:
        db.execute(f"DELETE FROM {table} WHERE model = ?", (name,))


def _unstage(db: Connection, token: str | None = None) -> None:
    """Drop what this token has staged, and whatever has expired."""
    query = "SELECT token FROM stagings WHERE token = ? OR expires < ?"
    for gone in db.execute(query, (token, time.time())).fetchall():
        db.execute("DELETE FROM staged WHERE token = ?", gone)
        db.execute("DELETE FROM stagings WHERE token = ?", gone)


class SQLiteRegistry(SQLiteRole, Registry):
    def names(self) -> list[str]:
        with self._transaction() as db:
            query = "SELECT name FROM models WHERE NOT deleted OR EXISTS (SELECT 1 FROM samples WHERE model = name)"
            return sorted(name for (name,) in db.execute(query))

    def survey(self, names: Sequence[str], keys: Sequence[str]) -> dict[str, tuple[Tail, BlobsByKey]]:
        query = f"SELECT model, key, value FROM shelves WHERE model {IN_LIST} AND shelf = 'blobs' AND key {IN_LIST}"
        with self._transaction() as db:
            tails = {
                row[0]: Tail(*row[1:-2])._replace(published=Mark(*row[-2:]))
                for row in db.execute(TAILS, (json.dumps(names),))
            }
            found = {name: (tails.get(name, Tail()), BlobsByKey()) for name in names}
            for name, key, value in db.execute(query, (json.dumps(names), json.dumps(keys))):
                found[name][1][key] = value
        return found

    def create(self, name: str, epoch: str, revive: bool = False) -> None:
        with self._transaction(write=True) as db:
            db.execute("INSERT OR IGNORE INTO models (name) VALUES (?)", (name,))
            if deleted := read_tail(db, name).deleted:
                _clear(db, name, "samples")
            if revive or not deleted:
                db.execute("UPDATE models SET epoch = ?, deleted = 0 WHERE name = ? AND epoch = ''", (epoch, name))

    def erase(self, name: str) -> None:
        def erase() -> None:
            with self._transaction(write=True) as db:
                _clear(db, name, "samples", "blocks", "feed", "shelves", "leases", "dead", "waiting", "counts")
                db.execute("REPLACE INTO models (name, deleted) VALUES (?, 1)", (name,))

        try:
            erase()
        except Unavailable:  # The disk may be full.
            with self._database.sparing_the_disk():
                erase()

    def reset(self, name: str, epoch: str, blobs: BlobsByKey) -> None:
        with self._writing(name) as db:
            _clear(db, name, "samples", "blocks", "feed", "shelves", "leases", "waiting", "counts")
            n_dead = read_tail(db, name).n_dead
            db.execute("REPLACE INTO models (name, epoch, n_dead) VALUES (?, ?, ?)", (name, epoch, n_dead))
            put_blobs(db, name, "blobs", blobs)

    def stage(self, name: str, token: str, kind: BlobKind, items: BlobsByKey) -> None:
        with self._transaction(write=True) as db:
            _unstage(db)
            db.execute("REPLACE INTO stagings VALUES (?, ?)", (token, time.time() + STAGING_LIFE_S))
            db.executemany("REPLACE INTO staged VALUES (?, ?, ?, ?)", [(token, kind, *item) for item in items.items()])

    def unstage(self, name: str, token: str) -> None:
        with self._transaction(write=True) as db:
            _unstage(db, token)

    def install(self, name: str, token: str, n_staged: int, tail: Tail, revive: bool) -> bool:
        with self._transaction(write=True) as db:
            old, blob = read_tail(db, name), db.execute("SELECT 1 FROM shelves WHERE model = ?", (name,)).fetchone()
            if free := not (old.epoch or blob or (old.deleted and not revive)):
                if old.deleted:
                    _clear(db, name, "samples")
                move = "INSERT INTO shelves SELECT ?, shelf, key, value FROM staged WHERE token = ?"
                if db.execute(move, (name, token)).rowcount != n_staged:
                    raise Unavailable("the embedded database lost a part of the model before that was complete.")
                row = name, tail.generation, tail.number, tail.chain, tail.n_embedded, tail.epoch
                db.execute("REPLACE INTO models VALUES (?, ?, ?, ?, 0, ?, ?, 0, 0, '', 0)", row)
            _unstage(db, token)
            return free

    def is_nearly_full(self, name: str, reserve_bytes: int = 0) -> bool:
        return self._database.free_bytes() < MAX_BODY_BYTES + 2 * reserve_bytes  # once in the log, once in the file

    def scrub(self, name: str) -> str | None:
        """Deleted rows are overwritten at once, but not the copies that moving them has left, nor the journal's."""
        try:
            self._database.maintain("VACUUM")
        except Unavailable as error:
            return f"the database could not be written afresh, which takes twice its size in free space ({error})"
        is_empty = poll(self._database.empty_journal, JOURNAL_PATIENCE_S)
        return None if is_empty else "another program is reading the database, which keeps its journal"

    def announce(self, name: str) -> None:
        with self._transaction(wake=True, durable=False) as db:
            number = db.execute("INSERT INTO news (model) VALUES (?)", (name,)).lastrowid
            db.execute("DELETE FROM news WHERE number <= ? - ?", (number, N_NEWS_KEPT))

    def news(self, after: str, block_ms: int) -> tuple[str, list[str]]:
        def read() -> dict[str, str]:
            with self._transaction() as db:
                query = "SELECT CAST(number AS TEXT), model FROM news WHERE number > ? ORDER BY news.number"
                return dict(db.execute(query, (int(after),)))

        found = self._database.wait_for(read, block_ms)
        return next(reversed(found), after), list(found.values())


class SQLiteLeases(SQLiteRole, Leases):
    def acquire(self, name: str, lease: str, owner: str, ttl_ms: int) -> bool:
        with self._transaction(write=True) as db:
            if free := lease_owner(db, name, lease) in (None, owner):
                db.execute("REPLACE INTO leases VALUES (?, ?, ?, ?)", (name, lease, owner, time.time() + ttl_ms / 1000))
            return free

    def release(self, name: str, lease: str, owner: str) -> None:
        with self._transaction(write=True) as db:
            db.execute("DELETE FROM leases WHERE model = ? AND lease = ? AND owner = ?", (name, lease, owner))

    def attend(self, members: Sequence[str] = (), ttl_ms: int = 0) -> list[str]:
        now = time.time()
        with self._transaction(write=bool(members), durable=False) as db:
            if members:
                db.executemany("REPLACE INTO workers VALUES (?, ?)", [(each, now + ttl_ms / 1000) for each in members])
                db.execute("DELETE FROM workers WHERE expires <= ?", (now,))
            return [name for (name,) in db.execute("SELECT name FROM workers WHERE expires > ? ORDER BY name", (now,))]
