"""The embedded database's file: its tables, their migrations, and transactions that wake its readers."""

import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from liveforest.bells import Bell
from liveforest.errors import DamagedFile, InvalidInput, Unavailable
from liveforest.files import make_private
from liveforest.records import FIRST_GENERATION
from liveforest.versions import check_version

T = TypeVar("T")
POLL_S = 0.02  # for other processes' writes, where there is no bell
# On macOS only `fullfsync` gets a write past the drive's cache. Elsewhere it does nothing.
SETUP = """
    PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 67108864;
    PRAGMA secure_delete = ON
"""
FILE, BELLS = "liveforest.db", "bells"
CONTENTS = {FILE, f"{FILE}-wal", f"{FILE}-shm", BELLS}
# Each leads from the version before to its own.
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
    # `total` is how many bytes had been added with a row, since the table was last empty of its model.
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
)


def _prepare(folder: Path) -> None:
    """Keep the store from other users. A folder that also holds other things keeps its own rights."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    (folder / BELLS).mkdir(0o700, exist_ok=True)
    with suppress(FileExistsError):  # Opening and closing one that is in use would drop this process's locks on it.
        (folder / FILE).touch(0o600, exist_ok=False)  # SQLite gives its other files the same rights.
    for name in CONTENTS:
        make_private(folder / name)
    if {each.name for each in folder.iterdir()} <= CONTENTS:
        make_private(folder)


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
        self._bell = Bell(folder / BELLS, self._hear)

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
                for statement in migration.split(";"):
                    self._db.execute(statement)
            self._db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    @contextmanager
    def transaction(
        self, write: bool = False, wake: bool = False, durable: bool = True
    ) -> Iterator[sqlite3.Connection]:
        """One that is not `durable` does not wait for the disk. A power cut may undo it, but damages nothing."""
        with self._changed:
            try:
                if (write or wake) and durable != self._is_durable:
                    self._db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    self._is_durable = durable
                self._db.execute("BEGIN IMMEDIATE" if write or wake else "BEGIN")
                with self._db:
                    yield self._db
            except sqlite3.OperationalError as error:
                raise Unavailable(f"the embedded database is unavailable: {error}") from error
            if wake:
                self._changed.notify_all()
        if wake:
            self._bell.ring()

    def wait_for(self, read: Callable[[], dict[str, T]], block_ms: int) -> dict[str, T]:
        deadline = time.monotonic() + block_ms / 1000
        with self._changed:
            while not (found := read()) and (left := deadline - time.monotonic()) > 0:
                self._changed.wait(left if self._bell.works else min(left, POLL_S))
        return found

    def free_bytes(self) -> int:
        """On the disk, and in pages that the file can use again."""
        with self.transaction() as db:
            (spare,) = db.execute("SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size")
        return int(shutil.disk_usage(self.path.parent).free + spare[0])

    def close(self) -> None:
        self._bell.close()
        with self._changed:
            self._db.close()
