"""The store contract. Each test runs on SQLite and on a real Redis server."""

import sqlite3
import threading
import time

import pytest
from processes import free_port

from liveforest.errors import DamagedFile, Unavailable
from liveforest.stream import documents
from liveforest.stream.connect import connect
from liveforest.stream.redis_store import RedisStore
from liveforest.stream.sqlite_file import Database
from liveforest.stream.store import PAUSE, Batch, Tail, order_of


def queue(store, n, name="m"):
    return store.add_samples(name, [{b"n": str(i).encode(), b"raw": b"\x00\xff"} for i in range(n)])


def take(store, consumer="a", count=100):
    return [entry.position for entry in store.take_samples(["m"], consumer, count, 0).get("m", [])]


def commit(store, positions, block=b"block", generation="0", originals=None, dead=()):
    return store.commit("m", generation, Batch(positions, block, originals or {}, list(dead)))


def blocks(store, after=0):
    return store.read_blocks({"m": after}, 100, 0).get("m", [])


def letters(store, count=99):
    return [letter.fields for letter in store.dead_letters("m", count)]


def test_an_unknown_model_is_empty(store):
    assert store.models() == []
    assert store.tail("m") == Tail("0", 0, "", 0, None, 0, 0)
    assert (store.queue_bytes("m"), blocks(store), store.get("m", "key")) == (0, [], None)


def test_entries_keep_their_order_and_bytes_and_go_to_one_consumer(store):
    positions = queue(store, 5)
    queue(store, 1, "other")
    assert positions == sorted(positions, key=order_of)
    assert store.models() == ["m", "other"]
    first = store.take_samples(["m"], "a", 2, 0)["m"]
    assert first[1].fields == {b"n": b"1", b"raw": b"\x00\xff"}
    assert [entry.position for entry in first] + take(store, "b") == positions
    assert take(store) == []


def test_a_commit_appends_stores_and_acknowledges_together(store):
    positions = queue(store, 3)
    assert store.queue_bytes("m") > 0
    take(store)
    assert commit(store, positions[:2], originals={"p": b"\x00"}, dead=[{b"reason": b"bad", b"x": b""}])
    (block,) = blocks(store)
    assert (block.number, block.previous, block.data) == (1, "", b"block")
    assert store.tail("m") == Tail("0", 1, block.chain, 1, positions[2], 1, 1)
    assert store.get_many("m", "originals", ["q", "p"]) == [None, b"\x00"]
    assert letters(store, 5) == [{b"reason": b"bad", b"x": b""}]
    assert commit(store, positions[2:], block=None, dead=[{b"reason": b"worse"}])
    assert (len(blocks(store)), store.queue_bytes("m")) == (1, 0)
    assert letters(store, 1) == [{b"reason": b"worse"}]


def test_two_extractors_that_both_embedded_an_entry_add_it_once(store):
    positions = queue(store, 3)
    take(store, "a")
    assert len(store.reclaim_samples("m", "b", 2, idle_ms=0)) == 2
    assert commit(store, positions[:2])
    assert not commit(store, positions, originals={"p": b"x"}, dead=[{b"reason": b"bad"}])
    assert (len(blocks(store)), store.tail("m").n_dead, store.keys("m", "originals")) == (1, 0, [])
    assert [entry.position for entry in store.reclaim_samples("m", "a", 9, 60_000)] == positions[2:]


def test_only_entries_left_alone_are_reclaimed(store):
    positions = queue(store, 2)
    take(store)
    assert store.reclaim_samples("m", "b", 9, 60_000) == []
    time.sleep(1.1)
    store.touch_samples("m", "a", positions[:1])
    assert [entry.position for entry in store.reclaim_samples("m", "b", 9, 1000)] == positions[1:]


def test_promotion_is_a_compare_and_set_and_refuses_the_old_generation(store):
    positions = queue(store, 2)
    take(store)
    commit(store, positions[:1])
    assert not store.promote("m", "", "1-a", b"stale")
    assert store.promote("m", store.tail("m").chain, "1-b", b"switch")
    assert not commit(store, positions[1:], generation="0")
    assert commit(store, positions[1:], generation="1-b")
    found = blocks(store)
    assert [block.data for block in found] == [b"block", b"switch", b"block"]
    assert [block.previous for block in found[1:]] == [block.chain for block in found[:-1]]
    assert len({block.chain for block in found}) == 3


def test_commits_wait_during_a_pause(store):
    queue(store, 1)
    positions = take(store)
    store.acquire("m", PAUSE, "tuner", 60_000)
    assert not commit(store, positions)
    store.release("m", PAUSE, "tuner")
    assert commit(store, positions)


def test_numbers_go_on_after_a_trim(store):
    for through in (0, 0, 2, 4):
        queue(store, 1)
        commit(store, take(store))
        store.trim_blocks("m", through)
        assert [block.number for block in blocks(store)] == list(range(through + 1, store.tail("m").number + 1))
    assert store.tail("m").number == 4


def test_a_blocked_read_wakes_for_another_connections_write(store, settings):
    store.create("m", "e")
    other = connect(settings)
    threading.Timer(0.2, queue, (other, 1)).start()
    (entry,) = store.take_samples(["m"], "a", 9, 20_000)["m"]
    timer = threading.Timer(0.2, commit, (other, [entry.position]))
    timer.start()
    assert store.read_blocks({"m": 0}, 9, 20_000)["m"][0].data == b"block"
    timer.join()
    other.close()


def test_a_lease_has_one_owner_until_it_is_released_or_expires(store):
    assert store.acquire("m", "learner", "a", 60_000)
    assert not store.acquire("m", "learner", "b", 60_000)
    assert store.acquire("other", "learner", "b", 60_000)
    store.release("m", "learner", "b")
    assert not store.acquire("m", "learner", "b", 60_000)
    assert store.acquire("m", "learner", "a", 10)
    time.sleep(0.05)
    assert store.acquire("m", "learner", "b", 60_000)


def test_blobs_swap_only_from_the_expected_value(store):
    assert not store.swap("m", "k", b"", b"1")
    assert store.swap("m", "k", None, b"1")
    assert not store.swap("m", "k", None, b"2")
    assert not store.swap("m", "k", b"0", b"2")
    assert store.swap("m", "k", b"1", b"2")
    assert (store.get("m", "k"), store.keys("m", "blobs")) == (b"2", ["k"])
    store.delete("m", "blobs", ["k", "absent"])
    assert store.get("m", "k") is None


def test_concurrent_updates_of_a_document_all_count(store):
    def count():
        for _ in range(20):
            documents.update_document(store, "m", "d", lambda old: {"n": old.get("n", 0) + 1})

    threads = [threading.Thread(target=count) for _ in range(3)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert documents.read_document(store, "m", "d") == {"n": 60}


def test_a_large_blob_is_stored_in_pieces(store, monkeypatch):
    monkeypatch.setattr(documents, "PIECE_BYTES", 4)
    documents.write_pieces(store, "m", documents.pieces_of("big", b"0123456789"))
    assert len(store.keys("m", "blobs")) == 3
    assert documents.read_pieces(store, "m", "big") == b"0123456789"


def test_a_redis_that_is_down_is_unavailable():
    with pytest.raises(Unavailable, match="Redis"):
        RedisStore(f"redis://127.0.0.1:{free_port()}", 1).models()


def test_a_newer_database_is_refused(tmp_path):
    Database(tmp_path).close()
    sqlite3.connect(tmp_path / "liveforest.db").execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(DamagedFile, match="version 99"):
        Database(tmp_path)
