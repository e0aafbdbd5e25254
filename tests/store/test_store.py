"""The store contract. Each test runs on SQLite, and on each kind of real Redis or Valkey server."""

import sqlite3
import subprocess
import sys
import threading
import time

import pytest
from processes import free_port
from topologies import TOPOLOGIES

from liveforest.errors import DamagedFile, Unavailable
from liveforest.records import order_of
from liveforest.settings import Settings
from liveforest.store import documents
from liveforest.store.connect import connect
from liveforest.store.fences import Fence, Outdated
from liveforest.store.redis.server import Server
from liveforest.store.redis.store import RedisStore
from liveforest.store.roles import PAUSE
from liveforest.store.sqlite.database import Database
from liveforest.store.streams import Batch, Tail, Waiting


@pytest.fixture(scope="module", params=["sqlite", *TOPOLOGIES])
def topology(request, tmp_path_factory):
    if request.param == "sqlite":
        yield None
    else:
        with TOPOLOGIES[request.param](tmp_path_factory.mktemp(request.param)) as topology:
            yield topology


@pytest.fixture
def settings(topology, tmp_path):
    for server in topology.primaries if topology else ():
        server.client.flushall()
    return Settings(redis=topology and topology.url, data=tmp_path, max_dead_mb=0.001)


def queue(store, n, name="m"):
    return store.queue.add(name, [{b"n": str(i).encode(), b"raw": b"\x00\xff"} for i in range(n)])


def take(store, consumer="a", count=100):
    return [entry.position for entry in store.queue.take(["m"], consumer, count, 0).get("m", [])]


def commit(store, positions, block=b"block", generation="0", originals=None, dead=()):
    return store.log.commit("m", generation, Batch(positions, block, originals or {}, list(dead)))


def blocks(store, after=0):
    return store.log.read({"m": after}, 100, 0).get("m", [])


def letters(store, count=99):
    return [letter.fields for letter in store.dead_letters.newest("m", count)]


def test_an_unknown_model_is_empty(store):
    assert store.registry.names() == []
    assert store.registry.tail("m") == Tail("0", 0, "", 0, None, 0, 0)
    assert (store.queue.size_bytes("m"), blocks(store), store.blobs.get("m", "key")) == (0, [], None)


def test_entries_keep_their_order_and_bytes_and_go_to_one_consumer(store):
    positions = queue(store, 5)
    queue(store, 1, "other")
    assert positions == sorted(positions, key=order_of)
    assert store.registry.names() == ["m", "other"]
    first = store.queue.take(["m"], "a", 2, 0)["m"]
    assert first[1].fields == {b"n": b"1", b"raw": b"\x00\xff"}
    assert [entry.position for entry in first] + take(store, "b") == positions
    assert take(store) == []


def test_a_commit_appends_stores_and_acknowledges_together(store):
    positions = queue(store, 3)
    assert store.queue.size_bytes("m") > 0
    take(store)
    assert commit(store, positions[:2], originals={"p": b"\x00"}, dead=[{b"reason": b"bad", b"x": b""}])
    (block,) = blocks(store)
    assert (block.number, block.previous, block.data) == (1, "", b"block")
    assert store.registry.tail("m") == Tail("0", 1, block.chain, 1, positions[2], 1, 1)
    assert store.originals.get_many("m", ["q", "p"]) == [None, b"\x00"]
    assert letters(store, 5) == [{b"reason": b"bad", b"x": b""}]
    assert commit(store, positions[2:], block=None, dead=[{b"reason": b"worse"}])
    assert (len(blocks(store)), store.queue.size_bytes("m")) == (1, 0)
    assert letters(store, 1) == [{b"reason": b"worse"}]


def test_two_extractors_that_both_embedded_an_entry_add_it_once(store):
    positions = queue(store, 3)
    take(store, "a")
    assert len(store.queue.reclaim("m", "b", 2, idle_ms=0)) == 2
    assert commit(store, positions[:2])
    assert not commit(store, positions, originals={"p": b"x"}, dead=[{b"reason": b"bad"}])
    assert (len(blocks(store)), store.registry.tail("m").n_dead, store.originals.keys("m")) == (1, 0, [])
    assert [entry.position for entry in store.queue.reclaim("m", "a", 9, 60_000)] == positions[2:]


def test_only_entries_left_alone_are_reclaimed(store):
    positions = queue(store, 2)
    take(store)
    assert store.queue.reclaim("m", "b", 9, 60_000) == []
    time.sleep(1.1)
    store.queue.touch("m", "a", positions[:1])
    assert [entry.position for entry in store.queue.reclaim("m", "b", 9, 1000)] == positions[1:]


