"""Other users of the machine cannot read what is stored, and what is deleted leaves the file."""

import os
import sqlite3
from contextlib import closing

import pytest

from liveforest.files import replacing
from liveforest.service.server import listen
from liveforest.settings import Settings
from liveforest.store.connect import connect
from liveforest.store.formats.keys import Keys
from liveforest.store.sqlite.database import Database

PRIVATE = {"liveforest.db": 0o600, "liveforest.db-wal": 0o600, "liveforest.db-shm": 0o600, "bells": 0o700}


@pytest.fixture(autouse=True)
def usual_umask():
    was = os.umask(0o022)
    yield
    os.umask(was)


def mode_of(path):
    return path.stat().st_mode & 0o777


def modes_in(folder):
    return {name: mode_of(folder / name) for name in PRIVATE}


def test_a_store_is_private_whether_new_or_left_open_to_all(tmp_path):
    with closing(Database(folder := tmp_path / "data")):
        assert (mode_of(folder), modes_in(folder)) == (0o700, PRIVATE)
        for path in (folder, *folder.iterdir()):
            path.chmod(0o755 if path.is_dir() else 0o644)
        with closing(Database(folder)):
            assert (mode_of(folder), modes_in(folder)) == (0o700, PRIVATE)


def test_a_folder_with_other_things_in_it_keeps_its_rights(tmp_path):
    (tmp_path / "notes").touch()
    tmp_path.chmod(0o755)
    with closing(Database(tmp_path)):
        assert (mode_of(tmp_path), modes_in(tmp_path)) == (0o755, PRIVATE)


def test_a_written_file_is_private_from_its_first_byte(tmp_path):
    with replacing(tmp_path / "model.liveforest"):
        assert [mode_of(each) for each in tmp_path.iterdir()] == [0o600]


@pytest.mark.parametrize(("before", "after"), [(0o644, 0o600), (0o640, 0o640)])
def test_a_keys_file_is_closed_to_all_but_its_owner_and_a_chosen_group(tmp_path, before, after):
    Keys().write(path := tmp_path / "keys.json")
    owner = (1234, 5678) if os.getuid() == 0 else (os.getuid(), os.getgid())
    os.chown(path, *owner)
    for use in (lambda: Keys().write(path), lambda: listen(Settings(keys_file=path, port=0)).close()):
        path.chmod(before)
        use()
        assert (mode_of(path), path.stat().st_uid, path.stat().st_gid) == (after, *owner)


def test_what_is_deleted_leaves_the_file_however_sqlite_was_built(tmp_path, monkeypatch):
    def as_most_builds(*arguments, connect=sqlite3.connect, **options):
        (connection := connect(*arguments, **options)).execute("PRAGMA secure_delete = OFF")
        return connection

    monkeypatch.setattr(sqlite3, "connect", as_most_builds)
    with closing(connect(Settings(data=tmp_path))) as store:
        store.blobs.put("m", "it", b"ann@example.com " * 2000)
    with closing(connect(Settings(data=tmp_path))) as store:
        assert b"ann@" in (tmp_path / "liveforest.db").read_bytes()
        store.blobs.delete("m", ["it"])
    assert b"ann@" not in (tmp_path / "liveforest.db").read_bytes()
