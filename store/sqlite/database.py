"""The embedded database's file: its tables, their migrations, and transactions that wake its readers."""

import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from liveforest.errors import DamagedFile, InvalidInput, Unavailable
from liveforest.files import make_private
from liveforest.notifier import Notifier
from liveforest.records import FIRST_GENERATION
from liveforest.versions import check_version

T = TypeVar("T")
POLL_S = 0.02  # for other processes' writes, where no notifier works
# On macOS only `fullfsync` gets a write past the drive's cache. Elsewhere it does nothing.
SETUP = """
    PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 67108864;
    PRAGMA secure_delete = ON
"""
FILE, PIPES, RESERVE = "liveforest.db", "bells", "reserve"
CONTENTS = {FILE, f"{FILE}-wal", f"{FILE}-shm", PIPES, RESERVE}
RESERVE_BYTES = 8 * 2**20  # of the disk, which are given up so that a model can be deleted from a full one
WAITING_SIZE = "(length({0}.id) + length({0}.summary) + length({0}.image))"


def _counting(table: str, trigger: str, **sizes: str) -> str:
    """Statements that make columns of `counts` follow a table. Each size is of a row, whose name replaces {0}."""

    def adding(row: str, amount: str, source: str = "WHERE 1") -> str:
        amounts = ", ".join(amount.format(size.format(row)) for size in sizes.values())
        sums = ", ".join(f"{column} = {column} + excluded.{column}" for column in sizes)
        return (
            f"INSERT INTO counts (model, {', '.join(sizes)}) SELECT {row}.model, {amounts} {source} "
            f"ON CONFLICT DO UPDATE SET {sums}"
        )

    return f"""
    {adding(table, "sum({})", f"FROM {table} GROUP BY model")};
    CREATE TRIGGER {trigger}_added AFTER INSERT ON {table} BEGIN {adding("new", "{}")}; END;
    CREATE TRIGGER {trigger}_removed AFTER DELETE ON {table} BEGIN {adding("old", "-({})")}; END"""


# Each leads from the version before to its own. A statement ends at a semicolon that ends a line.
MIGRATIONS = (
    f"""
    CREATE TABLE models (
        name TEXT PRIMARY KEY, generation TEXT DEFAULT '{FIRST_GENERATION}', number INT DEFAULT 0,
        chain TEXT DEFAULT '', n_dead INT DEFAULT 0, n_embedded INT DEFAULT 0);
    CREATE TABLE samples (
        position INTEGER PRIMARY KEY AUTOINCREMENT, model TEXT, size INT, consumer TEXT, touched REAL, fields BLOB);
    CREATE INDEX samples_by_consumer ON samples (model, consumer, position, size);
    CREATE TABLE blocks (model TEXT, number INT, previous TEXT, chain TEXT, data BLOB, PRIMARY KEY (model, number));
    CREATE TABLE dead (model TEXT, number INT, fields BLOB, PRIMARY KEY (model, number));
    CREATE TABLE shelves (model TEXT, shelf TEXT, key TEXT, value BLOB, PRIMARY KEY (model, shelf, key));
    CREATE TABLE leases (model TEXT, lease TEXT, owner TEXT, expires REAL, PRIMARY KEY (model, lease))
    """,
    """
    ALTER TABLE models ADD epoch TEXT DEFAULT '';
    ALTER TABLE models ADD deleted INT DEFAULT 0;
    CREATE TABLE staged (token TEXT, shelf TEXT, key TEXT, value BLOB, PRIMARY KEY (token, shelf, key));
    CREATE TABLE stagings (token TEXT PRIMARY KEY, expires REAL);
    CREATE TABLE workers (name TEXT PRIMARY KEY, expires REAL)
    """,
    # `total` rises with each row that is added.
    """
    CREATE TABLE waiting (
        model TEXT, id TEXT, added_at INT, total INT, summary BLOB, image BLOB, PRIMARY KEY (model, id));
    CREATE INDEX waiting_in_order ON waiting (model, total, added_at, id);
    CREATE INDEX waiting_by_age ON waiting (model, added_at)
    """,
    """
    ALTER TABLE models ADD feed_number INT DEFAULT 0;
    ALTER TABLE models ADD feed_chain TEXT DEFAULT '';
    CREATE TABLE feed (model TEXT, number INT, previous TEXT, chain TEXT, data BLOB, PRIMARY KEY (model, number));
    CREATE TABLE news (number INTEGER PRIMARY KEY, model TEXT)
    """,
    f"""
    CREATE INDEX samples_in_order ON samples (model, position);
    CREATE TABLE counts (
        model TEXT PRIMARY KEY, n_queued INT DEFAULT 0, queued_bytes INT DEFAULT 0,
        n_waiting INT DEFAULT 0, waiting_bytes INT DEFAULT 0, n_displaced INT DEFAULT 0);
    {_counting("samples", "samples", n_queued="1", queued_bytes="{0}.size")};
    {_counting("waiting", "waiting", n_waiting="1", waiting_bytes=WAITING_SIZE)}
    """,
    f"""
    ALTER TABLE models ADD n_unlabelled INT DEFAULT 0;
    ALTER TABLE waiting ADD in_pile INT DEFAULT 0;
    CREATE INDEX predictions_in_order ON waiting (model, total, added_at, id) WHERE NOT in_pile;
    ALTER TABLE counts ADD pile_bytes INT DEFAULT 0;
    {_counting("waiting", "pile", pile_bytes="{0}.in_pile * " + WAITING_SIZE)}
    """,
)