def test_promotion_is_a_compare_and_set_and_refuses_the_old_generation(store):
    positions = queue(store, 2)
    take(store)
    commit(store, positions[:1])
    assert not store.log.promote("m", "", "1-a", b"stale")
    assert store.log.promote("m", store.registry.tail("m").chain, "1-b", b"switch")
    assert not commit(store, positions[1:], generation="0")
    assert commit(store, positions[1:], generation="1-b")
    found = blocks(store)
    assert [block.data for block in found] == [b"block", b"switch", b"block"]
    assert [block.previous for block in found[1:]] == [block.chain for block in found[:-1]]
    assert len({block.chain for block in found}) == 3


def test_commits_wait_during_a_pause(store):
    queue(store, 1)
    positions = take(store)
    store.leases.acquire("m", PAUSE, "tuner", 60_000)
    assert not commit(store, positions)
    store.leases.release("m", PAUSE, "tuner")
    assert commit(store, positions)


def test_numbers_go_on_after_a_trim(store):
    for through in (0, 0, 2, 4):
        queue(store, 1)
        commit(store, take(store))
        store.log.trim("m", through)
        assert [block.number for block in blocks(store)] == list(
            range(through + 1, store.registry.tail("m").number + 1)
        )
    assert store.registry.tail("m").number == 4


def test_a_blocked_read_wakes_for_another_connections_write(store, settings):
    store.registry.create("m", "e")
    other = connect(settings)
    threading.Timer(0.2, queue, (other, 1)).start()
    (entry,) = store.queue.take(["m"], "a", 9, 8000)["m"]
    timer = threading.Timer(0.2, commit, (other, [entry.position]))
    timer.start()
    assert store.log.read({"m": 0}, 9, 8000)["m"][0].data == b"block"
    timer.join()
    other.close()


def test_a_lease_has_one_owner_until_it_is_released_or_expires(store):
    assert store.leases.acquire("m", "learner", "a", 60_000)
    assert not store.leases.acquire("m", "learner", "b", 60_000)
    assert store.leases.acquire("other", "learner", "b", 60_000)
    store.leases.release("m", "learner", "b")
    assert not store.leases.acquire("m", "learner", "b", 60_000)
    assert store.leases.acquire("m", "learner", "a", 10)
    time.sleep(0.05)
    assert store.leases.acquire("m", "learner", "b", 60_000)


def test_blobs_swap_only_from_the_expected_value(store):
    assert not store.blobs.swap("m", "k", b"", b"1")
    assert store.blobs.swap("m", "k", None, b"1")
    assert not store.blobs.swap("m", "k", None, b"2")
    assert not store.blobs.swap("m", "k", b"0", b"2")
    assert store.blobs.swap("m", "k", b"1", b"2")
    assert (store.blobs.get("m", "k"), store.blobs.keys("m")) == (b"2", ["k"])
    store.blobs.delete("m", ["k", "absent"])
    assert store.blobs.get("m", "k") is None


