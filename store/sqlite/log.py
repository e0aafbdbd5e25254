"""The log and the feed in SQLite."""

import hashlib
import json
from collections.abc import Mapping
from sqlite3 import Connection

from liveforest.limits import MAX_DEAD_LETTERS

from ..fences import Fence
from ..roles import DEAD_SHARE, PAUSE, FeatureLog, Feed
from ..streams import Batch, Block, Mark, block_hash
from . import statements
from .database import Database
from .statements import ENDS, IN_LIST, SQLiteRole

TRIM_LETTERS = """
DELETE FROM dead WHERE model = ?1 AND number <= (
    SELECT max(number) FROM (
        SELECT number, row_number() OVER newest AS rank, sum(length(fields)) OVER newest AS total
        FROM dead WHERE model = ?1 WINDOW newest AS (ORDER BY number DESC))
    WHERE rank > ?2 OR rank > 1 AND total > ?3)"""


def _append(db: Connection, name: str, data: bytes) -> None:
    number, previous = statements.end_of(db, "blocks", name)
    chain = hashlib.sha1((previous + block_hash(data)).encode(), usedforsecurity=False).hexdigest()
    db.execute("INSERT INTO blocks VALUES (?, ?, ?, ?, ?)", (name, number + 1, previous, chain, data))
    db.execute("UPDATE models SET number = ?, chain = ? WHERE name = ?", (number + 1, chain, name))


def _read_blocks(
    database: Database, table: str, after: Mapping[str, int], count: int, block_ms: int
) -> dict[str, list[Block]]:
    ahead = f"SELECT name FROM json_each(?) JOIN models ON name = key WHERE {ENDS[table]}number > value"
    query = f"SELECT number, previous, chain, data FROM {table} WHERE model = ? AND number > ? ORDER BY number LIMIT ?"

    def read() -> dict[str, list[Block]]:
        with database.transaction() as db:
            names = db.execute(ahead, (json.dumps(after),)).fetchall()
            found = {name: db.execute(query, (name, after[name], count)).fetchall() for (name,) in names}
        return {name: [Block(*row) for row in rows] for name, rows in found.items() if rows}

    return database.wait_for(read, block_ms)


class SQLiteLog(SQLiteRole, FeatureLog):
    def __init__(self, database: Database, fence: Fence, max_dead_bytes: int) -> None:
        super().__init__(database, fence)
        self._max_dead_bytes = max_dead_bytes

    def commit(self, name: str, generation: str, batch: Batch) -> bool:
        rows = statements.as_row_list(batch.positions)
        dead_bytes = min(self._max_dead_bytes, DEAD_SHARE * self._database.free_bytes()) if batch.dead_letters else 0
        with self._writing(name, wake=True) as db:
            tail = statements.read_tail(db, name)
            query = f"SELECT count(consumer) FROM samples WHERE position {IN_LIST}"
            still_pending = db.execute(query, (rows,)).fetchone()[0] == len(batch.positions)
            still_current = tail.generation == generation
            if not (still_pending and still_current) or statements.lease_owner(db, name, PAUSE):
                return False
            if batch.block:
                _append(db, name, batch.block)
            statements.put_blobs(db, name, "originals", batch.originals)
            numbered = enumerate(map(statements.join_fields, batch.dead_letters), tail.n_dead + 1)
            if letters := [(name, number, fields) for number, fields in numbered]:
                db.executemany("INSERT INTO dead VALUES (?, ?, ?)", letters)
                db.execute(TRIM_LETTERS, (name, MAX_DEAD_LETTERS, dead_bytes))
            counts = "n_dead = n_dead + ?, n_embedded = n_embedded + ?, n_unlabelled = n_unlabelled + ?"
            db.execute(
                f"UPDATE models SET {counts} WHERE name = ?", (len(letters), batch.n_embedded, batch.n_unlabelled, name)
            )
            db.execute(f"DELETE FROM samples WHERE position {IN_LIST}", (rows,))
            return True

    def promote(self, name: str, chain: str, generation: str, block: bytes) -> bool:
        with self._writing(name, wake=True) as db:
            caught_up = statements.read_tail(db, name).chain == chain
            if caught_up:
                db.execute("UPDATE models SET generation = ? WHERE name = ?", (generation, name))
                _append(db, name, block)
            return caught_up

    def read(self, after: Mapping[str, int], count: int, block_ms: int) -> dict[str, list[Block]]:
        return _read_blocks(self._database, "blocks", after, count, block_ms)

    def reaches(self, name: str, number: int, chain: str) -> bool:
        with self._transaction() as db:
            return statements.reaches(db, "blocks", name, number, chain)

    def trim(self, name: str, through: int) -> None:
        with self._writing(name) as db:
            db.execute("DELETE FROM blocks WHERE model = ? AND number <= ?", (name, through))


class SQLiteFeed(SQLiteRole, Feed):
    def append(self, name: str, previous: str, chain: str, data: bytes) -> int | None:
        with self._writing(name, wake=True, durable=False) as db:
            number, last = statements.end_of(db, "feed", name)
            if last == chain:
                return number
            same_feed = previous in ("", last)
            if not same_feed:
                return None
            db.execute("INSERT INTO feed VALUES (?, ?, ?, ?, ?)", (name, number + 1, previous, chain, data))
            db.execute("UPDATE models SET feed_number = ?, feed_chain = ? WHERE name = ?", (number + 1, chain, name))
            return number + 1

    def read(self, after: Mapping[str, int], count: int, block_ms: int) -> dict[str, list[Block]]:
        return _read_blocks(self._database, "feed", after, count, block_ms)

    def reaches(self, name: str, mark: Mark) -> bool:
        with self._transaction() as db:
            return statements.reaches(db, "feed", name, *mark)

    def trim(self, name: str, through: int) -> None:
        with self._writing(name, durable=False) as db:
            db.execute("DELETE FROM feed WHERE model = ? AND number <= ?", (name, through))