def _set_aside(reserve: Path) -> None:
    if not reserve.exists() and shutil.disk_usage(reserve.parent).free > 2 * RESERVE_BYTES:
        with suppress(OSError):
            reserve.touch(0o600)
            reserve.write_bytes(os.urandom(RESERVE_BYTES))  # A file system may compress zeros away.


def _prepare(folder: Path) -> None:
    """Keep the store from other users. A folder that also holds other things keeps its own rights."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    (folder / PIPES).mkdir(0o700, exist_ok=True)
    with suppress(FileExistsError):  # Opening and closing one that is in use would drop this process's locks on it.
        (folder / FILE).touch(0o600, exist_ok=False)  # SQLite gives its other files the same rights.
    _set_aside(folder / RESERVE)
    for name in CONTENTS:
        make_private(folder / name)
    if {each.name for each in folder.iterdir()} <= CONTENTS:
        make_private(folder)


@contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise Unavailable(f"the embedded database is unavailable: {error}") from error


class Database:
    """One connection, which threads take turns at."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE
        self._changed, self._is_durable = threading.Condition(), True
        try:
            _prepare(folder)
            self._db = self._connect()
            self._db.executescript(SETUP)
            if self._version() < len(MIGRATIONS):
                self._migrate()
        except (OSError, sqlite3.OperationalError) as error:
            raise InvalidInput(f"cannot keep data in {folder}: {error}. Give --data a writable folder.") from None
        except sqlite3.DatabaseError as error:
            raise DamagedFile(f"{self.path}: {error}") from None
        self._notifier = Notifier(folder / PIPES, self._hear)

    def _hear(self, words: object) -> None:
        with self._changed:
            self._changed.notify_all()

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path, timeout=30, isolation_level=None, check_same_thread=False)

    def _version(self) -> int:
        version: int = self._db.execute("PRAGMA user_version").fetchone()[0]
        check_version("database", version or 1, len(MIGRATIONS))
        return version

    def _migrate(self) -> None:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            for migration in MIGRATIONS[self._version() :]:  # read again, since another process may have been first
                for statement in migration.split(";\n"):
                    self._db.execute(statement)
            self._db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    @contextmanager
    def transaction(
        self, write: bool = False, wake: bool = False, durable: bool = True
    ) -> Iterator[sqlite3.Connection]:
        """One that is not `durable` does not wait for the disk. A power cut may undo it, but damages nothing."""
        with self._changed:
            with _as_unavailable():
                if (write or wake) and durable != self._is_durable:
                    self._db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    self._is_durable = durable
                self._db.execute("BEGIN IMMEDIATE" if write or wake else "BEGIN")
                with self._db:
                    yield self._db
            if wake:
                self._changed.notify_all()
        if wake:
            self._notifier.notify()

    def wait_for(self, read: Callable[[], dict[str, T]], block_ms: int) -> dict[str, T]:
        deadline = time.monotonic() + block_ms / 1000
        with self._changed:
            while not (found := read()) and (left := deadline - time.monotonic()) > 0:
                self._changed.wait(left if self._notifier.works else min(left, POLL_S))
        return found

    @contextmanager
    def sparing_the_disk(self) -> Iterator[None]:
        """For a deletion from a full one. Its pages are then freed without being overwritten through the journal."""
        with self._changed:
            self.maintain("PRAGMA secure_delete = FAST")
            (reserve := self.path.with_name(RESERVE)).unlink(missing_ok=True)
            try:
                yield
            finally:
                self.maintain("PRAGMA secure_delete = ON")
                _set_aside(reserve)

    def maintain(self, statement: str) -> Any:
        """One that cannot run in a transaction. Returns its first row."""
        with self._changed, _as_unavailable():
            return self._db.execute(statement).fetchone()

    def empty_journal(self) -> bool:
        """False if a reader still needs it."""
        return not self.maintain("PRAGMA wal_checkpoint(TRUNCATE)")[0]

    def free_bytes(self) -> int:
        """On the disk, and in pages that the file can use again."""
        with self.transaction() as db:
            (spare,) = db.execute("SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size")
        return int(shutil.disk_usage(self.path.parent).free + spare[0])

    def close(self) -> None:
        self._notifier.close()
        with self._changed:
            self._db.close()