def test_concurrent_updates_of_a_document_all_count(store):
    def count():
        for _ in range(20):
            documents.update_document(store.blobs, "m", "d", lambda old: {"n": old.get("n", 0) + 1})

    threads = [threading.Thread(target=count) for _ in range(3)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert documents.read_document(store.blobs, "m", "d") == {"n": 60}


def test_a_large_blob_is_stored_in_pieces(store, monkeypatch):
    monkeypatch.setattr(documents, "PIECE_BYTES", 4)
    documents.write_pieces(store.blobs, "m", documents.pieces_of("big", b"0123456789"))
    assert len(store.blobs.keys("m")) == 3
    assert documents.read_pieces(store.blobs, "m", "big") == b"0123456789"


def test_one_read_waits_on_many_models(store):
    names = [f"m{i}" for i in range(12)]
    for name in names:
        store.registry.create(name, "e")
    threading.Timer(0.1, queue, (store, 1, "m7")).start()
    (entry,) = store.queue.take(names, "a", 9, 5000)["m7"]
    timer = threading.Timer(0.1, store.log.commit, ("m7", "0", Batch([entry.position], b"block", {}, [])))
    timer.start()
    assert list(store.log.read(dict.fromkeys(names, 0), 9, 5000)) == ["m7"]
    timer.join()
    assert store.registry.names() == sorted(names)
    assert [tail.number for tail, _ in store.registry.survey(names, []).values()] == [name == "m7" for name in names]


def test_a_stream_reaches_a_block_while_it_has_all_that_follows(store):
    for _ in range(3):
        queue(store, 1)
        commit(store, take(store))
    marks = [(0, ""), *((block.number, block.chain) for block in blocks(store))]
    store.log.trim("m", 2)
    assert [store.log.reaches("m", *mark) for mark in marks] == [False, False, True, True]
    assert not store.log.reaches("m", 3, marks[2][1])
    assert not store.log.reaches("m", 2, marks[3][1])


@pytest.mark.parametrize(
    "fence", [Fence("old"), Fence("e", (0, "other")), Fence("e", blobs={"gone": None}), Fence("e", blobs={"k": b"0"})]
)
def test_a_fence_that_does_not_hold_refuses_every_write(store, fence):
    store.registry.create("m", "e")
    store.fenced(Fence("e", (0, ""))).blobs.put("m", "k", b"1")
    queue(store, 1)
    positions, stale = take(store), store.fenced(fence)
    for write in (
        lambda: queue(stale, 1),
        lambda: commit(stale, positions),
        lambda: stale.log.promote("m", "", "1-a", b"block"),
        lambda: stale.log.trim("m", 1),
        lambda: stale.blobs.put("m", "k", b"2"),
        lambda: stale.blobs.swap("m", "k", b"1", b"2"),
        lambda: stale.blobs.delete("m", ["k"]),
        lambda: stale.dead_letters.settle("m", {}),
        lambda: stale.registry.reset("m", "new", {}),
    ):
        with pytest.raises(Outdated):
            write()
    assert commit(store.fenced(Fence("e", blobs={"k": b"1"})), positions)


def fill(store):
    store.registry.create("m", "e")
    queue(store, 3)
    commit(store, take(store, count=2), originals={"p": b"x"}, dead=[{b"reason": b"bad"}])
    store.blobs.put("m", "k", b"1")


def test_a_deleted_model_stays_deleted_until_it_is_revived(store):
    fill(store)
    store.registry.erase("m")
    assert (store.registry.names(), blocks(store), letters(store), store.originals.keys("m")) == ([], [], [], [])
    assert take(store) == store.queue.reclaim("m", "a", 9, 0) == []
    queue(store, 1)
    store.registry.create("m", "e2")
    assert store.registry.survey(["m"], ["k"]) == {"m": (Tail(deleted=True), {})}
    store.registry.create("m", "e3", revive=True)
    store.registry.create("m", "e4", revive=True)
    assert store.registry.tail("m") == Tail(epoch="e3")


def test_a_reset_keeps_only_the_dead_letters(store):
    fill(store)
    store.registry.reset("m", "e2", {"spec": b"s"})
    assert store.registry.survey(["m"], ["k", "spec"]) == {"m": (Tail(n_dead=1, epoch="e2"), {"spec": b"s"})}
    assert (blocks(store), store.originals.keys("m"), len(letters(store))) == ([], [], 1)
    assert queue(store, 1) == take(store)


def test_what_is_staged_appears_all_at_once_and_only_under_a_free_name(store):
    def install(token, n_staged=2, revive=False):
        store.registry.stage("m", token, "blobs", {"k": token.encode()})
        store.registry.stage("m", token, "originals", {"p": b"x"})
        return store.registry.install("m", token, n_staged, Tail("1-a", 5, "c", n_embedded=7, epoch=token), revive)

    (position,) = queue(store, 1)
    with pytest.raises(Unavailable, match="lost a part"):
        install("short", n_staged=3)
    assert store.blobs.keys("m") == []
    assert (install("first"), install("second")) == (True, False)
    assert store.registry.survey(["m"], ["k"]) == {
        "m": (Tail("1-a", 5, "c", 1, position, 0, 7, "first"), {"k": b"first"})
    }
    assert commit(store, take(store), generation="1-a")
    assert blocks(store)[0][:2] == (6, "c")
    store.registry.erase("m")
    assert (install("third"), install("fourth", revive=True)) == (False, True)


def test_dead_letters_keep_to_their_budget_and_are_settled_once(store):
    for i in range(5):
        queue(store, 1)
        commit(store, take(store), block=None, dead=[{b"n": b"%d" % i, b"x": bytes(300)}])
    newest, middle, oldest = store.dead_letters.newest("m", 99)
    assert (oldest.fields[b"n"], store.registry.tail("m").n_dead) == (b"2", 5)
    assert store.dead_letters.newest("m", 99, middle.position) == [middle, oldest]
    settling = {newest.position: {b"again": b"1"}, oldest.position: None}
    assert [store.dead_letters.settle("m", settling) for _ in range(2)] == [2, 0]
    (entry,) = store.queue.take(["m"], "a", 9, 0)["m"]
    assert entry.fields == {b"again": b"1"}
    commit(store, [entry.position], block=None, dead=[{b"x": bytes(600)}])
    assert len(letters(store)) == 2


def test_workers_are_listed_until_they_leave_or_fall_silent(store):
    assert store.leases.attend(["b", "a"], 60_000) == ["a", "b"]
    store.leases.attend(["c"], 10)
    time.sleep(0.05)
    assert store.leases.attend(["a"], 0) == store.leases.attend() == ["b"]


def test_a_redis_that_is_down_is_unavailable():
    with pytest.raises(Unavailable, match="Redis"):
        RedisStore(Server(f"redis://127.0.0.1:{free_port()}"), 1).registry.names()


def test_a_newer_database_is_refused(tmp_path):
    Database(tmp_path).close()
    sqlite3.connect(tmp_path / "liveforest.db").execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(DamagedFile, match="version 99"):
        Database(tmp_path)


def test_a_new_position_lies_between_the_entries_and_is_none_of_them(store):
    positions = [*queue(store, 1), store.queue.new_position("m"), *queue(store, 1)]
    assert positions == sorted(set(positions), key=order_of)
    assert store.registry.tail("m").n_queued == 2
    assert store.log.commit("m", "0", Batch([], b"edits", {}, []))
    assert (store.registry.tail("m").number, store.registry.tail("m").n_embedded, len(take(store))) == (1, 0, 2)


def test_predictions_wait_until_they_are_dropped_crowded_out_or_old(store):
    store.registry.create("m", "epoch")
    items = {id: Waiting(b"s" * 49, b"i" * 50) for id in "abc\0"}
    store.waiting.keep("m", items, 60, 300)
    assert (list(store.waiting.newest("m", 9)), store.waiting.count("m")) == (["\0", "c", "b"], 3)
    assert store.waiting.read("m", ["a", "b"], files=True) == {"b": items["b"]}
    assert store.waiting.read("m", ["\0"], files=False) == {"\0": Waiting(b"s" * 49)}
    assert store.waiting.drop("m", ["a", "b"]) == 1
    time.sleep(0.01)
    store.waiting.keep("m", {}, 0.001, 300)
    assert store.waiting.count("m") == 0
    store.waiting.keep("m", items, 60, 300)
    store.registry.reset("m", "another", {})
    assert store.waiting.read("m", list(items), files=True) == {}


def test_labelled_predictions_leave_their_room_to_those_that_wait(store):
    store.registry.create("m", "epoch")
    store.waiting.keep("m", {"old": Waiting(b"s" * 97)}, None, 300)
    for i in range(5):
        store.waiting.keep("m", {f"id{i}": Waiting(b"s" * 97)}, None, 300)
        store.waiting.drop("m", [f"id{i}"])
    assert (list(store.waiting.newest("m", 9)), store.waiting.n_displaced("m")) == (["old"], 0)
    store.waiting.keep("m", {f"id{i}": Waiting(b"s" * 97) for i in range(3)}, None, 300)
    assert (store.waiting.count("m"), store.waiting.n_displaced("m")) == (3, 1)


def test_a_pile_has_a_room_of_its_own_and_never_gives_way(store):
    store.registry.create("m", "epoch")
    waiting, item = store.waiting, Waiting(b"s" * 49, b"i" * 50)
    waiting.keep("m", {"a": item}, None, 200)
    waiting.keep_in_pile("m", dict.fromkeys("pqr", item))
    waiting.keep("m", {"b": item}, None, 200)
    assert ("".join(waiting.newest("m", 9)), waiting.pile_bytes("m")) == ("brqpa", 300)
    waiting.keep("m", dict.fromkeys("cd", item), None, 200)
    assert ("".join(waiting.newest("m", 9)), waiting.n_displaced("m")) == ("dcrqp", 2)
    waiting.keep_in_pile("m", dict.fromkeys("pc", item))
    waiting.keep("m", {"q": item}, None, 200)
    waiting.drop("m", ["r"])
    time.sleep(0.01)
    waiting.keep("m", {}, 0.001, 200)
    assert ("".join(waiting.newest("m", 9)), waiting.pile_bytes("m"), waiting.count("m")) == ("cp", 200, 2)
    store.registry.reset("m", "another", {})
    assert waiting.pile_bytes("m") == 0


def test_a_model_is_deleted_from_a_disk_that_has_no_room_to_overwrite_it(tmp_path):
    program = """
import resource, sys
from liveforest.settings import Settings
from liveforest.store.connect import connect
store = connect(Settings(data=sys.argv[1]))
store.registry.create("m", "epoch")
for i in range(20):
    store.blobs.put("m", str(i), bytes([1]) * 2**20)
store.registry.scrub("m")  # which empties the journal
resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
store.registry.erase("m")
print(bool(store.registry.tail("m").deleted), store.blobs.keys("m"))
"""
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True) == "True []\n"
